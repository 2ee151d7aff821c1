//! One entry for each pass of each step, in the shape of teamai's run record.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{launches::TimedLaunch, sparse::without_nulls};
use crate::{
    gate::Effort,
    governor::{Call, Event, Launch, PromptLaunch, Start, StepOutcome},
    ledger::Record,
    model::{Cause, Digest},
    plan::Role,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Steps {
    passes: Vec<Pass>,
}

#[derive(Clone, Debug, Default)]
struct Pass {
    step: String,
    iteration: u64,
    outcome: Option<&'static str>,
    failure: Option<Cause>,
    ms: Option<u64>,
    exit: Option<i32>,
    prompt: Option<Box<PromptLaunch>>,
    tool_version: Option<String>,
    call: Option<Box<Call>>,
    skipped: bool,
    ended: bool,
}

impl Steps {
    pub fn push(&mut self, record: &Record, iteration: u64, launch: Option<&TimedLaunch>) {
        let new = |step: &str| Pass { step: step.into(), iteration, ..Pass::default() };
        match (&record.event, self.unended()) {
            (Event::LaunchStarted { kind: Launch::Command { step }, .. }, _) => {
                self.begin(new(step))
            }
            (Event::LaunchStarted { kind: Launch::Program(program), .. }, _) => {
                self.begin(new(&program.step))
            }
            (Event::LaunchStarted { kind: Launch::Prompt(prompt), .. }, _) => {
                self.begin(Pass { prompt: Some(prompt.clone()), ..new(&prompt.step) });
            }
            (Event::LaunchEnded { exit, cause, tool_version, .. }, Some(pass)) => {
                (pass.exit, pass.failure) = (Some(*exit), *cause);
                pass.ms = launch.map(TimedLaunch::ms);
                pass.tool_version.clone_from(tool_version);
            }
            (Event::CallEnded(call), Some(pass)) => pass.call = Some(call.clone()),
            (Event::StepEnded(end), open) => {
                if open.is_none_or(|pass| pass.step != end.step) {
                    self.begin(new(&end.step));
                }
                let pass = self.passes.last_mut().expect("a pass has begun");
                (pass.failure, pass.skipped) = (end.failure, end.outcome == StepOutcome::Skipped);
                pass.outcome = match end.outcome {
                    StepOutcome::Success => Some("success"),
                    StepOutcome::Failed => Some("failed"),
                    StepOutcome::Skipped => None,
                };
                pass.ended = true;
            }
            (Event::WaitEnded { .. }, _) => self.cut_short(Some(Cause::UsageLimited)),
            (Event::Halted(halt), _) => self.cut_short(halt.cause),
            _ => {}
        }
    }

    fn begin(&mut self, pass: Pass) {
        self.cut_short(Some(Cause::Interrupted));
        self.passes.push(pass);
    }

    fn unended(&mut self) -> Option<&mut Pass> {
        self.passes.last_mut().filter(|pass| !pass.ended)
    }

    fn cut_short(&mut self, cause: Option<Cause>) {
        if let Some(pass) = self.unended() {
            (pass.failure, pass.ended) = (cause.or(pass.failure), true);
            let cancelled = matches!(pass.failure, Some(Cause::Cancelled | Cause::Interrupted));
            pass.outcome = Some(if cancelled { "cancelled" } else { "failed" });
        }
    }

    pub fn json(&self, start: &Start) -> Vec<Value> {
        let mut counts = HashMap::<&str, u64>::new();
        let entries = self.passes.iter().map(|pass| {
            let count = counts.entry(&pass.step).or_default();
            *count += 1;
            pass.json(*count, start)
        });
        entries.collect()
    }
}

impl Pass {
    fn json(&self, number: u64, start: &Start) -> Value {
        let (role, call) = (start.policy.role(&self.step), self.call.as_deref());
        let tokens = call.and_then(|call| call.tokens).map(|tokens| {
            json!({
                "input": tokens.input,
                "output": tokens.output,
                "cachedInput": tokens.cached_input,
                "cacheWrite": tokens.cache_write.saturating_add(tokens.cache_write_1h),
            })
        });
        let mut entry = without_nulls(json!({
            "step": self.step,
            "pass": number,
            "iteration": self.iteration,
            "outcome": self.outcome,
            "skipped": self.skipped.then_some(true),
            "failure": {"code": self.failure},
            "exit_code": self.exit,
            "duration_ms": self.ms,
            "tool": role.and_then(|role| role.tool),
            "model": self.reported(),
            "tokens": tokens,
            "agent": role.map(|role| self.agent(role, start)),
            "source": role.map(|role| role.source),
            "verdict": call.and_then(|call| call.verdict),
            "evidence": call.and_then(|call| call.evidence),
            "effort_verdict": call.and_then(|call| call.effort_verdict),
        }));
        // Added afterwards, since a null in an amount means something: nothing bounds it.
        if let Some(call) = call {
            entry["spend"] = json!(call.spend);
            entry["estimated"] = json!(call.estimated || call.spend.cost.estimated > 0);
            entry["helpers"] = json!(call.helpers);
        }
        entry
    }

    fn reported(&self) -> Option<&str> {
        self.call.as_ref()?.served.as_ref().and_then(|served| plain(&served.raw))
    }

    fn agent(&self, role: &Role, start: &Start) -> Value {
        let Some(prompt) = &self.prompt else { return json!({"definition": {"name": role.agent}}) };
        let sent = match self.call.as_ref().map(|call| &call.effort) {
            Some(Effort::Level(level)) => plain(level),
            _ => None,
        };
        let requested = prompt.model.as_deref().and_then(plain);
        let mut agent = without_nulls(json!({
            "v": 2,
            "definition": {"name": role.agent, "applied": prompt.applied},
            "tool": {"name": role.tool, "version": self.tool_version.as_deref().and_then(plain)},
            "model": {
                "requested": requested,
                "alias": role.alias.as_deref().and_then(plain),
                "reported": self.reported(),
            },
            "effort": {"requested": prompt.effort.as_deref().and_then(plain), "reported": sent},
            "digests": {"agent": role.agent_digest, "alias": role.alias_digest},
        }));
        if requested.or(self.reported()).is_some() {
            agent.sort_all_objects();
            agent["fingerprint"] = json!(Digest::of_json(&agent));
        }
        agent["modelgov"] = json!(start.version);
        agent["driver"] = json!("local");
        agent["project"] = json!({"commit": start.base.as_ref().map(|base| &base.commit)});
        agent
    }
}

/// `name`, unless it could be a local path or free text, which this record never holds.
fn plain(name: &str) -> Option<&str> {
    let is_name = name.len() <= 80
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._:@/-[]".contains(c))
        && name.as_bytes().get(1) != Some(&b':')
        && !name.contains("..")
        && !name.contains(":/");
    is_name.then_some(name)
}
