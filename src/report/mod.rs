//! Shows runs, and judges nothing. A [`Report`] is folded from a run's records, live or read back,
//! so that `run` and `report` cannot disagree; a [`View`] of it becomes text or JSON. A
//! [`RecordedRun`] was read back with its receipt, and can also be compared with others and shown
//! as Markdown or a page.

mod advice;
mod breakdown;
mod compare;
mod exec;
mod fold;
mod history;
mod json;
mod launches;
mod layout;
pub mod markdown;
mod names;
mod overview;
mod page;
mod programs;
mod remedies;
mod rows;
mod run;
mod sheet;
mod sparse;
mod steps;
mod terminal;
mod timeline;
mod view;
pub mod words;

pub(crate) use advice::meaning;
pub use compare::Dimension;
pub use fold::{Detail, Report};
pub use history::{Doubt, History};
pub use json::RunJson;
pub use layout::{Line, Table, Text, Tone};
pub use names::Move;
pub(crate) use overview::{Overview, Pools};
pub use run::{ReceiptStatus, RecordedRun};
pub use sheet::Sheet;
pub use view::View;
