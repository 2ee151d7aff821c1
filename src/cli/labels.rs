//! The `--label` flag of `run` and `exec`.

use modelgov::model::{Label, Labels};

use super::Failure;

#[derive(clap::Args)]
pub struct LabelArgs {
    /// File the run under this label, for `runs --by label:KEY`; repeatable. The ledger shows it
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
}

impl LabelArgs {
    pub fn gather(&self) -> Result<Labels, Failure> {
        Label::gather(&self.label).map_err(|error| Failure::usage(format!("--label: {error}")))
    }
}
