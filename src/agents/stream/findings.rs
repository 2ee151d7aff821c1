//! What reading a stream gives.

use super::UsageLimit;
use crate::gate::{Sighting, Tally};

pub(super) const MOST_MODELS: usize = 64;

/// The longest event, and the longest final message.
pub const MOST_EVENT_BYTES: usize = 64 << 20;

/// Something that the run must hear of at once.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// A model, the first time that this thread and this evidence name it.
    Sighting(Sighting),
    /// The usage so far.
    Tally(Tally),
}

/// What a tool said, apart from its [findings](Finding).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transcript {
    /// The tool's version, if its output gives it.
    pub version: Option<String>,
    /// The final message.
    pub message: String,
    /// Why the tool failed, mostly in its own words.
    pub error: Option<String>,
    /// The account has no usage left for now.
    pub usage_limit: Option<UsageLimit>,
    /// The tool stopped because its own estimate reached the dollars that it was given.
    pub out_of_budget: bool,
    /// The limit of its own at which the tool stopped before it had finished.
    pub cutoff: Option<Cutoff>,
    /// What the tool said about switching models.
    pub fallback: Option<String>,
    /// The first 20 different things that it was not permitted to do.
    pub denials: Vec<String>,
}

/// A limit of a tool's own that ends its work early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cutoff {
    /// The number of turns that it may take.
    Turns,
    /// The length of one reply.
    Output,
}

/// A stream that is past a limit. What it holds might be drift, so it is never skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Overflow {
    /// See [`MOST_EVENT_BYTES`].
    #[error("it printed an event or a message of more than 64 MiB, which is the limit")]
    Event,
    /// No real agent comes near this.
    #[error("it named more than {} models, which is the limit", MOST_MODELS)]
    Models,
}
