//! Validates a workflow and resolves every role and step to a model, an effort and a reason.

mod charter;
mod work;

pub use charter::*;
pub use work::*;
