//! The keys of a workflow file.

use std::time::Duration;

use serde_json::Value;

use super::{
    List, Map, Place, Reference, ValueType,
    aliases::Alias,
    allowance::WrittenCallScope,
    choices::{Direction, Mode, PolicyMode},
    isolation::IsolationKey,
    record::{Refusals, records},
    scalars::{
        AliasName, Argument, Id, Ident, Limit, ModelName, OrEmpty, PolicyName, Program, Prose,
        RunId, Text, Token, Variable,
    },
    shape::{file_schema, given},
    step::{ENDS, LOOP, Step, TEAM_ONLY},
    upstream::UpstreamUrl,
};
use crate::model::{Digest, Evidence, Micros};

/// A command that is started without a shell.
pub type Argv = List<Argument>;

const HEADER: Refusals = &[
    LOOP,
    ENDS,
    (&["timeout"], "use limits.timeout"),
    (&["budget"], "use limits.usd or metering.max_tokens"),
    (&["setup"], "make it the first command step"),
    (&["finally"], "run it after `modelgov run`, which may halt at any step"),
    (&["workspace"], "set `workspace: write` on a step, and give --workdir a worktree of its own"),
    (&["invoke", "alias"], TEAM_ONLY),
];
const DEFAULTS: Refusals = &[
    (&["inputs"], "give each input with --input NAME=VALUE"),
    (&["tool"], "set `tool` at the top of the file"),
    (&["effort"], "set the effort in an alias"),
    (&["requires", "scorers", "role"], TEAM_ONLY),
];
const LIMITS: Refusals = &[(
    &["calls", "tokens", "max_calls", "max_tokens"],
    "use metering.max_calls or metering.max_tokens",
)];

records! {
    /// A modelgov workflow: the work, the models that may do it, and where it stops.
    struct Workflow(Others::Refused(HEADER)) {
        /// The steps that do the work, in place of an adapter.
        steps: List<Step>,
        /// The agent CLI for prompt steps that name none.
        tool: Program,
        /// What prompt steps use when nothing else says.
        defaults: Defaults,
        /// Names that stand for a model and an effort on each tool.
        aliases: Map<AliasName, Alias>,
        /// The values that --input or a calling step must give, and their types.
        inputs: Map<Id, ValueType>,
        /// What a calling step reads: a path into this workflow's steps for each name.
        outputs: Map<Id, Reference>,
        /// The other models that subagents and side calls may use.
        helpers: List<ModelName>,
        /// The command that judges each iteration: exit 0 passes.
        check: Argv,
        /// Where the run stops. A flag may tighten these and never loosen them.
        limits: WrittenLimits,
        /// Globs of files that must not change.
        protected: List<Prose>,
        /// US dollars per million tokens, by model or family. These win over the list prices.
        prices: Map<ModelName, WrittenPrice>,
        /// The upstream that the witness forwards each wire format to.
        witness: WrittenWitness,
        /// The evidence on which every planned call must match.
        require_evidence: Evidence,
        /// How far children are kept from this machine: none, basic or full.
        isolation: IsolationKey,
        /// The model that each served ARN, URL or path stands for.
        identities: Map<Prose, ModelName>,
        /// Variables that no child inherits.
        unset_env: List<Variable>,
        /// Which model each role uses, and why.
        model_policy: ModelPolicy,
        /// The adapter that does the work, unless an explicit policy's task names it.
        exec: Argv,
        /// How spend is counted.
        metering: WrittenMetering,
        /// A measure of quality to reach.
        score: WrittenScore,
        /// The files that are snapshotted, so that the best attempt is kept.
        candidate: WrittenCandidate,
        /// The halted run that this one continues.
        continuation: WrittenContinuation,
        /// Always 1. Optional with steps.
        schema_version: u64,
        /// teamai's version mark: v1alpha1.
        teamai_version as "schemaVersion": Text,
        /// The workflow's name. A sub-workflow's is that of its file.
        name: Token,
        /// What the workflow is for.
        description: Prose,
        /// Where an editor finds this schema.
        editor_schema as "$schema": Text,
    }

    /// What prompt steps use when nothing else says.
    struct Defaults(Others::Refused(DEFAULTS)) {
        /// A model or an alias. It never displaces an agent's own model.
        model: ModelName,
    }

    /// Where the run stops.
    struct WrittenLimits(Others::Refused(LIMITS)) {
        /// The most iterations. The default is 10.
        iterations: Limit<u64>,
        /// The most US dollars.
        usd: Limit<Micros>,
        /// The longest running time of the whole run, such as 2h.
        timeout: Limit<Duration>,
        /// The longest running time of any one command or step.
        command_timeout: Limit<Duration>,
        /// How long, in all, the run may wait for a provider's usage limit to reset. The default is 0s.
        wait: Duration,
    }

    /// A model's price in US dollars per million tokens.
    struct WrittenPrice {
        /// The price of plain input.
        input: Micros = required,
        /// The price of input that is read from a cache.
        cached_input: Micros,
        /// The price of input that is written to a cache.
        cache_write: Micros,
        /// The price of input that is written to a cache for an hour.
        cache_write_1h: Micros,
        /// The price of output, reasoning included.
        output: Micros = required,
        /// The rates for a request with a great deal of input.
        long_context: WrittenLongContext,
        /// The rates in fast mode.
        fast: WrittenRates,
        /// The rates in the priority tier.
        priority: WrittenRates,
        /// US dollars per thousand web searches.
        search: Micros,
        /// The most that the model writes in one reply: the bound for a request that sets none.
        max_output_tokens: Limit<u64>,
        /// The most tokens in one request: the bound for media and stored content.
        context_window: Limit<u64>,
    }

    /// Another tier's US dollars per million tokens.
    struct WrittenRates {
        /// The price of plain input.
        input: Micros = required,
        /// The price of input that is read from a cache.
        cached_input: Micros,
        /// The price of input that is written to a cache.
        cache_write: Micros,
        /// The price of input that is written to a cache for an hour.
        cache_write_1h: Micros,
        /// The price of output, reasoning included.
        output: Micros = required,
    }

    /// US dollars per million tokens for the whole of a request with a great deal of input.
    struct WrittenLongContext {
        /// The number of input tokens above which these rates apply.
        above: Limit<u64> = required,
        /// The price of plain input.
        input: Micros = required,
        /// The price of input that is read from a cache.
        cached_input: Micros,
        /// The price of input that is written to a cache.
        cache_write: Micros,
        /// The price of input that is written to a cache for an hour.
        cache_write_1h: Micros,
        /// The price of output, reasoning included.
        output: Micros = required,
    }

    /// The upstream for each wire format.
    struct WrittenWitness {
        /// For Anthropic Messages, such as `https://api.anthropic.com`.
        anthropic: UpstreamUrl,
        /// For OpenAI Responses and Chat Completions, such as `https://api.openai.com/v1`.
        openai: UpstreamUrl,
        /// For Gemini, such as `https://generativelanguage.googleapis.com`.
        gemini: UpstreamUrl,
        /// For Amazon Bedrock, such as `https://bedrock-runtime.us-east-1.amazonaws.com`.
        bedrock: UpstreamUrl,
        /// For Vertex AI, such as `https://us-east5-aiplatform.googleapis.com`.
        vertex: UpstreamUrl,
        /// For Azure OpenAI or Microsoft Foundry, such as `https://example.openai.azure.com`.
        azure: UpstreamUrl,
        /// For Gemini CLI under a Google login: `https://cloudcode-pa.googleapis.com`.
        code_assist: UpstreamUrl,
    }

    /// Which model each role uses, and why.
    struct ModelPolicy {
        /// The mode: explicit, which binds, or advisory, which only records.
        mode: PolicyMode = required,
        /// The name of the task to run.
        task: PolicyName = required,
        /// The models, by a name of your own.
        profiles: Map<PolicyName, Profile> = required,
        /// The tasks, by name.
        tasks: Map<PolicyName, Task> = required,
    }

    /// A model, and how it is to be run.
    struct Profile {
        /// The provider that serves the model.
        provider: Ident = required,
        /// The provider's name for the model.
        model_id: Ident = required,
        /// The version that an adapter must report.
        version: OrEmpty<Ident>,
        /// How hard the model is asked to think.
        reasoning_effort: OrEmpty<PolicyName>,
        /// What the model is declared to be able to do.
        capabilities: List<PolicyName>,
    }

    /// A job and the roles that do it.
    struct Task {
        /// The roles, by name.
        roles: Map<PolicyName, WrittenRole> = required,
        /// The adapter. An argument may be {ROLE.model}, .reasoning, .provider or .version.
        command: Argv,
    }

    /// One part of a task.
    struct WrittenRole {
        /// The name of the role's profile.
        profile: PolicyName = required,
        /// The reason why the role has this profile.
        reason: Prose = required,
        /// The capabilities that its profile must declare.
        requires: List<PolicyName>,
    }

    /// How spend is counted.
    struct WrittenMetering {
        /// When a cap is applied. With steps, the default is observed.
        mode: Mode,
        /// The hook that declares an adapter's calls before they are made.
        reserve: Argv,
        /// The hook that reports them afterwards.
        usage: Argv,
        /// The most calls in the run; 0 is no limit.
        max_calls: u64,
        /// The most tokens in the run; 0 is no limit.
        max_tokens: u64,
        /// How many deviations above the mean make a cost a spike; 0 means 3.
        sigma: f64,
        /// An allowance that is shared with other runs.
        call_scope: WrittenCallScope,
    }

    /// A measure of quality to reach.
    struct WrittenScore {
        /// The hook that scores an attempt.
        command: Argv = required,
        /// The better direction: maximize or minimize.
        direction: Direction = required,
        /// The lowest valid score.
        min: f64,
        /// The highest valid score.
        max: f64,
        /// The score that ends the run.
        target: f64,
        /// The least gain that counts as progress.
        min_improvement: f64 = required,
        /// How much worse a score may be and still count as equal.
        tolerance: f64,
        /// The number of attempts that may pass without progress.
        patience: u64 = required,
    }

    /// The files that each attempt is snapshotted by.
    struct WrittenCandidate {
        /// The directory that holds them, relative to the workdir.
        root: Text = required,
        /// The files and directories to snapshot, relative to root.
        include: List<Text> = required,
        /// What to leave out, relative to root.
        exclude: List<Text>,
        /// Files outside root that must exist and not change, relative to the workdir.
        protected: List<Text>,
        /// Whether to check and score the starting files first.
        baseline: bool,
    }

    /// The halted run that this one continues.
    struct WrittenContinuation {
        /// The parent's workdir, relative to this one.
        workdir: Prose = required,
        /// The parent's id.
        run_id: RunId = required,
        /// The SHA-256 of the parent's ledger.jsonl.
        state_sha256: Digest = required,
        /// The SHA-256 of the parent's receipt.json.
        receipt_sha256: Digest = required,
    }
}

impl Workflow {
    /// The keys that govern a whole run, which a sub-workflow cannot have, if they are given.
    pub fn run_keys(&self) -> impl Iterator<Item = &Place> {
        given!(self:
            aliases check limits protected prices witness require_evidence identities unset_env
            model_policy exec metering score candidate continuation isolation
        )
    }

    /// The keys that mean something only with steps, if they are given.
    pub fn step_keys(&self) -> impl Iterator<Item = &Place> {
        given!(self: tool defaults aliases inputs outputs)
    }

    /// The keys that bear on an adapter only through the witness, if they are given.
    pub fn wire_keys(&self) -> impl Iterator<Item = &Place> {
        given!(self: helpers prices identities)
    }

    /// Whether it has steps and no check to loop on.
    pub fn runs_once(&self) -> bool {
        self.steps.is_given() && !self.check.is_given()
    }

    pub fn is_explicit(&self) -> bool {
        self.model_policy.get().and_then(|policy| policy.mode.copied())
            == Some(PolicyMode::Explicit)
    }
}

impl ModelPolicy {
    pub fn chosen_task(&self) -> Option<&Task> {
        self.tasks.entry(self.task.text()?)?.get()
    }
}

/// The JSON Schema of a workflow file, for editors. The parser is made from the same declarations.
pub fn schema() -> Value {
    file_schema::<Workflow>("Workflow", "modelgov workflow")
}
