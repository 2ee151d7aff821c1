//! A resolved plan: its policy, and the commands and prompts that carry it out.

use std::{collections::BTreeMap, time::Duration};

use camino::Utf8PathBuf;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Exec, PlannedIsolation, Role, RunPolicy};
use crate::{
    model::{Digest, IsolationLevel, Micros, Tool},
    workflow::{Agent, Binding, Template, ValueType},
};

/// Everything that a run needs, validated.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The rules.
    pub policy: RunPolicy,
    /// The hash that hooks see. Absent without a workflow.
    pub config_hash: Option<Digest>,
    /// What does the work.
    pub work: Work,
    /// The operator's other commands.
    pub hooks: Hooks,
    /// The inputs that `--input` must give.
    pub inputs: IndexMap<String, ValueType>,
    /// Globs of files that must not change, relative to the workdir.
    pub protected: Vec<String>,
    /// The absolute paths of the workflow and of the prompts, aliases and agent files that it read
    /// or would have read had they existed. They are always protected.
    pub sources: Vec<Utf8PathBuf>,
    /// Variables that no child inherits.
    pub unset_env: Vec<String>,
    /// How far children are to be kept from the machine.
    pub isolation: PlannedIsolation,
    /// The files to snapshot.
    pub candidate: Option<Candidate>,
    /// The shared allowance.
    pub call_scope: Option<CallScope>,
    /// The run that this one continues.
    pub continuation: Option<Continuation>,
    /// Things that are allowed but are probably not meant.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Every step, each sub-workflow before its own steps, in the order they run.
    pub fn steps(&self) -> Vec<&Step> {
        match &self.work {
            Work::Steps(sequence) => sequence.flattened(),
            Work::None | Work::Adapter(_) => Vec::new(),
        }
    }

    /// Whether any template reads `root`, such as `diff` or `feedback`.
    pub fn reads(&self, root: &str) -> bool {
        self.steps().into_iter().any(|step| {
            let outputs = match &step.action {
                Action::Workflow { sequence, .. } => Some(sequence.outputs.values()),
                Action::Command { .. } | Action::Exec(_) | Action::Prompt(_) => None,
            };
            let mut all = step.action.templates().into_iter().chain(outputs.into_iter().flatten());
            all.any(|template| template.reads(root))
        })
    }
}

/// What does a run's work.
#[derive(Clone, Debug, Default)]
pub enum Work {
    /// Nothing: each iteration only runs the check.
    #[default]
    None,
    /// The operator's command, with its placeholders filled in.
    Adapter(Command),
    /// Steps.
    Steps(Sequence),
}

/// How an operator's command is started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Without a shell, with the request's path appended.
    Hook(Vec<String>),
    /// Without a shell and exactly as written, with the request's path in `MODELGOV_REQUEST`.
    Exact(Vec<String>),
    /// Through `sh -c`, with no request.
    Shell(String),
}

/// The operator's commands around the work.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    /// Declares the calls that an adapter is about to make.
    pub reserve: Option<Command>,
    /// Reports the calls that it made.
    pub usage: Option<Command>,
    /// Judges an iteration.
    pub check: Option<Command>,
    /// Scores an iteration.
    pub score: Option<Command>,
    /// Lists what fails.
    pub failures: Option<Command>,
    /// Lists what must not vanish.
    pub integrity: Option<Command>,
}

/// The steps of one workflow, in the order they run.
#[derive(Clone, Debug, Default)]
pub struct Sequence {
    /// The steps. Each comes after all that it needs.
    pub steps: Vec<Step>,
    /// What a parent reads, each a template that is one whole path.
    pub outputs: IndexMap<String, Template>,
}

impl Sequence {
    pub(super) fn flattened(&self) -> Vec<&Step> {
        let mut all = Vec::new();
        for step in &self.steps {
            all.push(step);
            if let Action::Workflow { sequence, .. } = &step.action {
                all.extend(sequence.flattened());
            }
        }
        all
    }
}

/// One step.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its name among its siblings.
    pub id: String,
    /// Its name in the whole run: `check.classify`.
    pub path: String,
    /// The ids of the siblings that must pass first.
    pub needs: Vec<String>,
    /// How long it may run, already cut to `command_timeout`.
    pub timeout: Duration,
    /// The shape that its output must have.
    pub output: Option<ValueType>,
    /// What it does.
    pub action: Action,
}

/// What a step does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Runs a shell command.
    Command {
        /// The command, which is never rendered.
        script: String,
        /// Variables laid over the inherited ones.
        env: IndexMap<String, Template>,
    },
    /// Runs the program of `modelgov exec`.
    Exec(Box<Exec>),
    /// Prompts an agent CLI.
    Prompt(Box<Prompt>),
    /// Runs a sub-workflow.
    Workflow {
        /// Its steps.
        sequence: Sequence,
        /// A named workflow's inputs. `None` for an inline one, which sees the enclosing scope.
        inputs: Option<IndexMap<String, (ValueType, Binding)>>,
    },
}

impl Action {
    /// Its own templates, without those of a sub-workflow's steps.
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Command { env, .. } => env.values().collect(),
            Self::Exec(_) => Vec::new(),
            Self::Prompt(prompt) => prompt
                .with
                .values()
                .flat_map(Binding::templates)
                .chain([&prompt.template])
                .collect(),
            Self::Workflow { inputs, .. } => {
                inputs.iter().flatten().flat_map(|(_, (_, binding))| binding.templates()).collect()
            }
        }
    }
}

/// A prompt step.
#[derive(Clone, Debug)]
pub struct Prompt {
    /// The prompt.
    pub template: Template,
    /// Values for `{{ with.x }}`.
    pub with: IndexMap<String, Binding>,
    /// Whether it may reject the iteration.
    pub gate: bool,
    /// How its tool is started.
    pub invocation: Invocation,
}

/// Everything about a prompt step's launch that is known before the run.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// The agent CLI.
    pub tool: Tool,
    /// The program to find on `PATH`: the tool's name, or a fork's.
    pub program: String,
    /// The step's entry in the policy: model, effort, source, helpers and whether it writes.
    /// `model` holds the name to pass, which may be an unclaimed word such as `opusplan`.
    pub role: Role,
    /// Why it has this model, for a person. It may name a file, so it is not in the policy.
    pub reason: String,
    /// The agent to run as.
    pub agent: Option<Agent>,
    /// Shell commands that a writing step may run: the check's, then `allow_commands`.
    pub allow_commands: Vec<String>,
    /// Further flags.
    pub args: Vec<String>,
}

/// The files that each attempt is snapshotted by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    /// Relative to the workdir.
    pub root: Utf8PathBuf,
    /// Relative to `root`.
    pub include: Vec<Utf8PathBuf>,
    /// Relative to `root`.
    pub exclude: Vec<Utf8PathBuf>,
    /// Files that must exist and not change, relative to the workdir.
    pub protected: Vec<Utf8PathBuf>,
}

/// A budget shared between runs.
#[derive(Clone, Debug, Serialize)]
pub struct CallScope {
    /// Where it is kept.
    pub store: Store,
    /// Its name.
    pub scope: String,
    /// Calls in all.
    pub max_calls: u64,
    /// Calls for each phase, role or step.
    pub phase_limits: BTreeMap<String, u64>,
    /// Cost in all.
    #[serde(rename = "max_microusd")]
    pub max_usd: Option<Micros>,
    /// Tokens in all.
    pub max_tokens: Option<u64>,
}

/// Where a shared budget is kept.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Store {
    /// In this directory.
    Directory(Utf8PathBuf),
    /// In the PostgreSQL database whose URL this variable holds.
    UrlVariable(String),
}

/// A link to the run that this one continues.
#[derive(Clone, Debug, Serialize)]
pub struct Continuation {
    /// The parent's workdir, relative to this one.
    pub workdir: Utf8PathBuf,
    /// The parent's id.
    pub run_id: String,
    /// The digest of its `ledger.jsonl`.
    pub state_sha256: Digest,
    /// The digest of its `receipt.json`.
    pub receipt_sha256: Digest,
}

/// What the command line adds to a workflow, or gives in place of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    /// `--exec`.
    pub exec: Option<String>,
    /// `--check`.
    pub check: Option<String>,
    /// `--failures-cmd`.
    pub failures_cmd: Option<String>,
    /// `--integrity-cmd`.
    pub integrity_cmd: Option<String>,
    /// `--max-iterations`, or 1 for `--once`.
    pub max_iterations: Option<u64>,
    /// `--budget-usd`; 0 means no cap.
    pub budget_usd: Option<Micros>,
    /// `--timeout`; 0 means none.
    pub timeout: Option<Duration>,
    /// `--command-timeout`; 0 means none.
    pub command_timeout: Option<Duration>,
    /// `--no-progress-k`.
    pub no_progress_k: Option<u64>,
    /// `--comprehension-every`; 0 means never.
    pub comprehension_every: Option<u64>,
    /// `--isolation`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<IsolationLevel>,
    /// `--tools`: a tool for an agent's name, a step's id or `default`.
    pub tools: BTreeMap<String, String>,
}
