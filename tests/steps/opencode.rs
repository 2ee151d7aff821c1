//! Where OpenCode 1 and 2 differ.

use std::env;

use serde_json::json;

use crate::{
    fake::{Project, one_step},
    support::Finish,
};

const HIGH: &str = "model: { name: acme/big, effort: high }";

fn on_major(major: u8, step: &str, agent: &str) -> Project {
    let project = Project::new(&one_step("opencode", step));
    project.install("bin/opencode", &format!("echo opencode v{major}.0.24"));
    project.write(
        ".opencode/agents/critic.md",
        format!("---\ndescription: Reviews\n{agent}---\nBe strict.\n"),
    );
    project
}

#[test]
fn an_effort_is_a_flag_in_one_and_a_suffix_in_two() {
    for (major, choice) in [(1, "--model acme/big --variant high"), (2, "--model acme/big#high")] {
        let project = on_major(major, HIGH, "");
        let agent = &project.run(0)["steps"][0]["agent"];
        assert_eq!(project.choices(), [choice]);
        assert_eq!(agent["model"]["requested"], "acme/big");
        assert_eq!(agent["effort"]["requested"], "high");
    }
}

#[test]
fn a_subagent_goes_in_the_prompt_in_one_and_runs_as_itself_in_two() {
    let agent = "mode: subagent\nmodel: acme/big\nvariant: low\npermission: { webfetch: deny }\n";
    for (major, choice, prompt, applied) in [
        (1, "--model acme/big --variant low", "Be strict.\n\nHello", "prompt"),
        (2, "--agent critic --model acme/big#low", "Hello", "main"),
    ] {
        let project = on_major(major, "agent: critic", agent);
        let output = project.run_aloud(0);
        assert_eq!((&*project.launch().choice(), &*project.launch().prompt), (choice, prompt));
        assert_eq!(output.json()["steps"][0]["agent"]["definition"]["applied"], applied);
        assert_eq!(
            output.stderr.contains("agent `critic` loses `permission` on opencode"),
            major == 1
        );
    }
}

#[test]
fn one_is_refused_where_it_would_bring_back_the_agents_variant() {
    let (step, agent) = ("agent: critic, model: acme/big", "model: acme/big\nvariant: low\n");
    on_major(1, step, agent).refuses([
        "model_unavailable",
        "critic",
        "acme/big",
        "OpenCode 1",
        "`low`",
    ]);

    let project = on_major(2, step, agent);
    project.run(0);
    assert_eq!(project.choices(), ["--agent critic --model acme/big"]);
}

#[test]
fn a_variant_without_a_model_is_not_passed() {
    for (major, mode, choice) in [(2, "primary", "--agent critic"), (1, "subagent", "")] {
        let project = on_major(major, "agent: critic", &format!("mode: {mode}\nvariant: low\n"));
        project.run_aloud(0).says(["agent `critic` loses `variant`"]);
        assert_eq!(project.choices(), [choice]);
    }
}

#[test]
fn the_install_that_is_launched_is_the_one_probed_and_only_once() {
    let project = on_major(1, HIGH, "");
    project.write(
        "modelgov.yaml",
        one_step("opencode", HIGH) + &format!("  - {{ id: again, prompt: Hi, {HIGH} }}"),
    );
    project.install("newer/opencode", "echo 2.0.30");
    let path = env::join_paths([project.root.join("newer"), project.bin.clone()]).unwrap();
    project.command("run").env("PATH", path).finish().expect(0);

    let newer = project.root.join("newer/opencode");
    assert_eq!(project.read(project.root.join("launches/probes")), format!("{newer}\n"));
    assert!(project.launches().iter().all(|launch| launch.program == newer));
    assert_eq!(project.choices(), ["--model acme/big#high"; 2]);
}

#[test]
fn a_failed_probe_is_reported_and_not_guessed_around() {
    let project = on_major(1, HIGH, "");
    project.install("bin/opencode", "echo no such runtime >&2; false");
    project.refuses(["tool_unavailable", "--version", "no such runtime"]);
}

#[test]
fn the_users_own_inline_settings_are_kept_under_the_plans() {
    let project = on_major(1, "model: acme/big, workspace: write", "model: acme/small\n");
    let own = json!({ "share": "disabled", "small_model": "acme/small" }).to_string();
    project.command("run").env("OPENCODE_CONFIG_CONTENT", own).finish().expect(0);
    let settings = project.launch().opencode_settings();
    assert_eq!(settings["share"], "disabled");
    assert_eq!(settings["small_model"], "acme/big");
    assert_eq!(settings["agent"]["critic"]["model"], "acme/big");
}
