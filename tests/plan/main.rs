//! From files and flags to a plan: what is accepted, what it resolves to, and what is refused.

#[path = "../support/mod.rs"]
mod support;

mod adapters;
mod bounds;
mod choice;
mod commands;
mod diagnostics;
mod evidence;
mod hashes;
mod isolation;
mod limits;
mod names;
mod policy;
mod prices;
mod rules;
mod saved;
mod steps;

use modelgov::plan::{Action, Diagnostics, Flags, Invocation, Plan, Purpose, Request};
use support::Sandbox;

/// The least that an adapter's workflow holds.
const ADAPTER: &str = "\
schema_version: 1
exec: [./adapter]
check: [./check]
metering: { mode: observed, usage: [./usage] }
";

/// A workdir with a workflow in it, and the request that plans it.
struct Project {
    sandbox: Sandbox,
    request: Request,
}

impl Project {
    fn new(workflow: impl AsRef<[u8]>) -> Self {
        Self::named("modelgov.yaml", workflow)
    }

    fn named(name: &str, workflow: impl AsRef<[u8]>) -> Self {
        let sandbox = Sandbox::new();
        let request = Request {
            workdir: sandbox.work.clone(),
            workflow: Some(name.into()),
            home: Some(sandbox.home.clone()),
            config_home: Some(sandbox.home.join(".config")),
            purpose: Purpose::Run,
            ..Request::default()
        };
        Self { sandbox, request }.with(name, workflow)
    }

    fn with(self, path: &str, contents: impl AsRef<[u8]>) -> Self {
        self.sandbox.write(path, contents);
        self
    }

    fn in_home(self, path: &str, contents: &str) -> Self {
        self.sandbox.write(self.sandbox.home.join(path), contents);
        self
    }

    fn flags(mut self, set: impl FnOnce(&mut Flags)) -> Self {
        set(&mut self.request.flags);
        self
    }

    #[track_caller]
    fn plan(&self) -> Plan {
        match Plan::load(&self.request) {
            Ok(plan) => plan,
            Err(problems) => panic!("the plan is refused:\n{problems}"),
        }
    }

    #[track_caller]
    fn problems(&self) -> Diagnostics {
        Plan::load(&self.request).map(drop).expect_err("the plan should be refused")
    }

    /// Asserts that there is exactly one problem, and that it states each fact.
    #[track_caller]
    fn refused(&self, facts: &[&str]) {
        let problems = self.problems();
        assert_eq!(problems.problems().len(), 1, "{problems}");
        assert_says(&problems.to_string(), facts);
    }

    #[track_caller]
    fn invocation(&self, path: &str) -> Invocation {
        match self.plan().steps().iter().find(|step| step.path == path).map(|step| &step.action) {
            Some(Action::Prompt(prompt)) => prompt.invocation.clone(),
            other => panic!("`{path}` is no prompt step: {other:?}"),
        }
    }

    /// A prompt step's model, effort and source, as `sonnet low step`.
    #[track_caller]
    fn choice(&self, path: &str) -> String {
        let role = self.invocation(path).role;
        let model = role.model.map_or("-".into(), |model| model.raw);
        format!("{model} {} {}", role.effort.as_deref().unwrap_or("-"), role.source)
    }
}

#[track_caller]
fn assert_says(text: &str, facts: &[&str]) {
    for fact in facts {
        assert!(text.contains(fact), "`{fact}` is not in:\n{text}");
    }
}

/// A workflow on Claude with one prompt step `a`, which also has `keys`.
fn prompt_step(keys: &str) -> String {
    format!("tool: claude\nsteps:\n  - {{ id: a, prompt: Go, {keys} }}\n")
}
