//! The rules, each shown on both stores.

use modelgov::{
    allowance::{Allowance, Call, Claim, Error, Location, Policy, WorstCase},
    model::{Amount, Cause, Micros, Reason, Spend},
};

use crate::{cluster::Cluster, support::Sandbox};

pub fn policy(scope: &str) -> Policy {
    Policy {
        scope: scope.into(),
        max_calls: 5,
        phase_limits: [("builder".into(), 5), ("critic".into(), 1)].into(),
        max_usd: Some(Micros(1000)),
        max_tokens: Some(100),
    }
}

pub fn claim(key: &str, phases: &[&str], microusd: u64, tokens: u64) -> Claim {
    let call = |(n, phase): (usize, &&str)| Call {
        id: format!("local/000001/exec/{n}"),
        phase: phase.to_string(),
    };
    Claim {
        owner: "here".into(),
        key: key.into(),
        calls: phases.iter().enumerate().map(call).collect(),
        worst_case: WorstCase { microusd: Some(microusd), tokens: Some(tokens) },
    }
}

fn open(location: &Location, scope: &str) -> Allowance {
    Allowance::open(location, policy(scope)).unwrap()
}

/// Slots, micro-dollars and tokens.
fn used(allowance: &Allowance) -> [u64; 3] {
    let status = allowance.status().unwrap();
    [status.used, status.microusd.unwrap().used, status.tokens.unwrap().used]
}

fn a_claim_is_all_or_nothing(location: &Location) {
    let allowance = open(location, "whole");
    allowance.claim(&claim("1", &["builder", "critic"], 400, 40)).unwrap();
    for (denied, says) in [
        (claim("2", &["builder", "critic"], 1, 1), "0 of 1 `critic` calls left, 1 needed"),
        (claim("2", &["builder"; 4], 1, 1), "3 of 5 calls left, 4 needed"),
        (claim("2", &["builder"], 601, 1), "$0.0006 of $0.001 left, $0.000601 needed"),
        (claim("2", &["builder"], 1, 61), "60 tokens of 100 tokens left, 61 tokens needed"),
    ] {
        let error = allowance.claim(&denied).unwrap_err();
        assert!(error.to_string().ends_with(says), "{error}");
        assert_eq!(error.reason(), Reason::BudgetExceeded);
        assert_eq!(error.cause(), Cause::SharedCallAllowanceExhausted);
        assert_eq!(used(&allowance), [2, 400, 40]);
    }
    allowance.claim(&claim("2", &["builder"; 3], 600, 60)).unwrap();
    assert_eq!(used(&allowance), [5, 1000, 100]);
}

fn a_repeat_takes_nothing_and_another_owner_does_not_collide(location: &Location) {
    let allowance = open(location, "repeat");
    let ours = claim("1", &["builder", "critic"], 600, 10);
    allowance.claim(&ours).unwrap();
    open(location, "repeat").claim(&ours).unwrap();
    assert_eq!(used(&allowance), [2, 600, 10]);

    allowance.claim(&claim("1", &["builder", "critic", "builder"], 700, 5)).unwrap();
    assert_eq!(used(&allowance), [3, 700, 5], "a changed repeat replaces what it held");

    allowance.claim(&Claim { owner: "there".into(), ..claim("1", &["builder"], 100, 1) }).unwrap();
    assert_eq!(used(&allowance), [4, 800, 6]);
}

fn settling_books_what_was_used_and_keeps_the_slot(location: &Location) {
    for (scope, cost, booked) in [
        ("unused", Amount::exactly(100), 100),
        ("ceiling", Amount::between(100, Some(250)), 250),
        ("unknown", Amount::at_least(100), 400),
        ("unknown-overrun", Amount::at_least(450), 450),
        ("overrun", Amount::exactly(1200), 1200),
        ("absurd", Amount::exactly(u64::MAX), u64::MAX),
    ] {
        let allowance = open(location, scope);
        allowance.claim(&claim("1", &["builder"], 400, 40)).unwrap();
        for _ in 0..2 {
            allowance.settle("here", "1", Spend { cost, tokens: Amount::exactly(7) }).unwrap();
            allowance.settle("here", "never claimed", Spend { cost, tokens: cost }).unwrap();
            assert_eq!(used(&allowance), [1, booked, 7], "{scope}");
        }
        assert_eq!(allowance.claim(&claim("2", &["builder"], 0, 0)).is_ok(), booked <= 1000);
    }
}

fn settled_spend_is_never_forgotten(location: &Location) {
    let allowance = open(location, "kept");
    let first = claim("1", &["builder"], 400, 40);
    allowance.claim(&first).unwrap();
    allowance.settle("here", "1", Spend { cost: Amount::exactly(90), ..Spend::UNKNOWN }).unwrap();
    allowance.settle("here", "1", Spend::default()).unwrap();
    assert_eq!(used(&allowance), [1, 90, 0]);
    allowance.claim(&first).unwrap();
    assert_eq!(used(&allowance), [2, 490, 40], "a settled key makes a new claim");
}

fn an_unsound_claim_is_an_anomaly(location: &Location) {
    let allowance = open(location, "unsound");
    let sound = claim("1", &["builder"], 1, 1);
    let bounded =
        |microusd, tokens| Claim { worst_case: WorstCase { microusd, tokens }, ..sound.clone() };
    for (unsound, says) in [
        (bounded(None, Some(1)), "declare max_microusd"),
        (bounded(Some(1), None), "declare max_tokens"),
        (claim("1", &["builder", "judge"], 1, 1), "phase_limits list builder, critic"),
        (Claim { calls: vec![sound.calls[0].clone(); 2], ..sound.clone() }, "already has a slot"),
    ] {
        let error = allowance.claim(&unsound).unwrap_err();
        assert!(error.to_string().contains(says), "{error}");
        assert_eq!(error.reason(), Reason::CostAnomaly);
        assert_eq!(error.cause(), Cause::SharedCallAllowanceInvalid);
    }
    assert_eq!(used(&allowance), [0, 0, 0]);
}

fn the_first_claim_pins_every_limit(location: &Location) {
    let base = policy("pinned");
    let late = Allowance::open(location, Policy { max_calls: 6, ..base.clone() }).unwrap();
    late.status().unwrap();
    open(location, "pinned").claim(&claim("1", &["builder"], 1, 1)).unwrap();
    assert!(matches!(
        late.claim(&claim("2", &["builder"], 1, 1)),
        Err(Error::PolicyChanged { .. })
    ));
    for (changed, says) in [
        (Policy { max_calls: 6, ..base.clone() }, "max_calls 5, not 6"),
        (Policy { phase_limits: [("builder".into(), 5)].into(), ..base.clone() }, "phase_limits"),
        (Policy { max_usd: None, ..base.clone() }, "max_usd 0.001, not unset"),
        (Policy { max_tokens: Some(101), ..base.clone() }, "max_tokens 100, not 101"),
    ] {
        let error = Allowance::open(location, changed).err().unwrap();
        assert!(error.to_string().contains(says), "{error}");
    }
}

fn a_reserved_id_is_good_once(location: &Location) {
    let allowance = open(location, "once");
    let Claim { calls, worst_case, .. } = claim("", &["critic"], 5, 1);
    allowance.reserve(&calls[0], worst_case).unwrap();
    // The repeat is found first, though the phase is exhausted too.
    assert!(matches!(allowance.reserve(&calls[0], worst_case), Err(Error::Repeated(_))));
    assert_eq!(used(&allowance), [1, 5, 1]);
}

const RULES: [fn(&Location); 7] = [
    a_claim_is_all_or_nothing,
    a_repeat_takes_nothing_and_another_owner_does_not_collide,
    settling_books_what_was_used_and_keeps_the_slot,
    settled_spend_is_never_forgotten,
    an_unsound_claim_is_an_anomaly,
    the_first_claim_pins_every_limit,
    a_reserved_id_is_good_once,
];

#[test]
fn the_rules_hold_on_a_directory() {
    let sandbox = Sandbox::new();
    RULES.iter().for_each(|rule| rule(&Location::Directory(sandbox.work.clone())));
}

#[test]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
fn the_rules_hold_on_postgresql() {
    let cluster = Cluster::start();
    RULES.iter().for_each(|rule| rule(&Location::Url(cluster.url(""))));
}
