//! Synthetic runs with enough in them to fill a report.

use modelgov::{
    governor::Event,
    model::{Micros, Score, Tool, WireFormat},
    plan::{Direction, RunPolicy, ScoreRule},
};

use crate::{
    scribe::{self, Scribe},
    support::Sandbox,
};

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
    let mut run =
        Scribe::labelled(HOSTILE, "2027-01-04T09:30Z", [("team", HOSTILE), (HOSTILE, "x")], policy);
    let served = "<img src=x onerror=alert(1)>`|@team\x1b[2J";
    run.iterate().prompt(HOSTILE, Some(served), 1000, 1000).halt();
    let word = modelgov::governor::Acknowledgement { reason: HOSTILE.into(), ..Default::default() };
    run.tell(Event::Acknowledged(word.into()));
    run
}

/// Leaves `count` runs in the state directory: three teams' work on weekdays, from 4 January on.
pub fn organisation(sandbox: &Sandbox, count: u64, days: u64) {
    let setups = [
        (Tool::Claude, OPUS, "https://api.anthropic.com", "payments"),
        (Tool::Claude, SONNET, "https://api.anthropic.com", "payments"),
        (Tool::Claude, SONNET, "https://llm.example.com/v1", "web"),
        (Tool::Codex, "gpt-5.5", "https://api.openai.com/v1", "platform"),
        (Tool::Gemini, "gemini-3-pro", "", "web"),
    ];
    for number in 0..count {
        let roll = |salt: u64, sides| {
            (number + 1).wrapping_mul(salt).rotate_left(23).wrapping_mul(salt) % 9973 % sides
        };
        let (tool, model, upstream, team) = setups[roll(7919, 5) as usize];
        let mut policy = scribe::policy(&[("build", model), ("review", "claude-haiku-4-5")]);
        policy.limits.iterations = 2;
        policy.roles.iter_mut().for_each(|role| role.tool = Some(tool));
        policy
            .witness
            .extend((!upstream.is_empty()).then(|| (WireFormat::Anthropic, upstream.into())));
        policy.prices.retain(|_| !upstream.is_empty());
        let day = roll(104_729, days);
        let at =
            jiff::civil::date(2027, 1, 4) + jiff::Span::new().days((day - day % 7 / 5 * 2) as i64);
        let id = format!("{}-{number:06}", at.strftime("%Y%m%d-093000"));
        let mut run = Scribe::labelled(&id, &format!("{at}T09:30Z"), [("team", team)], policy);
        let served = match (upstream, roll(613, 12)) {
            ("https://llm.example.com/v1", 0 | 1) => Some("claude-sonnet-4-6"),
            ("", 0) => None,
            _ => Some(model),
        };
        while !run.governor.succeeded()
            && !run.governor.is_halting()
            && run.governor.iteration() < 2
        {
            run.iterate().prompt("build", served, 40_000 + roll(31, 300) * 1000, 90_000);
            if !run.governor.is_halting() {
                run.prompt("review", Some("claude-haiku-4-5"), 9000, 20_000);
            }
            run.check(i32::from(roll(4409, 5) >= 2 + run.governor.iteration()), 5000).judge();
        }
        if number % 97 == 96 {
            run.key = modelgov::receipt::SigningKey::generate().unwrap();
        }
        let repository = format!("{team}-{}", ["api", "tools"][roll(53, 2) as usize]);
        let directory = sandbox.home.join(format!(".local/state/modelgov/{repository}/runs/{id}"));
        run.halt().publish_at(&directory);
        let place = serde_json::json!({ "workdir": "/gone", "repository": format!("example.com/acme/{repository}") });
        sandbox.write(directory.join("whereabouts.json"), place.to_string());
    }
}
