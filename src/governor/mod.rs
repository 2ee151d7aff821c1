//! Decides what a run may do next, with no I/O and no clock.
//!
//! Most events are facts: a hook replied, a model was named. Applying a fact can make the governor
//! *owe* conclusions: a call's verdict, a fault. A live run writes those down
//! ([`Governor::decide`]); a reader of a ledger demands them ([`Governor::apply`]). Both go through
//! the same code, so a ledger whose verdicts or totals do not follow from its facts cannot be read.

mod account;
mod admission;
mod booking;
mod books;
mod budget;
mod calls;
mod conventions;
mod error;
mod estimate;
mod event;
mod fault;
mod gaps;
mod identity;
mod iterations;
mod launch;
mod program;
mod program_call;
mod quality;
mod recorded;
mod replies;
mod rules;
mod sightings;
mod spending;
mod spikes;
mod state;
mod tariff;
#[cfg(test)]
mod tests;
mod used;
mod verdicts;
mod waits;

use std::collections::{HashMap, VecDeque};

pub use conventions::{Conventions, FORMAT};
pub use error::InconsistencyError;
pub use event::*;
pub use fault::{Drift, DriftField, Fault};
pub use iterations::Prepared;
pub use quality::{Iteration, Scores};
pub use state::{Next, Pending};
pub use used::Used;
pub use verdicts::{RoleVerdict, RunVerdict};

use self::{
    admission::Admission,
    calls::Closing,
    error::{Checked, ensure},
    spending::Placed,
};
use crate::{
    gate::{Intent, RequestId},
    model::{Amount, Cause, Change, Isolation, Reason, Spend, Thread, call_id_prefix},
    plan::Mode,
};

/// How many wrong replies of one run at a terminal get a fault each. All are withheld.
const MOST_DRIFTS: usize = 16;

/// The state of one run: the fold of its events. The default has seen none.
#[derive(Clone, Debug, Default)]
pub struct Governor {
    start: Box<Start>,
    /// How the latest records are written. Absent before the first.
    conventions: Option<Conventions>,
    ms: u64,
    /// Conclusions that follow from the last fact. Each takes effect when it is recorded.
    owed: VecDeque<Event>,
    recorded: recorded::Recorded,
    iterations: iterations::Iterations,
    spending: spending::Spending,
    waits: waits::Waits,
    role_verdicts: Vec<RoleVerdict>,
    /// For each step with a cap of its own, the most that one launch has cost.
    dearest_launches: HashMap<String, Amount>,
    faults: fault::Faults,
    trusted: Vec<Span>,
    /// What held for every child of this run and of those that it continues.
    isolation: Isolation,
    /// Why the request of the last fact is denied, if it is.
    denial: Option<String>,
    change: Change,
    halt: Option<Box<Halt>>,
}

impl Governor {
    /// Applies a fact at running time `ms`, and gives it back with all that follows from it.
    pub fn decide(
        &mut self,
        ms: u64,
        fact: Event,
    ) -> Result<impl Iterator<Item = Event> + use<>, InconsistencyError> {
        self.denial = None;
        self.apply(ms, &fact)?;
        let owed = std::mem::take(&mut self.owed);
        owed.iter().try_for_each(|conclusion| self.conclude(conclusion))?;
        Ok(std::iter::once(fact).chain(owed))
    }

    /// What the run did to the files, as far as its last halt.
    pub fn change(&self) -> &Change {
        &self.change
    }

    /// The most that one launch of `step` has cost, if the step has a cap of its own.
    pub fn dearest_launch(&self, step: &str) -> Amount {
        self.dearest_launches.get(step).copied().unwrap_or_default()
    }

    /// The first of the conclusions that a crash kept from being written after their fact.
    pub fn owed(&self) -> Option<&Event> {
        self.owed.front()
    }

    /// Applies the next event of a ledger, recorded at running time `ms`.
    pub fn apply(&mut self, ms: u64, event: &Event) -> Checked {
        ensure(ms >= self.ms, "its running time is less than the record's before it")?;
        self.ms = ms;
        let is_first = matches!(event, Event::RunStarted(_));
        ensure(
            self.conventions.is_none() == is_first,
            "a run must start with its first record, and only once",
        )?;
        if let Some(request) = self.recorded.undecided.take() {
            let refused = matches!(event, Event::Fault(it) if it.reason != Reason::InternalError)
                || matches!(event, Event::Denied(_));
            self.spending.let_through(&self.start.policy, *request, !refused);
        }
        if let Event::Upgraded(conventions) = event {
            return self.adopt(conventions);
        }
        let reopens = matches!(event, Event::Resumed(_) | Event::Acknowledged(_));
        ensure(reopens || self.halt.is_none(), "it comes after the run has halted")?;
        if self.takes_as_recorded() {
            return self.apply_recorded(event);
        }
        match self.owed.pop_front() {
            Some(owed) => expect(&owed, event).and_then(|()| self.conclude(event)),
            None => self.apply_fact(event),
        }
    }

    /// Whether the latest records were booked by other rules than this release's.
    fn takes_as_recorded(&self) -> bool {
        self.conventions.as_ref().is_some_and(|conventions| !conventions.book_as_we_do())
    }

    fn apply_recorded(&mut self, event: &Event) -> Checked {
        match event {
            Event::CallEnded(call) => {
                let derived = self.recorded.take_call(&mut self.owed, call)?;
                self.spending.books.add_recorded(&self.start.policy, call, &derived);
                self.weigh(call);
                Ok(())
            }
            Event::Fault(fault) => {
                recorded::take_fault(&mut self.owed, fault);
                self.apply_fact(event)
            }
            _ => recorded::waive(&mut self.owed).and_then(|()| self.apply_fact(event)),
        }
    }

    /// Gives effect to an event that may be owed.
    fn conclude(&mut self, event: &Event) -> Checked {
        if let Event::Denied(denial) = event {
            self.denial = Some(denial.detail.clone());
            return Ok(());
        }
        let Event::CallEnded(call) = event else { return self.apply_fact(event) };
        self.spending.books.add_call(call, self.start.policy.mode());
        self.weigh(call);
        Ok(())
    }

    fn apply_fact(&mut self, event: &Event) -> Checked {
        let (halting, recorded) = (self.is_halting(), self.takes_as_recorded());
        let (policy, iterations, spending) =
            (&self.start.policy, &mut self.iterations, &mut self.spending);
        match event {
            Event::RunStarted(start) => self.on_started(start)?,
            Event::Resumed(resumption) => {
                self.trusted.extend(resumption.trusted);
                self.isolation.weaken(&resumption.isolation);
                self.change.resume();
                (self.halt, spending.reserved) = (None, None);
                self.faults.resume(resumption.trusted.is_some());
                iterations.resume(policy);
            }
            Event::Acknowledged(_) => {
                ensure(self.halt.is_some(), "a run that has not halted is acknowledged")?;
                (self.faults.unacknowledged, iterations.unreviewed) = (false, 0);
            }
            &Event::Prepared { candidate, integrity } => {
                let earlier = iterations.prepared.replace(Prepared { candidate, integrity });
                ensure(earlier.is_none(), "the guards are prepared twice")?;
            }
            Event::IterationStarted { iteration, model_selection } => {
                let planned = model_selection.as_deref() == policy.model_selection.as_ref();
                ensure(planned, "its model selection is not the plan's")?;
                ensure(spending.open.is_empty(), "an iteration starts inside another")?;
                ensure(!halting, "an iteration starts although the run must halt")?;
                iterations.start(policy, *iteration)?;
            }
            Event::Reserved { calls, enforced, malformed } => {
                let prefix = call_id_prefix(&self.start.run_id, iterations.latest);
                let invalid = || replies::reservation_problem(policy, &prefix, calls, *enforced);
                let faults =
                    spending.judge_reservation(policy, calls, malformed.clone().or_else(invalid));
                spending.reserved = (recorded || faults.is_empty()).then(|| calls.clone());
                self.raise(faults);
            }
            Event::PriceListed { model, listed } => {
                spending.list.insert(model, listed);
                let terms = launch::Terms { policy, list: &spending.list };
                spending.open.values_mut().for_each(|launch| launch.price_late(terms));
            }
            Event::LaunchStarted { launch, kind } => {
                let allowed = !halting && (recorded || spending.obstacle(policy, kind).is_none());
                ensure(allowed, "a launch starts although the run must halt")?;
                ensure(self.waits.open.is_none(), "a launch starts during a wait")?;
                let iteration = iterations.open_mut()?;
                spending.start(policy, *launch, kind)?;
                let step = spending.open[launch].step();
                iteration.writing = step.is_some_and(|step| policy.roles[step].writes);
                iteration.launched = true;
            }
            Event::Requested { launch, request, intent } => {
                self.on_requested(*launch, *request, intent)?;
            }
            Event::Observed { launch, sighting } => {
                let drift = spending.observe(policy, *launch, sighting)?;
                let withheld = sighting.request.filter(|_| policy.attended).zip(drift.clone());
                let has_room = withheld.is_none() || self.faults().len() < MOST_DRIFTS;
                self.raise(drift.filter(|_| has_room));
                withheld.into_iter().for_each(|(request, fault)| self.deny(request, fault));
            }
            &Event::Settled { launch, request, settlement } => {
                let unshown = spending.settle(policy, launch, request, settlement)?;
                self.raise(unshown.filter(|_| !halting));
            }
            Event::Tallied { launch, tally } => {
                let passed = spending.tally(policy, *launch, tally)?;
                self.raise(passed.filter(|_| !halting));
            }
            Event::Upgraded(_) | Event::FallbackExplained { .. } | Event::Blocked(_) => {}
            Event::WaitStarted(wait) => self.waits.start(policy, wait)?,
            Event::WaitEnded { .. } => {
                ensure(self.waits.open.take().is_some(), "a wait ends that never started")?;
            }
            &Event::LaunchEnded { launch, exit, cause, unchanged, ref step, .. } => {
                let cut_short = halting || self.waits.open.is_some();
                let open = spending.ending(launch)?;
                // A program's step also ends when it fails, perhaps before any request.
                let has_answered = step.is_some() && open.program().is_none();
                open.end(
                    has_answered || !cut_short && (exit, cause) == (0, None),
                    cause,
                    unchanged,
                );
                let id = |step: &str| step_call_id(&self.start, iterations.latest, step, launch);
                if let Some(closing) = spending.close(policy, launch, id) {
                    self.book(closing);
                }
                let blocks =
                    |it: &Event| matches!(it, Event::Fault(it) if it.needs_acknowledgement());
                if !self.faults.unacknowledged && !self.owed.iter().any(blocks) {
                    self.owed.extend(step.clone().map(Event::StepEnded));
                }
            }
            Event::UsageReported { launch, calls, malformed } => {
                let prefix = call_id_prefix(&self.start.run_id, iterations.latest);
                match spending.report_usage(
                    policy,
                    *launch,
                    &prefix,
                    calls,
                    malformed.as_deref(),
                )? {
                    Ok(closing) => self.book(closing),
                    Err(faults) => self.raise(faults),
                }
            }
            Event::Denied(_) => ensure(recorded, "no earlier record leads to this denial")?,
            Event::CallEnded(_) => Err(InconsistencyError("no earlier record leads to this call"))?,
            Event::StepEnded(step) => {
                iterations.open_mut()?.steps.push((**step).clone());
                self.waits.in_a_row = 0;
            }
            Event::Checked(check) => {
                iterations.open_mut()?.check = Some(*check);
                iterations.last_check = Some((iterations.latest, *check));
            }
            Event::FailuresListed(ids) => {
                iterations.open_mut()?.failures = Some(ids.iter().copied().collect());
            }
            Event::Scored(score) => {
                let rule =
                    policy.guards.score.ok_or(InconsistencyError("the plan has no score"))?;
                let iteration = iterations.open_mut()?;
                iteration.score = Some(*score);
                let invalid = quality::invalid_score(&rule, score, iteration);
                self.raise(invalid);
            }
            Event::IterationEnded(attempt) => {
                let may_end = !halting && spending.open.is_empty();
                ensure(may_end, "an iteration is judged although the run must halt")?;
                let overtime = self.overtime(self.ms);
                let fault = self.iterations.end(&self.start.policy, *attempt, overtime)?;
                self.raise(fault);
            }
            &Event::CandidateRestored { to, replaced } => iterations.restored(to, replaced),
            Event::FilesRecorded(part) => self.change.add(part),
            Event::Fault(fault) => self.on_fault(fault)?,
            Event::Halted(halt) => {
                let follows = self.conclusion(halt.at, halt.tree.clone()).is_some_and(|derived| {
                    if recorded {
                        recorded::is_same_halt(halt, &derived)
                    } else {
                        derived == **halt
                    }
                });
                ensure(follows, "its reason or totals do not follow from the run")?;
                self.halt = Some(halt.clone());
                self.change.halt();
            }
        }
        Ok(())
    }

    fn adopt(&mut self, conventions: &Conventions) -> Checked {
        let known = conventions.unsupported().is_none();
        ensure(known, "it needs something that this release does not know; upgrade modelgov")?;
        self.conventions = Some(conventions.clone());
        self.recorded.was_needed |= self.takes_as_recorded();
        Ok(())
    }

    fn on_started(&mut self, start: &Start) -> Checked {
        self.adopt(&start.conventions)?;
        *self.start = start.clone();
        self.role_verdicts = vec![RoleVerdict::default(); start.policy.roles.len()];
        let (books, mode) = (&mut self.spending.books, start.policy.mode());
        self.isolation = start.isolation.clone();
        if let Some(parent) = &start.parent {
            self.isolation.weaken(&parent.isolation);
            self.spending.used = parent.used.clone().unwrap_or_else(Used::unknown_parent);
            self.iterations = iterations::Iterations::after(parent.iterations);
            books.totals.calls = parent.totals.calls;
            books.add_spend(parent.totals.spend, mode);
            books.derived = parent.proven_ceiling.unwrap_or(books.derived);
        }
        if mode == Some(Mode::Unmetered) {
            books.add_spend(Spend { cost: Amount::UNKNOWN, ..Spend::default() }, mode);
        }
        Ok(())
    }

    fn on_requested(&mut self, launch: LaunchId, number: RequestId, intent: &Intent) -> Checked {
        let policy = &self.start.policy;
        // Format 1 took a probe for drift.
        let knows_probes = self.conventions.as_ref().is_some_and(|it| it.format > 1);
        let excused = policy.attended || knows_probes && intent.is_probe();
        let request = match self.spending.place(policy, launch, number, intent, excused)? {
            Placed::Fits(request) => *request,
            Placed::Outside(drift) if excused => {
                self.deny(number, *drift);
                return Ok(());
            }
            // A tool does without its housekeeping.
            Placed::Forbidden(fault) if excused || intent.thread == Thread::Side => {
                self.deny(number, *fault);
                return Ok(());
            }
            Placed::Outside(fault) | Placed::Forbidden(fault) => {
                self.raise([*fault]);
                return Ok(());
            }
        };
        let refusal = if self.stops_work() {
            Some(None)
        } else if self.takes_as_recorded() {
            self.recorded.undecided = Some((launch, number, request).into());
            return Ok(());
        } else if let Some(late) = self.past_timeout(self.ms).filter(|_| policy.attended) {
            Some(Some(late))
        } else {
            match self.spending.admission(policy, launch, &request) {
                Admission::Admit => None,
                Admission::Wait => {
                    Err(InconsistencyError("a request is admitted although it has to wait"))?
                }
                Admission::Refuse(fault) => Some(Some(*fault)),
            }
        };
        self.spending.let_through(policy, (launch, number, request), refusal.is_none());
        match refusal.flatten() {
            Some(fault) if policy.attended => self.deny(number, fault),
            fault => self.raise(fault),
        }
        Ok(())
    }

    /// Owes a denial of one request, in place of the halt that `fault` would bring.
    fn deny(&mut self, request: RequestId, Fault { cause, detail, .. }: Fault) {
        self.owed.push_back(Event::Denied(Denial { request, cause, detail }.into()));
    }

    fn on_fault(&mut self, fault: &Fault) -> Checked {
        ensure(fault.reason != Reason::SuccessConditionMet, "success is recorded as a fault")?;
        if let Some(open) = &mut self.iterations.open {
            open.tainted |=
                open.writing && fault.is_drift() || fault.cause == Some(Cause::ReadOnlyDirty);
        }
        if let Some(drift) = &fault.drift
            && let Some(verdict) = self.role_verdict(&drift.role)
        {
            verdict.drifted(drift);
        }
        self.faults.add(fault);
        Ok(())
    }

    /// Owes a launch's calls, and the faults that they bring.
    fn book(&mut self, mut closing: Closing) {
        self.spending.judge_closing(&self.start.policy, &mut closing, &self.faults.standing);
        if self.takes_as_recorded() {
            let shown = closing.calls.iter().zip(closing.shown);
            self.recorded.shown = shown.filter_map(|(it, on)| Some((it.id.clone(), on?))).collect();
        }
        self.owed.extend(closing.calls.into_iter().map(|call| Event::CallEnded(call.into())));
        self.raise(closing.faults);
    }

    fn raise(&mut self, faults: impl IntoIterator<Item = Fault>) {
        self.owed.extend(faults.into_iter().map(|fault| Event::Fault(fault.into())));
    }

    fn weigh(&mut self, call: &Call) {
        self.spending.used.call(&self.start.policy, call);
        if let Some(verdict) = self.role_verdict(&call.role) {
            verdict.add(call.verdict, call.evidence);
        }
        if self.start.policy.role(&call.role).is_some_and(|role| role.usd.is_some()) {
            let dearest = self.dearest_launches.entry(call.role.clone()).or_default();
            *dearest = dearest.max(call.spend.cost);
        }
    }

    fn role_verdict(&mut self, name: &str) -> Option<&mut RoleVerdict> {
        let index = self.start.policy.roles.iter().position(|role| role.name == name)?;
        Some(&mut self.role_verdicts[index])
    }
}

fn step_call_id(start: &Start, iteration: u64, step: &str, launch: LaunchId) -> String {
    format!("{}/{iteration:06}/{step}/{launch}", start.run_id)
}

fn expect(owed: &Event, found: &Event) -> Checked {
    match (owed, found) {
        (Event::Fault(owed), Event::Fault(found)) if owed.is_like(found) => Ok(()),
        (Event::Denied(owed), Event::Denied(found)) => ensure(
            (owed.request, owed.cause) == (found.request, found.cause),
            "the records before it lead to another denial",
        ),
        (Event::Fault(_), _) => {
            Err(InconsistencyError("the records before it lead to a fault that is not recorded"))
        }
        _ => ensure(owed == found, "the records before it lead to another verdict or spend"),
    }
}
