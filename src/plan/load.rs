//! From files and flags to a plan.

use camino::Utf8PathBuf;

use super::{Diagnostic, Diagnostics, Flags, Plan};

/// Everything that a plan depends on besides the files themselves.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The absolute path of the workdir.
    pub workdir: Utf8PathBuf,
    /// The workflow; a relative path is joined to the workdir. `None` plans `--check` and `--exec`.
    pub workflow: Option<Utf8PathBuf>,
    /// The command line.
    pub flags: Flags,
    /// Where the user's own agent files are. `None` reads none.
    pub home: Option<Utf8PathBuf>,
    /// `$XDG_CONFIG_HOME`, where the user's own aliases are. `None` reads none.
    pub config_home: Option<Utf8PathBuf>,
    /// What the plan is for.
    pub purpose: Purpose,
}

/// What a plan is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// To be shown or compared. What a flag can still supply may be missing.
    #[default]
    Preview,
    /// To be run.
    Run,
}

impl Plan {
    /// Reads, validates and resolves everything, and reports every problem. Writes nothing.
    pub fn load(_request: &Request) -> Result<Self, Diagnostics> {
        Err(Diagnostic::flag("--workflow", "workflows cannot be loaded yet").into())
    }
}
