//! Workflows, and the small languages inside them.

use std::fs;

use camino::Utf8Path;
use modelgov::{
    model::{Micros, Name, text::is_hidden},
    plan::{Command, Diagnostics, Plan, Request, Work},
    workflow::{Reference, Template, parse_duration, show_duration},
};
use serde_json::json;

use crate::mutate::{fuzz, fuzz_text};

fn load(directory: &tempfile::TempDir, name: &str, bytes: &[u8]) -> Result<Plan, Diagnostics> {
    let workdir = Utf8Path::from_path(directory.path()).unwrap();
    fs::write(workdir.join(name), bytes).unwrap();
    Plan::load(&Request {
        workdir: workdir.into(),
        workflow: Some(name.into()),
        ..Request::default()
    })
}

#[test]
fn a_workflow_is_planned_or_refused_in_printable_words() {
    let blocks = include_str!("../../docs/workflow.md").split("```yaml workflow\n").skip(1);
    let yaml = blocks.map(|block| ("w.yaml", block.split("```").next().unwrap()));
    let json = [
        ("w.json", include_str!("../../examples/creative-workflow/workflow.json")),
        ("w.json", include_str!("../../examples/model-assignment/workflow.json")),
    ];
    let seeds: Vec<_> = yaml.chain(json).map(|(name, text)| (name, text.into())).collect();
    let directory = tempfile::tempdir().unwrap();
    fuzz(&seeds, |name, input| match load(&directory, name, input) {
        Ok(plan) => {
            let recorded = serde_json::to_vec(&plan.policy).unwrap();
            assert_eq!(plan.policy, serde_json::from_slice(&recorded).unwrap());
            let crlf = String::from_utf8_lossy(input).replace("\r\n", "\n").replace('\n', "\r\n");
            assert_eq!(load(&directory, name, crlf.as_bytes()).unwrap().policy, plan.policy);
        }
        Err(problems) => {
            for problem in problems.problems() {
                assert!(problem.file.is_some() && !problem.to_string().contains(is_hidden));
            }
        }
    });
}

#[test]
fn a_placeholder_is_replaced_whole_or_refused() {
    let directory = tempfile::tempdir().unwrap();
    fuzz_text(&["{r.model}", "{r.provider}", "{r.version}", "--model=r.model"], |argument| {
        let workflow = json!({
            "schema_version": 1,
            "check": ["c"],
            "metering": { "mode": "observed", "reserve": ["r"], "usage": ["u"] },
            "model_policy": {
                "mode": "explicit",
                "task": "t",
                "profiles": { "p": { "provider": "P", "model_id": "M" } },
                "tasks": { "t": {
                    "roles": { "r": { "profile": "p", "reason": "x" } },
                    "command": ["a", "{r.model}", argument],
                } },
            },
        });
        let expected = match argument {
            "{r.model}" => Some("M"),
            "{r.provider}" => Some("P"),
            _ => Some(argument).filter(|text| !text.is_empty() && !text.contains(['{', '}', '\0'])),
        };
        match load(&directory, "w.json", workflow.to_string().as_bytes()).map(|plan| plan.work) {
            Ok(Work::Adapter(Command::Hook(argv))) => assert_eq!(Some(&*argv[2]), expected),
            other => assert!(other.is_err() && expected.is_none()),
        }
    });
}

#[test]
fn a_template_keeps_its_text_and_its_paths_read_back() {
    let seeds = [
        "Fix {{ inputs.issue }}: {{steps.a.outputs.files[0].name}} {{{ diff }}}",
        r"${{ inputs.x }} \{{ feedback }} {{.Names}} {{ with.tone }}",
        "{{ length(steps.a.outputs) }} {{ item }}",
    ];
    let scope = json!({ "inputs": { "issue": "{{ diff }}" }, "diff": [1], "steps": { "a": {} } });
    fuzz_text(&seeds, |text| {
        let escaped: Template = text.replace("{{", r"\{{").parse().unwrap();
        assert_eq!(escaped.render(&scope), text);
        let Ok(template) = text.parse::<Template>() else { return };
        let rendered = template.render(&scope);
        if template.references().next().is_none() && !text.contains('\\') {
            assert_eq!(rendered, text);
        }
        for reference in template.references() {
            assert_eq!(reference.to_string().parse::<Reference>().as_ref(), Ok(reference));
        }
    });
}

#[test]
fn a_name_matches_itself_and_no_other_version() {
    let seeds = [
        "us.anthropic.claude-opus-4-8-v1:0",
        "anthropic/claude-4.6-sonnet-20260217",
        "claude-opus-5[1m]",
        "gpt-5.2-2025-12-11",
        "gemini-2.5-flash-lite-preview-06-17",
        "models/gemini-2.0-pro-001",
        "claude-3-5-haiku@20241022",
        "arn:aws:bedrock:us-east-1:1:inference-profile/x-latest",
        "sonnet",
    ];
    fuzz_text(&seeds, |text| {
        let name = Name::new(text);
        assert!(name.covers(&name) && name.any_snapshot().covers(&name));
        assert_eq!(serde_json::from_value::<Name>(json!(name)).unwrap(), name);
        // A name past 512 characters is cut, and no plan can hold one.
        let takes_suffix = text.len() < 500 && !text.ends_with(char::is_whitespace);
        if takes_suffix && !name.is_opaque() && !name.is_bare_family() {
            let later = Name::new(&format!("{text}-77"));
            assert!(!name.covers(&later) && !later.covers(&name), "{later:?}");
        }
    });
}

#[test]
fn a_duration_or_an_amount_reads_back_as_it_is_shown() {
    fuzz_text(&["1h30m", "1.5s", "100ms", "2562047h", "0.000001", "9000000000", "12.50"], |text| {
        if let Ok(duration) = parse_duration(text) {
            assert_eq!(parse_duration(&show_duration(duration)), Ok(duration));
        }
        if let Ok(amount) = text.parse::<Micros>() {
            assert_eq!(amount.decimal().parse(), Ok(amount));
        }
    });
}
