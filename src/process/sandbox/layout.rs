//! Which files children may have.

use std::path::PathBuf;

/// What a [`Sandbox`](super::Sandbox) does with the machine's files. Each path is absolute, and one
/// that does not exist is passed over.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Files that read as empty. Neither they nor a directory above them can be moved.
    pub hidden: Vec<PathBuf>,
    /// What cannot be changed, even where it lies in `writable`. The same goes for moving it.
    pub read_only: Vec<PathBuf>,
    /// What is not there, and so cannot be mounted over. If it appears, it is removed before the
    /// next child starts, and after the last has ended.
    pub forbidden: Vec<PathBuf>,
    /// Under `full`, all that can be written besides the private temporary directories.
    pub writable: Vec<PathBuf>,
    /// Under `full`, what stays in sight although it lies in a directory that is made private. A
    /// socket among these is covered instead.
    pub needed: Vec<PathBuf>,
    /// What a read-only step cannot write. No child can move it, or a directory above it.
    pub repository: Vec<PathBuf>,
    /// What a read-only step can write although it lies in `repository`.
    pub records: Vec<PathBuf>,
    /// Under `full`, where modelgov's own git commands store objects.
    pub git_directories: Vec<PathBuf>,
}
