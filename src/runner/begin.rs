//! Starts a run, or picks one up where its ledger ends.

use std::fs;

use jiff::Timestamp;

use super::{
    Error, Observer, PreflightError, Resources, RunDir, RunOptions,
    journal::{Journal, Recalled},
    prepare::{Preparation, Site},
    rules,
    setup::{self, Saved},
    store::Marker,
};
use crate::{
    fs::{At, if_present, make_private_directory},
    governor::{Conventions, Event, Governor, OuterRun, Resumption, Start, Tree},
    model::{Cause, ChangePart, Isolation, IsolationLevel, Reason},
    plan::PlannedIsolation,
    workspace::{Protected, Repository},
};

/// A run whose ledger is open.
pub(super) struct Begun<'a> {
    pub journal: Journal<'a>,
    pub resources: Resources,
    pub repository: Option<Repository>,
    pub protected: Option<Protected>,
    pub untidy: bool,
}

pub(super) fn begin<'a>(
    options: &RunOptions<'a>,
    site: Site,
    observer: &'a mut dyn Observer,
) -> Result<Begun<'a>, Error> {
    let RunOptions { store, id, .. } = options;
    let directory = store.run(id);
    let PlannedIsolation { wanted, required, .. } = &options.plan.isolation;
    if *required && options.supervisor.isolation() < wanted.level {
        let message = format!(
            "`isolation: {}` is required, but the supervisor is in no such sandbox",
            wanted.level
        );
        let (reason, cause) = (Reason::WorkspaceInvalid, Cause::IsolationUnavailable);
        return Err(Error::Preflight(vec![PreflightError { reason, cause, message }]));
    }
    let has_records = setup::first_line(&directory)?.is_some()
        || directory.receipt().exists()
        || store.published(id).exists();
    match (has_records, options.resume) {
        (true, true) => resume(options, site, directory, observer),
        (true, false) => Err(Error::Exists(id.clone())),
        (false, _) => {
            // Whatever is here is from a start that never reached its first record.
            if_present(fs::remove_dir_all(&directory.path)).at(&directory.path)?;
            make_private_directory(&directory.path)?;
            let started = start(options, site, directory.clone(), observer);
            if started.is_err() && !directory.ledger().exists() {
                _ = fs::remove_dir_all(&directory.path);
            }
            started
        }
    }
}

fn start<'a>(
    options: &RunOptions<'a>,
    site: Site,
    directory: RunDir,
    observer: &'a mut dyn Observer,
) -> Result<Begun<'a>, Error> {
    let RunOptions { plan, store, id, .. } = options;
    let Preparation { resources, files, parent } = site.prepare(id, &directory.path);
    let (resources, (repository, protected), parent) = (resources?, files?, parent?);
    let given = &options.setup.labels;
    let labels = parent.as_ref().map_or_else(|| given.clone(), |parent| parent.labels(given));
    rules::check_labels(&plan.policy.rules, &labels)?;
    resources.notices().iter().for_each(|notice| observer.notice(notice));
    let protected = Some(protected).filter(|protected| !protected.is_empty());
    let survey = repository.as_ref().map(Repository::begin).transpose()?;
    let left_out = survey.as_ref().map(|survey| ChangePart::split(true, &[], &survey.beside));
    let base = survey.map(|it| Tree { tree: it.tree, commit: it.head.map(|(commit, _)| commit) });
    let saved = Saved::new(options.setup, plan, options.withheld).at(&directory.path)?;
    let start = Start {
        conventions: Conventions::of(&plan.policy),
        version: crate::VERSION.into(),
        run_id: id.to_string(),
        at: Timestamp::now(),
        plan_hash: plan.policy.hash(),
        config_hash: plan.config_hash,
        setup: directory.keep(&saved)?,
        protected: protected.as_ref().map(|protected| directory.keep(protected)).transpose()?,
        protected_programs: protected.iter().flat_map(Protected::programs).cloned().collect(),
        policy: plan.policy.published(),
        isolation: enforced(options),
        base,
        workdir: repository.as_ref().map(|it| it.prefix().to_string()).unwrap_or_default(),
        workdir_ignored: repository.as_ref().is_some_and(Repository::ignores_workdir),
        parent: None,
        recorded: options.recorded.clone(),
        labels,
        outer: OuterRun::around(options.supervisor),
    };
    let (parent, ms) = parent.map(|parent| parent.take(store)).transpose()?.unzip();
    // An `exec` holds no lock, so it cannot tell a crashed run from one that is at work.
    let latest = store.latest().unwrap_or_default().filter(|_| !plan.policy.is_exec());
    if let Some(crashed) = latest.filter(|id| store.run(id).has_crashed()) {
        observer.notice(&format!(
            "run {crashed} crashed, so its last work may be neither booked nor compared with the \
             plan; `modelgov run --resume --run-id {crashed}` settles it"
        ));
    }
    super::whereabouts::note(&directory, store.workdir())?;
    // So that `--resume` after a crash in the next moments means this run, and no earlier one.
    store.mark_latest(id, plan.policy.is_exec())?;
    for pattern in protected.iter().flat_map(Protected::unmatched) {
        observer.notice(&format!("the protected pattern `{pattern}` matches no file yet"));
    }
    let start = Start { parent, ..start };
    let mut journal = Journal::create(store, directory, start, ms.unwrap_or(0), observer)?;
    journal.record_files(left_out.unwrap_or_default())?;
    Ok(Begun { journal, resources, repository, protected, untidy: false })
}

fn resume<'a>(
    options: &RunOptions<'a>,
    site: Site,
    directory: RunDir,
    observer: &'a mut dyn Observer,
) -> Result<Begun<'a>, Error> {
    let RunOptions { store, id, .. } = options;
    let resources = site.resources()?;
    resources.notices().iter().for_each(|notice| observer.notice(notice));
    if let Some(by) = store.marked(Marker::Continuing(id))? {
        return Err(Error::Continued { id: id.clone(), by });
    }
    let recalled = Recalled::read(store, &directory, options.key, observer)?;
    let (governor, sealed) = (&recalled.folded.governor, recalled.is_sealed());
    rules::check_unchanged(&governor.policy().rules, &options.plan.policy.rules)?;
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
        Some(_) => site.repository(&directory.path)?,
        None => None,
    };
    let done = sealed && governor.succeeded() && !governor.is_halting();
    let untidy = governor.halt().is_none() || governor.has_fault(Cause::RestorationFailed);
    let paused = repository.as_ref().filter(|_| !done && governor.halt().is_some());
    let survey = paused.map(Repository::begin).transpose()?;
    let left_out = &governor.change().result.untracked;
    let untracked_changed = survey.as_ref().is_some_and(|it| it.beside.untracked != *left_out);
    let tree = survey.map(|survey| survey.tree);
    store.mark_latest(id, false)?;
    let (mut journal, resumption) = Journal::reopen(store, directory, recalled, observer)?;
    if !done {
        let isolation = enforced(options);
        let resumption = Resumption { tree, untracked_changed, isolation, ..resumption };
        journal.record(Event::Resumed(resumption.into()))?;
    }
    Ok(Begun { journal, resources, repository, protected, untidy })
}

/// The isolation that children get. Hosts and ports are open only under `full`.
fn enforced(RunOptions { plan, supervisor, .. }: &RunOptions) -> Isolation {
    match supervisor.isolation() {
        level @ IsolationLevel::Full => Isolation { level, ..plan.isolation.wanted.clone() },
        level => level.into(),
    }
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
    for (key, value) in &options.setup.labels {
        differences.extend(match start.labels.get(key) {
            Some(recorded) if recorded == value => None,
            Some(recorded) => Some(format!("the label `{key}` was `{recorded}`")),
            None => Some(format!("it had no label `{key}`")),
        });
    }
    Ok(differences)
}
