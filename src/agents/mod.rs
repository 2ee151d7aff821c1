//! Starts agent CLIs so that the plan is what runs, and says what their output shows.
//!
//! [`Agents::prepare`] makes every check that can be made before the first spend, and gives a
//! [`Launcher`] for each prompt step. A launcher reports through the gate and judges nothing.

mod activity;
mod drivers;
mod launcher;
mod probe;
mod program;
mod settings;
mod stream;

use std::{collections::BTreeMap, ffi::OsString};

pub use activity::{Activity, LiveActivity};
use camino::Utf8Path;
pub use launcher::{Described, LaunchOptions, LaunchOutcome, Launcher, WitnessEndpoints};
pub use program::{Attachment, BaseUrls, ignores_base_urls, other_clients_variables, upstreams};
pub use settings::Override;
use settings::Surroundings;
pub use stream::{Cutoff, Finding, MOST_EVENT_BYTES, StreamReader};
use strum::VariantArray;

use crate::{
    model::{Cause, Tool, WireFormat, text::without_secrets},
    plan::{Action, Plan},
    process::Supervisor,
    vendors::aws,
};

/// The machine that tools run on.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    /// Finds and runs programs.
    pub supervisor: &'a Supervisor,
    /// Where tools work.
    pub workdir: &'a Utf8Path,
    /// Where tools keep the user's settings.
    pub home: Option<&'a Utf8Path>,
    /// A private directory for a launch's files.
    pub scratch: &'a Utf8Path,
}

impl<'a> Host<'a> {
    fn place(&self) -> Surroundings<'a> {
        Surroundings {
            environment: self.supervisor.environment(),
            workdir: self.workdir,
            home: self.home,
        }
    }
}

/// Why a step cannot run here as it is planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StepError {
    /// The step's path.
    pub step: Option<String>,
    /// The failure code.
    pub cause: Cause,
    /// The step, the cause and the remedy.
    pub message: String,
}

/// The launchers of one plan.
pub struct Agents {
    launchers: BTreeMap<String, Launcher>,
    notices: Vec<String>,
}

impl Agents {
    /// Finds each prompt step's tool, and checks that it would do what the plan says.
    pub fn prepare(plan: &Plan, host: &Host) -> Result<Self, Vec<StepError>> {
        let mut agents = Self { launchers: BTreeMap::new(), notices: Vec::new() };
        let mut obstacles = Vec::new();
        let probe = probe::Probe::new(host.supervisor);
        for step in plan.steps() {
            let Action::Prompt(prompt) = &step.action else { continue };
            match Launcher::prepare(&prompt.invocation, &plan.policy, host, &probe) {
                Ok((launcher, notices)) => {
                    agents.launchers.insert(step.path.clone(), launcher);
                    for notice in notices {
                        if !agents.notices.contains(&notice) {
                            agents.notices.push(notice);
                        }
                    }
                }
                Err((cause, why)) => obstacles.push(StepError {
                    step: Some(step.path.clone()),
                    cause,
                    message: format!("step `{}`: {why}", step.path),
                }),
            }
        }
        if obstacles.is_empty() { Ok(agents) } else { Err(obstacles) }
    }

    /// What the user should know first: which credential pays, and which settings will not apply.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The proxies and certificates that the tools' settings files name, by the wire format that
    /// they are for. The witness needs them to reach a provider as the tool itself would.
    pub fn network_settings(&self) -> BTreeMap<WireFormat, BTreeMap<OsString, OsString>> {
        self.launchers.values().filter_map(|launcher| launcher.network.clone()).collect()
    }

    /// The launcher of the prompt step at `step_path`.
    ///
    /// # Panics
    ///
    /// If the plan has no such prompt step.
    pub fn launcher(&self, step_path: &str) -> &Launcher {
        &self.launchers[step_path]
    }
}

/// What a tool's surroundings hold, whatever the plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Survey {
    /// The credential that would pay, by name.
    pub credential: String,
    /// The variables and settings that choose a model, an effort or a host.
    pub overrides: Vec<Override>,
}

/// Reads `tool`'s variables and settings. Runs nothing.
pub fn survey(tool: Tool, host: &Host) -> Survey {
    let driver = drivers::of(tool);
    let settings = driver.settings(host.place());
    Survey { credential: driver.credential(&settings), overrides: driver.overrides(&settings) }
}

/// The entry of `witness` that would serve `model` on `tool`. `None` if the settings do not tell, if
/// the URL holds a password or a query, or if the witness cannot serve this set-up.
pub fn upstream(tool: Tool, model: &str, host: &Host) -> Option<(WireFormat, String)> {
    let driver = drivers::of(tool);
    let upstream = driver.upstream_of(&driver.settings(host.place()), model);
    upstream.filter(|(_, url)| without_secrets(url) == *url)
}

/// What the AWS CLI prints as the credentials that `variables` choose, or why it prints none.
pub(crate) fn aws_keys(
    supervisor: &Supervisor,
    variables: &BTreeMap<OsString, OsString>,
) -> Result<Vec<u8>, String> {
    let env = aws::PROFILE_VARIABLES.map(OsString::from);
    let env = env.map(|name| (name.clone(), variables.get(&name).cloned()));
    let argv = aws::EXPORT_COMMAND.map(Into::into).into();
    // A read-only step could have put the program on `PATH`, or a command in its configuration.
    let [printed, _] = probe::Probe::new(&supervisor.for_reading()).streams(&(argv, env.into()))?;
    Ok(printed)
}

/// The variables that tools' settings name as holding a provider's key.
pub fn key_variables(host: &Host) -> Vec<String> {
    let of = |driver: &dyn drivers::Driver| driver.key_variables(&driver.settings(host.place()));
    Tool::VARIANTS.iter().flat_map(|&tool| of(drivers::of(tool))).collect()
}

/// The version that the program at `path` gives for `--version`, or why it gives none.
pub fn version(path: &std::path::Path, supervisor: &Supervisor) -> Result<String, String> {
    probe::Probe::new(supervisor).version(path)
}
