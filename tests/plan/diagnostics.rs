//! Every problem in one pass, each with its file, line, field and nearest valid name.

use crate::{ADAPTER, Project, assert_says, prompt_step};

fn located(project: &Project) -> Vec<String> {
    let problems = project.problems();
    let shown = problems.problems().iter().map(|problem| {
        let (file, line) = (problem.file.as_deref().unwrap(), problem.line.unwrap());
        format!("{file}:{line} {} {}", problem.field, problem.nearest.as_deref().unwrap_or("-"))
    });
    shown.collect()
}

#[test]
fn one_pass_finds_faults_of_every_kind_in_every_file() {
    let project = Project::new(
        "tool: claude
limits: { iteratons: 3 }
aliases: { strong: { claude: opus } }
steps:
  - id: build
    model: strnog
    prompt: Go
  - id: review
    needs: [biuld]
    workflow: child
check: [make]
",
    )
    .with("workflows/child.yaml", "steps:\n  - id: a\n    command: ls\n    agent: helper\n");
    assert_eq!(
        located(&project),
        [
            "modelgov.yaml:2 limits.iteratons iterations",
            "modelgov.yaml:6 steps[0].model strong",
            "modelgov.yaml:9 steps[1].needs[0] build",
            "workflows/child.yaml:4 steps[0].agent -",
        ]
    );
}

#[test]
fn json_has_lines_too() {
    let text = r#"{
  "schema_version": 1.0,
  "check": ["c"],
  "check": ["d"],
  "metering": {
    "mode": "obseved",
    "usage": "u"
  }
}"#;
    assert_eq!(
        located(&Project::named("w.json", text)),
        [
            "w.json:2 schema_version -",
            "w.json:4 check -",
            "w.json:6 metering.mode observed",
            "w.json:7 metering.usage -",
        ]
    );
}

#[test]
fn a_misspelt_key_is_not_also_reported_as_missing() {
    Project::new(ADAPTER.replace("check:", "chek:")).refused(&["chek", "did you mean `check`?"]);
    Project::new("tool: claude\nsteps: [{ id: a, promt: Go }]").refused(&["`prompt`?"]);
}

#[test]
fn a_missing_workflow_points_to_the_file_that_is_there() {
    let mut project = Project::named("modelgov.yml", ADAPTER);
    project.request.workflow = Some("modelgov.yaml".into());
    project.refused(&["modelgov.yaml: there is no such workflow", "`modelgov.yml`?"]);
}

#[test]
fn each_of_teamais_other_keys_is_refused_with_what_to_use_instead() {
    let on_a_step = "if loop break for_each end continue_on_failure max_turns budget on_limit \
                     permissions session approve choose interactive scorers deliver role requires";
    let at_the_top = "loop ends timeout budget finally setup workspace invoke alias";
    let steps = on_a_step.split_whitespace().map(|key| (key, prompt_step(&format!("{key}: x"))));
    let tops = at_the_top.split_whitespace().map(|key| (key, prompt_step("") + key + ": x"));
    let defaults = ["inputs", "requires", "scorers", "role"]
        .map(|key| (key, prompt_step("") + &format!("defaults: {{ {key}: x }}")));
    for (key, text) in steps.chain(tops).chain(defaults) {
        Project::new(text).refused(&[&format!("`{key}` is not supported; ")]);
    }
}

#[test]
fn a_message_holds_no_control_or_bidirectional_character() {
    let text = prompt_step(r#""k\e[2J\u202e": 1, model: "a\u202eb""#);
    let shown = Project::new(text).problems().to_string();
    assert_says(&shown, &[r"k\u{1b}[2J\u{202e}", r"a\u{202e}b"]);
    assert!(!shown.contains(['\u{1b}', '\u{202e}']));
}
