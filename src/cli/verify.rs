//! `modelgov verify`.

use camino::{Utf8Path, Utf8PathBuf};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use modelgov::{
    model::Evidence,
    plan::{Plan, Request},
    report::{Detail, Line, RecordedRun, Text, Tone, read_each, words::plural},
    verify::{Audit, Finding, LIMITS, NamedTree, RequiredWorkflow, Requirements, worst_code},
    workspace::Repository,
};
use serde::Serialize;
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    key::{SECRET_VARIABLES, Trust},
    locate::{Located, RunPlaces},
    report::print,
};

/// Check a run's receipt, and hold the run to a policy, a commit or a level of evidence
#[derive(clap::Args)]
#[command(after_help = "\
It exits 13 if the receipt is not authentic, 19 if the run ever drifted, 13 if a requirement is not
met, and otherwise with the run's own code.

Example:
  modelgov verify .modelgov/runs/ci-42 --trust ci.pub.pem --workflow modelgov.yaml --commit HEAD")]
pub struct Args {
    /// The directory or id of each run [default: the latest run in the workdir]
    #[arg(value_name = "RUN")]
    runs: Vec<Utf8PathBuf>,
    /// The same as giving RUN as an id
    #[arg(long, value_name = "ID", conflicts_with = "runs")]
    run_id: Option<String>,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    places: RunPlaces,

    /// The run kept to this workflow (relative to the workdir) and the files that it reads
    #[arg(long, value_name = "FILE", help_heading = REQUIRE)]
    workflow: Option<Utf8PathBuf>,
    /// The run started from exactly the files of this commit, and no edit came in while it was halted
    #[arg(long, value_name = "REV", help_heading = REQUIRE)]
    base: Option<String>,
    /// The run ended with exactly the files of this commit
    #[arg(long, value_name = "REV", help_heading = REQUIRE)]
    commit: Option<String>,
    /// The run ended with exactly the files that are now in this checkout
    #[arg(long, value_name = "DIR", help_heading = REQUIRE)]
    tree: Option<Utf8PathBuf>,
    /// Every call matches the plan on this evidence or better
    #[arg(long, value_name = "LEVEL", value_parser = level(), help_heading = REQUIRE)]
    require_evidence: Option<Evidence>,

    /// Accept a call that does not show which model answered
    #[arg(long, help_heading = ALLOW)]
    allow_unverified: bool,
    /// Accept records that were read back on trust after a crash
    #[arg(long, help_heading = ALLOW)]
    allow_recovered: bool,
}

const REQUIRE: &str = "Requirements";
const ALLOW: &str = "Exceptions";

/// `requested` is left out, since it can never show a match.
fn level() -> impl TypedValueParser<Value = Evidence> {
    PossibleValuesParser::new(["adapter", "tool", "gateway", "wire"])
        .try_map(|level| level.parse::<Evidence>())
}

#[derive(Serialize)]
struct AuditedRun<'a> {
    directory: &'a Utf8Path,
    #[serde(flatten)]
    audit: Audit,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let located = args.locate()?;
    let trusted = args.trust.keys()?;
    if trusted.is_empty() {
        return Err(Failure::invalid("no key is trusted, and this machine has none of its own")
            .hint("give --trust the public key that `modelgov key show` prints for the signer"));
    }
    let required = args.requirements()?;
    let audits = read_each(&located, |run| {
        match RecordedRun::authentic(run.published(), &trusted, Detail::Totals) {
            Ok(read) => Audit::of(&read, run.id(), &required),
            Err(error) => Audit::of_unauthentic(&error),
        }
    });
    let runs: Vec<_> = (located.iter().map(Located::published).zip(audits))
        .map(|(directory, audit)| AuditedRun { directory, audit })
        .collect();
    let code = worst_code(runs.iter().map(|run| run.audit.exit_code));
    if console.json {
        emit(&runs, code, args.trust.is_local(), console);
        return Ok(code);
    }
    if args.trust.is_local() {
        console.note("No --trust was given, so only this machine's own key is trusted.");
    }
    print(console, &if let [run] = &runs[..] { in_full(run) } else { in_brief(&runs) });
    if runs.iter().any(|run| run.audit.signer.is_some()) {
        let limits = LIMITS.iter().map(|limit| format!("  {limit}"));
        let limits = ["".into(), "A receipt cannot prove:".into()].into_iter().chain(limits);
        print(console, &limits.map(|line| vec![Tone::Quiet.of(line)]).collect::<Vec<_>>());
    }
    Ok(code)
}

impl Args {
    fn locate(&self) -> Result<Vec<Located>, Failure> {
        let located = match &self.runs[..] {
            [] => vec![self.places.flagged(self.run_id.as_deref())?],
            names => names.iter().map(|name| self.places.named(name)).collect::<Result<_, _>>()?,
        };
        for run in &located {
            if let Located::Own { working, published } = run
                && !published.exists()
            {
                let id = &working.id;
                return Err(Failure::invalid(format!("run {id} is not published in {published}"))
                    .hint(format!(
                        "once it has halted, `modelgov attest --run-id {id}` does that"
                    )));
            }
        }
        Ok(located)
    }

    fn requirements(&self) -> Result<Requirements, Failure> {
        let workdir = || self.places.workdir.resolve();
        let policy = |file: &Utf8PathBuf| {
            let workflow = Some(file.clone());
            let request = Request { workdir: workdir()?, workflow, ..Request::default() };
            let Plan { policy, .. } = Plan::load(&request).map_err(|problems| {
                Failure::from(problems).hint(
                    "`verify` reads a workflow with no flags and nothing personal, from --workdir",
                )
            })?;
            let path = request.workdir.join(file);
            let meant_for = [Some(&*request.workdir), path.parent()].into_iter().flatten();
            let workdirs = meant_for.filter_map(Repository::prefix_of).collect();
            Ok::<_, Failure>(RequiredWorkflow { name: file.to_string(), policy, workdirs })
        };
        let tree = |flag: &str, directory: &Utf8Path, revision| {
            NamedTree::find(directory, revision, &SECRET_VARIABLES.map(String::from))
                .map_err(|error| Failure::invalid(format!("{flag}: {error}")))
        };
        let commit = |flag, revision| tree(flag, &workdir()?, Some(revision));
        let results = (self.commit.iter().map(|revision| commit("--commit", revision)))
            .chain(self.tree.iter().map(|directory| tree("--tree", directory, None)));
        Ok(Requirements {
            policy: self.workflow.as_ref().map(policy).transpose()?,
            base: self.base.as_ref().map(|revision| commit("--base", revision)).transpose()?,
            results: results.collect::<Result<_, _>>()?,
            evidence: self.require_evidence,
            allow_unverified: self.allow_unverified,
            allow_recovered: self.allow_recovered,
        })
    }
}

fn emit(runs: &[AuditedRun], code: u8, local: bool, console: &Console) {
    let errors = runs.iter().flat_map(|run| {
        let failed = run.audit.claims.iter().filter(|claim| claim.result == Finding::Failed);
        failed.map(|claim| format!("{}: {}: {}", run.directory, claim.claim, claim.detail))
    });
    let body = json!({
        "verified": code == 0,
        "exit_code": code,
        "trust": if local { "local" } else { "given" },
        "runs": runs,
        "cannot_prove": LIMITS,
    });
    console.emit(if code == 0 { "verified" } else { "failed" }, body, &errors.collect::<Vec<_>>());
}

fn verdict(code: u8) -> Text {
    if code == 0 { Tone::Good.of("verified") } else { Tone::Bad.of("FAILED  ") }
}

fn indented(lines: Vec<Line>) -> impl Iterator<Item = Line> {
    lines.into_iter().map(|line| [vec![Tone::Plain.of("  ")], line].concat())
}

fn in_full(run: &AuditedRun) -> Vec<Line> {
    let claims = indented(run.audit.lines(|_| true));
    std::iter::once(title(run)).chain(claims).collect()
}

/// One line for each run, and under it only what failed.
fn in_brief(runs: &[AuditedRun]) -> Vec<Line> {
    let each = runs.iter().flat_map(|run| {
        let failed = run.audit.lines(|claim| claim.result == Finding::Failed);
        std::iter::once(title(run)).chain(indented(failed))
    });
    let passed = runs.iter().filter(|run| run.audit.exit_code == 0).count();
    let total = format!("{passed} of {} verified.", plural(runs.len() as u64, "run"));
    each.chain([Line::new(), vec![Tone::Strong.of(total)]]).collect()
}

fn title(AuditedRun { directory, audit }: &AuditedRun) -> Line {
    let mut line = vec![verdict(audit.exit_code), Tone::Plain.of(format!("  {directory}"))];
    line.extend(
        (audit.exit_code != 0).then(|| Tone::Quiet.of(format!("  (exit {})", audit.exit_code))),
    );
    // A directory can be given any name, so the signed one counts.
    let signed = audit.run_id.as_ref().filter(|id| directory.file_name() != Some(id));
    line.extend(signed.map(|id| Tone::Quiet.of(format!("  (run {id})"))));
    line
}
