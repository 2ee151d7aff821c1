//! An organisation's rules: what they say, whether a fact keeps to them, and what they make of a plan.

mod apply;
mod file;
mod judge;
mod prices;
mod read;

pub use file::{Ceilings, RuleKey, Rules, RulesFile};
pub use judge::{Breach, Fact};
pub use prices::OwnPrice;
pub use read::{RULES_FILE_NAME, RulePaths};
