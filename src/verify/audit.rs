//! What is found, claim by claim, and the exit code that follows.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    model::{IsolationLevel, Reason},
    receipt::AuthenticityError,
    report::{Line, Table, Tone},
};

/// What no receipt can prove, of runs that are proved to have been `isolated` so far.
pub fn limits(isolated: IsolationLevel) -> [&'static str; 3] {
    [
        "that those who named the models and counted the tokens told the truth",
        match isolated {
            IsolationLevel::Full => {
                "that no model was called outside the run, even by a local service that a child \
                 asked through a Unix socket that isolation missed, and no other run was left out"
            }
            _ => "that no model was called outside the run, and no other run was left out",
        },
        match isolated {
            IsolationLevel::None => {
                "that nobody else, such as the agent itself, could use the signing key"
            }
            IsolationLevel::Basic => {
                "that nothing outside the run used the signing key; under basic, an agent can still \
                 start something there through a shell profile or the Docker socket"
            }
            IsolationLevel::Full => "that nothing outside the run used the signing key",
        },
    ]
}

/// What no range can prove, beside those.
pub const RANGE_LIMIT: &str = "whose hand changed a file while a run was going";

pub(super) const UNMET: Reason = Reason::MetricIntegrityViolation;
pub(super) const DRIFTED: Reason = Reason::ModelDriftDetected;

/// What a claim is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    /// A trusted key signed the receipt.
    Signature,
    /// The ledger is the signed one, and its conclusions follow from its facts.
    Ledger,
    /// Whatever a run that is not authentic says.
    #[serde(rename = "all else")]
    #[strum(to_string = "all else")]
    AllElse,
    /// The files are those of the run that was asked for.
    Run,
    /// The run never drifted.
    #[serde(rename = "no drift")]
    #[strum(to_string = "no drift")]
    NoDrift,
    /// The runs that it continues.
    Parent,
    /// A role's calls matched its planned model.
    Model,
    /// Where requests went.
    Upstream,
    /// The calls matched on the required evidence.
    Evidence,
    /// No record was read back on trust.
    Custody,
    /// Its children were kept from the signing key and the records.
    Isolation,
    /// The run kept to a workflow.
    Policy,
    /// It kept to an organisation's rules.
    Rules,
    /// The files that it started from.
    Base,
    /// The files that it ended with.
    Result,
    /// It succeeded.
    Outcome,
    /// It kept to its caps.
    Budget,
    /// No remote model was called but through the witness.
    Complete,
    /// The files of a range changed while runs were going.
    Changes,
}

/// What came of one claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The receipt bears it out.
    #[strum(to_string = "proved")]
    Proved,
    /// The receipt contradicts it, or falls short of it.
    #[strum(to_string = "failed")]
    Failed,
    /// Nobody asked, or the run makes no such claim.
    #[strum(to_string = "not checked")]
    NotChecked,
}

impl From<Finding> for Tone {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Proved => Self::Good,
            Finding::Failed => Self::Bad,
            Finding::NotChecked => Self::Quiet,
        }
    }
}

/// One thing that an auditor wants to know.
#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    /// What it is about.
    pub claim: Topic,
    /// What came of it.
    pub result: Finding,
    /// The particulars, which can quote the run's files.
    pub detail: String,
}

/// Every claim about one run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    /// The run's id, if its receipt is authentic.
    pub run_id: Option<String>,
    /// The fingerprint of the key that signed it.
    pub signer: Option<String>,
    /// What `verify` exits with.
    pub exit_code: u8,
    /// The claims.
    pub claims: Vec<Claim>,
    /// The level of isolation that is proved.
    #[serde(skip)]
    pub isolated: IsolationLevel,
}

/// The exit code of several audits: 13 if any gives it, else 19, else the first other failure.
pub fn worst_code(codes: impl IntoIterator<Item = u8>) -> u8 {
    let rank = |code: &u8| (*code != UNMET.exit_code(), *code != DRIFTED.exit_code(), *code == 0);
    codes.into_iter().min_by_key(rank).unwrap_or(0)
}

impl Audit {
    /// The audit of a run that is not authentic. Nothing that it says is repeated.
    pub fn of_unauthentic(error: &AuthenticityError) -> Self {
        let mut audit = Self::default();
        let claim = if matches!(error, AuthenticityError::Receipt(_)) {
            Topic::Signature
        } else {
            Topic::Ledger
        };
        audit.failed(claim, UNMET, error);
        audit.unchecked(Topic::AllElse, "a run that is not authentic proves nothing");
        audit
    }

    /// The claims that `keep` selects, as lines for a terminal.
    pub fn lines(&self, keep: impl Fn(&Claim) -> bool) -> Vec<Line> {
        self.table(keep).lines().split_off(1)
    }

    /// The same, as a table.
    pub fn table(&self, keep: impl Fn(&Claim) -> bool) -> Table {
        let row = |Claim { claim, result, detail }: &Claim| {
            let tone = if *result == Finding::NotChecked { Tone::Quiet } else { Tone::Plain };
            [Tone::from(*result).of(result), tone.of(claim), tone.of(detail)]
        };
        Table::new(["result", "claim", "detail"], self.claims.iter().filter(|c| keep(c)).map(row))
    }

    pub(super) fn proved(&mut self, claim: Topic, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::Proved, detail: detail.to_string() });
    }

    pub(super) fn unchecked(&mut self, claim: Topic, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::NotChecked, detail: detail.to_string() });
    }

    pub(super) fn failed(&mut self, claim: Topic, reason: Reason, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::Failed, detail: detail.to_string() });
        if self.exit_code == 0 {
            self.exit_code = reason.exit_code();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::worst_code;

    #[test]
    fn of_many_codes_13_wins_then_19_then_the_first_failure() {
        assert_eq!(worst_code([0, 19, 40, 13]), 13);
        assert_eq!(worst_code([0, 40, 19]), 19);
        assert_eq!(worst_code([0, 40, 12]), 40);
        assert_eq!(worst_code([0, 0]), 0);
    }
}
