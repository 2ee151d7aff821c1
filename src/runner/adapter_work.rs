//! One iteration of an operator's adapter: reserve, work, report usage.

use std::time::Duration;

use super::{
    Run, RunResult,
    children::{self, Hook, ending},
    launch::{Ended, Granted},
    tails::last_output,
};
use crate::{
    adapter::{
        self, LONGEST_REPLY,
        protocol::{Phase, Request, ReserveReply, UsageReply},
    },
    governor::{Event, Fault, Governor, Launch, OuterRun},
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
        let supervisor = self.options.supervisor;
        let this_run = OuterRun::of(self.governor().start());
        let work = |Granted { channel, timeout, .. }: Granted| {
            if let Some(listener) = channel.and_then(|channel| channel.listener.as_ref()) {
                let urls = listener.environment().base_urls.into_iter();
                let set = urls.map(|(name, url)| (name.into(), url)).chain(listener.access());
                job.env.extend(set.map(|(name, value)| (name.into(), Some(value.into()))));
                let clouds = listener.environment().clouds.into_iter();
                job.env.extend(clouds.map(|(name, url)| (name.into(), url.map(Into::into))));
                job.env.push(this_run.variable(listener));
            }
            (job.timeout, job.stop) = (timeout, channel.map(|channel| channel.stop.clone()));
            job.leaves_nothing = true;
            supervisor.run(&job, |_, _| Flow::Continue)
        };
        self.launch(Launch::Adapter, None, work, |run, exit| {
            // Work that the run itself stopped has not failed.
            if !run.governor().is_halting() && !exit.succeeded() {
                let cause = exit.cause.unwrap_or(Cause::WorkCommandFailed);
                let detail = format!("the work command {}", ending(&exit));
                let fault = Fault::new(Reason::ExecutionFailure, cause, detail);
                run.journal.fault_with(fault, &last_output(&exit))?;
            }
            Ok(Ended { exit, tool_version: None, finished: None })
        })
    }

    fn reserve(&mut self, command: &Command) -> RunResult {
        let hook = metering_hook("the reserve hook", "reserve.exec", Cause::ReservationUnavailable);
        let job = self.hook_job(command, hook.label, request)?;
        let reply: ReserveReply = self.run_hook(hook, &job, adapter::reply)?;
        let malformed = reply.malformed(&request(self.governor()));
        let (calls, enforced) = (reply.calls.unwrap_or_default(), reply.enforced == Some(true));
        self.journal.record(Event::Reserved { calls, enforced, malformed })?;
        self.check_not_halted()
    }

    /// Books the launch that has ended. This runs whatever stopped it, on its own time.
    pub(super) fn settle_usage(&mut self) -> RunResult {
        let usage = self.options.plan.hooks.usage.as_ref();
        let pending = self.governor().pending().map(|pending| pending.launch);
        let Some((command, launch)) = usage.zip(pending) else {
            return Ok(());
        };
        let hook = metering_hook("the usage hook", "usage.exec", Cause::UsageUnavailable);
        let timeout =
            self.command_timeout().or(self.journal.time_left().map(|left| left.max(SETTLEMENT)));
        let job = Job { timeout, shielded: true, ..self.hook_job(command, hook.label, request)? };
        let reply: UsageReply = self.run_hook(hook, &job, adapter::reply)?;
        let malformed = reply.malformed(&request(self.governor()));
        let calls = reply.calls.unwrap_or_default();
        Ok(self.journal.record(Event::UsageReported { launch, calls, malformed })?)
    }
}

fn metering_hook(name: &'static str, label: &'static str, cause: Cause) -> Hook {
    Hook { name, label, longest: LONGEST_REPLY, reason: Reason::CostAnomaly, cause }
}
