//! Accounts that have no usage left.

use serde_json::json;

use crate::{
    events::{claude_error, opencode, print, result},
    fake::{Project, one_step},
};

#[test]
fn credits_that_have_run_out_are_a_usage_limit() {
    let credits = "You're out of usage credits. Switch to another model";
    let mut rejected = claude_error("API Error: Request rejected (429) · slow down");
    rejected[2]["api_error_status"] = json!(429);
    let codex = |message| vec![json!({ "type": "turn.failed", "error": { "message": message } })];
    for (tool, events) in [
        ("claude", claude_error(credits)),
        ("claude", vec![result(credits, &[])]),
        ("claude", claude_error("Credit balance is too low")),
        ("claude", rejected),
        ("codex", codex("Your workspace is out of credits. Add credits to continue.")),
        ("codex", codex("exceeded retry limit, last status: 429 Too Many Requests")),
    ] {
        let project = Project::new(&one_step(tool, "model: claude-opus-5"));
        project.replies(1, &events);
        assert_eq!(project.run(18)["failure_cause"], "usage_limited", "{events:?}");
    }
}

#[test]
fn a_retry_is_waited_for_unless_the_step_would_time_out_first() {
    let retry =
        |ms: u64| print(&[json!({ "type": "modelgov_retry", "message": "slow", "delay_ms": ms })]);
    let project = Project::new(&one_step("opencode", "model: acme/big, timeout: 1h"));
    project.on_launch(1, &(retry(2 * 3_600_000) + "sleep 600"));
    project.run_aloud(18).says(["usage_limited", "slow", "resume after 20"]);
    project.on_launch(2, &(retry(600_000) + "sleep 0.3\n" + &print(&opencode("done"))));
    project.modelgov("run --resume").expect(0);
}
