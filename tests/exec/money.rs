//! Caps, with nobody at a terminal.

use crate::desk::{COST, Desk, SONNET};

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
