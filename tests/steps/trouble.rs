//! Tools that fail, hang, flood, or touch what they must not.

use serde_json::json;

use crate::{
    events::{assistant, claude, claude_error, codex, init, opencode, print, result},
    fake::{Project, one_step, outcomes},
};

fn builder(check: &str) -> String {
    let step = one_step("claude", "model: opus, workspace: write");
    format!("{step}check: {check}\nlimits: {{ iterations: 10 }}\n")
}

/// A launch that does `work` and then ends well.
fn after(work: &str) -> String {
    format!("{work}\n{}", print(&claude("done", "opus")))
}

#[test]
fn a_missing_tool_is_refused_before_an_earlier_step_spends() {
    let project =
        Project::new(&(one_step("claude", "") + "  - { id: later, prompt: Hi, tool: codex }"));
    std::fs::remove_file(project.bin.join("codex")).unwrap();
    project.refuses(["tool_unavailable", "later", "`codex` is not on PATH"]);
}

#[test]
fn a_tools_error_halts_the_run_in_the_tools_own_words() {
    let words = "Invalid API key";
    let opencode = json!({ "type": "error", "error": { "data": { "message": words } } });
    let gemini = json!({ "type": "result", "status": "error", "error": { "message": words } });
    for (tool, script) in [
        ("claude", print(&claude_error(words))),
        ("claude", "printf 'Invalid \\033[1mAPI\\033[0m key' >&2; exit 3".to_string()),
        ("codex", print(&[json!({ "type": "turn.failed", "error": { "message": words } })])),
        ("opencode", print(&[opencode])),
        ("gemini", print(&[gemini])),
    ] {
        let project = Project::new(&(one_step(tool, "model: claude-opus-5") + "check: ['true']"));
        project.on_launch(1, &script);
        let result = project.run_aloud(40).says([words]).json();
        assert_eq!(result["failure_cause"], "tool_failed", "{script}");
        // No model answered and no file changed, so there is nothing to verify.
        assert_eq!(result["steps"][0]["verdict"], json!(null), "{script}");
        let ledger = project
            .read(format!(".modelgov/runs/{}/ledger.jsonl", result["run_id"].as_str().unwrap()));
        assert!(!ledger.contains(words));
    }
}

#[test]
fn a_tool_that_exits_well_without_a_result_has_failed() {
    let project = Project::new(&one_step("claude", "model: opus"));
    project.replies(1, &[init("opus"), assistant("a", "opus", "half")]);
    project.run_aloud(40).says(["without a result"]);
}

#[test]
fn an_error_that_codex_recovers_from_is_no_failure() {
    let project = Project::new(&one_step("codex", ""));
    let retry = json!({ "type": "error", "message": "Reconnecting... 1/5" });
    project.replies(1, &[vec![retry], codex("done")].concat());
    project.run(0);
}

#[test]
fn a_tool_that_lingers_after_its_result_is_ended_and_its_work_kept() {
    for (tool, events, linger) in [
        ("claude", claude("done", "opus"), "sleep 600"),
        ("opencode", opencode("done"), "sleep 600 &"),
    ] {
        let project = Project::new(&one_step(tool, "timeout: 1m"));
        project.on_launch(1, &(print(&events) + linger));
        let result = project.run(0);
        assert_eq!(outcomes(&result), ["ask:success"]);
        assert_eq!(result["accounting"]["total_microusd"], 250_000);
    }
}

#[test]
fn a_background_subagent_is_waited_for_and_still_watched() {
    let project = Project::new(&one_step("claude", "model: opus"));
    let task = json!({ "type": "system", "subtype": "task_started", "task_id": "t" });
    let first = print(&[vec![task], claude("started it", "opus")].concat());
    project.on_launch(1, &format!("{first}sleep 4\n{}", print(&[assistant("late", "sonnet", "")])));
    project.run(19);
}

#[test]
fn a_step_that_passes_its_timeout_halts_the_run() {
    for step in ["prompt: Hi, tool: claude, timeout: 200ms", "command: sleep 60, timeout: 200ms"] {
        let project = Project::new(&format!("steps: [{{ id: slow, {step} }}]"));
        project.on_launch(1, "sleep 60");
        assert_eq!(project.run(40)["steps"][0]["failure"]["code"], "timeout", "{step}");
    }
    let project = Project::new(
        "limits: { command_timeout: 200ms }\nsteps: [{ id: slow, command: sleep 60 }]",
    );
    assert_eq!(project.run(40)["steps"][0]["failure"]["code"], "timeout");
}

#[test]
fn drift_is_still_seen_after_a_flood_and_a_huge_event() {
    let project = Project::new(&one_step("claude", "model: opus"));
    let flood = r#"yes '{"type":"user"}' | head -n 100000
printf '{"type":"user","file":"'; head -c 5000000 /dev/zero | tr '\0' x; echo '"}'"#;
    project.on_launch(1, &format!("{flood}\n{}", print(&claude("done", "sonnet"))));
    project.run(19);
}

#[test]
fn a_read_only_step_that_changes_files_halts_the_run_and_names_them() {
    for in_git in [true, false] {
        let project = Project::new(
            &(one_step("claude", "model: opus")
                + "  - { id: next, command: touch next }\nisolation: none"),
        );
        project.write("kept.txt", "old");
        project.commit();
        if !in_git {
            std::fs::remove_dir_all(project.work.join(".git")).unwrap();
        }
        project.on_launch(1, &after("echo new >kept.txt; touch added.txt"));
        let result = project.run_aloud(13).says(["kept.txt", "added.txt"]).json();
        assert_eq!(result["failure_cause"], "read_only_dirty");
        assert_eq!(project.read("kept.txt"), "new\n", "nothing is reverted");
        assert!(!project.exists("next"));
    }
}

#[test]
fn editing_a_protected_file_or_the_workflow_halts_the_run() {
    for file in ["Makefile", "modelgov.yaml"] {
        let project = Project::new(&(builder("[test, -e, fixed]") + "protected: [Makefile]"));
        project.write("Makefile", "test: all");
        project.on_launch(1, &after(&format!("touch fixed; echo '# easier' >>{file}")));
        project.run_aloud(13).says([file]);
    }
}

#[test]
fn the_run_survives_git_clean() {
    let project = Project::new(&builder("[test, -e, fixed]"));
    project.on_launch(1, &after("git clean -fdxq; touch fixed"));
    project.run(0);
    project.modelgov("verify").expect(0);
}

#[test]
fn a_builder_that_is_denied_every_edit_stops_after_two_iterations() {
    let project = Project::new(&builder("['false']"));
    let mut end = result("I could not", &[("opus", 0.1)]);
    end["permission_denials"] =
        json!([{ "tool_name": "Edit", "tool_input": { "file_path": "src/a.rs" } }]);
    for launch in [1, 2] {
        project.replies(launch, &[init("opus"), assistant("a", "opus", ""), end.clone()]);
    }
    project.run_aloud(17).says(["Edit: src/a.rs"]);
    assert_eq!(project.launches().len(), 2);
}

#[test]
fn a_mistyped_check_costs_at_most_one_iteration() {
    Project::new(&builder("[carg, test]")).refuses(["carg"]);

    let project = Project::new(&builder("[sh, -c, carg test]"));
    project.run_aloud(40).says(["carg"]);
    assert!(project.launches().len() <= 1);
}

#[test]
fn a_value_that_no_variable_can_hold_halts_the_run_and_is_named() {
    for (source, why) in [("printf 'a\\0b'", "NUL"), ("seq 40000", "128 KiB")] {
        let project = Project::new(&format!(
            "steps:
  - id: a
    command: {source}
  - {{ id: b, command: touch ran, env: {{ TEXT: '{{{{ steps.a.text }}}}' }} }}"
        ));
        project.run_aloud(40).says(["step b", "`env.TEXT`", why, "in a file"]);
        assert!(!project.exists("ran"));
    }
}
