//! The part of a plan that the governor enforces and the ledger records.
//!
//! A policy is published, so it holds no command, prompt or path: those appear as digests.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Direction, Mode, PolicyMode, Rules};
use crate::model::{Digest, Evidence, Identity, Micros, Name, Price, Tool, WireFormat, is_default};

/// The rules of one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunPolicy {
    /// What does the work.
    pub work: WorkKind,
    /// Whether a check judges each iteration. Without one, steps run once.
    pub checked: bool,
    /// Whether a person is at the terminal of `exec`. Nothing then ends the program: a request that
    /// would halt the run is only denied.
    #[serde(skip_serializing_if = "is_default")]
    pub attended: bool,
    /// The model policy's assignments, as hooks see them.
    #[serde(skip_serializing_if = "is_default")]
    pub model_selection: Option<Selection>,
    /// An adapter's roles by name, or the prompt steps in the order they run.
    #[serde(skip_serializing_if = "is_default")]
    pub roles: Vec<Role>,
    /// Where the run stops.
    pub limits: Limits,
    /// How spend is counted. Absent for `--exec` and `--check` without a workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub metering: Option<Metering>,
    /// The operator's prices.
    #[serde(skip_serializing_if = "is_default")]
    pub prices: Vec<Priced>,
    /// Served names that the operator vouches for.
    #[serde(skip_serializing_if = "is_default")]
    pub identities: Vec<Declared>,
    /// The evidence that each planned call must match on.
    #[serde(skip_serializing_if = "is_default")]
    pub require_evidence: Option<Evidence>,
    /// The witness's upstream URL for each wire format. Empty means no witness.
    #[serde(skip_serializing_if = "is_default")]
    pub witness: BTreeMap<WireFormat, String>,
    /// The quality guards.
    #[serde(skip_serializing_if = "is_default")]
    pub guards: Guards,
    /// The shared allowance that calls draw on.
    #[serde(skip_serializing_if = "is_default")]
    pub call_scope: Option<String>,
    /// A digest of each remaining part of the plan, by a name fit to show: `check`, `step build`.
    pub parts: BTreeMap<String, Digest>,
    /// The organisation's rules that apply.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Rules,
    /// What the user wrote, if the rules have tightened it.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Option<Untightened>,
}

/// The parts of a policy that an organisation's rules can tighten, as the user wrote them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Untightened {
    /// Where the run would stop.
    pub limits: Limits,
    /// The evidence that it would require.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require_evidence: Option<Evidence>,
}

impl RunPolicy {
    /// The `plan_hash`. It covers what the user wrote, and nothing that a release knows of models.
    pub fn hash(&self) -> Digest {
        Digest::of_json(&self.without_rules().with_names(Name::only_spelling))
    }

    /// The policy that the same workflow and flags give where no rules apply.
    pub(super) fn without_rules(&self) -> Self {
        let mut policy = Self { rules: Rules::default(), ..self.clone() };
        if let Some(Untightened { limits, require_evidence }) = policy.written.take() {
            (policy.limits, policy.require_evidence) = (limits, require_evidence);
        }
        policy
    }

    /// This policy with each model's name replaced.
    pub(super) fn with_names(&self, replace: fn(&Name) -> Name) -> Self {
        let mut policy = self.clone();
        let roles = policy.roles.iter_mut();
        let names = roles.flat_map(|role| {
            role.model.iter_mut().chain(&mut role.further_models).chain(&mut role.helpers.models)
        });
        names
            .chain(policy.prices.iter_mut().map(|priced| &mut priced.model))
            .chain(policy.identities.iter_mut().map(|identity| &mut identity.planned))
            .for_each(|name| *name = replace(name));
        policy
    }

    /// Whether this is the policy of `modelgov exec`.
    pub fn is_exec(&self) -> bool {
        self.work == WorkKind::Exec
    }

    /// The role or prompt step called `name`.
    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == name)
    }

    /// The declared price of `model`. A price for that very model beats one for its family.
    pub fn price(&self, model: &Name) -> Option<&Price> {
        let covering = self.prices.iter().filter(|priced| priced.model.covers(model));
        let closest = covering.max_by_key(|priced| {
            (!priced.model.leaves_version_open(), model.covers(&priced.model))
        });
        closest.map(|priced| &priced.price)
    }

    /// The name that `identities` says `name` stands for, or else `name`.
    pub fn declared<'a>(&'a self, name: &'a Name) -> &'a Name {
        let identity = self.identities.iter().find(|identity| identity.served == name.raw);
        identity.map_or(name, |identity| &identity.planned)
    }

    /// The best evidence that a call of `role` can get. `None` if the role claims nothing.
    pub fn best_evidence(&self, role: &Role) -> Option<Evidence> {
        let model = role.model.as_ref().filter(|_| role.claimed)?;
        let comparable = !self.declared(model).is_opaque();
        Some(match role.tool {
            _ if comparable && (role.program || !self.witness.is_empty()) => Evidence::Wire,
            _ if role.program => Evidence::Requested,
            None => Evidence::Adapter,
            Some(tool) if comparable => tool.evidence(),
            Some(_) => Evidence::Requested,
        })
    }

    /// The metering mode, if spend is counted at all.
    pub fn mode(&self) -> Option<Mode> {
        self.metering.as_ref().map(|metering| metering.mode)
    }
}

/// What does a run's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkKind {
    /// Nothing: each iteration only runs the check.
    #[default]
    None,
    /// The operator's command.
    Adapter,
    /// A sequence of steps.
    Steps,
    /// The one program of `modelgov exec`.
    Exec,
}

/// A model policy's task, resolved. Hooks read this, so it never gains a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// Whether the assignments bind.
    pub mode: PolicyMode,
    /// The chosen task.
    pub task: String,
    /// What backs the assignments.
    pub assurance: Assurance,
    /// The task's roles, in bytewise order.
    pub roles: Vec<SelectedRole>,
}

/// What backs a model policy's assignments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Assurance {
    /// Nothing.
    GuidanceOnly,
    /// The adapter's reports.
    AdapterReportRequired,
    /// The agent CLIs' reports.
    ToolReportRequired,
}

/// One role of a [`Selection`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SelectedRole {
    /// Who serves the model.
    pub provider: String,
    /// The provider's name for it.
    pub model_id: String,
    /// The pinned version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The effort.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning_effort: Option<String>,
    /// The role's name.
    pub role: String,
    /// The profile's name.
    pub profile: String,
    /// Why the role has this profile.
    pub reason: String,
    /// What the profile is declared to be able to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub capabilities: Vec<String>,
    /// What the role needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
}

/// An adapter's role or a prompt step, and the model that it must use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Role {
    /// The role's name, or the step's path.
    pub name: String,
    /// The planned model. Absent on a tool's default.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<Name>,
    /// The other models that may do its work, if it is a program's.
    #[serde(skip_serializing_if = "is_default")]
    pub further_models: Vec<Name>,
    /// Whether it is a program's: that of `exec`, or a command step with a `model`.
    #[serde(skip_serializing_if = "is_default")]
    pub program: bool,
    /// The planned effort.
    #[serde(skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    /// Whether the plan binds. Advisory roles and steps on a tool's default only record.
    pub claimed: bool,
    /// What an adapter must report, byte for byte.
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Option<Identity>,
    /// The other models that it may use.
    #[serde(skip_serializing_if = "is_default")]
    pub helpers: Helpers,
    /// Where the model came from.
    pub source: Source,
    /// The alias that gave the model.
    #[serde(skip_serializing_if = "is_default")]
    pub alias: Option<String>,
    /// The profile that gave the model.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Option<String>,
    /// The step's agent CLI.
    #[serde(skip_serializing_if = "is_default")]
    pub tool: Option<Tool>,
    /// The step's agent.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    /// The digest of that agent's definition.
    #[serde(skip_serializing_if = "is_default")]
    pub agent_digest: Option<Digest>,
    /// The digest of the alias's entry for the tool.
    #[serde(skip_serializing_if = "is_default")]
    pub alias_digest: Option<Digest>,
    /// Whether the step may edit files.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: bool,
    /// The step's own dollar cap, for each of its launches.
    #[serde(skip_serializing_if = "is_default")]
    pub usd: Option<Micros>,
}

impl Role {
    /// What every program's role has.
    pub(super) fn of_program() -> Self {
        Self { program: true, claimed: true, writes: true, ..Self::default() }
    }

    /// Whether it may ask for any model, and is held only to each reply coming from that one.
    pub fn takes_any_model(&self) -> bool {
        self.program && self.model.is_none()
    }

    /// Whether it is a step's, and not an adapter's.
    pub fn is_step(&self) -> bool {
        self.program || self.tool.is_some()
    }
}

impl Helpers {
    /// Those of `tool`'s side calls, for a plan that lists none.
    pub(super) fn usual_for(tool: Tool) -> Self {
        Self {
            models: tool.default_helpers().iter().copied().map(Name::new).collect(),
            declared: false,
        }
    }
}

/// The models that a role may use besides its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Helpers {
    /// The models.
    pub models: Vec<Name>,
    /// The workflow lists them, so subagents may use them. A tool's default covers side calls only.
    pub declared: bool,
}

/// Where a role's model came from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// The model policy.
    Profile,
    /// The step's `model`.
    Step,
    /// The agent's definition.
    Agent,
    /// `defaults.model`.
    Defaults,
    /// Nowhere: the tool chooses.
    #[default]
    ToolDefault,
}

/// Where a run stops. An absent limit does not bind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// Iterations; at least 1.
    pub iterations: u64,
    /// Cost.
    #[serde(skip_serializing_if = "is_default")]
    pub microusd: Option<Micros>,
    /// Calls.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Option<u64>,
    /// Tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
    /// The run's running time.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// Any one child's running time.
    #[serde(skip_serializing_if = "is_default")]
    pub command_timeout_ms: Option<u64>,
    /// The time that it may spend, in all, waiting for usage limits to reset. Not running time.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_ms: u64,
}

/// How spend is counted.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Metering {
    /// When a cap is applied.
    pub mode: Mode,
    /// Whether a reserve hook declares an adapter's calls first.
    pub reserves: bool,
    /// The spike rule's number of deviations. Absent when the rule is off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sigma: Option<f64>,
}

/// One entry of `prices`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Priced {
    /// The model, or a whole family.
    pub model: Name,
    /// Its price.
    pub price: Price,
}

/// One entry of `identities`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Declared {
    /// A name, exactly as it is served.
    pub served: String,
    /// The model that it stands for.
    pub planned: Name,
}

/// The rules that stop a run whose work is not getting better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Guards {
    /// How scores are judged.
    #[serde(skip_serializing_if = "is_default")]
    pub score: Option<ScoreRule>,
    /// Whether attempts are snapshotted, and the best one kept.
    #[serde(skip_serializing_if = "is_default")]
    pub candidate: bool,
    /// Whether the starting files are judged before the first iteration.
    #[serde(skip_serializing_if = "is_default")]
    pub baseline: bool,
    /// With `--failures-cmd`: how many iterations may pass with no smaller set of failures.
    #[serde(skip_serializing_if = "is_default")]
    pub no_progress_k: Option<u64>,
    /// How many iterations may pass before a person must look.
    #[serde(skip_serializing_if = "is_default")]
    pub comprehension_every: Option<u64>,
}

/// How scores are judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScoreRule {
    /// Which way is better.
    pub direction: Direction,
    /// The lowest valid score.
    pub min: f64,
    /// The highest valid score.
    pub max: f64,
    /// The score that ends the run.
    pub target: f64,
    /// The least gain that counts as progress.
    pub min_improvement: f64,
    /// How much worse a score may be and still count as equal.
    pub tolerance: f64,
    /// How many attempts may pass without progress.
    pub patience: u64,
}
