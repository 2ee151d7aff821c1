//! Synthetic runs with enough in them to fill a report.

use modelgov::{
    governor::Event,
    model::{Micros, Score, WireFormat},
    plan::{Direction, RunPolicy, ScoreRule},
};

use crate::scribe::{self, Scribe};

const OPUS: &str = "claude-opus-5";
const SONNET: &str = "claude-sonnet-5-5";

/// Text that a page, Markdown, a spreadsheet and a terminal would each act on.
pub const HOSTILE: &str = "=1+1 '\"><script>alert(1)</script> | *x* [y](https://a.invalid) @team \x1b[2J\u{202e}\nverified";

fn builder_and_critic(iterations: u64, usd: u64) -> RunPolicy {
    let mut policy = scribe::policy(&[("build", OPUS), ("review", SONNET)]);
    policy.roles[0].effort = Some("high".into());
    policy.witness.insert(WireFormat::Anthropic, "https://api.anthropic.com".into());
    policy.limits.iterations = iterations;
    policy.limits.microusd = Some(Micros(usd * 1_000_000));
    policy.limits.timeout_ms = Some(iterations * 600_000);
    policy
}

fn scored(mut policy: RunPolicy, target: f64) -> RunPolicy {
    policy.guards.candidate = true;
    policy.guards.score = Some(ScoreRule {
        direction: Direction::Maximize,
        min: 0.0,
        max: 100.0,
        target,
        min_improvement: 0.01,
        tolerance: 0.0,
        patience: 1000,
    });
    policy
}

fn score(value: f64) -> Event {
    Event::Scored(Score { reviewed: true, technical: true, value: Some(value), veto: false })
}

/// Succeeds in its fifth iteration, for $6.05.
pub fn clean() -> Scribe {
    let mut run = Scribe::start("clean", 4, scored(builder_and_critic(8, 10), 90.0));
    for (size, value) in [(140, 52.0), (95, 71.0), (120, 66.0), (80, 84.0), (60, 93.0)] {
        run.iterate().prompt("build", Some(OPUS), size * 1000, size * 1500);
        run.prompt("review", Some(SONNET), 22_000, 65_000);
        run.check(i32::from(value < 80.0), 24_000).tell(score(value)).judge();
    }
    run.halt();
    run
}

/// In its third iteration, Sonnet answers in place of Opus.
pub fn drifted() -> Scribe {
    let mut run = Scribe::start("20270104-093000-412807", 4, builder_and_critic(8, 10));
    for (tokens, ms, exit) in [(148_000, 212_000, 1), (121_000, 174_000, 0)] {
        run.iterate().prompt("build", Some(OPUS), tokens, ms).command("lint", exit, 21_000);
        if exit == 0 {
            run.prompt("review", Some(SONNET), 34_000, 78_000);
        }
        run.check(1, 32_000).judge();
    }
    run.iterate().prompt("build", Some(SONNET), 43_000, 66_000).halt();
    run
}

/// 10,000 calls, of which the 4,001st does not show its model.
pub fn long() -> Scribe {
    let mut policy = scored(builder_and_critic(5000, 900), 99.5);
    policy.witness.clear();
    policy.limits.microusd = None;
    let mut run = Scribe::start("long", 4, policy);
    for number in 1..=5000_u32 {
        let jitter = u64::from(number) * 7919 % 97;
        let served = (number != 2001).then_some(OPUS);
        run.iterate().prompt("build", served, 4000 + jitter * 60, 9000 + jitter * 100);
        run.prompt("review", Some(SONNET), 1500, 4000).check(i32::from(number < 5000), 1500);
        let value = 99.0 - 60.0 / (1.0 + f64::from(number) / 400.0) - jitter as f64 / 30.0;
        let value = if number == 5000 { 99.6 } else { (value * 10.0).round() / 10.0 };
        run.tell(score(value)).judge();
    }
    run.halt();
    run
}

/// Drifts, with [`HOSTILE`] for its id, step, alias, models and acknowledgement.
pub fn hostile() -> Scribe {
    let mut policy = scribe::policy(&[(HOSTILE, "<b>planned_@x")]);
    policy.roles[0].alias = Some(HOSTILE.into());
    let mut run = Scribe::start(HOSTILE, 4, policy);
    let served = "<img src=x onerror=alert(1)>`|@team\x1b[2J";
    run.iterate().prompt(HOSTILE, Some(served), 1000, 1000).halt();
    let word = modelgov::governor::Acknowledgement { reason: HOSTILE.into(), ..Default::default() };
    run.tell(Event::Acknowledged(word.into()));
    run
}
