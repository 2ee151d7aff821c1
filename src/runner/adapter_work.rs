//! One iteration of an operator's adapter: reserve, work, report usage.

use std::time::Duration;

use super::{
    Run, RunResult,
    attend::Line,
    children::{self, Hook, ending, last_output},
};
use crate::{
    adapter::{
        self, LONGEST_REPLY,
        protocol::{Phase, Request, ReserveReply, UsageReply},
    },
    allowance,
    governor::{Event, Fault, Governor, Launch},
    model::{Cause, Reason},
    plan::Command,
    process::{Flow, Job},
};

/// The least time that the usage hook gets once the run's own has run out.
const SETTLEMENT: Duration = Duration::from_secs(60);

/// The request for the reserve hook, the work and the usage hook.
fn request(governor: &Governor) -> Request<'_> {
    let reserved = governor.pending().map_or(governor.reserved(), |launch| launch.reserved);
    let reservations = reserved.iter().map(Into::into).collect();
    Request { reservations, ..children::request(governor, governor.iteration(), Phase::Exec) }
}

impl Run<'_> {
    pub(super) fn run_adapter(&mut self, command: &Command) -> RunResult {
        if let Some(reserve) = &self.options.plan.hooks.reserve {
            self.reserve(reserve)?;
        }
        let mut job = self.hook_job(command, "exec", request)?;
        let line = self.resources.witness.is_some().then(|| self.open_line()).transpose()?;
        self.start_launch(Launch::Adapter, |run| {
            let reserved = run.governor().reserved().iter();
            reserved
                .map(|call| allowance::Call { id: call.id.clone(), phase: call.phase.clone() })
                .collect()
        })?;
        let supervisor = self.options.supervisor;
        job.timeout = self.time_allowed();
        let exit = match line {
            None => supervisor.run(&job, |_, _| Flow::Continue),
            Some(line) => self.attend(line, |Line { listener, stop, .. }| {
                let variables = listener.iter().map(|listener| listener.environment());
                let variables =
                    variables.flat_map(|all| all.no_proxy.into_iter().chain(all.base_urls));
                job.env.extend(variables.map(|(name, value)| (name.into(), Some(value.into()))));
                job.stop = Some(stop.clone());
                supervisor.run(&job, |_, _| Flow::Continue)
            })?,
        };
        self.tails.keep("exec", &exit);
        // Work that the run itself stopped has not failed.
        if !self.governor().is_halting() && !exit.succeeded() {
            let cause = exit.cause.unwrap_or(Cause::WorkCommandFailed);
            let detail = format!("the work command {}", ending(&exit));
            self.journal.fault_with(
                Fault::new(Reason::ExecutionFailure, cause, detail),
                &last_output(&exit),
            )?;
        }
        self.journal.record(Event::launch_ended(exit.code, exit.cause))?;
        self.settle_usage()?;
        self.settle_share()?;
        self.check_not_halted()
    }

    fn reserve(&mut self, command: &Command) -> RunResult {
        let hook = hook("the reserve hook", "reserve.exec", Cause::ReservationUnavailable);
        let job = self.hook_job(command, hook.label, request)?;
        let reply: ReserveReply = self.ask(hook, &job, adapter::reply)?;
        let malformed = reply.malformed(&request(self.governor()));
        let (calls, enforced) = (reply.calls.unwrap_or_default(), reply.enforced == Some(true));
        self.journal.record(Event::Reserved { calls, enforced, malformed })?;
        self.check_not_halted()
    }

    /// Books the launch that has ended. This runs whatever stopped it, on its own time.
    pub(super) fn settle_usage(&mut self) -> RunResult {
        let usage = self.options.plan.hooks.usage.as_ref();
        let Some(command) = usage.filter(|_| self.governor().pending().is_some()) else {
            return Ok(());
        };
        let hook = hook("the usage hook", "usage.exec", Cause::UsageUnavailable);
        let timeout =
            self.command_timeout().or(self.journal.time_left().map(|left| left.max(SETTLEMENT)));
        let job = Job { timeout, shielded: true, ..self.hook_job(command, hook.label, request)? };
        let reply: UsageReply = self.ask(hook, &job, adapter::reply)?;
        let malformed = reply.malformed(&request(self.governor()));
        let calls = reply.calls.unwrap_or_default();
        Ok(self.journal.record(Event::UsageReported { calls, malformed })?)
    }
}

fn hook(name: &'static str, label: &'static str, cause: Cause) -> Hook {
    Hook { name, label, longest: LONGEST_REPLY, reason: Reason::CostAnomaly, cause }
}
