//! The workflow file as typed data, with diagnostics; aliases and agent files.

mod diagnostic;
mod duration;
mod template;
mod text;
mod value;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use duration::{InvalidDuration, parse_duration, show_duration};
pub use template::{InvalidTemplate, Reference, Segment, Template};
pub use text::{UnreadableText, decode_text, read_text};
pub use value::{Binding, Mismatch, ValueType};
