//! What a tool is doing at this moment. It is for display, and is never recorded.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

/// What a tool last said that it is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    /// It waits for a model, or does not say.
    #[default]
    Unknown,
    /// It uses one of its own tools, such as `Bash: cargo test`.
    Using(String),
    /// A request failed, and it will try again.
    Retrying {
        /// The status, or the error in a few words.
        after: String,
        /// How long it waits first, if it says.
        delay: Option<Duration>,
    },
}

/// Shares a launch's latest [`Activity`] with whoever shows it.
#[derive(Clone, Debug, Default)]
pub struct LiveActivity(Arc<Mutex<Option<(Activity, Instant)>>>);

impl LiveActivity {
    /// The activity, and how long the tool has been silent. `None` while no tool runs.
    pub fn now(&self) -> Option<(Activity, Duration)> {
        let latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        latest.as_ref().map(|(activity, heard)| (activity.clone(), heard.elapsed()))
    }

    pub(super) fn set(&self, activity: Option<&Activity>) {
        let latest = activity.map(|activity| (activity.clone(), Instant::now()));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = latest;
    }
}
