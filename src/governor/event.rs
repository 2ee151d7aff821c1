//! Everything that a ledger can say.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{conventions::Conventions, fault::Fault, used::Used, verdicts::RunVerdict};
use crate::{
    gate::{Effort, Intent, RequestId, Settlement, Sighting, Tally},
    model::{
        Blocked, Cause, ChangePart, Digest, Evidence, Isolation, Labels, ListPrice, Name, Reason,
        ReservedCall, Score, Spend, Tokens, UsedCall, Verdict, WireFormat, is_default,
    },
    plan::{RunPolicy, Selection},
};

/// One child doing work, numbered from 1 within a run.
pub type LaunchId = u64;

/// One thing that happened, or that follows from what happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first record.
    RunStarted(Box<Start>),
    /// The records from here on are another release's, and are written in this way.
    Upgraded(Box<Conventions>),
    /// The run goes on after a halt or a crash.
    Resumed(Box<Resumption>),
    /// A person has seen why the run halted with 19.
    Acknowledged(Box<Acknowledgement>),
    /// What the guards compare with, taken before the first iteration.
    Prepared {
        /// The snapshot of the starting files.
        #[serde(default, skip_serializing_if = "is_default")]
        candidate: Option<Digest>,
        /// The digest of the ids that must not vanish.
        #[serde(default, skip_serializing_if = "is_default")]
        integrity: Option<Digest>,
    },
    /// An attempt begins. Iteration 0 judges the starting files and does no work.
    IterationStarted {
        /// Its number.
        iteration: u64,
        /// The assignments that it runs under.
        #[serde(default, skip_serializing_if = "is_default")]
        model_selection: Option<Box<Selection>>,
    },
    /// The reserve hook's reply. It is granted unless a fault follows.
    Reserved {
        /// The calls that the adapter is about to make.
        calls: Vec<ReservedCall>,
        /// Whether it promises to keep within their maxima.
        enforced: bool,
        /// What is wrong with the reply around its calls.
        #[serde(default, skip_serializing_if = "is_default")]
        malformed: Option<String>,
    },
    /// A model's list price, before the first record that needs it.
    PriceListed {
        /// The name that was looked up.
        model: String,
        /// What the list says.
        listed: Box<ListPrice>,
    },
    /// A child is about to do work. This is on disk before the child exists.
    LaunchStarted {
        /// Its number.
        launch: LaunchId,
        /// What it is.
        kind: Launch,
    },
    /// The witness holds a request. It is admitted unless a fault or a denial follows, or the run
    /// has a fault and nobody is at its terminal.
    Requested {
        /// The launch that sent it.
        launch: LaunchId,
        /// Its number.
        request: RequestId,
        /// What it asks for.
        intent: Box<Intent>,
    },
    /// A request is not sent, or its reply is withheld, and the launch goes on. Always follows
    /// from earlier records.
    Denied(Box<Denial>),
    /// Somebody named a model.
    Observed {
        /// The launch that used it.
        launch: LaunchId,
        /// What was said.
        sighting: Box<Sighting>,
    },
    /// An admitted request has ended.
    Settled {
        /// The launch that sent it.
        launch: LaunchId,
        /// Its number.
        request: RequestId,
        /// How it ended.
        settlement: Settlement,
    },
    /// An agent CLI's usage so far.
    Tallied {
        /// Its launch.
        launch: LaunchId,
        /// What it says.
        tally: Tally,
    },
    /// An agent CLI said why it switched models. The state directory keeps its words.
    FallbackExplained {
        /// Its step's path.
        step: String,
        /// The digest of the words.
        note: Digest,
    },
    /// A child asked the proxy of `full` isolation for a host or a port that is not open.
    Blocked(Box<Blocked>),
    /// A step has met a usage limit, and runs again on the same model after this wait.
    WaitStarted(Box<Wait>),
    /// The wait is over.
    WaitEnded {
        /// When, by the signer's clock.
        #[schemars(with = "String")]
        at: Timestamp,
    },
    /// The child is gone.
    LaunchEnded {
        /// Its number.
        launch: LaunchId,
        /// Its exit code; -1 for a signal or when it is not known.
        exit: i32,
        /// Why it did not end by itself.
        #[serde(default, skip_serializing_if = "is_default")]
        cause: Option<Cause>,
        /// Whether it was watched, and changed no file.
        #[serde(default, skip_serializing_if = "is_default")]
        unchanged: bool,
        /// The agent CLI's version.
        #[serde(default, skip_serializing_if = "is_default")]
        tool_version: Option<String>,
        /// How its step ends, unless the booking shows drift. With this here, no crash can leave a
        /// step that has run without an end.
        #[serde(default, skip_serializing_if = "is_default")]
        step: Option<Box<StepEnd>>,
    },
    /// The usage hook's reply.
    UsageReported {
        /// The launch that it accounts for.
        launch: LaunchId,
        /// The calls that the adapter made or skipped.
        calls: Vec<UsedCall>,
        /// What is wrong with the reply around its calls.
        #[serde(default, skip_serializing_if = "is_default")]
        malformed: Option<String>,
    },
    /// A call is judged and booked. Always follows from earlier records.
    CallEnded(Box<Call>),
    /// A step has ended. A step that a halt cut short has no such record, and runs again on resume.
    StepEnded(Box<StepEnd>),
    /// The check has ended.
    Checked(Check),
    /// What `--failures-cmd` listed, each id as its digest.
    FailuresListed(Vec<Digest>),
    /// The score hook's reply.
    Scored(Score),
    /// An attempt is judged. Always follows from earlier records.
    IterationEnded(Attempt),
    /// The candidate's files were put back.
    CandidateRestored {
        /// The snapshot that they now equal.
        to: Digest,
        /// The snapshot of what was there before.
        #[serde(default, skip_serializing_if = "is_default")]
        replaced: Option<Digest>,
    },
    /// A piece of what became of the files, or of what the first tree leaves out.
    FilesRecorded(Box<ChangePart>),
    /// A reason to stop.
    Fault(Box<Fault>),
    /// The run has stopped. Its reason and totals follow from earlier records.
    Halted(Box<Halt>),
}

impl Event {
    /// The end of a launch that is no step's, or whose step was cut short.
    pub fn launch_ended(launch: LaunchId, exit: i32, cause: Option<Cause>) -> Self {
        Self::LaunchEnded { launch, exit, cause, unchanged: false, tool_version: None, step: None }
    }

    /// The end of a launch that a crash left open.
    pub fn launch_lost(launch: LaunchId, unchanged: bool) -> Self {
        let (exit, cause) = (-1, Some(Cause::Interrupted));
        Self::LaunchEnded { launch, exit, cause, unchanged, tool_version: None, step: None }
    }
}

/// How a run began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    /// How the ledger is written.
    #[serde(flatten)]
    pub conventions: Conventions,
    /// The version of modelgov.
    pub version: String,
    /// The run's id.
    pub run_id: String,
    /// When, by the signer's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The digest of the policy, as the release that wrote it encodes one.
    pub plan_hash: Digest,
    /// The hash that hooks see.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_hash: Option<Digest>,
    /// The digest of the flags, inputs and check that the state directory keeps.
    pub setup: Digest,
    /// The digest of the protected files' digests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected: Option<Digest>,
    /// The tracked programs of the check and the hooks, which are protected though no pattern says so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected_programs: Vec<String>,
    /// The rules.
    pub policy: RunPolicy,
    /// The isolation that is enforced until the first halt. Absent for `none`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolation: Isolation,
    /// The starting files. Absent outside git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Option<Tree>,
    /// The workdir, relative to the repository's root. Commands and protected paths start there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workdir: String,
    /// Whether git ignores the workdir, so that the trees do not cover it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub workdir_ignored: bool,
    /// The run that this one continues.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<Parent>,
    /// What `--model-id` and its kin said. Recorded only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recorded: BTreeMap<String, serde_json::Value>,
    /// What `--label` said, over the labels of the run that this one continues. Recorded only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The run whose child started this one. Recorded only.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outer: Option<OuterRun>,
}

/// A run that has another inside it, and books whatever that one sends to its witness.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OuterRun {
    /// Its id.
    pub run_id: String,
    /// When it started.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The host and port of its witness.
    pub witness: String,
}

/// The files of a repository at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tree {
    /// The id of the tree that a commit of them would hold, less the untracked files that
    /// `files_recorded` lists.
    pub tree: String,
    /// At the start, `HEAD`. At a halt, `HEAD` only if it holds exactly this tree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
}

/// What a continuation inherits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Parent {
    /// The parent's id.
    pub run_id: String,
    /// The digest of its ledger.
    pub ledger: Digest,
    /// The digest of its receipt.
    pub receipt: Digest,
    /// The iterations that it used.
    pub iterations: u64,
    /// What it spent.
    pub totals: Totals,
    /// The most that its facts allow, where an earlier release booked them otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proven_ceiling: Option<Spend>,
    /// What its calls showed.
    pub conduct: RunVerdict,
    /// What its calls used. Absent where an earlier release began the continuation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub used: Option<Used>,
    /// The isolation that held for all of its children. Absent for `none`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolation: Isolation,
}

/// How a run was picked up again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Resumption {
    /// When, by the signer's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The version of modelgov.
    pub version: String,
    /// The digest of the last receipt, which was verified first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub receipt: Option<Digest>,
    /// The records that no receipt vouched for, which were read back on trust.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trusted: Option<Span>,
    /// An unfinished last line that was set aside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub torn: Option<Torn>,
    /// The id of the tree of the files as they were found, after a halt in git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tree: Option<String>,
    /// Whether the untracked files, which that tree leaves out, were not those of the halt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untracked_changed: bool,
    /// The isolation that is enforced from here on. Absent for `none`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolation: Isolation,
}

/// Consecutive records, by `seq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Span {
    /// The first.
    pub first: u64,
    /// The last.
    pub last: u64,
}

/// Bytes that a crash left after the last whole record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Torn {
    /// How many.
    pub bytes: u64,
    /// Their digest.
    pub sha256: Digest,
}

/// A person's word that work may go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    /// When, by the signer's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// What they said.
    pub reason: String,
    /// The digest of the receipt that they acknowledge.
    pub receipt: Digest,
}

/// The kind of a launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Launch {
    /// The operator's work command.
    Adapter,
    /// A command step.
    Command {
        /// The step's path.
        step: String,
    },
    /// A prompt step.
    Prompt(Box<PromptLaunch>),
    /// A program behind the witness: that of `exec`, or a command step with a `model`.
    Program(Box<ProgramLaunch>),
}

/// How a program was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProgramLaunch {
    /// The step's path.
    pub step: String,
    /// Where its requests go, if the policy has no `witness`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstreams: BTreeMap<WireFormat, String>,
    /// Whether its requests tell a side call from the work. If not, a helper may take any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub marks_side_calls: bool,
    /// Whether it is known to call a host that no variable moves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignores_base_urls: bool,
    /// Whether it can call no model unseen: it has no network but the witness, or it is an agent
    /// CLI that is asked only for its version, its help or its own upkeep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls_none_unseen: bool,
}

/// Why one request came to nothing, though the run is not halting for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    /// The request.
    pub request: RequestId,
    /// The cause of the halt that it stands in for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// What the client was told.
    pub detail: String,
}

/// How an agent CLI was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PromptLaunch {
    /// The step's path.
    pub step: String,
    /// The digest of the prompt.
    pub prompt: Digest,
    /// The model on the command line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The effort on the command line.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort: Option<String>,
    /// How the agent's definition was handed over: `main` or `prompt`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub applied: Option<String>,
    /// The host that the tool calls with no witness. Absent if its settings do not tell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstream: Option<String>,
    /// The length of the prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_bytes: u64,
    /// Whether the tool lists the models that answered without saying which part of the work each
    /// did. A helper among them may then have done the step's own work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hides_threads: bool,
}

/// A wait for a usage limit to reset. It is not running time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    /// The path of the step that waits.
    pub step: String,
    /// Its start, by the signer's clock.
    #[schemars(with = "String")]
    pub from: Timestamp,
    /// Its end.
    #[schemars(with = "String")]
    pub until: Timestamp,
}

/// One call, judged and booked. A run's totals are the sum of its calls and its parent's totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// The adapter's id for it, or `RUN/NNNNNN/STEP/LAUNCH`.
    pub id: String,
    /// The role, the step's path, or the adapter's name for a tool.
    pub role: String,
    /// Absent where the plan claims nothing, or no model was reached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verdict: Option<Verdict>,
    /// The best evidence for `served`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Option<Evidence>,
    /// The model that answered; for drift, the first one outside the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub served: Option<Name>,
    /// The version that an adapter reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The effort that the wire showed, or else that an adapter reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort: Effort,
    /// Whether that is the planned effort. Absent where the plan sets none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort_verdict: Option<Verdict>,
    /// What is booked for it, helpers included.
    pub spend: Spend,
    /// Its tokens by kind, where the tool or the wire told them apart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tokens: Option<Tokens>,
    /// Only in format 1: the `known` cost is the tool's own estimate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated: bool,
    /// Whether the wire showed more tokens than were reported.
    #[serde(default, skip_serializing_if = "is_default")]
    pub underreported: bool,
    /// The part of `spend` that went to other models.
    #[serde(default, skip_serializing_if = "is_default")]
    pub helpers: BTreeMap<String, Spend>,
    /// The requests that the witness admitted for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: u64,
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepEnd {
    /// Its path.
    pub step: String,
    /// Whether it passed.
    pub outcome: StepOutcome,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Cause>,
    /// Whether it changed a file. Only a prompt step that may write is watched for this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: bool,
    /// The digest of its text, outputs and message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Digest>,
}

/// Whether a step passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepOutcome {
    /// It passed.
    Success,
    /// It failed, which makes the iteration red.
    Failed,
    /// A step that it needs did not pass.
    Skipped,
}

/// One run of the check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// Its exit code; 0 passes.
    pub exit: i32,
    /// The digest of its stdout. Absent if it printed nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub output: Option<Digest>,
    /// The snapshot that it judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub candidate: Option<Digest>,
    /// The digest of the tail that becomes `feedback`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub note: Option<Digest>,
}

/// The judgement of one iteration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attempt {
    /// Whether it meets the run's goal.
    pub green: bool,
    /// Whether it is good enough to build on.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: bool,
    /// Whether its snapshot becomes the best candidate.
    #[serde(skip_serializing_if = "is_default")]
    pub promoted: bool,
}

/// What a run has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// Calls that are booked.
    pub calls: u64,
    /// Tokens and cost, counting a launch that is not yet booked.
    pub spend: Spend,
    /// Whether a launch is not yet booked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending: bool,
}

/// How a run stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Halt {
    /// When, by the signer's clock.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Why.
    pub reason: Reason,
    /// What exactly.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// The last iteration that began.
    pub iteration: u64,
    /// What the run has used.
    pub totals: Totals,
    /// The final files. Absent outside git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tree: Option<Tree>,
}
