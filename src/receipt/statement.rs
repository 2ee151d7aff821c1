//! What a receipt says: an in-toto Statement about a ledger and a tree.
//!
//! Readers skip unknown fields, so a field may be added to `v1` only if a reader that ignores it
//! can never accept a run that it should refuse.

use std::{collections::BTreeMap, io};

use camino::Utf8Path;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{EnvelopeError, PublicKey, SigningKey, Verified, envelope};
use crate::{
    fs::{open_regular, read_up_to},
    governor::{Governor, Halt, RoleVerdict, Span, Tree},
    ledger::{self, Seal},
    model::{Amount, Cause, Digest, Micros, Reason, WireFormat, is_default},
};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";

/// The `predicateType` of a receipt.
pub const PREDICATE_TYPE: &str = "urn:modelgov:run:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: P,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: BTreeMap<String, String>,
}

/// A run at one of its halts. All of it follows from the ledger, and `verify` checks that it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Predicate {
    /// The run's id.
    pub run_id: String,
    /// When it started, by the signer's clock.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// When it halted, by the signer's clock.
    #[schemars(with = "String")]
    pub halted_at: Timestamp,
    /// The digest of the resolved plan, with its limits, prompts and agent files.
    pub plan_hash: Digest,
    /// The hash that hooks saw. Null without a workflow.
    pub config_hash: Option<Digest>,
    /// How it ended.
    pub outcome: Outcome,
    /// Each role or prompt step of the plan.
    pub roles: Vec<RoleClaim>,
    /// Where the witness sent each wire format's requests.
    pub upstreams: BTreeMap<WireFormat, String>,
    /// What it used, with what the run that it continues had used.
    pub totals: TotalsClaim,
    /// The starting files. Null outside git.
    pub base: Option<Tree>,
    /// Whether git ignores the workdir, so that the trees do not cover the work.
    pub workdir_ignored: bool,
    /// The digest of the receipt of the run that it continues.
    pub parent_receipt: Option<Digest>,
    /// The ledger.
    pub ledger: LedgerClaim,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// Why it halted.
    pub halt_reason: Reason,
    /// What exactly went wrong.
    pub failure_cause: Option<Cause>,
    /// The last iteration that began.
    pub iteration: u64,
    /// Whether it ever drifted, even if that was acknowledged and it went on to succeed.
    pub drifted: bool,
}

/// One role's planned model, and what its calls showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RoleClaim {
    /// The role's name, or the step's path.
    pub name: String,
    /// The planned model. Null on a tool's default.
    pub model: Option<String>,
    /// The planned effort.
    pub effort: Option<String>,
    /// Whether the plan binds it.
    pub claimed: bool,
    /// What its calls showed.
    #[serde(flatten)]
    pub standing: RoleVerdict,
}

/// What a run used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TotalsClaim {
    /// Calls that are booked.
    pub calls: u64,
    /// Tokens.
    pub tokens: Amount,
    /// US dollars.
    pub usd: Dollars,
    /// Whether a launch is not yet booked.
    pub pending: bool,
}

/// A cost as decimal text, which no JSON reader rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dollars {
    /// What was counted, which is the least it can be.
    pub known: String,
    /// What is estimated on top of that. Absent where nothing is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimated: Option<String>,
    /// The most it can be; null when nothing bounds it.
    pub ceiling: Option<String>,
    /// Beside the estimate, there is a part that nothing could estimate.
    #[serde(default, skip_serializing_if = "is_default")]
    pub partly_unknown: bool,
}

impl From<Amount> for Dollars {
    fn from(cost: Amount) -> Self {
        let decimal = |micros| Micros(micros).decimal();
        Self {
            known: decimal(cost.known),
            estimated: (cost.estimated > 0).then(|| decimal(cost.estimated)),
            ceiling: cost.ceiling.map(decimal),
            partly_unknown: cost.estimated > 0 && cost.has_unknown_part(),
        }
    }
}

/// The ledger that a receipt vouches for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LedgerClaim {
    /// How many records it has.
    pub records: u64,
    /// The SHA-256 of its last line, without the line feed.
    pub head: Digest,
    /// The records that were read back on trust after a crash.
    pub read_on_trust: Vec<Span>,
}

impl Predicate {
    fn of(governor: &Governor, halt: &Halt, seal: &Seal) -> Self {
        let (start, totals) = (governor.start(), halt.totals);
        let roles = governor.role_verdicts().map(|(role, standing)| RoleClaim {
            name: role.name.clone(),
            model: role.model.as_ref().map(|model| model.raw.clone()),
            effort: role.effort.clone(),
            claimed: role.claimed,
            standing,
        });
        Self {
            run_id: start.run_id.clone(),
            started_at: start.at,
            halted_at: halt.at,
            plan_hash: start.plan_hash,
            config_hash: start.config_hash,
            outcome: Outcome {
                halt_reason: halt.reason,
                failure_cause: halt.cause,
                iteration: halt.iteration,
                drifted: governor.ever_drifted(),
            },
            roles: roles.collect(),
            upstreams: start.policy.witness.clone(),
            totals: TotalsClaim {
                calls: totals.calls,
                tokens: totals.spend.tokens,
                usd: totals.spend.cost.into(),
                pending: totals.pending,
            },
            base: start.base.clone(),
            workdir_ignored: start.workdir_ignored,
            parent_receipt: start.parent.as_ref().map(|parent| parent.receipt),
            ledger: LedgerClaim {
                records: seal.records,
                head: seal.head,
                read_on_trust: governor.trusted().to_vec(),
            },
        }
    }
}

fn subjects(halt: &Halt, seal: &Seal) -> Vec<Subject> {
    let tree = halt.tree.as_ref();
    let subjects = [
        (ledger::FILE_NAME, "sha256", Some(seal.sha256.to_string())),
        ("worktree", "gitTree", tree.map(|tree| tree.tree.clone())),
        ("commit", "gitCommit", tree.and_then(|tree| tree.commit.clone())),
    ];
    let subject = |(name, kind, digest): (&str, &str, Option<String>)| {
        Some(Subject { name: name.into(), digest: [(kind.into(), digest?)].into() })
    };
    subjects.into_iter().filter_map(subject).collect()
}

/// The bytes of `receipt.json` for a run whose ledger ends at `seal`.
///
/// # Panics
/// If the run has not halted.
pub fn issue(governor: &Governor, seal: &Seal, key: &SigningKey) -> Vec<u8> {
    let halt = governor.halt().expect("only a run that has halted is signed");
    let statement = Statement {
        kind: STATEMENT_TYPE.into(),
        subject: subjects(halt, seal),
        predicate_type: PREDICATE_TYPE.into(),
        predicate: Predicate::of(governor, halt, seal),
    };
    key.envelope(&serde_json::to_vec(&statement).expect("a statement is plain data"))
}

/// Why a receipt does not open.
#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its envelope or signature.
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    /// A trusted key signed something that is no statement about a run.
    #[error("its payload is not a statement about a run: {0:.200}")]
    Statement(String),
    /// A statement of another kind, or of a later version.
    #[error("its predicate is not of the type {PREDICATE_TYPE}; a later modelgov may read it")]
    PredicateType,
}

/// A receipt that a trusted key has signed. It has not been compared with any ledger.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// What it says.
    pub predicate: Predicate,
    /// The ledger that it vouches for.
    pub seal: Seal,
    /// The key that signed it.
    pub signer: PublicKey,
    /// The digest of its file.
    pub digest: Digest,
    subjects: Vec<Subject>,
}

impl Receipt {
    /// [`open`](Self::open), from a regular file.
    pub fn read(path: &Utf8Path, trusted: &[PublicKey]) -> Result<Self, ReceiptError> {
        Self::read_from(open_regular(path)?, trusted)
    }

    pub(super) fn read_from(
        file: impl io::Read,
        trusted: &[PublicKey],
    ) -> Result<Self, ReceiptError> {
        Self::open(&read_up_to(file, envelope::MAX_BYTES)?, trusted)
    }

    /// Checks the signature, and only then reads what was signed.
    pub fn open(bytes: &[u8], trusted: &[PublicKey]) -> Result<Self, ReceiptError> {
        let verified = Verified::open(bytes, trusted)?;
        let unreadable = |error: serde_json::Error| ReceiptError::Statement(error.to_string());
        let statement: Statement<&serde_json::value::RawValue> =
            serde_json::from_slice(verified.payload()).map_err(unreadable)?;
        if statement.kind != STATEMENT_TYPE {
            return Err(ReceiptError::Statement(format!("its `_type` is not {STATEMENT_TYPE}")));
        }
        if statement.predicate_type != PREDICATE_TYPE {
            return Err(ReceiptError::PredicateType);
        }
        let predicate: Predicate =
            serde_json::from_str(statement.predicate.get()).map_err(unreadable)?;
        let ledger = statement.subject.iter().find(|subject| subject.name == ledger::FILE_NAME);
        let sha256 = ledger
            .and_then(|subject| subject.digest.get("sha256")?.parse().ok())
            .ok_or_else(|| ReceiptError::Statement("no subject is the ledger".into()))?;
        Ok(Self {
            seal: Seal { records: predicate.ledger.records, head: predicate.ledger.head, sha256 },
            predicate,
            signer: verified.signer(),
            digest: Digest::of(bytes),
            subjects: statement.subject,
        })
    }

    /// The first field that does not follow from `governor`, the fold of the ledger that it seals.
    pub(super) fn unfounded_field(&self, governor: &Governor) -> Option<String> {
        let Some(halt) = governor.halt() else { return Some("outcome".into()) };
        if self.subjects != subjects(halt, &self.seal) {
            return Some("subject".into());
        }
        let derived = Predicate::of(governor, halt, &self.seal);
        (self.predicate != derived).then(|| {
            let [signed, derived] = [&self.predicate, &derived].map(|side| serde_json::json!(side));
            let mut fields = derived.as_object().into_iter().flatten();
            let differing = fields.find(|(name, value)| signed[name] != **value);
            differing.map_or("predicate".into(), |(name, _)| name.clone())
        })
    }
}
