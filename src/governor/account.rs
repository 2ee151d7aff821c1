//! What one launch has shown of each model.

use super::{booking::Meter, sightings::Sightings};

/// Whose usage an account holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    /// A planned model, by the index of the first role that has it.
    Role(usize),
    /// Any model, for an adapter whose plan claims nothing.
    Anyone,
    /// A model that a program may use besides its first, by its reduced name.
    Further(String),
    /// A helper, or a model outside the plan, by its reduced name.
    Other(String),
}

/// Everything that one launch has shown about one model.
#[derive(Clone, Debug, Default)]
pub(super) struct Account {
    pub meter: Meter,
    pub seen: Sightings,
    /// A request for it fitted the plan, but was not let through.
    pub turned_away: bool,
}
