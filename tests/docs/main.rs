//! The docs and examples stay true: their workflows plan, their commands parse, their links resolve.

#[path = "../support/mod.rs"]
mod support;

use std::fs;

use modelgov::plan::{Plan, Request};
use support::markdown::{Page, example_files, pages};
use support::{Finish, PROJECT, Sandbox};

#[track_caller]
fn assert_all_pass(what: &str, results: Vec<Result<(), String>>) {
    assert!(!results.is_empty(), "no {what} were found");
    let faults: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn plans(place: &str, workdir: &camino::Utf8Path, workflow: &str) -> Result<(), String> {
    let request =
        Request { workdir: workdir.into(), workflow: Some(workflow.into()), ..Request::default() };
    Plan::load(&request).map(drop).map_err(|problems| format!("{place}: {problems}"))
}

/// A block that opens with `yaml workflow` or `json workflow` is a whole workflow. It may use the
/// blocks on its page that open with `yaml file=PATH`.
#[test]
fn every_workflow_in_the_docs_plans() {
    let mut results = Vec::new();
    for page in pages() {
        let sandbox = Sandbox::new();
        for block in &page.blocks {
            if let Some((_, path)) = block.info.split_once(" file=") {
                sandbox.write(path, &block.text);
            }
        }
        for block in &page.blocks {
            if let Some(language) = block.info.strip_suffix(" workflow") {
                let path = sandbox.write(format!("modelgov.{language}"), &block.text);
                results.push(plans(&block.place, &sandbox.work, path.as_str()));
            }
        }
    }
    assert_all_pass("workflows", results);
}

#[test]
fn every_examples_workflow_plans() {
    let is_workflow = |name: Option<&str>| matches!(name, Some("modelgov.yaml" | "workflow.json"));
    let workflows = example_files().into_iter().filter(|path| is_workflow(path.file_name()));
    let results = workflows.map(|path| plans(path.as_str(), path.parent().unwrap(), path.as_str()));
    assert_all_pass("examples", results.collect());
}

/// The arguments of each call of modelgov in a shell script.
fn calls(script: &str) -> Vec<Vec<String>> {
    let script = script.replace("\\\n", " ");
    let mut calls = Vec::new();
    for words in script.lines().filter_map(shlex::split) {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        for command in words.split(|word| matches!(*word, "|" | "||" | "&&" | "&" | ";")) {
            let is_preamble =
                |word: &&&str| word.contains('=') || matches!(**word, "$" | "-" | "run:" | "if");
            let command = &command[command.iter().take_while(is_preamble).count()..];
            let (["modelgov", arguments @ ..]
            | ["cargo", "run", "--", arguments @ ..]
            | ["cargo", "run", "--release", "--", arguments @ ..]) = command
            else {
                continue;
            };
            let redirects = |word: &str| word.trim_start_matches('2').starts_with(['<', '>']);
            let arguments = arguments.iter().take_while(|word| !redirects(word) && **word != "--");
            calls.push(arguments.map(|word| word.trim_end_matches(';').into()).collect());
        }
    }
    calls
}

/// The parser reads from left to right, so it reaches a final `--help` only if the rest is valid.
fn parses(sandbox: &Sandbox, arguments: &[String]) -> Result<(), String> {
    let output = sandbox.command("").args(arguments).arg("--help").finish();
    if output.code == 0 {
        Ok(())
    } else {
        Err(format!("modelgov {}: {}", arguments.join(" "), output.stderr))
    }
}

#[test]
fn every_command_line_in_the_docs_parses() {
    let sandbox = Sandbox::new();
    for wrong in
        ["modelgov run --budget 5", "A=b modelgov modles plan", "x && modelgov schema flow"]
    {
        assert!(parses(&sandbox, &calls(wrong)[0]).is_err(), "{wrong}");
    }
    let blocks = pages().into_iter().flat_map(|page| page.blocks);
    let scripts = blocks.filter_map(|block| match block.info.as_str() {
        "sh" | "bash" | "shell" => Some((block.place, block.text)),
        "console" => {
            let typed = block.text.split_inclusive('\n').filter(|line| line.starts_with("$ "));
            Some((block.place, typed.collect()))
        }
        _ => None,
    });
    let jobs = example_files().into_iter().filter(|path| path.extension() == Some("yml"));
    let jobs = jobs.map(|path| (path.to_string(), fs::read_to_string(path).unwrap()));
    let mut results = Vec::new();
    for (place, script) in scripts.chain(jobs) {
        let checked = calls(&script).into_iter().map(|call| parses(&sandbox, &call));
        results.extend(checked.map(|result| result.map_err(|fault| format!("{place}: {fault}"))));
    }
    assert_all_pass("command lines", results);
}

#[test]
fn every_relative_link_resolves() {
    let mut results = Vec::new();
    for page in pages() {
        for link in page.links().into_iter().filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let resolves =
                target.exists() && (anchor.is_empty() || Page::read(&target).has_anchor(anchor));
            results
                .push(resolves.then_some(()).ok_or(format!("{}: {link} leads nowhere", page.path)));
        }
    }
    assert_all_pass("links", results);
}

#[test]
fn the_reference_names_every_key_of_a_workflow() {
    let read = |page| fs::read_to_string(format!("{PROJECT}/docs/{page}.md")).unwrap();
    let reference = ["workflow", "witness", "allowances"].map(read).concat();
    let words: Vec<_> =
        reference.split(|c: char| !c.is_alphanumeric() && !"_$-".contains(c)).collect();
    let schema = modelgov::workflow::schema();
    let records = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys =
        records.filter_map(|record| record["properties"].as_object()).flat_map(|keys| keys.keys());
    let named = |key: &String| {
        words.contains(&key.as_str()).then_some(()).ok_or(format!("`{key}` is missing"))
    };
    assert_all_pass("keys", keys.map(named).collect());
}

#[test]
fn the_names_that_the_reference_calls_one_model_match() {
    let page = fs::read_to_string(format!("{PROJECT}/docs/workflow.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.ends_with("Still a match |")).skip(2);
    let matches = |row: &str| {
        let names: Vec<_> =
            row.rsplit('`').skip(1).step_by(2).map(modelgov::vendors::name).collect();
        names[1].covers(&names[0]).then_some(()).ok_or(row.to_owned())
    };
    assert_all_pass("names", rows.take_while(|row| !row.is_empty()).map(matches).collect());
}
