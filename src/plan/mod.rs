//! Validates a workflow and resolves every role and step to a model, an effort and a reason.

mod charter;
mod differences;
mod inputs;
mod load;
mod work;

pub use charter::*;
pub use load::{Purpose, Request};
pub use work::*;

pub use crate::workflow::{Binding, Diagnostic, Diagnostics};
