//! Caps, with nobody at a terminal.

use std::{thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    desk::{COST, Desk, OPUS, SONNET},
    http::Server,
};

#[test]
fn a_cap_ends_the_program_at_the_first_request_past_it() {
    let desk = Desk::new();
    desk.exec("--budget-usd 1", &format!("while :; do ask {SONNET}; done")).expect(18);
    assert_eq!(desk.requests_sent(), 3);
    assert_eq!(desk.report()["accounting"]["settled_microusd"], 3 * COST);
}

#[test]
fn a_model_with_no_price_cannot_spend_under_a_cap() {
    let desk = Desk::new();
    desk.exec("--budget-usd 1", "ask home-made").expect(18).says(["no price is known"]);
    assert_eq!(desk.requests_sent(), 0);
    desk.exec("", "ask home-made").expect(0).says(["cost: unknown"]);
}

#[test]
fn a_timeout_ends_the_program() {
    Desk::new().exec("--timeout 300ms", "sleep 60").expect(40);
}

#[test]
fn the_first_request_for_a_model_waits_for_room_like_any_other() {
    let provider = Server::start(|request, peer| {
        let request: Value = serde_json::from_slice(&request.body).unwrap();
        thread::sleep(Duration::from_millis(500));
        let usage = json!({ "input_tokens": 10, "output_tokens": 10 });
        let reply = json!({
            "type": "message", "model": request["model"], "stop_reason": "end_turn", "usage": usage,
        });
        peer.reply(200, "content-type: application/json\r\n", reply.to_string())
    });
    let desk = Desk { provider, ..Desk::new() };
    // In flight they hold $0.30 and $0.50.
    desk.exec("--budget-usd 0.6", &format!("ask {SONNET} & ask {OPUS}; wait")).expect(0);
    assert_eq!(desk.requests_sent(), 2);
}

#[test]
fn an_exec_inside_another_is_summed_once() {
    let (desk, binary) = (Desk::new(), crate::support::BINARY);
    let inner = |flags: &str| format!("'{binary}' exec {flags} -- ask {SONNET}");
    let around = format!("--run-id around --upstream anthropic={}", desk.provider.url());
    let script = format!("ask {SONNET} && {} && {}", inner("--run-id inner"), inner(&around));
    desk.exec("--run-id outer", &script).expect(0);
    assert_eq!(desk.requests_sent(), 3);
    for (line, expected) in [("runs", "1.35"), ("runs inner around", "0.90")] {
        let total = desk.modelgov(&format!("{line} --json")).json()["total"].take();
        assert_eq!(total["cost_usd_estimated"], expected, "{line}");
    }
    desk.modelgov("runs --html page.html").expect(0).says(["1 run ran inside another: inner"]);
    let page = desk.read("page.html");
    assert!(page.contains("$1.35") && !page.contains("$1.80"));
}
