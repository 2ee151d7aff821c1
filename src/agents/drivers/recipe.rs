//! How to start a tool.

use super::LaunchContext;
use crate::{model::Service, plan::Agent};
use camino::Utf8PathBuf;
use std::ffi::OsString;

/// How to start a tool. The prompt goes to its stdin.
#[derive(Debug, Default)]
pub(in crate::agents) struct LaunchRecipe {
    pub arguments: Vec<String>,
    pub env: Vec<(OsString, Option<OsString>)>,
    pub files: Vec<(Utf8PathBuf, String)>,
    /// Instructions to put before the prompt.
    pub preamble: Option<String>,
    pub effort: Option<String>,
    pub applied: Option<&'static str>,
    /// The service that its settings ask for, where its output does not tell.
    pub service: Service,
    pub notices: Vec<String>,
}

impl LaunchRecipe {
    pub fn new(context: &LaunchContext, arguments: &[&str]) -> Self {
        let mut start = Self { effort: context.effort().map(Into::into), ..Self::default() };
        start.pass(arguments);
        start
    }

    pub fn pass(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().map(|&argument| argument.into()));
    }

    pub fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.pass(&[flag, value]);
        }
    }

    /// Passes `flag` with the path of a file that holds `contents`.
    pub fn file(&mut self, flag: &str, path: Utf8PathBuf, contents: String) {
        self.pass(&[flag, path.as_str()]);
        self.files.push((path, contents));
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.env.push((variable.into(), Some(value.into())));
    }

    /// Says that strict metering takes away `tools`, which the provider runs.
    pub fn note_unbounded(&mut self, context: &LaunchContext, tools: &str) {
        self.notices.push(format!(
            "{} runs without {tools}, since strict metering needs a worst case for each request",
            context.invocation.program
        ));
    }

    pub fn run_as(&mut self, agent: &Agent) {
        self.pass(&["--agent", &agent.name]);
        self.applied = Some("main");
    }

    /// Hands over an agent that the tool cannot run as. Only its instructions survive that.
    pub fn instruct(&mut self, context: &LaunchContext, agent: &Agent, harmless: &[&str]) {
        self.preamble = Some(agent.instructions.clone());
        self.applied = Some("prompt");
        let lost = agent.settings.keys().map(String::as_str).filter(|key| !harmless.contains(key));
        for setting in lost {
            self.lose(context, agent, setting, "its instructions go in the prompt");
        }
    }

    pub fn lose(&mut self, context: &LaunchContext, agent: &Agent, setting: &str, why: &str) {
        let (name, tool) = (&agent.name, &context.invocation.program);
        self.notices.push(format!("agent `{name}` loses `{setting}` on {tool}: {why}"));
    }
}
