//! What the launcher needs of each agent CLI.

use std::{collections::BTreeMap, ffi::OsString, path::Path};

use super::{LaunchContext, LaunchRecipe, ProgramFacts, SetupError};
use crate::{
    agents::{
        probe::Probe,
        settings::{Override, Settings, Surroundings},
    },
    model::WireFormat,
};

/// The variables by which a tool's settings choose a proxy or a certificate, and its wire format.
pub(in crate::agents) type NetworkSettings = (WireFormat, BTreeMap<OsString, OsString>);

/// One agent CLI.
pub(in crate::agents) trait Driver: Sync {
    /// The settings that it would read.
    fn settings<'a>(&self, place: Surroundings<'a>) -> Settings<'a>;

    /// Those of them that choose a model, an effort or a host.
    fn overrides(&self, settings: &Settings) -> Vec<Override>;

    /// The credential that pays, by name.
    fn credential(&self, settings: &Settings) -> String;

    /// The variables that its settings name as holding a provider's key.
    fn key_variables(&self, _: &Settings) -> Vec<String> {
        Vec::new()
    }

    /// Where its requests go, if its settings tell and the witness could stand in for that.
    fn upstream(&self, settings: &Settings) -> Option<(WireFormat, String)>;

    /// The same for `model`, whose name may choose the provider.
    fn upstream_of(&self, settings: &Settings, _model: &str) -> Option<(WireFormat, String)> {
        self.upstream(settings)
    }

    /// The host that a step's requests go to with no witness, if its settings tell.
    fn host(&self, context: &LaunchContext) -> Option<String>;

    /// What its settings files, and not its environment, say about how to reach a provider.
    fn network_settings(&self, _settings: &Settings) -> Option<NetworkSettings> {
        None
    }

    /// Asks the program whatever [`recipe`](Self::recipe) depends on. Once for each run.
    fn probe_program(
        &self,
        _context: &LaunchContext,
        program: &Path,
        probe: &Probe,
    ) -> Result<ProgramFacts, SetupError> {
        Ok(ProgramFacts { version: probe.version(program).ok(), ..ProgramFacts::default() })
    }

    /// How to start it. Runs and writes nothing, so it also serves as the rehearsal.
    fn recipe(&self, context: &LaunchContext) -> Result<LaunchRecipe, SetupError>;
}
