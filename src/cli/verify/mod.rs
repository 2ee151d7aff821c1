//! `modelgov verify`.

mod output;

use camino::{Utf8Path, Utf8PathBuf};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use modelgov::{
    archive,
    model::{Evidence, IsolationLevel},
    parallel,
    plan::{RulePaths, Rules},
    receipt::PublicKey,
    runner::SECRET_VARIABLES,
    verify::{
        Audit, CommitRange, NamedTree, RangeAudit, RequiredWorkflow, Requirements, RunSource,
    },
};
use output::{AuditedRun, Output};

use super::{
    Console, Failure, Outcome,
    key::Trust,
    locate::{Located, RunPlaces, published_in},
    models::isolation_level,
    report::Format,
};

/// Check receipts, and hold a run or a range of commits to a policy or a level of evidence
#[derive(clap::Args)]
#[command(after_help = "\
It exits 13 if the receipt is not authentic, 19 if the run ever drifted, 13 if a requirement is not
met, and otherwise with the run's own code. With --range, it exits 13 if no chain of runs covers a file.

Example:
  modelgov verify .modelgov/runs/ci-42 --trust ci.pub.pem --workflow modelgov.yaml --commit HEAD")]
pub struct Args {
    /// The directory or id of each run [default: the latest run in the workdir; with --range, all
    /// that are published there or stored in git]
    #[arg(value_name = "RUN")]
    runs: Vec<Utf8PathBuf>,
    /// The same as giving RUN as an id
    #[arg(long, value_name = "ID", conflicts_with = "runs")]
    run_id: Option<String>,
    /// How to print the claims
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    trust: Trust,
    #[command(flatten)]
    places: RunPlaces,

    /// The run kept to this workflow (relative to the workdir) and the files that it reads
    #[arg(long, value_name = "FILE", help_heading = REQUIRE)]
    workflow: Option<Utf8PathBuf>,
    /// The run kept to these rules (relative to the workdir), whether or not it knew them; repeatable
    #[arg(long, value_name = "FILE", help_heading = REQUIRE)]
    rules: Vec<Utf8PathBuf>,
    /// The run started from exactly the files of this commit, and no edit came in while it was halted
    #[arg(long, value_name = "REV", help_heading = REQUIRE)]
    base: Option<String>,
    /// The run ended with exactly the files of this commit
    #[arg(long, value_name = "REV", help_heading = REQUIRE)]
    commit: Option<String>,
    /// The run ended with exactly the files that are now in this checkout
    #[arg(long, value_name = "DIR", help_heading = REQUIRE)]
    tree: Option<Utf8PathBuf>,
    /// Each file that HEAD has changed since it left BASE changed only while runs were going
    #[arg(long, value_name = "BASE..HEAD", conflicts_with_all = ["base", "commit", "tree"], help_heading = REQUIRE)]
    range: Option<String>,
    /// Every call matches the plan on this evidence or better
    #[arg(long, value_name = "LEVEL", value_parser = level(), help_heading = REQUIRE)]
    require_evidence: Option<Evidence>,
    /// Every child had this isolation or more
    #[arg(long, value_name = "LEVEL", value_parser = isolation_level(), help_heading = REQUIRE)]
    require_isolation: Option<IsolationLevel>,

    /// Accept a call that does not show which model answered
    #[arg(long, help_heading = ALLOW)]
    allow_unverified: bool,
    /// Accept records that were read back on trust after a crash
    #[arg(long, help_heading = ALLOW)]
    allow_recovered: bool,
    /// With --range, accept a file that no chain of runs covers, and only name it
    #[arg(long, requires = "range", help_heading = ALLOW)]
    allow_uncovered: bool,
    /// With --range, accept what changed during a `modelgov exec`, where a person may have been typing
    #[arg(long, requires = "range", help_heading = ALLOW)]
    allow_exec: bool,
}

const REQUIRE: &str = "Requirements";
const ALLOW: &str = "Exceptions";

/// `requested` is left out, since it can never show a match.
fn level() -> impl TypedValueParser<Value = Evidence> {
    PossibleValuesParser::new(["adapter", "tool", "gateway", "wire"])
        .try_map(|level| level.parse::<Evidence>())
}

pub fn run(args: Args, console: &Console) -> Outcome {
    args.format.fits(console)?;
    let output = Output { console, format: args.format, trusts_local_key: args.trust.is_local() };
    match &args.range {
        Some(range) => Ok(output.range(&args.audit_range(range)?)),
        None => Ok(output.runs(&args.audit_runs()?)),
    }
}

impl Args {
    fn audit_runs(&self) -> Result<Vec<AuditedRun>, Failure> {
        let (located, trusted, required) = (self.locate()?, self.trusted()?, self.requirements()?);
        Ok(parallel::map(&located, 1, |run| AuditedRun {
            directory: run.name().into(),
            audit: Audit::of_published(run.published(), run.id(), &trusted, &required),
        }))
    }

    fn audit_range(&self, range: &str) -> Result<RangeAudit, Failure> {
        let refuse = |error| Failure::invalid(format!("--range: {error}"));
        let (trusted, required, git) = (self.trusted()?, self.requirements()?, self.places.git()?);
        let range = CommitRange::find(git.clone(), range).map_err(refuse)?;
        let is_named = !self.runs.is_empty() || self.run_id.is_some();
        let named = if is_named { self.locate()? } else { Vec::new() };
        let mut sources: Vec<_> =
            named.iter().map(|run| RunSource::Directory(run.published().into())).collect();
        if !is_named {
            let mut workdirs = range.possible_workdirs();
            workdirs.insert(self.places.workdir.resolve()?);
            for workdir in &workdirs {
                sources.extend(published_in(workdir)?.into_iter().map(RunSource::Directory));
            }
            let stored = archive::stored_runs(&git).map_err(Failure::invalid)?;
            sources.extend(stored.into_iter().map(RunSource::Stored));
        }
        RangeAudit::of(&range, &sources, &trusted, &required).map_err(refuse)
    }

    fn trusted(&self) -> Result<Vec<PublicKey>, Failure> {
        Some(self.trust.keys()?).filter(|keys| !keys.is_empty()).ok_or_else(|| {
            Failure::invalid("no key is trusted, and this machine has none of its own")
                .hint("give --trust the public key that `modelgov key show` prints for the signer")
        })
    }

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
            RequiredWorkflow::load(&workdir()?, file).map_err(|problems| {
                Failure::from(problems).hint(
                    "`verify` reads a workflow with no flags and nothing personal, from --workdir",
                )
            })
        };
        let tree = |flag: &str, directory: &Utf8Path, revision| {
            NamedTree::find(directory, revision, &SECRET_VARIABLES.map(String::from))
                .map_err(|error| Failure::invalid(format!("{flag}: {error}")))
        };
        let commit = |flag, revision| tree(flag, &workdir()?, Some(revision));
        let results = (self.commit.iter().map(|revision| commit("--commit", revision)))
            .chain(self.tree.iter().map(|directory| tree("--tree", directory, None)));
        // Only the files that the auditor names: the checkout's own may be the author's.
        let rules = RulePaths { named: self.rules.clone(), ..RulePaths::default() };
        Ok(Requirements {
            rules: match rules.named[..] {
                [] => Rules::default(),
                _ => Rules::load(&workdir()?, &rules)?,
            },
            policy: self.workflow.as_ref().map(policy).transpose()?,
            base: self.base.as_ref().map(|revision| commit("--base", revision)).transpose()?,
            results: results.collect::<Result<_, _>>()?,
            evidence: self.require_evidence,
            isolation: self.require_isolation,
            allow_unverified: self.allow_unverified,
            allow_recovered: self.allow_recovered,
            allow_uncovered: self.allow_uncovered,
            allow_exec: self.allow_exec,
        })
    }
}
