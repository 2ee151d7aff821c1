//! What the runner asks of git: the files that a check saw, and what a halt records about them.

use super::{Break, Error, Run, RunResult, guards::first_of, journal::Journal, prepare::git_limit};
use crate::{
    governor::{Event, Fault, Tree},
    model::{Cause, ChangePart, FileNotes, Reason},
    plan::Command,
    workspace::{self, Difference, Repository, Survey},
};

/// Programs whose first argument is the script that a command really runs.
const INTERPRETERS: &[&str] = &["env", "sh", "bash", "zsh", "python", "python3", "node", "ruby"];

impl Journal<'_> {
    pub(super) fn record_files(&mut self, parts: Vec<ChangePart>) -> Result<(), Error> {
        parts.into_iter().try_for_each(|part| self.record(Event::FilesRecorded(part.into())))
    }
}

impl Run<'_> {
    /// The repository, with git held to the time that is left.
    pub(super) fn repository(&self) -> Option<&Repository> {
        let limit = git_limit(self.journal.time_left(), self.options.supervisor.interrupted());
        self.repository.as_ref().inspect(|repository| repository.limit(limit))
    }

    /// Does what is owed even to an interrupted run. If the interrupt ends git, git winds up afresh.
    pub(super) fn despite_an_interrupt<T>(
        &self,
        look: impl Fn(Option<&Repository>) -> Result<T, workspace::Error>,
    ) -> Result<T, workspace::Error> {
        let was_interrupted = self.options.supervisor.interrupted();
        match look(self.repository()) {
            Err(workspace::Error::GitStopped { cause: Cause::Cancelled, .. })
                if !was_interrupted =>
            {
                look(self.repository())
            }
            looked => looked,
        }
    }

    /// Runs a check, and once more if it passed while a file under the workdir changed: what it
    /// read first is then not what a commit would hold.
    pub(super) fn on_steady_files<T>(
        &mut self,
        mut check: impl FnMut(&mut Self) -> RunResult<T>,
        passed: impl Fn(&T) -> bool,
    ) -> RunResult<T> {
        const UNREADABLE: &str = "git cannot tell which files the check saw";
        let before = self.repository().map(Repository::tree);
        if matches!(before, Some(Err(workspace::Error::GitStopped { .. }))) {
            self.ensure_may_go_on()?;
        }
        self.checked_tree = None;
        let outcome = check(self)?;
        // Until a check passes, the work may leave files that git cannot read.
        let Some(before) = before.filter(|_| passed(&outcome)) else { return Ok(outcome) };
        let repository = self.repository().expect("it gave the tree");
        let compared = before.and_then(|before| {
            let after = repository.tree()?;
            let moved = rewritten(repository, &before, &after)?;
            Ok((moved.iter().any(|file| repository.is_in_workdir(file)), before, after))
        });
        let (moved, before, after) =
            self.measured(compared, Cause::WorkspaceUnreadable, UNREADABLE)?;
        self.checked_tree = Some(if moved { after } else { before });
        if !moved {
            return Ok(outcome);
        }
        self.journal.notice("a file changed while the check ran, so the check runs once more");
        check(self)
    }

    /// Records what became of the files, and gives their tree.
    pub(super) fn record_final_files(&mut self) -> Result<Option<Tree>, Error> {
        let described = self.despite_an_interrupt(|it| it.map(|it| self.describe(it)).transpose());
        let (tree, parts) = match described {
            Ok(described) => described.unzip(),
            Err(error) => return self.go_without_a_tree(&error).map(|()| None),
        };
        self.journal.record_files(parts.unwrap_or_default())?;
        Ok(tree)
    }

    fn go_without_a_tree(&mut self, error: &workspace::Error) -> Result<(), Error> {
        if matches!(error, workspace::Error::GitStopped { .. }) {
            match self.ensure_may_go_on() {
                Err(Break::Failed(error)) => return Err(error),
                Err(Break::Halting) => {
                    self.journal.notice(&format!("the receipt binds no files, because {error}"));
                    return Ok(());
                }
                Ok(()) => {}
            }
        }
        let (reason, cause) = (Reason::ObjectiveUnverified, Cause::WorkspaceUnreadable);
        let fault = Fault::new(reason, cause, "git cannot tell the final tree");
        self.journal.fault_with(fault, &error.to_string())
    }

    fn describe(
        &self,
        repository: &Repository,
    ) -> Result<(Tree, Vec<ChangePart>), workspace::Error> {
        // What a command step or the check has left running must not write after this look.
        self.options.supervisor.end_leftovers();
        let Survey { tree, head, beside } = repository.survey()?;
        let mut parts = ChangePart::split(false, &repository.change()?, &beside);
        let notes = self.notes(repository, &tree)?;
        if notes != FileNotes::default() {
            parts.push(ChangePart { notes, ..ChangePart::default() });
        }
        let passed = self.governor().succeeded() && self.options.plan.hooks.check.is_some();
        if passed && self.checked_tree.as_ref() != Some(&tree) {
            let last = parts.pop().unwrap_or_default();
            parts.push(ChangePart { moved_since_check: true, ..last });
        }
        repository.put_away()?;
        let commit = head.and_then(|(commit, holds_the_tree)| holds_the_tree.then_some(commit));
        Ok((Tree { tree, commit }, parts))
    }

    fn notes(&self, repository: &Repository, tree: &str) -> Result<FileNotes, workspace::Error> {
        let (hooks, governor) = (&self.options.plan.hooks, self.governor());
        let scripts: Vec<_> =
            hooks.check.iter().chain(&hooks.score).filter_map(script_of).collect();
        let base = governor.start().base.as_ref().filter(|_| hooks.check.is_some());
        let steering = base.map(|base| repository.steering(&base.tree, &scripts)).transpose()?;
        let checked = self.checked_tree.as_ref().filter(|_| governor.succeeded());
        let unchecked = checked.map(|checked| rewritten(repository, checked, tree)).transpose()?;
        let unchecked: Vec<_> = unchecked.iter().flatten().map(Difference::name).collect();
        Ok(FileNotes {
            steering: first_of(&steering.unwrap_or_default()),
            ignored: first_of(&repository.newly_ignored()?),
            unchecked: first_of(&unchecked),
        })
    }
}

/// The files of `before` that `after` has edited or removed. A check may well add some.
fn rewritten(
    repository: &Repository,
    before: &str,
    after: &str,
) -> Result<Vec<Difference>, workspace::Error> {
    let mut differences = repository.differences(before, after)?;
    differences.retain(|file| file.before.id().is_some());
    Ok(differences)
}

/// The word of `command` that may name a file of the project's own to run.
fn script_of(command: &Command) -> Option<&str> {
    let arguments = match command {
        Command::Shell(script) => std::slice::from_ref(script),
        Command::Hook(argv) | Command::Exact(argv) => argv,
    };
    let mut words = arguments.iter().flat_map(|argument| argument.split_whitespace());
    words.find(|word| !INTERPRETERS.contains(word) && !word.starts_with('-') && !word.contains('='))
}
