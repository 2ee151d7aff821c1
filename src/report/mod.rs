//! Shows runs. A [`Report`] is folded from a run's records, live or read back, so that `run` and
//! `report` cannot disagree; a [`View`] of it becomes text or JSON. A [`Run`] is one that was read
//! back with its receipt: it can be audited, compared, and shown as Markdown or a page.

mod advice;
mod audit;
mod claims;
mod compare;
mod fold;
mod json;
mod layout;
mod markdown;
mod page;
mod rows;
mod run;
mod sheet;
mod steps;
mod summary;
mod timeline;
mod trees;
pub mod words;

use advice::{meaning, next_step};
pub use audit::{Audit, Claim, Demands, Finding, LIMITS, Policy, worst_code};
pub use compare::{Dimension, Move, Overview, compare, list, moves, put_in_order};
pub use fold::{Detail, Report};
pub use json::RunJson;
pub use layout::{Line, Table, Text, Tone};
pub use run::{Run, Signature, read_each};
pub use sheet::Sheet;
pub use summary::View;
pub use trees::{NamedTree, TreeError};
