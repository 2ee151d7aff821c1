//! Validates a workflow and resolves every role and step to a model, an effort and a reason.

mod adapter;
mod args;
mod choice;
mod differences;
mod evidence;
mod guards;
mod ignored;
mod inputs;
mod limits;
mod load;
mod metering;
mod order;
mod placeholders;
mod policy;
mod prompt;
mod run_policy;
mod scope;
mod steps;
mod tools;
mod work;

pub use load::{Purpose, Request};
pub use run_policy::*;
pub(crate) use steps::unfit_variable;
pub use work::*;

pub use crate::workflow::{Agent, Binding, Diagnostic, Diagnostics, Direction, Mode, PolicyMode};
