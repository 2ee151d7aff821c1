//! Caps that bind each request, and usage that is booked once.

use std::{
    sync::{Arc, Barrier, Mutex},
    thread,
    time::Duration,
};

use serde_json::json;

use super::{COST, Project, serving};
use crate::{
    http::{Server, hang_up},
    samples::Sample,
};

/// The most that the honest sample could cost: every byte and a preamble as a cache write, and all
/// of its output.
fn worst_case() -> u64 {
    (Sample::honest().request.len() as u64 + 1024) * 2 + 500 * 10
}

impl Project {
    fn cap(&mut self, mode: &str, micros: u64) {
        self.workflow["limits"] = json!({ "usd": micros as f64 / 1e6 });
        self.workflow["metering"]["mode"] = mode.into();
        if mode == "strict" {
            self.reserved[0]["max_microusd"] = micros.into();
        }
    }
}

#[test]
fn usage_is_booked_once_as_the_larger_of_the_wire_and_the_report() {
    for (reported, booked) in [(2 * COST, 2 * COST), (1, 2 * COST), (9000, 9000)] {
        let mut project = Project::before(&serving(&Sample::honest()));
        project.used[0]["microusd"] = reported.into();
        project.used[0]["tokens"] = if reported < booked { 1 } else { 2100 }.into();
        let adapter = project.start();
        (0..2).for_each(|_| drop(adapter.ask(&Sample::honest())));

        let result = adapter.finish().expect(0).json();
        let totals = ["calls", "tokens", "microusd"].map(|unit| format!("total_{unit}"));
        assert_eq!(totals.map(|key| result["accounting"][key].clone()), [1, 2100, booked]);
        assert_eq!(result["roles"][0]["underreported"], reported < booked);
    }
}

#[test]
fn sixty_four_requests_can_be_in_flight_at_once_and_each_is_booked() {
    let all = Barrier::new(64);
    let project = Project::before(&Server::start(move |_, peer| {
        all.wait();
        peer.stream("", &Sample::honest().events)
    }));
    let adapter = project.start();
    thread::scope(|scope| {
        (0..64).for_each(|_| drop(scope.spawn(|| adapter.ask(&Sample::honest()))));
    });
    assert_eq!(adapter.finish().expect(0).json()["accounting"]["total_microusd"], 64 * COST);
}

#[test]
fn an_observed_cap_refuses_the_request_after_the_one_that_reaches_it() {
    for caps_tokens in [false, true] {
        let upstream = serving(&Sample::honest());
        let mut project = Project::before(&upstream);
        match caps_tokens {
            true => project.workflow["metering"]["max_tokens"] = (3 * 1050).into(),
            false => project.cap("observed", 3 * COST),
        }
        let adapter = project.start();
        let answered =
            (0..9).take_while(|_| adapter.ask(&Sample::honest()).status() == 200).count();
        let result = adapter.expect_halt(18, "observed_allowance_exhausted");
        assert_eq!((answered, upstream.requests().len()), (3, 3));
        assert_eq!(result["accounting"]["total_microusd"], 3 * COST);
    }
}

/// Makes 64 requests at once under a strict cap. Gives the exit code, and how many the upstream got.
fn flood(cap: u64) -> (i32, u64) {
    // How many requests are in flight, how many are done, and the most that was ever at stake.
    let counts = Arc::new(Mutex::new((0, 0, 0)));
    let shared = counts.clone();
    let upstream = Server::start(move |_, peer| {
        let count = |change: fn((u64, u64)) -> (u64, u64)| {
            let (flying, done, most) = &mut *shared.lock().unwrap();
            (*flying, *done) = change((*flying, *done));
            *most = (*flying * worst_case() + *done * COST).max(*most);
        };
        count(|(flying, done)| (flying + 1, done));
        thread::sleep(Duration::from_millis(20));
        count(|(flying, done)| (flying - 1, done + 1));
        peer.stream("", &Sample::honest().events)
    });
    let mut project = Project::before(&upstream);
    project.cap("strict", cap);
    let adapter = project.start();
    thread::scope(|scope| {
        (0..64).for_each(|_| drop(scope.spawn(|| adapter.ask(&Sample::honest()))));
    });
    let code = adapter.finish().code;

    let (received, cost) =
        (upstream.requests().len() as u64, &project.only_call()["spend"]["cost"]);
    assert!(counts.lock().unwrap().2 <= cap, "{counts:?}");
    assert!((received * COST..=cap).contains(&cost["ceiling"].as_u64().unwrap()), "{cost}");
    (code, received)
}

#[test]
fn sixty_four_parallel_requests_never_pass_a_strict_cap() {
    assert_eq!(flood(30 * COST + worst_case()), (18, 31));
}

#[test]
fn parallel_requests_wait_their_turn_under_a_strict_cap_that_has_room_for_all() {
    assert_eq!(flood(63 * COST + worst_case()), (0, 64));
}

#[test]
fn a_strict_cap_refuses_a_request_that_has_no_worst_case() {
    let mut sample = Sample::honest();
    sample.request = sample.request.replace(r#""max_tokens":500,"#, "");
    let upstream = serving(&sample);
    let mut project = Project::before(&upstream);
    project.cap("strict", 1_000_000);
    let adapter = project.start();
    adapter.ask(&sample);
    assert!(adapter.expect_halt(18, "cost_unknown").to_string().contains("max_output_tokens"));
    assert_eq!(upstream.connections().0, 0);
}

fn breaking_off() -> Server {
    Server::start(|_, peer| {
        peer.begin("")?;
        peer.chunk(Sample::honest().events[..4].concat()).and(hang_up())
    })
}

#[test]
fn a_broken_reply_is_booked_as_what_is_known_and_at_most_its_worst_case() {
    let project = Project::before(&breaking_off());
    let adapter = project.start();
    assert!(!adapter.ask(&Sample::honest()).whole);
    assert_eq!(adapter.finish().expect(0).json()["accounting"]["money_known"], false);
    let known = COST - 49 * 10;
    let cost = &project.only_call()["spend"]["cost"];
    assert_eq!([&cost["known"], &cost["ceiling"]], [known, worst_case()]);
    assert!((1..=49 * 10).contains(&cost["estimated"].as_u64().unwrap()), "{cost}");
}

#[test]
fn broken_replies_count_against_a_cap_at_their_estimate_or_if_strict_their_worst_case() {
    for (mode, cap, sent) in
        [("observed", 3 * (COST - 49 * 10), 3), ("strict", 2 * worst_case(), 2)]
    {
        let upstream = breaking_off();
        let mut project = Project::before(&upstream);
        project.cap(mode, cap);
        let adapter = project.start();
        (0..sent + 1).for_each(|_| drop(adapter.ask(&Sample::honest())));
        adapter.finish().expect(18);
        assert_eq!(upstream.requests().len(), sent, "{mode}");
    }
}

#[test]
fn parallel_requests_wait_under_an_observed_cap_and_pass_it_by_at_most_one() {
    let upstream = Server::start(|_, peer| {
        thread::sleep(Duration::from_millis(20));
        peer.stream("", &Sample::honest().events)
    });
    let mut project = Project::before(&upstream);
    project.cap("observed", 20 * COST);
    let adapter = project.start();
    thread::scope(|scope| {
        (0..100).for_each(|_| drop(scope.spawn(|| adapter.ask(&Sample::honest()))));
    });
    adapter.expect_halt(18, "observed_allowance_exhausted");
    assert_eq!(upstream.requests().len(), 20);
}

#[test]
fn tokens_that_the_wire_never_saw_are_booked_at_the_models_price() {
    let mut project = Project::before(&serving(&Sample::honest()));
    project.cap("observed", 1_000_000);
    (project.used[0]["status"], project.used[0]["microusd"]) = ("unknown".into(), json!(null));
    project.used[0]["tokens"] = 5_000_000.into();
    let adapter = project.start();
    adapter.ask(&Sample::honest());
    adapter.finish().expect(18);
    let call = project.only_call();
    assert_eq!(
        [&call["evidence"], &call["spend"]["cost"]["known"]],
        [&json!("adapter"), &json!(COST)]
    );
    assert!(call["spend"]["cost"]["estimated"].as_u64().unwrap() > 4_000_000, "{call}");
}
