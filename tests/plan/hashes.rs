//! `config_hash`, which adapters recompute, and `plan_hash`, which a resumed run must share.

use modelgov::model::Digest;
use serde_json::{Value, json};

use crate::{ADAPTER, Project, prompt_step};

/// Bytes as Go's `encoding/json` writes them, and their hash.
const VECTORS: [(&str, &str); 3] = [
    (
        r#"{"schema_version":1,"exec":null,"check":["./a","check"],"metering":{"mode":"unmetered","usage":["./a","usage"]}}"#,
        "93cca8509cae0ba5983f65769e2e47e37a6c75c6edbe7f22dea6608b82153271",
    ),
    (
        r#"{"model_policy":{"mode":"explicit","task":"t","profiles":{"a":{"provider":"p","model_id":"m1","reasoning_effort":"high","capabilities":["vision"]},"z":{"provider":"p","model_id":"m2"}},"tasks":{"t":{"roles":{"critic":{"profile":"a","reason":"a\u003cb \u0026 é","requires":["vision"]}},"command":["x","{critic.model}","{critic.reasoning}"]}}},"schema_version":1,"exec":[],"check":["c"],"metering":{"mode":"unmetered","reserve":["r"],"usage":["u"],"max_calls":2}}"#,
        "8eccb479cf0cd70ab2117a64fb058c07f11fff570effb406923acaf1500f9d5d",
    ),
    (
        r#"{"schema_version":1,"exec":["e"],"check":["c"],"metering":{"call_scope":{"store_dir":"/srv/calls","scope":"s1","max_calls":3,"phase_limits":{"builder":2,"critic":1}},"mode":"observed","reserve":["r"],"usage":["u"],"sigma":2.5},"candidate":{"root":"cand","include":["a.txt"],"exclude":[],"protected":null,"baseline":false},"score":{"command":["s"],"direction":"maximize","min":0,"max":10,"target":8.5,"min_improvement":1e-7,"tolerance":0,"patience":2}}"#,
        "b3c5e624c3fb44af38fdabc98cfea8326241c71c945d714133a454801b21d1bb",
    ),
];

fn config_hash(name: &str, text: &str) -> String {
    Project::named(name, text).plan().config_hash.unwrap().to_string()
}

#[test]
fn each_vector_gives_its_hash_however_it_is_written() {
    for (bytes, hash) in VECTORS {
        let mut reordered: Value = serde_json::from_str(bytes).unwrap();
        reordered["metering"]["max_tokens"] = json!(0);
        let respelt = bytes
            .replace(r#""max":10"#, r#""max":10.0"#)
            .replace(r#""exec":null,"#, "")
            .replace(r#""protected":null,"#, "");
        for text in [bytes, &format!("{reordered:#}"), &respelt] {
            assert_eq!(config_hash("w.json", text), hash, "{text}");
            assert_eq!(config_hash("w.yaml", text), hash, "{text}");
        }
    }
}

#[test]
fn an_empty_list_and_an_absent_one_hash_differently() {
    let (bytes, hash) = VECTORS[0];
    let empty = bytes.replace("null", "[]");
    assert_ne!(config_hash("w.json", &empty), hash);
    assert_eq!(config_hash("w.json", &empty), Digest::of(&empty).to_string());
}

#[test]
fn strings_and_floats_are_encoded_as_go_encodes_them() {
    let strings =
        VECTORS[0].0.replace("./a", "\\\"\\\\\\n\\r\\t\\b\\f\\u001f\\u003e\\u2028/\u{7f}");
    let floats = VECTORS[2].0.replace(r#""min":0,"max":10"#, r#""min":-0,"max":1e+21"#);
    for bytes in [strings, floats.replace("1e-7", "0.000001")] {
        assert_eq!(config_hash("w.json", &bytes), Digest::of(&bytes).to_string(), "{bytes}");
    }
}

#[test]
fn keys_that_loopexec_lacks_change_only_the_plan_hash() {
    let plain = Project::new(ADAPTER).plan();
    for more in ["limits: { usd: 1 }", "protected: [a]", "unset_env: [A]"] {
        let plan = Project::new(format!("{ADAPTER}{more}")).plan();
        assert_eq!(plan.config_hash, plain.config_hash, "{more}");
        assert_ne!(plan.policy.hash(), plain.policy.hash(), "{more}");
    }
}

#[test]
fn a_changed_prompt_alias_or_agent_is_named_as_the_difference() {
    let project = || {
        Project::new(
            "tool: claude\nsteps: [{ id: a, prompt_file: prompts/a.md, agent: b, model: fast }]",
        )
        .with("prompts/a.md", "Go")
        .with("models/aliases.yaml", "aliases: { fast: { claude: haiku } }")
        .with("agents/b.yaml", "{ name: b, description: d, instructions: i }")
    };
    let run = project().plan().policy;
    assert_eq!(run.hash(), project().plan().policy.hash(), "the workdir's path must not matter");
    for (path, text, difference) in [
        ("prompts/a.md", "Stop", "step a: differs from the workflow"),
        (
            "models/aliases.yaml",
            "aliases: { fast: { claude: opus } }",
            "step a: model: haiku in the run, opus in the workflow",
        ),
        (
            "agents/b.yaml",
            "{ name: b, description: d, instructions: other }",
            "step a: agent definition: differs from the workflow",
        ),
    ] {
        assert_eq!(run.differences(&project().with(path, text).plan().policy), [difference]);
    }
}

#[test]
fn a_limit_that_a_flag_tightened_is_no_difference() {
    let text = prompt_step("") + "check: [make]\nlimits: { iterations: 5, command_timeout: 1m }";
    let run = Project::new(&text).flags(|flags| {
        flags.max_iterations = Some(2);
        flags.command_timeout = Some(std::time::Duration::from_secs(1));
    });
    let (run, file) = (run.plan().policy, Project::new(&text).plan().policy);
    assert_eq!(run.differences(&file), [""; 0]);
    assert_eq!(file.differences(&run).len(), 2);
}

#[test]
fn a_charter_holds_no_command_prompt_or_path() {
    let project = Project::new(
        "tool: claude\ncheck: [SECRET]\nprotected: [SECRET]\nsteps:\n\
         - { id: a, prompt: SECRET, agent: b, args: [SECRET], with: { x: SECRET } }\n\
         - { id: b, command: SECRET, env: { A: SECRET } }",
    )
    .in_home(".claude/agents/b.md", "---\ndescription: SECRET\nmodel: opus\n---\nSECRET");
    let published = serde_json::to_string(&project.plan().policy).unwrap();
    assert!(!published.contains("SECRET"), "{published}");
    assert!(!published.contains(project.sandbox.root.as_str()), "{published}");
}
