//! At a terminal, a person's work is never killed.

use crate::{
    desk::{Desk, HAIKU, OPUS, SONNET},
    support::{terminal::Terminal, wait_until},
};

#[test]
fn a_request_outside_the_plan_is_refused_and_the_work_goes_on() {
    let desk = Desk::new();
    let script = format!("ask {OPUS}; ask {OPUS}; ask {SONNET}");
    desk.attend("--model sonnet --run-id r", &script).expect(0).says([
        "modelgov: exec: the planned model is `sonnet`",
        &format!("words of {SONNET}"),
        "Refused 2 requests",
    ]);
    assert_eq!((desk.requests_sent(), desk.records("r", "denied").len()), (1, 2));
    desk.sandbox.modelgov("verify").expect(0);
    desk.sandbox.modelgov("report").says(["Refused 2 requests"]);
}

#[test]
fn a_wrong_reply_is_withheld_and_gives_19_at_the_end() {
    let desk = Desk::new();
    let script =
        format!("for n in $(seq 20); do ask {SONNET} {HAIKU} >>seen; done; ask {SONNET} >>seen");
    desk.attend("--run-id r", &script).expect(19).says(["the provider served"]);
    let seen = desk.sandbox.read("seen");
    assert_eq!(seen.matches("words of").count(), 1, "{seen}");
    assert!(seen.contains(&format!("words of {SONNET}")));
    assert!(desk.records("r", "fault").len() < 20);
    desk.sandbox.modelgov("verify").expect(19);
}

#[test]
fn past_a_cap_requests_are_refused_and_the_exit_code_is_the_programs() {
    let desk = Desk::new();
    let script = format!("while ask {SONNET}; do :; done; ask {SONNET}; exit 7");
    desk.attend("--budget-usd 1", &script).expect(7).says(["the cap of $1.00 is reached"]);
    assert_eq!(desk.requests_sent(), 3);
    assert_eq!(desk.report()["halt_reason"], "budget_exceeded");
}

#[test]
fn past_the_timeout_requests_are_refused_and_the_program_lives() {
    let desk = Desk::new();
    let script = format!("sleep 0.3; ask {SONNET}; echo still here");
    desk.attend("--timeout 1ms", &script).expect(0).says(["has used all of its", "still here"]);
    assert_eq!(desk.requests_sent(), 0);
}

#[test]
fn a_closed_terminal_still_gets_its_receipt() {
    let desk = Desk::new();
    let script = format!("ask {SONNET}; echo waiting; sleep 60");
    let mut terminal = Terminal::start(desk.exec_command("--run-id r", &script));
    terminal.wait_for("waiting").close();
    wait_until("it is published", || desk.sandbox.exists(".modelgov/runs/r/receipt.json"));
    assert_eq!(desk.records("r", "call_ended")[0]["verdict"], "match");
}
