//! A system that has no namespaces.

use std::io;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;

use super::{Layout, Refusal};
use crate::model::IsolationLevel;

/// There is none.
pub(super) enum View {}

impl View {
    pub fn probe(_: IsolationLevel) -> Result<(), Refusal> {
        Err(Refusal::Unsupported)
    }

    pub fn enter(_: IsolationLevel, _: &Layout) -> Result<Arc<Self>, Refusal> {
        Err(Refusal::Unsupported)
    }

    pub fn for_reading(&self) -> Arc<Self> {
        match *self {}
    }

    pub fn for_git(&self, _: &Path) -> Arc<Self> {
        match *self {}
    }

    pub fn within<T>(&self, _: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        match *self {}
    }

    pub fn spawn(&self, _: Command) -> io::Result<Child> {
        match *self {}
    }
}
