//! What `models plan` shows. The text and the JSON are two forms of this one value.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;
use modelgov::{
    model::{Digest, Evidence, Isolation, Micros, WireFormat},
    plan::{
        Action, CallScope, Command, Limits, Metering, Plan, Role, Rules, RunPolicy, Selection,
        Source, Step, Work, WorkKind, published_url,
    },
};
use serde::Serialize;

use super::prices::{self, PriceView};

#[derive(Serialize)]
pub struct PlanOverview<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_selection: Option<&'a Selection>,
    pub work: WorkKind,
    /// An adapter's roles.
    pub roles: Vec<RoleView<'a>>,
    pub steps: Vec<StepView<'a>>,
    #[serde(serialize_with = "as_map")]
    pub commands: Vec<(&'static str, &'a Command)>,
    #[serde(serialize_with = "as_map")]
    pub inputs: Vec<(&'a str, String)>,
    pub limits: Limits,
    pub metering: Option<Metering>,
    pub call_scope: Option<&'a CallScope>,
    pub protected: &'a [String],
    pub prices: Vec<PriceView<'a>>,
    pub witness: BTreeMap<WireFormat, String>,
    /// The weakest among the roles and steps; none if one of them claims nothing.
    pub best_evidence: Option<Evidence>,
    pub require_evidence: Option<Evidence>,
    /// The organisation's rules that apply, each with what it tightened.
    #[serde(skip_serializing_if = "Rules::is_empty")]
    pub rules: Rules,
    pub isolation: IsolationView<'a>,
    pub plan_hash: Digest,
    pub config_hash: Option<Digest>,
    pub warnings: &'a [String],
}

#[derive(Serialize)]
pub struct IsolationView<'a> {
    #[serde(flatten)]
    pub wanted: &'a Isolation,
    pub write: &'a [Utf8PathBuf],
    pub required: bool,
}

#[derive(Serialize)]
pub struct RoleView<'a> {
    pub role: &'a str,
    #[serde(flatten)]
    pub assignment: Assignment<'a>,
}

#[derive(Serialize)]
pub struct StepView<'a> {
    pub step: &'a str,
    pub needs: &'a [String],
    #[serde(flatten)]
    pub action: ActionView<'a>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ActionView<'a> {
    Command {
        command: &'a str,
        /// Present if it has a `model`, and so runs behind the witness.
        #[serde(flatten)]
        assignment: Option<Assignment<'a>>,
        timeout_ms: u128,
    },
    Prompt {
        tool: &'a str,
        agent: Option<&'a str>,
        #[serde(flatten)]
        assignment: Assignment<'a>,
        writes: bool,
        gate: bool,
        allow_commands: &'a [String],
        args: &'a [String],
        /// The step's own dollar cap.
        microusd: Option<Micros>,
        timeout_ms: u128,
    },
    Workflow,
}

/// A model, where it came from, and what can show that it did the work.
#[derive(Serialize)]
pub struct Assignment<'a> {
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub source: Source,
    pub alias: Option<&'a str>,
    pub profile: Option<&'a str>,
    pub reason: &'a str,
    pub helpers: Vec<&'a str>,
    /// Whether subagents may use the helpers, and not only side calls.
    pub helpers_declared: bool,
    pub best_evidence: Option<Evidence>,
}

impl<'a> PlanOverview<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let (policy, hooks) = (&plan.policy, &plan.hooks);
        let selected = policy.model_selection.iter().flat_map(|selection| &selection.roles);
        let roles = policy.roles.iter().zip(selected).filter(|(role, _)| role.tool.is_none());
        let roles = roles.map(|(role, selected)| RoleView {
            role: &role.name,
            assignment: Assignment::of(policy, role, &selected.reason),
        });
        let exec = if let Work::Adapter(command) = &plan.work { Some(command) } else { None };
        let commands = [
            ("reserve", hooks.reserve.as_ref()),
            ("exec", exec),
            ("usage", hooks.usage.as_ref()),
            ("integrity", hooks.integrity.as_ref()),
            ("check", hooks.check.as_ref()),
            ("failures", hooks.failures.as_ref()),
            ("score", hooks.score.as_ref()),
        ];
        Self {
            model_selection: policy.model_selection.as_ref(),
            work: policy.work,
            roles: roles.collect(),
            steps: plan.steps().into_iter().map(|step| StepView::of(policy, step)).collect(),
            commands: commands.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
            inputs: plan.inputs.iter().map(|(name, kind)| (&**name, kind.to_string())).collect(),
            limits: policy.limits,
            metering: policy.metering,
            call_scope: plan.call_scope.as_ref(),
            protected: &plan.protected,
            prices: prices::of(policy),
            witness: policy.witness.iter().map(|(&it, url)| (it, published_url(url))).collect(),
            best_evidence: policy
                .roles
                .iter()
                .map(|role| policy.best_evidence(role))
                .min()
                .flatten(),
            require_evidence: policy.require_evidence,
            rules: policy.rules.without_secrets(),
            isolation: IsolationView {
                wanted: &plan.isolation.wanted,
                write: &plan.isolation.write,
                required: plan.isolation.required,
            },
            plan_hash: policy.hash(),
            config_hash: plan.config_hash,
            warnings: &plan.warnings,
        }
    }
}

impl<'a> StepView<'a> {
    fn of(policy: &'a RunPolicy, step: &'a Step) -> Self {
        let timeout_ms = step.timeout.as_millis();
        let action = match &step.action {
            Action::Command { script, .. } => {
                let role = policy.role(&step.path);
                let assignment = role.map(|role| Assignment::of(policy, role, "the step names it"));
                ActionView::Command { command: script, assignment, timeout_ms }
            }
            Action::Exec(exec) => {
                ActionView::Command { command: exec.name(), assignment: None, timeout_ms }
            }
            Action::Workflow { .. } => ActionView::Workflow,
            Action::Prompt(prompt) => {
                let (invocation, role) = (&prompt.invocation, &prompt.invocation.role);
                ActionView::Prompt {
                    tool: &invocation.program,
                    agent: role.agent.as_deref(),
                    assignment: Assignment::of(policy, role, &invocation.reason),
                    writes: role.writes,
                    gate: prompt.gate,
                    allow_commands: &invocation.allow_commands,
                    args: &invocation.args,
                    microusd: role.usd,
                    timeout_ms,
                }
            }
        };
        Self { step: &step.path, needs: &step.needs, action }
    }
}

impl<'a> Assignment<'a> {
    fn of(policy: &RunPolicy, role: &'a Role, reason: &'a str) -> Self {
        Self {
            model: role.model.as_ref().map(|model| &*model.raw),
            effort: role.effort.as_deref(),
            source: role.source,
            alias: role.alias.as_deref(),
            profile: role.profile.as_deref(),
            reason,
            helpers: role.helpers.models.iter().map(|helper| &*helper.raw).collect(),
            helpers_declared: role.helpers.declared,
            best_evidence: policy.best_evidence(role),
        }
    }
}

fn as_map<S: serde::Serializer>(
    pairs: &[(&str, impl Serialize)],
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
