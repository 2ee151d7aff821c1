//! Keeps children from the machine, with Linux's namespaces.
//!
//! ```text
//! worker             joins the user namespace, and keeps the machine's files, processes and network
//!  |- init           process 1 for the children; when the worker is gone, it ends and so do they
//!  `- a thread for each view, which has entered the other namespaces
//!      `- children
//! ```
//!
//! The namespaces are made once. A thread that has entered them starts each child, so the worker is
//! still its parent, and pipes, signals and job control work as they do without a sandbox.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod unsupported;

mod layout;
mod refusal;
mod symptoms;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

pub use layout::Layout;
pub use refusal::Refusal;
pub(crate) use symptoms::symptom;

#[cfg(target_os = "linux")]
use linux::View;
#[cfg(not(target_os = "linux"))]
use unsupported::View;

use crate::model::IsolationLevel;

/// The namespaces of one run, and one view of the files in them. Whatever runs there ends with the
/// last clone, or with this process.
#[derive(Clone)]
pub struct Sandbox {
    level: IsolationLevel,
    view: Arc<View>,
}

impl Sandbox {
    /// Whether this machine can give `level`. The process must have one thread.
    pub fn probe(level: IsolationLevel) -> Result<(), Refusal> {
        if level == IsolationLevel::None { Ok(()) } else { View::probe(level) }
    }

    /// Makes the namespaces for `level`, which is `basic` or `full`. Call it once, after
    /// [`guard`](super::guard), while the process has one thread.
    ///
    /// This process joins their user namespace for good, so from now on it should start no child
    /// but through a supervisor that is [inside](super::Supervisor::inside).
    pub fn enter(level: IsolationLevel, layout: &Layout) -> Result<Self, Refusal> {
        let level = level.max(IsolationLevel::Basic);
        Ok(Self { level, view: View::enter(level, layout)? })
    }

    /// What it enforces.
    pub fn level(&self) -> IsolationLevel {
        self.level
    }

    /// Listens on the children's loopback, which below `full` is the machine's.
    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.view.within(move || TcpListener::bind(address))
    }

    /// The view in which [`Layout::repository`] cannot be written.
    pub(super) fn for_reading(&self) -> Self {
        Self { view: self.view.for_reading(), ..*self }
    }

    /// The view in which `stand_in` and [`Layout::git_directories`] can be written.
    pub(super) fn for_git(&self, stand_in: &Path) -> Self {
        Self { view: self.view.for_git(stand_in), ..*self }
    }

    pub(super) fn spawn(&self, command: Command) -> io::Result<Child> {
        self.view.spawn(command)
    }
}
