//! What an auditor asks of a run, and what is found.

use std::fmt::Display;

use camino::Utf8PathBuf;
use serde::Serialize;

use super::{Line, NamedTree, Table, Tone};
use crate::{
    model::{Evidence, Reason},
    plan::RunPolicy,
    receipt::AuthenticityError,
};

/// What no receipt can prove.
pub const LIMITS: [&str; 3] = [
    "that those who named the models and counted the tokens told the truth",
    "that no model was called outside the run, and no other run was left out",
    "that nobody else, such as the agent itself, could use the signing key",
];

pub(super) const UNMET: Reason = Reason::MetricIntegrityViolation;
pub(super) const DRIFTED: Reason = Reason::ModelDriftDetected;

/// What an auditor asks of a run, beyond a trusted signature and success on the planned models.
#[derive(Debug, Default)]
pub struct Demands {
    /// The policy that it must have run under.
    pub policy: Option<Policy>,
    /// The files that it must have started from.
    pub base: Option<NamedTree>,
    /// The files that it must have ended with.
    pub results: Vec<NamedTree>,
    /// The evidence that every call must match on.
    pub evidence: Option<Evidence>,
    /// Whether to let pass a call that does not show which model answered.
    pub allow_unverified: bool,
    /// Whether to let pass records that were read back on trust after a crash.
    pub allow_recovered: bool,
}

/// A workflow, resolved with no flags and nothing personal.
#[derive(Clone, Debug)]
pub struct Policy {
    /// What to call it.
    pub name: String,
    /// Its rules.
    pub policy: RunPolicy,
    /// The directories of its repository that it is meant for. Empty if it is in none.
    pub workdirs: Vec<Utf8PathBuf>,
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
    pub claim: &'static str,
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
}

/// The exit code of several audits: 13 if any gives it, else 19, else the first other failure.
pub fn worst_code(codes: impl IntoIterator<Item = u8>) -> u8 {
    let rank = |code: &u8| (*code != UNMET.exit_code(), *code != DRIFTED.exit_code(), *code == 0);
    codes.into_iter().min_by_key(rank).unwrap_or(0)
}

impl Audit {
    /// The audit of a run that is not authentic. Nothing that it says is repeated.
    pub fn of_flaw(flaw: &AuthenticityError) -> Self {
        let mut audit = Self::default();
        let claim =
            if matches!(flaw, AuthenticityError::Receipt(_)) { "signature" } else { "ledger" };
        audit.failed(claim, UNMET, flaw);
        audit.unchecked("all else", "a run that is not authentic proves nothing");
        audit
    }

    /// The claims that `keep` selects, as lines for a terminal.
    pub fn lines(&self, keep: impl Fn(&Claim) -> bool) -> Vec<Line> {
        self.table(keep).lines().split_off(1)
    }

    pub(super) fn table(&self, keep: impl Fn(&Claim) -> bool) -> Table {
        let row = |Claim { claim, result, detail }: &Claim| {
            let tone = if *result == Finding::NotChecked { Tone::Quiet } else { Tone::Plain };
            [Tone::from(*result).of(result), tone.of(claim), tone.of(detail)]
        };
        Table::new(["result", "claim", "detail"], self.claims.iter().filter(|c| keep(c)).map(row))
    }

    pub(super) fn proved(&mut self, claim: &'static str, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::Proved, detail: detail.to_string() });
    }

    pub(super) fn unchecked(&mut self, claim: &'static str, detail: impl Display) {
        self.claims.push(Claim { claim, result: Finding::NotChecked, detail: detail.to_string() });
    }

    pub(super) fn failed(&mut self, claim: &'static str, reason: Reason, detail: impl Display) {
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
