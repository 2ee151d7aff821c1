//! The model and the limits that a first workflow starts with, within the organisation's rules.

use std::time::Duration;

use modelgov::{
    model::{Cause, Micros, Name, Tool},
    plan::{Ceilings, Fact, Rules},
    workflow::show_duration,
};

use crate::cli::Failure;

/// Each as a workflow writes it.
pub struct FirstLimits {
    pub iterations: u64,
    pub usd: String,
    pub timeout: String,
    pub command_timeout: String,
}

/// A name to start from, since a workflow that names no model holds its tool to none.
pub fn model(tool: Tool, rules: &Rules) -> Result<String, Failure> {
    if let Some(name) = rules.first_model(tool) {
        return Ok(name);
    }
    let breach = tool.first_model().and_then(|usual| rules.judge(Fact::Model(&Name::new(usual))));
    Err(match breach {
        Some(breach) => Failure::invalid(format!("on {tool} {breach}"))
            .cause(Cause::RulesViolated)
            .hint("give --model one of those, and a --tool that can use it"),
        None => Failure::invalid(format!("{tool} has no model of its own to start from"))
            .hint(format!("give --model PROVIDER/MODEL; `{tool} models` lists them")),
    })
}

pub fn limits(rules: &Rules) -> FirstLimits {
    const MINUTE_MS: u64 = 60_000;
    let lowest = |usual: u64, ceiling: fn(Ceilings) -> Option<u64>| {
        rules.0.iter().filter_map(|file| ceiling(file.limits)).fold(usual, u64::min)
    };
    let time = |ms| show_duration(Duration::from_millis(ms));
    let usd = Micros(lowest(5_000_000, |it| Some(it.microusd?.0))).to_string();
    FirstLimits {
        iterations: lowest(5, |it| it.iterations),
        usd: usd.trim_start_matches('$').trim_end_matches('0').trim_end_matches('.').into(),
        timeout: time(lowest(60 * MINUTE_MS, |it| it.timeout_ms)),
        command_timeout: time(lowest(20 * MINUTE_MS, |it| it.command_timeout_ms)),
    }
}
