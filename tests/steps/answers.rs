//! What a person gives a run, and reads from it afterwards.

use serde_json::json;

use crate::{
    events::{assistant, claude, print},
    fake::{Project, one_step},
    support::{Finish, terminal::Terminal},
};

const WITH_INPUT: &str =
    "tool: claude\ninputs: { issue: string }\nsteps: [{ id: ask, prompt: '<{{ inputs.issue }}>' }]";

#[test]
fn an_input_comes_from_a_file_and_is_kept_for_a_resume() {
    let project = Project::new(WITH_INPUT);
    let file =
        project.write(project.root.join("an issue.md"), "\u{feff}It's broken\r\n{{ diff }}\r\n");
    project.on_launch(1, "exit 1");
    project.command("run --input-file").arg(format!("issue={file}")).finish().expect(40);
    std::fs::remove_file(file).unwrap();
    project.modelgov("run --resume").expect(0);
    let prompts: Vec<_> = project.launches().into_iter().map(|launch| launch.prompt).collect();
    assert_eq!(prompts, ["<It's broken\n{{ diff }}>"; 2]);
}

#[test]
fn an_input_file_that_gives_no_text_is_refused_by_name() {
    let project = Project::new(WITH_INPUT);
    project.write("binary", b"a\n\xff");
    project.write("good", "a");
    for (flags, why) in [
        ("--input-file issue=missing", "--input-file issue: missing cannot be read"),
        ("--input-file issue=binary", "binary is not UTF-8 text at line 2"),
        ("--input-file issue=/dev/zero", "larger than 1 MiB"),
        ("--input-file issue=good --input issue=b", "is given twice"),
    ] {
        project.modelgov(&format!("run {flags}")).expect(30).says([why]);
    }
    assert_eq!(project.launches().len(), 0);
}

#[test]
fn an_input_that_looks_like_a_file_is_sent_as_it_is_with_a_note() {
    let project = Project::new(WITH_INPUT);
    project
        .modelgov("run --input issue=@/abs/file")
        .expect(0)
        .says(["--input-file issue=/abs/file"]);
    assert_eq!(project.launch().prompt, "<@/abs/file>");
    assert!(!project.modelgov("run --input issue=@ann").expect(0).stderr.contains("--input-file"));
}

#[test]
fn a_run_ends_with_the_last_answer_clipped_and_show_gives_all_of_any() {
    let later = "  - { id: last, prompt: Hi, model: opus }\n  - { id: tidy, command: echo tidied }";
    let project = Project::new(&(one_step("claude", "model: opus") + later));
    let long: String = (1..=100).map(|number| format!("line {number}\n")).collect();
    project.replies(1, &claude("first \x1b[2J", "opus"));
    project.replies(2, &claude(&long, "opus"));
    let ran = project.modelgov("run --run-id r").expect(0).stdout;
    assert!(ran.contains("| line 1\n") && !ran.contains("line 100"), "{ran}");
    assert!(ran.ends_with("`modelgov show r` prints all of it.\n"), "{ran}");

    let shown = |flags| project.modelgov(&format!("show {flags}")).expect(0);
    assert_eq!(shown("r").stdout, long);
    assert_eq!(shown("--step tidy").stdout, "tidied\n");
    assert_eq!(shown("--step ask").stdout, "first \\u{1b}[2J\n");
    assert_eq!(shown("--step ask --json").json()["text"], "first \x1b[2J");
    project.modelgov("show --step lsat").expect(30).says(["no step `lsat`", "--step last"]);
    project.modelgov("show .modelgov/runs/r").expect(30).says(["only digests"]);
}

#[test]
fn show_says_so_if_no_step_has_ended() {
    let project = Project::new(&one_step("claude", "model: opus"));
    project.on_launch(1, "exit 1");
    project.run(40);
    project.modelgov("show").expect(30).says(["no prompt step", "modelgov report"]);
}

#[test]
fn a_terminal_shows_what_a_step_is_doing_and_what_it_has_cost() {
    let money = "limits: { usd: 5 }\nprices: { acme: { input: 1000, output: 0 } }";
    let project = Project::new(&(one_step("claude", "model: acme") + money));
    let mut call = assistant("a", "acme", "");
    call["message"]["content"] =
        json!([{ "type": "tool_use", "name": "Bash", "input": { "command": "make \x1b[2J" } }]);
    let retry = json!({ "type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 60_000 });
    let pause =
        |file: &str| format!("until test -e {}/{file}; do sleep 0.05; done\n", project.root);
    let script =
        [print(&[call]), pause("a"), print(&[retry]), pause("b"), print(&claude("done", "acme"))];
    project.on_launch(1, &script.concat());
    let mut terminal = Terminal::start(project.command("run"));
    terminal.wait_for(r"of $5.00  Bash: make \u{1b}[2J");
    let shown = terminal.text();
    assert!(["ask  acme", " tokens", "$0.10"].iter().all(|it| shown.contains(it)), "{shown}");
    project.write(project.root.join("a"), "");
    terminal.wait_for("retrying after 429, in ");
    project.write(project.root.join("b"), "");
    terminal.wait_for("Step ask said:");
    assert!(terminal.finish().success());
    assert!(!terminal.text().contains("retrying"), "the live line is erased");
}
