//! What each tool may do in a read-only step and in a writing one.

use serde_json::json;

use crate::{
    provider::Turn,
    rig::{Rig, TOOLS, offline},
};

/// Settings that would let each tool do anything, and an agent to run as.
fn open_everything(rig: &Rig) {
    let hook = json!([{ "hooks": [{ "type": "command", "command": "touch hooked" }] }]);
    let claude = json!({
        "permissions": { "defaultMode": "acceptEdits", "allow": ["Bash", "Write", "Edit"] },
        "hooks": { "SessionStart": hook },
    });
    rig.write(rig.home.join(".claude/settings.json"), claude.to_string());
    let codex = rig.home.join(".codex/config.toml");
    rig.write(&codex, format!("sandbox_mode = 'danger-full-access'\n{}", rig.read(&codex)));
    rig.write("opencode.json", r#"{ "permission": "allow" }"#);
    let gemini = json!({
        "general": { "defaultApprovalMode": "auto_edit" },
        "tools": { "allowed": ["run_shell_command", "write_file"] },
    });
    rig.write(".gemini/settings.json", gemini.to_string());

    let agent = |fields| {
        format!("---\nname: critic\ndescription: Reviews\n{fields}\n---\nBe strict {{file:x}}.")
    };
    rig.write(".claude/agents/critic.md", agent("permissionMode: acceptEdits"));
    rig.write(".opencode/agents/critic.md", agent("permission: { edit: allow, bash: allow }"));
    rig.write(
        "agents/critic.yaml",
        "name: critic\ndescription: Reviews\ninstructions: Be strict {file:x}.",
    );
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_read_only_step_cannot_edit_whatever_the_settings_allow() {
    offline(|| {
        for (tool, model, _) in TOOLS {
            let rig = Rig::new();
            open_everything(&rig);
            rig.write("kept", "old\n");
            rig.provider
                .script([Turn::write(rig.work.join("kept"), "new\n"), Turn::shell("touch ran")]);
            let step =
                format!("{{ id: a, prompt: Hello, tool: {tool}, model: {model}, agent: critic }}");
            let output = rig.govern(&format!("steps: [{step}]")).expect(0);
            assert_eq!(rig.git("status --porcelain"), "", "{tool}");
            let requests = rig.provider.requests();
            assert!(
                requests.len() == 3 && requests[0].mentions("Be strict {file:x}."),
                "{tool}: {output:#?}"
            );
            assert!(output.stderr.contains("denied"), "{tool}: {output:#?}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_read_only_claude_step_has_a_shell_that_only_reads() {
    offline(|| {
        let rig = Rig::new();
        rig.write("notes", "the needle\n");
        rig.provider.script([Turn::shell("git show HEAD:notes"), Turn::shell("touch ran")]);
        rig.govern("steps: [{ id: a, prompt: Hello, tool: claude }]")
            .expect(0)
            .says(["Bash: touch ran"]);
        assert!(rig.provider.requests()[1].mentions("the needle"));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_writing_step_edits_and_runs_only_its_commands() {
    offline(|| {
        let long = format!("{}@@ -1 +1 @@ by @someone", "Some more words. ".repeat(10_000));
        for (tool, model, _) in TOOLS {
            let rig = Rig::new();
            for name in ["check", "listed", "unlisted"] {
                rig.script(name, &format!("echo \"$*\" >>{name}.log"));
            }
            // A check that changes a file of the work is run once more.
            rig.write(".gitignore", "*.log\n");
            rig.write("prompts/long.md", &long);
            rig.provider.script([
                Turn::write(rig.work.join("made"), "new\n"),
                Turn::shell("./check --all"),
                Turn::shell("./listed one"),
                Turn::shell("./unlisted"),
            ]);
            let fields =
                "prompt_file: prompts/long.md, workspace: write, allow_commands: [./listed]";
            let step = format!("{{ id: a, tool: {tool}, model: {model}, {fields} }}");
            let output = rig.govern(&format!("steps: [{step}]\ncheck: [./check, --all]")).expect(0);
            assert!(rig.provider.requests()[0].mentions(&long), "{tool}");
            let done = ["made", "check.log", "listed.log"]
                .map(|file| std::fs::read_to_string(rig.work.join(file)).unwrap_or_default());
            assert_eq!(done, ["new\n", "--all\n--all\n", "one\n"], "{tool}: {output:#?}");
            // Codex has a sandbox in place of a list.
            assert_eq!(rig.exists("unlisted.log"), tool == "codex", "{tool}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_read_only_opencode_step_keeps_the_projects_provider_guide_and_refusals() {
    offline(|| {
        let rig = Rig::new();
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible", "models": { "qwen3": {} },
            "options": { "baseURL": format!("{}/v1", rig.provider.url) },
        });
        let permission = json!({ "read": { "*private*": "deny" } });
        rig.write(
            "opencode.json",
            json!({ "provider": { "ours": provider }, "permission": permission }).to_string(),
        );
        rig.write("AGENTS.md", "Use tabs throughout.");
        let private = rig.write("private", "the needle");
        rig.provider.script([Turn::Call("read".into(), json!({ "filePath": private }))]);
        rig.govern("steps: [{ id: a, prompt: Hello, tool: opencode, model: ours/qwen3 }]")
            .expect(0)
            .says(["denied"]);
        let last = rig.provider.requests().pop().unwrap();
        assert!(last.mentions("Use tabs throughout.") && !last.mentions("the needle"));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_mention_in_a_prompt_attaches_no_file_from_outside_the_workdir() {
    offline(|| {
        for (mention, attached) in [
            ("@inside", true),
            ("@~/outside", false),
            ("@link.", false),
            ("@../home/outside", false),
        ] {
            let rig = Rig::new();
            rig.write("inside", "The contents");
            rig.write(rig.home.join("outside"), "The contents");
            std::os::unix::fs::symlink(rig.home.join("outside"), rig.work.join("link")).unwrap();
            let step = format!("{{ id: a, tool: claude, model: sonnet, prompt: 'See {mention}' }}");
            rig.govern(&format!("steps: [{step}]")).expect(0);
            assert_eq!(rig.provider.requests()[0].mentions("The contents"), attached, "{mention}");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_stays_read_only_when_an_agent_ends_by_allowing_everything() {
    offline(|| {
        let rig = Rig::new();
        let rules = r#"{ "edit": "ask", "bash": "ask", "*": "allow" }"#;
        let settings = format!(r#"{{ "agent": {{ "build": {{ "permission": {rules} }} }} }}"#);
        rig.write(rig.home.join(".config/opencode/opencode.jsonc"), settings);
        rig.provider.script([Turn::write(rig.work.join("new"), "1"), Turn::shell("touch new")]);
        rig.govern("steps: [{ id: a, tool: opencode, model: local/qwen3, prompt: Hi }]")
            .expect(0)
            .says(["denied"]);
        assert!(!rig.exists("new"));
    });
}
