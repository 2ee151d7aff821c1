//! The workflow file as typed data, with diagnostics; aliases and agent files.
//!
//! JSON and YAML become one tree (`tree`), which each type reads through the trait that also gives
//! its JSON Schema (`shape`). Rules that span several fields are the `plan` module's.

pub(crate) mod agent;
pub(crate) mod aliases;
pub(crate) mod allowance;
pub(crate) mod choices;
mod config_hash;
mod diagnostic;
mod duration;
pub(crate) mod file;
pub(crate) mod isolation;
mod reader;
mod record;
pub(crate) mod rules;
pub(crate) mod scalars;
mod shape;
pub(crate) mod step;
mod template;
mod text;
mod tree;
mod upstream;
mod value;
mod yaml;

pub use agent::Agent;
pub use allowance::read_allowance;
pub use choices::{Direction, Mode, PolicyMode};
pub use diagnostic::{Diagnostic, Diagnostics};
pub(crate) use duration::millis;
pub use duration::{InvalidDuration, parse_duration, show_duration};
pub use file::schema;
pub(crate) use reader::{Opened, Place, Reader};
pub use rules::schema as rules_schema;
pub(crate) use shape::{Field, List, Map};
pub use template::{InvalidTemplate, Reference, Segment, Template};
pub(crate) use template::{excerpt, stray_references};
pub use text::{UnreadableText, read_input_file};
pub(crate) use upstream::check as check_upstream;
pub use value::{Binding, Mismatch, ValueType};
