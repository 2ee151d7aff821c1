//! Tools that stop at a limit of their own.

use serde_json::json;

use crate::{
    events::{assistant, gemini, init, opencode, print, result},
    fake::{Project, one_step, outcomes},
};

const CHECKED: &str = "check: [test, -e, fixed]\nlimits: { iterations: 3 }\n";

/// What `tool` prints, and how it exits, once it has taken all its turns.
fn out_of_turns(tool: &str) -> String {
    if tool == "gemini" {
        let mut events = gemini("Nearly there", "opus", &["opus"]);
        events[2]["status"] = json!("error");
        events[2]["error"] = json!({ "message": "Reached max session turns for this session." });
        return print(&events) + "exit 53";
    }
    let mut end = result("", &[("opus", 0.1)]);
    (end["subtype"], end["is_error"]) = (json!("error_max_turns"), json!(true));
    end["errors"] = json!(["Reached maximum number of turns (1)"]);
    print(&[init("opus"), assistant("a", "opus", r#"{"output": "fine so far"}"#), end]) + "exit 1"
}

#[test]
fn a_step_at_its_turn_limit_is_judged_by_the_check() {
    for tool in ["claude", "gemini"] {
        let project = Project::new(&(one_step(tool, "model: opus, workspace: write") + CHECKED));
        project.on_launch(1, &format!("touch started\n{}", out_of_turns(tool)));
        project.on_launch(2, &format!("touch fixed\n{}", out_of_turns(tool)));
        let result = project.run_aloud(0).says(["turn limit"]).json();
        assert_eq!(outcomes(&result), ["ask:success"; 2], "{tool}");
        project.modelgov("verify").expect(0);
    }
}

#[test]
fn with_no_check_to_judge_it_a_step_at_its_turn_limit_has_failed() {
    let project = Project::new(&one_step("claude", "model: opus"));
    project.on_launch(1, &out_of_turns("claude"));
    project.run_aloud(40).says(["maximum number of turns"]);
}

#[test]
fn a_gate_at_its_turn_limit_has_approved_nothing() {
    let check = "check: ['true']\nlimits: { iterations: 1 }";
    let project = Project::new(&(one_step("claude", "model: opus, gate: true") + check));
    project.on_launch(1, &out_of_turns("claude"));
    assert_eq!(outcomes(&project.run(12)), ["ask:failed"]);
}

#[test]
fn a_reply_that_is_cut_off_fails_its_step_only_if_it_has_no_text() {
    for (text, outcome) in [("", "ask:failed"), ("Half an ans", "ask:success")] {
        let project = Project::new(&one_step("opencode", "model: acme/big"));
        let mut events = opencode(text);
        events[2]["part"]["reason"] = json!("length");
        project.replies(1, &events);
        let output = project.modelgov("run --json").says(["output limit"]);
        assert_eq!(outcomes(&output.json()), [outcome]);
        assert_eq!(output.code == 0, !text.is_empty());
    }
}
