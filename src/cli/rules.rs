//! Where the organisation's rules are on this machine.

use camino::{Utf8Path, Utf8PathBuf};
use modelgov::{plan::RulePaths, workspace::Repository};

use super::Failure;

const VARIABLE: &str = "MODELGOV_RULES";

#[derive(clap::Args)]
pub struct RulesArgs {
    /// A rules file to keep to, relative to the workdir; repeatable. /etc/modelgov/rules.yaml,
    /// $MODELGOV_RULES and the repository's modelgov.rules.yaml apply as well
    #[arg(long, value_name = "FILE")]
    rules: Vec<Utf8PathBuf>,
}

impl RulesArgs {
    /// Every place that rules for a run in `workdir` can come from.
    pub fn paths(&self, workdir: &Utf8Path) -> Result<RulePaths, Failure> {
        let variable = std::env::var_os(VARIABLE).filter(|path| !path.is_empty());
        let variable = variable.map(camino::absolute_utf8).transpose().map_err(|error| {
            Failure::invalid(format!("{VARIABLE} names no usable file: {error}"))
                .hint("set it to the path of a rules file")
        })?;
        let root = Repository::root_of(workdir).map_err(Failure::invalid)?.unwrap_or(workdir);
        let named = variable.into_iter().chain(self.rules.iter().cloned()).collect();
        Ok(RulePaths { named, ..RulePaths::usual(root) })
    }
}
