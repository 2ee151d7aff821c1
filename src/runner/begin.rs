//! Starts a run, or picks one up where its ledger ends.

use std::fs;

use jiff::Timestamp;

use super::{
    Error, Observer, Resources, Run, RunDir, RunOptions,
    children::Tails,
    continuation,
    error::At,
    journal::{Journal, Recalled},
    setup::{self, Saved},
    store::{Marker, make_directory},
};
use crate::{
    agents::Host,
    governor::{Event, FORMAT, Governor, Resumption, Start, Tree},
    model::Cause,
    workspace::{Protected, Repository, if_present},
};

impl<'a> Run<'a> {
    pub(super) fn begin(
        options: &'a RunOptions<'a>,
        host: &'a Host<'a>,
        resources: &'a Resources,
        observer: &'a mut dyn Observer,
    ) -> Result<Self, Error> {
        let RunOptions { plan, store, id, .. } = options;
        let inputs = plan.read_inputs(&options.setup.inputs).map_err(Error::Inputs)?;
        let directory = store.run(id);
        let has_records = setup::first_line(&directory)?.is_some()
            || directory.receipt().exists()
            || store.published(id).exists();
        let Opened { journal, repository, protected, untidy } = match (has_records, options.resume)
        {
            (true, true) => resume(options, directory, observer)?,
            (true, false) => return Err(Error::Exists(id.clone())),
            (false, _) => start(options, directory, observer)?,
        };
        // If this is gone at the halt, so are the other runs that were published in it.
        store.in_workdir("runs")?;
        Ok(Self {
            options,
            host,
            resources,
            journal,
            inputs,
            repository,
            protected,
            snapshots: None,
            untidy,
            tails: Tails::default(),
        })
    }
}

struct Opened<'a> {
    journal: Journal<'a>,
    repository: Option<Repository>,
    protected: Option<Protected>,
    untidy: bool,
}

fn start<'a>(
    options: &RunOptions<'a>,
    directory: RunDir,
    observer: &'a mut dyn Observer,
) -> Result<Opened<'a>, Error> {
    // Whatever is here is from a start that never reached its first record.
    if_present(fs::remove_dir_all(&directory.path)).at(&directory.path)?;
    make_directory(&directory.path)?;
    let surveyed = survey(options, &directory);
    let (start, ms, repository, protected) =
        surveyed.inspect_err(|_| _ = fs::remove_dir_all(&directory.path))?;
    let latest = options.store.latest().unwrap_or_default();
    if let Some(crashed) = latest.filter(|id| options.store.run(id).has_crashed()) {
        observer.notice(&format!(
            "run {crashed} crashed, so its last work may be neither booked nor compared with the \
             plan; `modelgov run --resume --run-id {crashed}` settles it"
        ));
    }
    // So that `--resume` after a crash in the next moments means this run, and no earlier one.
    options.store.mark(Marker::Latest, options.id.as_str())?;
    for pattern in protected.iter().flat_map(Protected::unmatched) {
        observer.notice(&format!("the protected pattern `{pattern}` matches no file yet"));
    }
    let journal = Journal::create(options.store, directory, start, ms, observer)?;
    Ok(Opened { journal, repository, protected, untidy: false })
}

/// Looks at the workdir before any child has run in it.
fn survey(
    options: &RunOptions<'_>,
    directory: &RunDir,
) -> Result<(Start, u64, Option<Repository>, Option<Protected>), Error> {
    let RunOptions { plan, store, .. } = options;
    let repository = find_repository(options, directory)?;
    let required = plan.candidate.as_ref().map_or(&[][..], |candidate| &candidate.protected);
    let protected = Protected::take(
        store.workdir(),
        repository.as_ref(),
        &plan.protected,
        &plan.sources,
        required,
    )?;
    let protected = Some(protected).filter(|protected| !protected.is_empty());
    let base = repository
        .as_ref()
        .map(|repository| repository.tree_and_head().map(|(tree, commit)| Tree { tree, commit }));
    let saved = Saved::new(options.setup, plan, options.withheld).at(&directory.path)?;
    let mut start = Start {
        format: FORMAT,
        version: crate::VERSION.into(),
        run_id: options.id.to_string(),
        at: Timestamp::now(),
        plan_hash: plan.policy.hash(),
        config_hash: plan.config_hash,
        setup: directory.keep(&saved)?,
        protected: protected.as_ref().map(|protected| directory.keep(protected)).transpose()?,
        policy: plan.policy.clone(),
        base: base.transpose()?,
        workdir: repository.as_ref().map(|it| it.prefix().to_string()).unwrap_or_default(),
        workdir_ignored: repository.as_ref().is_some_and(Repository::ignores_workdir),
        parent: None,
        recorded: options.recorded.clone(),
    };
    let inherited = plan.continuation.as_ref().map(|link| continuation::take_over(options, link));
    let (parent, ms) = inherited.transpose()?.unzip();
    start.parent = parent;
    Ok((start, ms.unwrap_or(0), repository, protected))
}

fn find_repository(
    options: &RunOptions<'_>,
    directory: &RunDir,
) -> Result<Option<Repository>, Error> {
    Ok(Repository::find(options.store.workdir(), &directory.path.join("git"), options.withheld)?)
}

fn resume<'a>(
    options: &RunOptions<'a>,
    directory: RunDir,
    observer: &'a mut dyn Observer,
) -> Result<Opened<'a>, Error> {
    let RunOptions { store, id, .. } = options;
    if let Some(by) = store.marked(Marker::Continuing(id))? {
        return Err(Error::Continued { id: id.clone(), by });
    }
    let recalled = Recalled::read(store, &directory, options.key, observer)?;
    let (governor, sealed) = (&recalled.folded.governor, recalled.is_sealed());
    let differences = differences(options, governor, &directory)?;
    if !differences.is_empty() {
        return Err(Error::Differs { id: id.clone(), differences });
    }
    if sealed && governor.needs_acknowledgement() {
        store.mark(Marker::Unacknowledged, id.as_str())?;
        return Err(Error::Unacknowledged(id.clone()));
    }
    let protected = governor.start().protected.map(|digest| directory.note(digest)).transpose()?;
    // A repository that an agent has made since is not one that the run began with.
    let repository = match governor.start().base {
        Some(_) => find_repository(options, &directory)?,
        None => None,
    };
    let done = sealed && governor.succeeded() && !governor.is_halting();
    let untidy = governor.halt().is_none() || governor.has_fault(Cause::RestorationFailed);
    let paused = repository.as_ref().filter(|_| !done && governor.halt().is_some());
    let tree = paused.map(Repository::tree).transpose()?;
    store.mark(Marker::Latest, id.as_str())?;
    let (mut journal, resumption) = Journal::reopen(store, directory, recalled, observer)?;
    if !done {
        journal.record(Event::Resumed(Resumption { tree, ..resumption }.into()))?;
    }
    Ok(Opened { journal, repository, protected, untidy })
}

/// How what is asked for now differs from what the run began with.
fn differences(
    options: &RunOptions<'_>,
    governor: &Governor,
    directory: &RunDir,
) -> Result<Vec<String>, Error> {
    let (plan, start) = (options.plan, governor.start());
    let mut differences = start.policy.changes(&plan.policy);
    let saved: Saved = directory.note(start.setup)?;
    let inputs = |given| plan.read_inputs(given).ok();
    if inputs(&saved.setup.inputs) != inputs(&options.setup.inputs) {
        differences.push("the inputs differ".into());
    }
    let changed =
        options.recorded.iter().filter(|(name, value)| start.recorded.get(*name) != Some(value));
    differences.extend(changed.map(|(name, _)| format!("`{name}` differs")));
    Ok(differences)
}
