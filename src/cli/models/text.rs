//! A plan as a person reads it.

use std::{fmt::Write as _, time::Duration};

use modelgov::{
    model::{Evidence, text::printable},
    plan::{CallScope, Command, Selection, Store},
    workflow::show_duration,
};

use super::overview::{ActionView, Assignment, IsolationView, PlanOverview, StepView};

/// A model policy's assignments as lines of text, with no final newline.
pub fn selection_block(selection: &Selection) -> String {
    let Selection { task, mode, assurance, roles } = selection;
    let mut block = format!("model task: {task} ({mode}; {assurance})");
    for role in roles {
        let (name, profile, provider) = (&role.role, &role.profile, &role.provider);
        let _ = write!(block, "\n  {name}: profile={profile} model={provider}/{}", role.model_id);
        for (label, value) in [("version", &role.version), ("reasoning", &role.reasoning_effort)] {
            if let Some(value) = value {
                let _ = write!(block, " {label}={value}");
            }
        }
        let _ = write!(block, "\n    reason: {}", role.reason);
        if !role.requires.is_empty() {
            let _ = write!(block, "\n    requires (declared): {}", role.requires.join(", "));
        }
    }
    block
}

/// The whole plan, with no final newline.
pub fn render(plan: &PlanOverview) -> String {
    let mut page = Page::default();
    if let Some(selection) = plan.model_selection {
        page.0 = selection_block(selection) + "\n\n";
    }
    for step in &plan.steps {
        page.step(step);
        page.0.push('\n');
    }
    for (name, command) in &plan.commands {
        page.row(0, name, &command_line(command));
    }
    page.list(0, "inputs", plan.inputs.iter().map(|(name, kind)| format!("{name} ({kind})")));
    if let Some(role) = plan.roles.first() {
        page.helpers(0, &role.assignment);
    }
    page.list(0, "protected", plan.protected.iter().cloned());
    page.list(0, "limits", limits(plan));
    for (at, price) in plan.prices.iter().enumerate() {
        page.row(0, if at == 0 { "prices" } else { "" }, &price.to_string());
    }
    page.list(0, "allowance", plan.call_scope.into_iter().flat_map(allowance));
    page.list(0, "witness", plan.witness.iter().map(|(format, url)| format!("{format} at {url}")));
    let required = plan.require_evidence.map(|level| format!("; `{level}` is required"));
    page.row(0, "evidence", &format!("{}{}", run_evidence(plan), required.unwrap_or_default()));
    for file in &plan.rules.0 {
        page.row(0, "rules", &file.file);
        file.lines.keys().for_each(|&key| page.row(0, "", &format!("  {}", file.demand(key))));
        file.tightened.iter().for_each(|it| page.row(0, "", &format!("  sets {it} for this plan")));
    }
    let IsolationView { wanted, write, required } = plan.isolation;
    let if_possible = if required { "" } else { ", if this machine allows it" };
    page.row(0, "isolation", &format!("{wanted}{if_possible}"));
    page.list(2, "may write", write.iter().map(ToString::to_string));
    page.row(0, "plan hash", &plan.plan_hash.to_string());
    page.0 + "\nNothing ran. Neither capabilities nor identity are verified yet."
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn row(&mut self, indent: usize, label: &str, value: &str) {
        let width = 11 - indent;
        let _ = writeln!(self.0, "{:indent$}{label:width$} {}", "", printable(value));
    }

    fn list(&mut self, indent: usize, label: &str, items: impl IntoIterator<Item = String>) {
        let items: Vec<_> = items.into_iter().collect();
        if !items.is_empty() {
            self.row(indent, label, &items.join(", "));
        }
    }

    fn heading(&mut self, step: &StepView, facts: impl IntoIterator<Item = Option<String>>) {
        let after = (!step.needs.is_empty()).then(|| format!("after {}", step.needs.join(" and ")));
        let facts: Vec<_> = facts.into_iter().chain([after]).flatten().collect();
        let _ = writeln!(self.0, "step {}: {}", step.step, facts.join(", "));
    }

    fn step(&mut self, step: &StepView) {
        let within =
            |ms: u128| Some(format!("at most {}", time(ms.try_into().unwrap_or(u64::MAX))));
        match &step.action {
            ActionView::Workflow => self.heading(step, [Some("workflow".into())]),
            ActionView::Command { command, assignment, timeout_ms } => {
                self.heading(step, [Some("command".into()), within(*timeout_ms)]);
                for (at, line) in command.lines().enumerate() {
                    self.row(2, if at == 0 { "runs" } else { "" }, line);
                }
                if let Some(assignment @ Assignment { model: Some(model), effort, .. }) = assignment
                {
                    let effort = effort.map_or(String::new(), |it| format!(" at effort {it}"));
                    self.row(2, "model", &format!("{model}{effort}, behind the witness"));
                    self.list(2, "helpers", assignment.helpers.iter().map(|&it| it.into()));
                }
            }
            ActionView::Prompt {
                tool,
                agent,
                assignment,
                writes,
                gate,
                allow_commands,
                args,
                microusd,
                timeout_ms,
            } => {
                let facts = [
                    Some(format!("prompt on {tool}")),
                    agent.map(|agent| format!("as {agent}")),
                    Some(if *writes { "writes" } else { "read-only" }.into()),
                    gate.then(|| "may reject".into()),
                    within(*timeout_ms),
                    microusd.map(|usd| format!("at most {usd}")),
                ];
                self.heading(step, facts);
                self.assignment(assignment);
                self.list(2, "may run", allow_commands.iter().map(|line| format!("`{line}`")));
                self.list(2, "args", (!args.is_empty()).then(|| quoted(args)));
            }
        }
    }

    fn assignment(&mut self, assignment: &Assignment) {
        let Assignment { model, effort, source, reason, .. } = assignment;
        let [model, effort] = [model, effort].map(|value| value.unwrap_or("the tool's default"));
        self.row(2, "model", model);
        self.row(2, "effort", effort);
        match assignment.profile {
            Some(profile) => self.row(2, "source", &format!("{source} {profile}: {reason}")),
            None => self.row(2, "source", reason),
        }
        self.helpers(2, assignment);
        self.row(2, "evidence", evidence(assignment.best_evidence));
    }

    fn helpers(&mut self, indent: usize, assignment: &Assignment) {
        let uses = if assignment.helpers_declared {
            "subagents and side calls"
        } else {
            "side calls only"
        };
        if !assignment.helpers.is_empty() {
            self.row(indent, "helpers", &format!("{}, for {uses}", assignment.helpers.join(", ")));
        }
    }
}

fn evidence(best: Option<Evidence>) -> &'static str {
    match best {
        None => "none: the model is recorded, and nothing is compared",
        Some(Evidence::Requested) => {
            "requested: nothing names the served model, so calls stay unverified"
        }
        Some(Evidence::Adapter) => "adapter: the usage hook names the served model",
        Some(Evidence::Tool) => "tool: the agent CLI names the served model",
        Some(Evidence::Gateway | Evidence::Wire) => {
            "wire: the witness reads the served model from the provider's reply"
        }
    }
}

fn run_evidence(plan: &PlanOverview) -> String {
    let prompts = plan.steps.iter().filter_map(|step| match &step.action {
        ActionView::Prompt { assignment, .. } => Some((step.step, assignment.best_evidence)),
        _ => None,
    });
    let (weakest, others): (Vec<_>, Vec<_>) =
        prompts.partition(|(_, best)| *best == plan.best_evidence);
    let names: Vec<_> = weakest.iter().map(|(name, _)| *name).collect();
    match plan.best_evidence {
        None if weakest.is_empty() && plan.roles.is_empty() => {
            "none: the plan names no model".into()
        }
        best if others.is_empty() => evidence(best).into(),
        best => format!("{} (the weakest, in {})", evidence(best), names.join(", ")),
    }
}

fn limits(plan: &PlanOverview) -> Vec<String> {
    let limits = plan.limits;
    let dollars = limits.microusd.map_or("no dollar cap".into(), |usd| usd.to_string());
    let all = [
        Some(count(limits.iterations, "iteration")),
        plan.metering.map(|metering| format!("{dollars} ({})", metering.mode)),
        limits.calls.map(|calls| count(calls, "call")),
        limits.tokens.map(|tokens| count(tokens, "token")),
        limits.timeout_ms.map(|ms| format!("{} in all", time(ms))),
        limits.command_timeout_ms.map(|ms| format!("{} for each command", time(ms))),
        (limits.wait_ms > 0)
            .then(|| format!("{} of waiting for usage limits", time(limits.wait_ms))),
    ];
    all.into_iter().flatten().collect()
}

fn allowance(scope: &CallScope) -> Vec<String> {
    let store = match &scope.store {
        Store::Directory(path) => path.to_string(),
        Store::UrlVariable(name) => format!("${name}"),
    };
    let all = [
        Some(format!("{} at {store}: {}", scope.scope, count(scope.max_calls, "call"))),
        scope.max_usd.map(|usd| usd.to_string()),
        scope.max_tokens.map(|tokens| count(tokens, "token")),
    ];
    all.into_iter().flatten().collect()
}

fn count(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn time(ms: u64) -> String {
    show_duration(Duration::from_millis(ms))
}

fn command_line(command: &Command) -> String {
    match command {
        Command::Hook(argv) => format!("{} <request>", quoted(argv)),
        Command::Exact(argv) => quoted(argv),
        Command::Shell(script) => script.clone(),
    }
}

fn quoted(argv: &[String]) -> String {
    shlex::try_join(argv.iter().map(String::as_str)).expect("a workflow's text holds no NUL")
}
