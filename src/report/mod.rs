//! Shows runs. A [`Report`] is folded from a run's records, live or read back, so that `run` and
//! `report` cannot disagree; a [`View`] of it becomes text, JSON, Markdown or a page.

mod advice;
mod fold;
mod json;
mod layout;
mod steps;
mod summary;
pub mod words;

pub use advice::{meaning, next_step};
pub use fold::{Detail, Report};
pub use json::RunJson;
pub use layout::{Line, Table, Text, Tone};
pub use summary::View;
