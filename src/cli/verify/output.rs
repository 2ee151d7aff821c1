//! Prints what `verify` found, as text, Markdown or JSON.

use camino::Utf8PathBuf;
use modelgov::{
    report::{Line, Tone, markdown, words::plural},
    verify::{Audit, Claim, Finding, RANGE_LIMIT, RangeAudit, UsedRun, limits, worst_code},
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::{
    Console,
    report::{Format, print},
};

/// How many runs of a range are shown with their claims. A comment has room for about this many.
const MOST_RUNS: usize = 20;

const CANNOT_PROVE: &str = "A receipt cannot prove:";

#[derive(Serialize)]
pub struct AuditedRun {
    pub directory: Utf8PathBuf,
    #[serde(flatten)]
    pub audit: Audit,
}

pub struct Output<'a> {
    pub console: &'a Console,
    pub format: Format,
    pub trusts_local_key: bool,
}

impl Output<'_> {
    /// Prints the audits of single runs, and gives the exit code.
    pub fn runs(&self, runs: &[AuditedRun]) -> u8 {
        let code = worst_code(runs.iter().map(|run| run.audit.exit_code));
        let limits = limits(runs.iter().map(|run| run.audit.isolated).min().unwrap_or_default());
        if self.console.json {
            let errors = runs.iter().flat_map(|run| errors(run.directory.as_str(), &run.audit));
            return self.emit(
                code,
                json!({ "runs": runs, "cannot_prove": limits }),
                errors.collect(),
            );
        }
        self.note_trust();
        for run in runs {
            // A directory can be given any name, so the signed one counts.
            let signed =
                run.audit.run_id.as_deref().filter(|id| run.directory.file_name() != Some(id));
            // Of many runs, only what failed is shown.
            let keep = |claim: &Claim| runs.len() == 1 || claim.result == Finding::Failed;
            self.verdict(run.directory.as_str(), signed, &run.audit, keep);
        }
        if runs.len() > 1 {
            let passed = runs.iter().filter(|run| run.audit.exit_code == 0).count();
            self.paragraph(
                Tone::Strong,
                format!("{passed} of {} verified.", plural(runs.len() as u64, "run")),
            );
        }
        if runs.iter().any(|run| run.audit.signer.is_some()) {
            self.limits(&limits);
        }
        code
    }

    /// Prints the audit of a range, and gives the exit code.
    pub fn range(&self, range: &RangeAudit) -> u8 {
        let RangeAudit { name, base, head, merge_base, audit, files, runs } = range;
        let limits = [&[RANGE_LIMIT][..], &limits(audit.isolated)].concat();
        if self.console.json {
            let claims = &audit.claims;
            let range = json!({ "base": base, "head": head, "merge_base": merge_base, "claims": claims, "files": files });
            let body = json!({ "range": range, "runs": runs, "cannot_prove": limits });
            return self.emit(audit.exit_code, body, errors(name, audit).collect());
        }
        self.note_trust();
        self.verdict(name, None, audit, |_| true);
        runs.iter().take(MOST_RUNS).for_each(|run| self.used_run(run));
        if let Some(rest @ 1..) = runs.len().checked_sub(MOST_RUNS) {
            self.paragraph(
                Tone::Plain,
                format!("--json has the claims of {}.", plural(rest as u64, "more run")),
            );
        }
        self.limits(&limits);
        audit.exit_code
    }

    fn emit(&self, code: u8, mut body: Value, errors: Vec<String>) -> u8 {
        body["verified"] = (code == 0).into();
        body["exit_code"] = code.into();
        body["trust"] = if self.trusts_local_key { "local" } else { "given" }.into();
        self.console.emit(if code == 0 { "verified" } else { "failed" }, body, &errors);
        code
    }

    fn note_trust(&self) {
        if self.trusts_local_key {
            self.console.note("No --trust was given, so only this machine's own key is trusted.");
        }
    }

    /// A title, and under it the claims that `keep` selects.
    fn verdict(
        &self,
        subject: &str,
        run_id: Option<&str>,
        audit: &Audit,
        keep: impl Fn(&Claim) -> bool,
    ) {
        let code = audit.exit_code;
        let (tone, word) =
            if code == 0 { (Tone::Good, "verified") } else { (Tone::Bad, "FAILED  ") };
        let notes = [
            (code != 0).then(|| format!("  (exit {code})")),
            run_id.map(|id| format!("  (run {id})")),
        ];
        let mut title = vec![tone.of(word), Tone::Plain.of(format!("  {subject}"))];
        title.extend(notes.into_iter().flatten().map(|note| Tone::Quiet.of(note)));
        match self.format {
            Format::Text => self.claims(title, audit, keep),
            Format::Markdown => {
                self.write([markdown::heading(&title), markdown::table(&audit.table(keep))])
            }
        }
    }

    fn used_run(&self, run: &UsedRun) {
        let id = run.audit.run_id.as_deref().unwrap_or_default();
        let title = Tone::Strong.of(format!("Run {id}, for {}", plural(run.files, "file")));
        match self.format {
            Format::Text => {
                print(self.console, &[Line::new()]);
                self.claims(vec![title], &run.audit, |_| true);
            }
            Format::Markdown => self.write([markdown::folded(&title, &run.audit.table(|_| true))]),
        }
    }

    fn claims(&self, title: Line, audit: &Audit, keep: impl Fn(&Claim) -> bool) {
        let claims =
            audit.lines(keep).into_iter().map(|line| [vec![Tone::Plain.of("  ")], line].concat());
        print(self.console, &[title].into_iter().chain(claims).collect::<Vec<_>>());
    }

    fn paragraph(&self, tone: Tone, text: String) {
        match self.format {
            Format::Text => print(self.console, &[Line::new(), vec![tone.of(text)]]),
            Format::Markdown => self.write([text + "\n"]),
        }
    }

    fn limits(&self, limits: &[&str]) {
        self.paragraph(Tone::Quiet, CANNOT_PROVE.into());
        match self.format {
            Format::Text => {
                let lines = limits.iter().map(|limit| vec![Tone::Quiet.of(format!("  {limit}"))]);
                print(self.console, &lines.collect::<Vec<_>>());
            }
            Format::Markdown => {
                self.write([limits.iter().map(|limit| format!("- {limit}\n")).collect()])
            }
        }
    }

    /// Prints blocks of Markdown, with an empty line after each.
    fn write<const N: usize>(&self, blocks: [String; N]) {
        for block in blocks.into_iter().filter(|block| !block.is_empty()) {
            self.console.document((block + "\n").as_bytes());
        }
    }
}

fn errors(subject: &str, audit: &Audit) -> impl Iterator<Item = String> {
    let failed = audit.claims.iter().filter(|claim| claim.result == Finding::Failed);
    failed.map(move |claim| format!("{subject}: {}: {}", claim.claim, claim.detail))
}
