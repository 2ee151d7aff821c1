//! Files as people really save them.

use std::{fs, os::unix::fs::symlink};

use modelgov::model::Digest;

use crate::{ADAPTER, Project, prompt_step};

const FILES: [(&str, &str); 8] = [
    (
        "modelgov.yaml",
        "tool: claude\nsteps:\n  - id: a\n    prompt_file: prompts/mon café.md\n    agent: md\n  - id: b\n    workflow: child\n  - id: c\n    model: fast\n    prompt: |\n      Déjà\n      vu\n",
    ),
    (
        "workflows/child.yaml",
        "steps:\n  - { id: a, prompt: Go, tool: codex, agent: toml }\n  - { id: b, prompt: Go, agent: any }\n",
    ),
    ("prompts/mon café.md", "Première ligne\n{{ diff }}\n"),
    ("models/aliases.yaml", "aliases:\n  strong:\n    claude: opus\n"),
    ("../home/.config/modelgov/aliases.yaml", "aliases:\n  fast:\n    claude: haiku\n"),
    (".claude/agents/md.md", "---\ndescription: Écrit\nmodel: opus\n---\nSois\nbref.\n"),
    (
        ".codex/agents/toml.toml",
        "description = 'é'\ndeveloper_instructions = '''\nSois\nbref.'''\n",
    ),
    (
        "agents/any.yaml",
        "name: any\ndescription: é\nmodel: strong\ninstructions: |\n  Sois\n  bref.\n",
    ),
];

fn saved(encode: impl Fn(&str) -> Vec<u8>) -> Project {
    FILES.iter().fold(Project::new(""), |project, (path, text)| project.with(path, encode(text)))
}

fn hash(project: &Project) -> Digest {
    project.plan().policy.hash()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_kind_of_file_gives_the_same_plan_however_it_is_encoded() {
    let clean = hash(&saved(|text| text.into()));
    assert_eq!(hash(&saved(|text| format!("\u{feff}{text}").into())), clean);
    assert_eq!(hash(&saved(|text| text.replace('\n', "\r\n").into())), clean);
    assert_eq!(hash(&saved(|text| text.trim_end().into())), clean);
    assert_eq!(hash(&saved(|text| utf16(text, u16::to_le_bytes))), clean);
    assert_eq!(hash(&saved(|text| utf16(text, u16::to_be_bytes))), clean);
}

#[test]
fn every_kind_of_file_may_be_a_symlink() {
    let project = saved(|text| text.into());
    let clean = hash(&project);
    for (at, (path, _)) in FILES.iter().enumerate() {
        let (link, target) =
            (project.sandbox.work.join(path), project.sandbox.root.join(format!("file {at}")));
        fs::rename(&link, &target).unwrap();
        symlink(target, link).unwrap();
    }
    assert_eq!(hash(&project), clean);
}

#[test]
fn a_dangling_symlink_is_not_taken_for_an_absent_file() {
    let project = Project::new(prompt_step("model: mine")).with("models/other", "");
    symlink("gone.yaml", project.sandbox.work.join("models/aliases.yaml")).unwrap();
    crate::assert_says(&project.problems().to_string(), &["models/aliases.yaml", "symlink"]);
}

#[test]
fn a_legacy_encoding_is_refused_and_not_guessed() {
    Project::new(b"tool: claude\ndescription: caf\xe9\n").refused(&["not UTF-8 text at line 2"]);
}

#[test]
fn a_scalar_means_what_it_looks_like() {
    let policy = "model_policy: { mode: advisory, task: t, tasks: { t: { roles: { r: { profile: p, reason: null ok } } } },\n  \
                  profiles: { p: { provider: on, model_id: 007, version: 1.10, reasoning_effort: no } } }";
    let selection =
        Project::new(format!("{ADAPTER}{policy}")).plan().policy.model_selection.unwrap();
    let role = &selection.roles[0];
    assert_eq!([&role.provider, &role.model_id], ["on", "007"]);
    assert_eq!(
        [role.version.as_deref(), role.reasoning_effort.as_deref()],
        [Some("1.10"), Some("no")]
    );
}

#[test]
fn a_key_may_be_in_another_case_but_not_in_two() {
    let shouted =
        ADAPTER.replace("check", "CHECK").replace("./CHECK", "./check").replace("mode", "Mode");
    assert_eq!(hash(&Project::new(shouted)), hash(&Project::new(ADAPTER)));
    Project::new(format!("{ADAPTER}Check: [x]")).refused(&["given twice"]);
}

#[test]
fn anchors_and_merges_work() {
    let project = Project::new(
        "tool: claude\nsteps:\n  - &a { id: a, prompt: Go, model: opus }\n  - { <<: *a, id: b }",
    );
    assert_eq!(project.choice("b"), "opus - step");
}

#[test]
fn a_form_that_would_lose_part_of_what_was_typed_names_its_cause() {
    for (line, cause) in [
        ("prompt: Fix issue #12", "comment"),
        ("command: ! grep x y", "tag"),
        ("prompt: {{ diff }}", "quotes"),
        ("prompt: Last time: bad", "quote"),
        ("prompt: Go\n\tmodel: opus", "spaces"),
        ("prompt: Go\n    timeout: 30", "with a unit"),
        ("prompt: Go\n---\ncheck: [x]", "second YAML document"),
        ("prompt: Go\ncheck: cargo test", "[first, second]"),
        ("prompt: Go\nlimits: { usd: 1,50 }", "decimals with a point"),
        ("prompt: Go\nlimits: { usd: $5 }", "plain number"),
    ] {
        Project::new(format!("tool: claude\nsteps:\n  - id: a\n    {line}\n")).refused(&[cause]);
    }
}

#[test]
fn a_trailing_comma_in_json_is_named() {
    Project::named("w.json", "{\n\"check\": [\"c\"],\n}").refused(&["w.json:3", "trailing comma"]);
}

#[test]
fn a_key_that_is_left_blank_never_lifts_a_limit() {
    for (text, field) in
        [("limits:\n  usd:\n", "limits.usd"), ("require_evidence:\n", "require_evidence")]
    {
        Project::new(prompt_step("model: opus") + text)
            .refused(&[&format!("{field}: has no value")]);
    }
    assert_eq!(
        Project::new(prompt_step("") + "limits: { usd: null }").plan().policy.limits.microusd,
        None
    );
}

#[test]
fn what_pasting_leaves_behind_is_named() {
    for (name, text, cause) in [
        ("w.yaml", "```yaml\ntool: claude\n```", "w.yaml:1: this is a Markdown fence"),
        ("w.yaml", "# A\ntool:\u{a0}claude\nsteps:\n", "w.yaml:2: this line has a no-break space"),
        ("w.yaml", " \n", "the file is empty"),
        ("w.json", "{\n  // the check\n}", "JSON has no comments"),
        ("w.json", "{ \"check\": [“c”] }", "straight double quotes"),
        ("w.json", "{ \"score\": { \"max\": NaN } }", "a number digits"),
    ] {
        Project::named(name, text).refused(&[cause]);
    }
}

#[test]
fn an_agents_comments_change_no_plan_and_a_slip_in_its_alias_is_caught() {
    let (path, text) = FILES[7];
    let with = |text: &str| saved(|text| text.into()).with(path, text);
    assert_eq!(hash(&with(&format!("---\n# Ours.\n{text}"))), hash(&with(text)));
    with(&text.replace("strong", "STRONG")).refused(&[path, "`strong`?"]);
    with(&text.replace("strong", "ｓｔｒｏｎｇ")).refused(&[path, "ASCII"]);
}
