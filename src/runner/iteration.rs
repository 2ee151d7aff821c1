//! The loop: do the work, judge it, and go round again.

use sha2::{Digest as _, Sha256};

use super::{
    Run, RunResult,
    children::{Hook, ending, judging_request, never_ran},
    tails::last_output,
};
use crate::{
    adapter::{
        self, LONGEST_REPLY,
        protocol::{Phase, ScoreReply},
    },
    governor::{Check, Event, Fault, Next},
    model::{Cause, Digest, Reason},
    plan::{Command, Work},
    process::{Exit, Flow, Job, Stream, Supervisor},
};

impl Run<'_> {
    /// Iterates until the run succeeds or must halt.
    pub(super) fn iterate(&mut self) -> RunResult {
        self.settle_leftovers()?;
        if self.governor().succeeded() {
            return self.confirm_success();
        }
        self.prepare_guards()?;
        if self.needs_baseline() {
            self.start_iteration(0)?;
            self.judge()?;
        }
        loop {
            match self.governor().next() {
                Next::Halt => return self.check_not_halted(),
                Next::Refuse(limit) => {
                    self.ensure_may_go_on()?;
                    let spent = limit.reason == Reason::MaxIterationsReached;
                    let why_red =
                        if spent { self.tails.of("check").to_owned() } else { String::new() };
                    return self.fail(*limit, &why_red);
                }
                Next::Iterate(number) => {
                    self.ensure_may_go_on()?;
                    self.start_iteration(number)?;
                }
                Next::Wait => self.finish_wait()?,
                Next::Work => self.work_and_judge()?,
            }
        }
    }

    fn work_and_judge(&mut self) -> RunResult {
        match &self.options.plan.work {
            Work::None => {}
            Work::Adapter(command) => {
                self.guard_protected()?;
                self.run_adapter(command)?;
            }
            Work::Steps(sequence) => self.run_steps(sequence)?,
        }
        self.guard_protected()?;
        self.guard_integrity(Cause::IntegrityMembersRemoved)?;
        self.judge()
    }

    /// A success that was never signed holds only if the files, as they are now, still pass.
    fn confirm_success(&mut self) -> RunResult {
        self.untidy = true;
        self.prepare_guards()?;
        let checked = self.options.plan.hooks.check.as_ref().zip(self.governor().kept_check());
        let Some((command, (iteration, passed))) = checked else { return Ok(()) };
        let (exit, _) = self.final_check(command, iteration, passed.candidate)?;
        if exit.code == 0 {
            return self.guard_candidate(passed.candidate);
        }
        let detail =
            format!("the check passed before the run stopped, and {} just now", ending(&exit));
        self.fail(
            Fault::new(Reason::ObjectiveUnverified, Cause::CheckNoLongerPasses, detail),
            &last_output(&exit),
        )
    }

    /// Whether the starting files are yet to be judged, as a baseline or for the first `feedback`.
    fn needs_baseline(&self) -> bool {
        let (plan, governor) = (self.options.plan, self.governor());
        let wanted = plan.policy.guards.baseline || plan.policy.checked && plan.reads("feedback");
        wanted
            && governor.previous().is_none()
            && governor.current().is_none()
            && governor.launches() == 0
    }

    fn start_iteration(&mut self, iteration: u64) -> RunResult {
        let model_selection = self.options.plan.policy.model_selection.clone().map(Box::new);
        Ok(self.journal.record(Event::IterationStarted { iteration, model_selection })?)
    }

    /// Measures the open iteration, records the governor's judgement, and keeps or undoes it.
    fn judge(&mut self) -> RunResult {
        let (hooks, guards) = (&self.options.plan.hooks, self.options.plan.policy.guards);
        let number = self.governor().current().map_or(0, |open| open.number);
        let candidate = self.take_snapshot(Cause::CandidateSnapshotFailed)?;
        if let Some(check) = &hooks.check
            && !self.check(check, number, candidate)?
            && number > 0
            && guards.score.is_none()
        {
            self.list_failures()?;
        }
        if let Some(score) = hooks.score.as_ref().filter(|_| number > 0 || guards.baseline) {
            self.score(score, number, candidate)?;
        }
        self.guard_protected()?;
        self.guard_candidate(candidate)?;
        let attempt = self.governor().attempt().expect("an iteration is open");
        self.journal.record(Event::IterationEnded(attempt))?;
        if !attempt.promoted {
            self.restore_best()?;
        }
        self.check_not_halted()
    }

    /// Runs and records the check, and says whether it passed.
    fn check(
        &mut self,
        command: &Command,
        iteration: u64,
        candidate: Option<Digest>,
    ) -> RunResult<bool> {
        let (exit, output) = match iteration {
            0 => self.check_or_halt(command, iteration, candidate)?,
            _ => self.final_check(command, iteration, candidate)?,
        };
        let fed_back = exit.code != 0 && self.options.plan.reads("feedback");
        let why = || format!("The check {}.\n{}", ending(&exit), last_output(&exit));
        let note = fed_back.then(|| self.journal.directory.keep(&why())).transpose()?;
        self.journal.record(Event::Checked(Check { exit: exit.code, output, candidate, note }))?;
        self.journal.record_blocked(self.network)?;
        Ok(exit.code == 0)
    }

    /// Runs a check that may be the one to end the run.
    fn final_check(
        &mut self,
        command: &Command,
        iteration: u64,
        candidate: Option<Digest>,
    ) -> RunResult<(Exit, Option<Digest>)> {
        let check = |run: &mut Self| run.check_or_halt(command, iteration, candidate);
        self.on_steady_files(check, |(exit, _)| exit.code == 0)
    }

    /// Runs the check, and halts the run if it gives no verdict.
    fn check_or_halt(
        &mut self,
        command: &Command,
        iteration: u64,
        candidate: Option<Digest>,
    ) -> RunResult<(Exit, Option<Digest>)> {
        let label = if iteration == 0 { "baseline.check" } else { "check" };
        let job = self.hook_job(command, label, |governor| {
            judging_request(governor, iteration, Phase::Check, candidate)
        })?;
        self.journal.flush()?;
        let (exit, output) = run_check(self.options.supervisor, &job);
        self.keep_output(label, &exit);
        let cause = match exit.cause {
            Some(Cause::DeadlineExceeded) => Cause::CheckDeadlineExceeded,
            Some(Cause::Cancelled) => Cause::CheckCancelled,
            Some(Cause::PipeTimeout) => Cause::CheckPipeTimeout,
            Some(_) => Cause::CheckStartFailed,
            None if never_ran(&exit) => Cause::CheckStartFailed,
            None => return Ok((exit, output)),
        };
        let detail = format!("the check {}", ending(&exit));
        self.fail(Fault::new(Reason::ExecutionFailure, cause, detail), &last_output(&exit))
    }

    fn score(&mut self, command: &Command, iteration: u64, candidate: Option<Digest>) -> RunResult {
        let (label, cause) = match iteration {
            0 => ("baseline.score", Cause::BaselineInvalid),
            _ => ("score", Cause::ScoreEvidenceInvalid),
        };
        let (name, reason) = ("the score hook", Reason::ObjectiveUnverified);
        let job = self.hook_job(command, label, |governor| {
            judging_request(governor, iteration, Phase::Score, candidate)
        })?;
        let hook = Hook { name, label, longest: LONGEST_REPLY, reason, cause };
        let reply: ScoreReply = self.run_hook(hook, &job, adapter::reply)?;
        match reply.score(&judging_request(self.governor(), iteration, Phase::Score, candidate)) {
            Ok(score) => self.journal.record(Event::Scored(score))?,
            Err(why) => {
                let detail = format!("{name}'s reply is about another attempt: {why}");
                self.journal.fault(Fault::new(reason, cause, detail))?;
            }
        }
        self.check_not_halted()
    }
}

/// Runs a check, and gives the digest of its stdout if it printed any.
pub(super) fn run_check(supervisor: &Supervisor, job: &Job) -> (Exit, Option<Digest>) {
    let mut hasher = None::<Sha256>;
    let exit = supervisor.run(job, |stream, piece| {
        if stream == Stream::Stdout {
            hasher.get_or_insert_default().update(piece);
        }
        Flow::Continue
    });
    (exit, hasher.map(Digest::from))
}
