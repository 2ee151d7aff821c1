//! One view of the files: a mount namespace, and the thread that starts children in it.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, OnceLock, mpsc};

use rustix::thread::{
    CapabilitySet, CapabilitySets, UnshareFlags, capabilities, move_into_link_name_space,
    remove_capability_from_bounding_set, set_capabilities,
};

use super::arrangement::Arrangement;
use super::init::Init;
use super::sockets::{self, Sockets};
use super::{filter, mounts};
use crate::model::IsolationLevel;
use crate::process::sandbox::{Layout, Refusal};
use crate::process::{leftovers, sys};

type Task = Box<dyn FnOnce() + Send>;

/// What all the views of a run share.
struct Shared {
    /// Dropped first, so that no child is left when the arrangement sweeps.
    init: Init,
    arrangement: Arrangement,
}

pub(in crate::process::sandbox) struct View {
    shared: Arc<Shared>,
    /// How it differs from what `init` sees.
    read_only: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    /// Started for the first task, so that a view which is never used costs nothing.
    thread: OnceLock<Result<mpsc::Sender<Task>, String>>,
}

impl View {
    pub fn probe(level: IsolationLevel) -> Result<(), Refusal> {
        Init::start(&Arrangement::of(level, &Layout::default())?).map(drop)
    }

    pub fn enter(level: IsolationLevel, layout: &Layout) -> Result<Arc<Self>, Refusal> {
        let arrangement = Arrangement::of(level, layout)?;
        let init = Init::start(&arrangement)?;
        init.join(&arrangement)?;
        let reaper = init.id;
        let view = Self::new(&Arc::new(Shared { init, arrangement }), Vec::new(), Vec::new());
        view.within(|| Ok(())).map_err(|error| Refusal::Failed(error.to_string()))?;
        leftovers::are_adopted_by(reaper);
        Ok(view)
    }

    fn new(shared: &Arc<Shared>, read_only: Vec<PathBuf>, writable: Vec<PathBuf>) -> Arc<Self> {
        Arc::new(Self { shared: Arc::clone(shared), read_only, writable, thread: OnceLock::new() })
    }

    pub fn for_reading(&self) -> Arc<Self> {
        let Arrangement { repository, records, .. } = &self.shared.arrangement;
        Self::new(&self.shared, repository.clone(), records.clone())
    }

    pub fn for_git(&self, stand_in: &Path) -> Arc<Self> {
        let directories = self.shared.arrangement.git_directories.iter().cloned();
        Self::new(&self.shared, Vec::new(), directories.chain([stand_in.into()]).collect())
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let shared = Arc::clone(&self.shared);
        shared.arrangement.sweep()?;
        let sockets = shared.arrangement.sockets.as_ref().map(Sockets::list).transpose()?;
        self.within(move || {
            if let Some(sockets) = sockets {
                sockets::cover(&sockets)?;
                // A file that was replaced from outside, as `git config` does, has lost its mount.
                shared.arrangement.protect()?;
            }
            drop(shared);
            command.spawn()
        })
    }

    /// Does `task` on the view's thread.
    pub fn within<T: Send + 'static>(
        &self,
        task: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let thread = self.thread.get_or_init(|| {
            self.start().map_err(|error| format!("cannot enter the sandbox: {error}"))
        });
        ask(thread.as_ref().map_err(|why| io::Error::other(why.clone()))?, task)
    }

    fn start(&self) -> io::Result<mpsc::Sender<Task>> {
        let (thread, tasks) = mpsc::channel::<Task>();
        let serve = move || tasks.into_iter().for_each(|task| task());
        std::thread::Builder::new().name("sandbox".into()).spawn(serve)?;
        let (shared, read_only) = (Arc::clone(&self.shared), self.read_only.clone());
        let writable = self.writable.clone();
        ask(&thread, move || {
            enter_namespaces(&shared.init)?;
            if shared.arrangement.is_full {
                filter::install()?;
            }
            read_only.iter().try_for_each(|path| mounts::make_read_only(path))?;
            writable.iter().try_for_each(|path| mounts::make_writable(path))
        })?;
        Ok(thread)
    }
}

fn ask<T: Send + 'static>(
    thread: &mpsc::Sender<Task>,
    task: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (reply, answer) = mpsc::sync_channel(1);
    _ = thread.send(Box::new(move || _ = reply.send(task())));
    answer.recv().map_err(io::Error::other)?
}

/// Moves this thread, and no other, in with `init`. It gets a copy of the mounts.
fn enter_namespaces(init: &Init) -> io::Result<()> {
    let held = capabilities(None)?;
    set_capabilities(None, CapabilitySets { effective: held.permitted, ..held })?;
    sys::unshare(UnshareFlags::FS)?;
    for namespace in &init.namespaces {
        move_into_link_name_space(namespace.as_fd(), None)?;
    }
    sys::unshare(UnshareFlags::NEWNS)?;
    // With the first, root's children could undo the mounts. With the second, they could have
    // another process do it. The rest stay: a nested sandbox needs them to map its users.
    remove_capability_from_bounding_set(CapabilitySet::SYS_ADMIN)?;
    Ok(remove_capability_from_bounding_set(CapabilitySet::SYS_PTRACE)?)
}
