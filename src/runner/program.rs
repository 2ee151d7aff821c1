//! Launches a program behind the witness: the one of `exec`, or a command step with a `model`.

use std::{ffi::OsString, fs, io};

use super::{
    Error, Run, RunResult,
    channel::LaunchChannel,
    children::ending,
    launch::{Ended, Granted},
    steps::Finished,
};
use crate::{
    agents::{self, Attachment, Host},
    governor::{Launch, OuterRun, ProgramLaunch},
    model::{Cause, IsolationLevel},
    plan::{Exec, Role, Step, published_url},
    process::{Exit, Flow, Job},
};

/// The variable that holds the first planned model.
const MODEL_VARIABLE: &str = "MODELGOV_MODEL";

type Variables = Vec<(OsString, Option<OsString>)>;

/// What sends a program to the witness. An agent CLI with a driver is told in its own way.
pub(super) fn variables(
    run: &OuterRun,
    role: &Role,
    channel: &LaunchChannel,
    host: &Host,
) -> Variables {
    let listener = channel.listener.as_ref().expect("a program is behind the witness");
    let (environment, endpoints) = (listener.environment(), listener.endpoints());
    let others = agents::other_clients_variables(&endpoints, host);
    let urls = environment.base_urls.into_iter().chain(others).filter(|_| role.tool.is_none());
    let set = urls.map(|(name, url)| (name.into(), url)).chain(listener.access());
    let model = role.model.as_ref().map(|model| OsString::from(&model.raw));
    let set = set.map(|(name, value)| (name.into(), Some(value.into())));
    let clouds = environment.clouds.into_iter().chain(environment.other_clouds);
    let clouds = clouds.filter(|_| role.tool.is_none());
    let set = set.chain(clouds.map(|(name, url)| (name.into(), url.map(Into::into))));
    set.chain([(MODEL_VARIABLE.into(), model), run.variable(listener)]).collect()
}

impl Run<'_> {
    /// The record of the launch of `role`'s program, which is called `name`.
    pub(super) fn program_launch(&self, role: &Role, name: &str) -> Launch {
        let upstreams = self.resources.implied_upstreams.iter();
        let calls_none_unseen = self.options.plan.exec().is_some_and(|exec| {
            *self.governor().isolation() == IsolationLevel::Full.into()
                || exec.invocation.as_ref().is_some_and(|it| it.tool.needs_no_model(&it.args))
        });
        let launch = ProgramLaunch {
            step: role.name.clone(),
            upstreams: upstreams.map(|(&format, url)| (format, published_url(url))).collect(),
            marks_side_calls: role.tool.is_some_and(|tool| tool.marks_side_calls()),
            ignores_base_urls: agents::ignores_base_urls(name, self.host),
            calls_none_unseen,
        };
        Launch::Program(launch.into())
    }

    pub(super) fn run_exec(&mut self, step: &Step, exec: &Exec) -> RunResult {
        let (host, policy) = (self.host, &self.options.plan.policy);
        let (role, files) = (&policy.roles[0], self.journal.directory.path.join("launch"));
        let this_run = OuterRun::of(self.governor().start());
        let job = |channel: &LaunchChannel| {
            let mut job = Job { attached: true, ..Job::new(&exec.argv) };
            job.env = variables(&this_run, role, channel, host);
            if let Some((invocation, listener)) =
                exec.invocation.as_ref().zip(channel.listener.as_ref())
            {
                fs::create_dir_all(&files)?;
                let place = (&listener.endpoints(), Some(&*files));
                let attachment =
                    Attachment::new(invocation, policy, host, place).map_err(io::Error::other)?;
                job.argv.splice(1.., attachment.arguments.into_iter().map(Into::into));
                job.env.extend(attachment.env);
            }
            io::Result::Ok(job)
        };
        let work = |Granted { channel, timeout, .. }: Granted| {
            let channel = channel.expect("a step has a channel");
            let exit = job(channel).map(|mut job| {
                // A person's work is never killed: only its requests are refused.
                if !policy.attended {
                    (job.timeout, job.stop) = (timeout, Some(channel.stop.clone()));
                }
                host.supervisor.run(&job, |_, _| Flow::Continue)
            });
            _ = fs::remove_dir_all(&files);
            exit.unwrap_or_else(|error| {
                let (cause, start_error) = (Some(Cause::StartFailed), Some(error));
                Exit { code: -1, cause, start_error, ..Exit::default() }
            })
        };
        let kind = self.program_launch(role, exec.name());
        self.launch(kind, Some(step), work, |run, exit| run.exec_ended(step, exit))
    }

    fn exec_ended(&mut self, step: &Step, exit: Exit) -> Result<Ended, Error> {
        self.journal.program_ended(&exit);
        if let Some(cause) = self.cut_short(&exit) {
            self.step_fault(step, cause, &ending(&exit), "")?;
        }
        let failure = (exit.code != 0).then_some(Cause::CommandFailed);
        let finished = Finished { failure, ..Finished::default() };
        Ok(Ended { exit, tool_version: None, finished: Some(finished) })
    }
}
