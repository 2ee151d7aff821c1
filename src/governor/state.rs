//! What a run's events add up to, for those who act on it or show it.

use jiff::Timestamp;

use super::{
    Attempt, Check, Conventions, Event, Fault, Governor, Halt, Iteration, Launch, LaunchId,
    Prepared, RoleVerdict, RunVerdict, Scores, Span, Start, Totals, Tree, Used, Wait, budget::Unit,
    replies,
};
use crate::{
    gate::{Intent, RequestId},
    model::{Amount, Cause, Digest, Isolation, Micros, Name, Reason, ReservedCall, Spend, Verdict},
    plan::{Role, RunPolicy},
};

/// What a run must do next.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// Start the iteration with this number.
    Iterate(u64),
    /// Do the open iteration's work, and then check it.
    Work,
    /// Wait until a usage limit has reset; see [`Governor::wait`].
    Wait,
    /// Record this fault, and halt.
    Refuse(Box<Fault>),
    /// Halt: it has succeeded, or has a fault.
    Halt,
}

/// A launch that is not yet booked.
#[derive(Clone, Copy, Debug)]
pub struct Pending<'a> {
    /// Its number.
    pub launch: LaunchId,
    /// Whether its child is known to be gone.
    pub ended: bool,
    /// The calls that it reserved.
    pub reserved: &'a [ReservedCall],
    /// The calls that a usage reply said had run, though the reply could not be booked.
    pub reported: usize,
}

impl Governor {
    /// How the run began.
    pub fn start(&self) -> &Start {
        &self.start
    }

    /// The rules.
    pub fn policy(&self) -> &RunPolicy {
        &self.start.policy
    }

    /// The running time of the last event, in milliseconds.
    pub fn ms(&self) -> u64 {
        self.ms
    }

    /// How the run stopped, if it has and has not been resumed since.
    pub fn halt(&self) -> Option<&Halt> {
        self.halt.as_deref()
    }

    /// The faults since the run was started or last resumed.
    pub fn faults(&self) -> &[Fault] {
        &self.faults.standing
    }

    /// Whether one of them has this cause.
    pub fn has_fault(&self, cause: Cause) -> bool {
        self.faults().iter().any(|fault| fault.cause == Some(cause))
    }

    /// The fault that decides the exit code.
    pub fn deciding_fault(&self) -> Option<&Fault> {
        self.faults.deciding()
    }

    /// Whether no more work may start.
    pub fn is_halting(&self) -> bool {
        !self.faults().is_empty()
    }

    /// Whether a launch that is at work must end. At a terminal none does.
    pub fn stops_work(&self) -> bool {
        self.is_halting() && !self.policy().attended
    }

    /// Why the request of the last fact that was [decided](Self::decide) is denied, if it is.
    pub fn denial(&self) -> Option<&str> {
        self.denial.as_deref()
    }

    /// Whether an iteration has met the goal.
    pub fn succeeded(&self) -> bool {
        self.iterations.succeeded
    }

    /// Whether the run has ever drifted. An acknowledgement does not change that.
    pub fn ever_drifted(&self) -> bool {
        self.faults.ever_drifted
    }

    /// Whether a guard has ever caught an edit that the run's change may still hold: a read-only
    /// step's, or one that `--integrity-cmd` saw.
    pub fn ever_made_a_forbidden_edit(&self) -> bool {
        self.faults.ever_made_a_forbidden_edit
    }

    /// Whether any of its records were booked by other rules, and so are taken as recorded.
    pub fn has_foreign_bookings(&self) -> bool {
        self.recorded.was_needed
    }

    /// Each role of the plan, and the worst that its calls have shown.
    pub fn role_verdicts(&self) -> impl Iterator<Item = (&Role, RoleVerdict)> {
        self.policy().roles.iter().zip(self.role_verdicts.iter().copied())
    }

    /// Whether work must wait for `ack`.
    pub fn needs_acknowledgement(&self) -> bool {
        self.faults.unacknowledged
    }

    /// The records that were read back on trust after a crash.
    pub fn trusted(&self) -> &[Span] {
        &self.trusted
    }

    /// The isolation that held for every child, across resumes and the runs that this one continues.
    pub fn isolation(&self) -> &Isolation {
        &self.isolation
    }

    /// What its calls have used, and those of the runs that it continues.
    pub fn used(&self) -> &Used {
        &self.spending.used
    }

    /// The last iteration that began.
    pub fn iteration(&self) -> u64 {
        self.iterations.latest
    }

    /// The next iteration. One whose work never started is tried again under its own number.
    pub fn next_iteration(&self) -> u64 {
        self.iterations.next_number()
    }

    /// The iteration that has begun and is not yet judged.
    pub fn current(&self) -> Option<&Iteration> {
        self.iterations.open.as_ref()
    }

    /// The last iteration that was judged.
    pub fn previous(&self) -> Option<&Iteration> {
        self.iterations.previous.as_ref()
    }

    /// The last check that ended, and its iteration.
    pub fn last_check(&self) -> Option<(u64, Check)> {
        self.iterations.last_check
    }

    /// The best candidate's check, or else the last one, and its iteration.
    pub fn kept_check(&self) -> Option<(u64, Check)> {
        self.iterations.quality.best.or(self.iterations.last_check)
    }

    /// The best candidate's snapshot.
    pub fn best_candidate(&self) -> Option<Digest> {
        self.iterations.quality.best?.1.candidate
    }

    /// The snapshot of the files that the last restore replaced.
    pub fn replaced_candidate(&self) -> Option<Digest> {
        self.iterations.replaced
    }

    /// What the scores have shown.
    pub fn scores(&self) -> Scores {
        self.iterations.quality.scores
    }

    /// What the guards compare with, once it has been taken.
    pub fn prepared(&self) -> Option<Prepared> {
        self.iterations.prepared
    }

    /// How many launches have started.
    pub fn launches(&self) -> u64 {
        self.spending.launches
    }

    /// The calls that are granted for the next launch.
    pub fn reserved(&self) -> &[ReservedCall] {
        self.spending.reserved.as_deref().unwrap_or_default()
    }

    /// The first launch that is not yet booked.
    pub fn pending(&self) -> Option<Pending<'_>> {
        let (&launch, open) = self.spending.open.first_key_value()?;
        let unbooked = open.adapter().map_or(&[][..], |adapter| &adapter.unbooked);
        Some(Pending {
            launch,
            ended: open.ending.is_some(),
            reserved: open.reserved().unwrap_or_default(),
            reported: unbooked.iter().filter(|call| call.executed()).count(),
        })
    }

    /// The id of the call that a prompt step makes in this launch.
    pub fn step_call_id(&self, step: &str, launch: LaunchId) -> String {
        super::step_call_id(&self.start, self.iteration(), step, launch)
    }

    /// The number for the next request.
    pub fn next_request(&self) -> RequestId {
        self.spending.requests + 1
    }

    /// How many requests have been admitted and not yet settled.
    pub fn requests_in_flight(&self) -> usize {
        self.spending.open.values().map(|launch| launch.requests_in_flight()).sum()
    }

    /// How the latest records are written.
    pub fn conventions(&self) -> Option<&Conventions> {
        self.conventions.as_ref()
    }

    /// What the runs that this one continues have shown.
    pub fn inherited_verdict(&self) -> RunVerdict {
        self.start().parent.as_ref().map(|parent| parent.conduct).unwrap_or_default()
    }

    /// The same, with this run.
    pub fn conduct(&self) -> RunVerdict {
        let before = self.inherited_verdict();
        let verdicts = self.role_verdicts().filter_map(|(_, standing)| standing.verdict);
        let drift = self.ever_drifted().then_some(Verdict::Drift);
        let levels = self.role_verdicts().filter_map(|(role, it)| it.matched_on(role.claimed));
        RunVerdict {
            verdict: verdicts.chain(drift).chain(before.verdict).max(),
            matched_on: levels.chain(before.matched_on).min(),
            recovered: before.recovered || !self.trusted().is_empty(),
        }
    }
}

/// What may happen next.
impl Governor {
    /// What the loop must do.
    pub fn next(&self) -> Next {
        if self.is_halting() || self.succeeded() {
            Next::Halt
        } else if self.wait().is_some() {
            Next::Wait
        } else if self.current().is_some() {
            Next::Work
        } else {
            let refusal = self.obstacle_to_iteration().map(|fault| Next::Refuse(fault.into()));
            refusal.unwrap_or(Next::Iterate(self.next_iteration()))
        }
    }

    /// The wait for a usage limit that must end before the next launch.
    pub fn wait(&self) -> Option<&Wait> {
        self.waits.open.as_ref()
    }

    /// The milliseconds of `limits.wait` that are used, an open wait's included.
    pub fn waited_ms(&self) -> u64 {
        self.waits.total_ms
    }

    /// When to run a step again that `now` meets a usage limit, which `resets` then if the tool
    /// says. `None` if `limits.wait` leaves too little, so that the run must halt.
    pub fn retry_time(&self, now: Timestamp, resets: Option<Timestamp>) -> Option<Timestamp> {
        self.waits.until(self.policy(), now, resets)
    }

    /// Why iteration [`next_iteration`](Self::next_iteration) must not start, if there is a reason.
    pub fn obstacle_to_iteration(&self) -> Option<Fault> {
        self.iterations.obstacle(self.policy())
    }

    /// Why `launch` must not start, if there is a reason.
    pub fn obstacle_to_launch(&self, launch: &Launch) -> Option<Fault> {
        self.spending.obstacle(self.policy(), launch)
    }

    /// Whether a request of `launch` has to wait until others have settled.
    pub fn must_wait(&self, launch: LaunchId, intent: &Intent) -> bool {
        !self.stops_work() && self.spending.must_wait(self.policy(), launch, intent)
    }

    /// The judgement of the open iteration, to be recorded as [`Event::IterationEnded`].
    pub fn attempt(&self) -> Option<Attempt> {
        self.iterations.attempt(self.policy())
    }

    /// A fault if running time `ms` is past the run's timeout. At a terminal that only denies requests.
    pub fn overtime(&self, ms: u64) -> Option<Fault> {
        self.past_timeout(ms).filter(|_| !self.policy().attended)
    }

    pub(super) fn past_timeout(&self, ms: u64) -> Option<Fault> {
        let timeout = self.policy().limits.timeout_ms.filter(|&timeout| ms >= timeout)?;
        let timeout = jiff::SignedDuration::from_millis(timeout.try_into().unwrap_or(i64::MAX));
        let detail = format!("the run has used all of its {timeout:#}");
        Some(Fault::new(Reason::ExecutionFailure, Cause::DeadlineExceeded, detail))
    }

    /// How the run ends if it stops now, to be recorded as [`Event::Halted`]. `None` while it has
    /// neither succeeded nor met a fault.
    pub fn conclusion(&self, at: Timestamp, tree: Option<Tree>) -> Option<Halt> {
        let (reason, cause) = match self.deciding_fault() {
            Some(fault) => (fault.reason, fault.cause),
            None if self.succeeded() => (Reason::SuccessConditionMet, None),
            None => return None,
        };
        Some(Halt { at, reason, cause, iteration: self.iteration(), totals: self.totals(), tree })
    }

    /// Whether a resume would find no iteration left, and nothing to settle or put back.
    pub fn is_used_up(&self) -> bool {
        let untidy = self.pending().is_some() || self.has_fault(Cause::RestorationFailed);
        let unfinished =
            untidy || self.succeeded() || self.iterations.resumes_in_place(self.policy());
        !unfinished && self.next_iteration() > self.policy().limits.iterations
    }
}

/// Money.
impl Governor {
    /// What the run has used, counting a launch that is not yet booked at what is known of it.
    pub fn totals(&self) -> Totals {
        if let Some(halt) = self.halt() {
            return halt.totals;
        }
        self.owed.iter().fold(self.spending.totals(), |totals, owed| match owed {
            Event::CallEnded(call) => Totals {
                calls: totals.calls.saturating_add(1),
                spend: totals.spend + call.spend,
                ..totals
            },
            _ => totals,
        })
    }

    /// What is booked, leaving out a launch that is not.
    pub fn settled(&self) -> Totals {
        self.spending.books.totals
    }

    /// The most that the facts allow the run to have used. Another release's bookings are taken
    /// as they are recorded, so this can be more than the totals say.
    pub fn proven_ceiling(&self) -> Spend {
        self.spending.proven_ceiling(self.policy(), self.totals())
    }

    /// What the last launch that could spend was booked at, with what it holds of a cap for its
    /// ceiling.
    pub fn last_booked(&self) -> Spend {
        let last = &self.spending.books.last_launch;
        let (spend, held) = (last.spend, last.held(self.spending.terms(self.policy())));
        let amount = |unit: Unit| Amount::between(unit.of(spend).booked(), held.get(unit));
        Spend { tokens: amount(Unit::Tokens), cost: amount(Unit::Dollars) }
    }

    /// The dollars that the next launch of `step` may spend.
    pub fn dollars_left(&self, step: Option<&str>) -> Option<Micros> {
        self.left(Unit::Dollars, step).map(Micros)
    }

    /// The most that the next launch can spend: its reservation, or else all that the caps leave.
    pub fn next_worst_case(&self, step: Option<&str>) -> Spend {
        let left = |unit| Amount::between(0, self.left(unit, step));
        match &self.spending.reserved {
            Some(calls) => replies::maxima(self.policy(), calls),
            None => Spend { tokens: left(Unit::Tokens), cost: left(Unit::Dollars) },
        }
    }

    fn left(&self, unit: Unit, step: Option<&str>) -> Option<u64> {
        let gauges = self.spending.gauges_for(self.policy(), step);
        gauges.filter(|gauge| gauge.unit == unit).map(|gauge| gauge.left()).min()
    }

    /// Whether an amount that nothing can estimate is booked against a cap, which no resume mends.
    pub fn cannot_keep_its_caps(&self) -> bool {
        let mut passed = self.spending.gauges_for(self.policy(), None).filter_map(|it| it.passed());
        let list_may_tell =
            self.takes_as_recorded() && self.spending.books.unpriced_models().next().is_some();
        !list_may_tell && passed.any(|fault| fault.cause == Some(Cause::CostUnknown))
    }

    /// The models whose list prices `fact` may need, and the ledger does not hold yet.
    pub fn unlisted_models<'a>(&'a self, fact: &'a Event) -> Vec<&'a Name> {
        let policy = self.policy();
        let planned = |role: &'a Role| role.model.iter().chain(&role.helpers.models);
        let named: Vec<&Name> = match fact {
            Event::Resumed(_) => {
                let open = self.spending.open.values().filter_map(|launch| launch.step());
                let open = open.flat_map(|step| planned(&policy.roles[step]));
                self.spending.books.unpriced_models().chain(open).collect()
            }
            Event::LaunchStarted { kind: Launch::Prompt(prompt), .. } => {
                policy.role(&prompt.step).into_iter().flat_map(planned).collect()
            }
            Event::LaunchStarted { kind: Launch::Program(program), .. } => {
                policy.role(&program.step).into_iter().flat_map(planned).collect()
            }
            Event::LaunchStarted { kind: Launch::Adapter, .. } if !policy.witness.is_empty() => {
                policy.roles.iter().flat_map(planned).collect()
            }
            Event::Requested { intent, .. } => vec![&intent.model],
            Event::Observed { sighting, .. } => vec![&sighting.model],
            Event::Tallied { tally, .. } => tally.models.iter().flat_map(|it| &it.model).collect(),
            _ => Vec::new(),
        };
        named.into_iter().filter_map(|name| self.unlisted(name)).collect()
    }

    /// The name to look `model` up by, unless the ledger holds its list price.
    pub fn unlisted<'a>(&'a self, model: &'a Name) -> Option<&'a Name> {
        Some(self.policy().declared(model)).filter(|name| !self.spending.list.has(name))
    }
}
