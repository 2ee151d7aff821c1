//! Many runs, each of them once, and those that no trusted key vouches for.

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Overview, ReceiptStatus, Text, Tone,
    words::{list_some, plural},
};

/// How many runs one warning names.
const MOST_NAMED: usize = 20;

/// The runs to list, sum or compare.
#[derive(Debug, Default)]
pub struct History {
    /// Oldest first.
    #[allow(clippy::vec_box, reason = "they are gathered in pieces, and then sorted")]
    pub(super) runs: Vec<Box<Overview>>,
    /// What could not be read, and the copies that differ from the one that was kept.
    set_aside: Vec<Doubt>,
    pub(super) since: Option<Timestamp>,
}

/// A run that does not authenticate.
#[derive(Clone, Debug, Serialize)]
pub struct Doubt {
    /// Absent if its ledger cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run: Option<String>,
    pub(super) place: String,
    pub(super) receipt: String,
    /// Whether it is in the totals.
    pub(super) counted: bool,
    pub(super) why: String,
}

impl Doubt {
    fn of(run: &Overview, counted: bool) -> Option<Self> {
        let (place, why) = run.flaw.as_deref()?.clone();
        let why = match run.signature {
            ReceiptStatus::Unsigned if run.halt.is_none() => {
                "it is still going, or it crashed".into()
            }
            ReceiptStatus::Unsigned => "it has no receipt".into(),
            _ => why,
        };
        let receipt = run.signature.to_string();
        Some(Self { run: Some(run.id.to_string()), place, receipt, counted, why })
    }
}

impl History {
    /// From each run that was read, or its place and why it could not be.
    pub(crate) fn of(read: Vec<Result<Box<Overview>, (String, String)>>) -> Self {
        let mut history = Self::default();
        for run in read {
            match run {
                Ok(run) => history.runs.push(run),
                Err((place, why)) => {
                    let receipt = "unreadable".into();
                    history.set_aside.push(Doubt {
                        run: None,
                        place,
                        receipt,
                        counted: false,
                        why,
                    });
                }
            }
        }
        // A copy on this machine may have gone on since it was signed. One that anyone could have
        // pushed never takes the place of a signed one.
        let merit = |run: &Overview| {
            let is_signed = run.signature == ReceiptStatus::Signed;
            let is_valid = run.signature != ReceiptStatus::Invalid;
            (is_valid, is_signed || !run.is_stored, run.records, is_signed)
        };
        let Self { runs, set_aside, .. } = &mut history;
        runs.sort_by(|a, b| (a.started, &a.id, merit(b)).cmp(&(b.started, &b.id, merit(a))));
        runs.dedup_by(|copy, kept| {
            let is_copy = (copy.started, &copy.id) == (kept.started, &kept.id);
            let differs = copy.signature == ReceiptStatus::Invalid || copy.records > kept.records;
            set_aside.extend((is_copy && differs).then(|| Doubt::of(copy, false)).flatten());
            is_copy
        });
        history.count_inner_runs_once();
        history
    }

    /// Leaves the spend of a run inside another to that one, if it is counted.
    fn count_inner_runs_once(&mut self) {
        for at in 0..self.runs.len() {
            let Some(outer) = self.runs[at].outer.take() else { continue };
            // Only an earlier run can bear it, so no two leave their cost to each other.
            let key = (outer.at, outer.run_id.as_str());
            let found = self.runs[..at].binary_search_by(|run| (run.started, &*run.id).cmp(&key));
            if found.is_ok_and(|found| self.runs[found].signature != ReceiptStatus::Invalid) {
                (self.runs[at].outer, self.runs[at].by_model) = (Some(outer), Box::default());
            }
        }
    }

    /// Keeps the runs that started at `moment` or later. An altered run's date proves nothing.
    pub fn keep_since(&mut self, moment: Timestamp) {
        self.since = Some(moment);
        self.runs.retain(|run| run.started >= moment || run.signature == ReceiptStatus::Invalid);
    }

    /// Whether it has no run.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The runs that nothing shows to have been altered.
    pub(super) fn counted(&self) -> impl DoubleEndedIterator<Item = &Overview> + Clone {
        self.runs.iter().map(|run| &**run).filter(|run| run.signature != ReceiptStatus::Invalid)
    }

    /// Every run that does not authenticate, those that are left out first.
    pub fn doubts(&self) -> impl Iterator<Item = Doubt> {
        let altered = self.runs.iter().filter(|run| run.signature == ReceiptStatus::Invalid);
        let altered = altered.filter_map(|run| Doubt::of(run, false));
        let counted = self.counted().filter_map(|run| Doubt::of(run, true));
        self.set_aside.iter().cloned().chain(altered).chain(counted)
    }

    /// Names each run that is left out, and those that are counted on nobody's word.
    /// `counts_unfinished` is whether the figures hold runs that have not halted.
    pub fn warnings(&self, counts_unfinished: bool) -> Vec<Text> {
        let left_out = self.doubts().take_while(|doubt| !doubt.counted);
        let mut warnings: Vec<_> =
            left_out.map(|doubt| format!("{} is left out: {}", doubt.place, doubt.why)).collect();
        let mut name = |test: fn(&Overview) -> bool, what: &str, remedy: &str| {
            let ids: Vec<_> = self.counted().filter(|run| test(run)).map(|run| &run.id).collect();
            if !ids.is_empty() {
                let (count, ids) = (plural(ids.len() as u64, "run"), list_some(&ids, MOST_NAMED));
                warnings.push(format!("{count} {what}: {ids}{remedy}"));
            }
        };
        let unfinished = match counts_unfinished {
            true => "counted so far, unfinished and unsigned",
            false => "left out, as unfinished",
        };
        name(|run| run.halt.is_none(), unfinished, "");
        name(
            |run| run.halt.is_some() && run.signature == ReceiptStatus::Unsigned,
            "counted without a receipt",
            "",
        );
        name(
            |run| run.halt.is_some() && run.signature == ReceiptStatus::Untrusted,
            "counted without a trusted signature",
            "; give --trust the signer's key",
        );
        name(
            |run| run.outer.is_some(),
            "ran inside another",
            "; sums give the cost only to the outer run",
        );
        warnings.into_iter().map(|warning| Tone::Warn.of(warning)).collect()
    }
}
