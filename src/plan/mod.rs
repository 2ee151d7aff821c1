//! Validates a workflow and resolves every role and step to a model, an effort and a reason.

mod adapter;
mod args;
mod choice;
mod declarations;
mod differences;
mod evidence;
mod exec;
mod globs;
mod guards;
mod ignored;
mod inputs;
mod isolation;
mod limits;
mod load;
mod metering;
mod order;
mod parts;
mod placeholders;
mod policy;
mod prices;
mod program_step;
mod prompt;
mod published;
mod rules;
mod run_policy;
mod scope;
mod steps;
mod teamai;
mod tools;
mod work;

pub use exec::{Exec, ExecRequest, InvalidExec};
pub use isolation::PlannedIsolation;
pub use limits::LimitKind;
pub use load::{Purpose, Request};
pub use prices::Pricing;
pub use published::published_url;
pub use rules::{
    Breach, Ceilings, Fact, OwnPrice, RULES_FILE_NAME, RuleKey, RulePaths, Rules, RulesFile,
};
pub use run_policy::*;
pub(crate) use steps::unfit_variable;
pub use work::*;

pub use crate::workflow::{Agent, Binding, Diagnostic, Diagnostics, Direction, Mode, PolicyMode};
