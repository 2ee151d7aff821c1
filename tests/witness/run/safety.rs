//! What a run keeps to itself, what it refuses to start with, and how it ends.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use walkdir::WalkDir;

use super::{CREDENTIAL, Project, ended, serving};
use crate::{
    http::{self, Server},
    samples::{PROMPT, Sample, WRONG},
    support::wait_until,
};

#[test]
fn no_credential_prompt_or_reply_is_in_any_record() {
    let swapped = Sample::new(Sample::honest().api, true, "", WRONG).events;
    let upstream =
        Server::start(move |request, peer| match request.start.split(['?', '&']).nth(1) {
            Some("fail") => peer.reply(400, "", format!("{CREDENTIAL} sent {PROMPT}")),
            Some("swap") => peer.stream("", &swapped),
            _ => peer.stream("", &Sample::honest().events),
        });
    let project = Project::before(&upstream);
    let adapter = project.start();
    let secret = adapter.url("openai/").split('/').nth(3).unwrap().to_owned();
    let honest = Sample::honest().request;
    for (route, request) in [
        ("anthropic/v1/messages?fine", honest.clone()),
        ("anthropic/v1/messages?fail", honest.clone()),
        ("anthropic/v1/messages?unread", json!({ "thinking": PROMPT }).to_string()),
        ("openai/batches?unread", honest.clone()),
        ("anthropic/v1/messages?swap", honest),
    ] {
        adapter.ask(&Sample {
            route: format!("{route}&key={CREDENTIAL}"),
            request,
            ..Sample::honest()
        });
    }
    let output = ended(adapter.run).expect(19).says(["POST /openai/batches"]);
    assert_eq!(upstream.requests()[0].header("x-api-key"), Some(CREDENTIAL));

    let mut records = vec![("the output".into(), output.stdout + &output.stderr)];
    let files = [&project.sandbox.work, &project.sandbox.home].into_iter().flat_map(WalkDir::new);
    for file in files.flatten().filter(|file| file.file_type().is_file()) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        records.push((file.path().display().to_string(), text));
    }
    assert_eq!(records.iter().filter(|(name, _)| name.ends_with("ledger.jsonl")).count(), 2);
    for (name, text) in records {
        assert!(!text.contains("the-private") && !text.contains(&secret), "{name}:\n{text}");
    }
}

#[test]
fn only_the_work_gets_the_witness() {
    let project = Project::before(&serving(&Sample::honest()));
    let adapter = project.start();
    assert_eq!(["NO_PROXY", "no_proxy"].map(|name| adapter.variable(name)), ["127.0.0.1"; 2]);
    adapter.ask(&Sample::honest());
    adapter.finish().expect(0);
    assert!(!project.sandbox.read("../check.env").contains("127.0.0.1"));
}

#[test]
fn a_set_up_that_the_witness_cannot_serve_is_refused_before_launch() {
    let upstream = Server::answering("");
    for (name, value, words) in [
        ("OPENAI_BASE_URL", "https://gateway.test/v1", &*upstream.url()),
        ("CLAUDE_CODE_USE_BEDROCK", "1", "Bedrock"),
    ] {
        let project = Project::before(&upstream);
        ended(project.spawn(&[(name, value)])).expect(30).says([name, words]);
        assert!(!project.sandbox.exists("../work.env"));
    }
}

#[test]
fn an_upstream_that_could_leak_a_credential_is_refused() {
    let mut project = Project::before(&Server::answering(""));
    let mut plan = |upstream| {
        project.workflow["witness"] = json!({ "openai": upstream });
        project.sandbox.write("workflow.json", project.workflow.to_string());
        project.sandbox.modelgov("models plan --workflow workflow.json")
    };
    plan(json!({ "url": "http://gateway.test/v1", "allow_http": true })).expect(0);
    for (url, words) in [
        ("http://gateway.test/v1", "allow_http"),
        ("https://ada:the-private@gateway.test/v1", "password"),
        ("https://gateway.test/v1?key=the-private", "query"),
    ] {
        let output = plan(json!(url)).expect(30).says(["witness.openai", words]);
        assert!(!(output.stdout + &output.stderr).contains("the-private"));
    }
}

#[test]
fn an_intent_is_on_record_before_it_leaves_and_a_stalled_upstream_does_not_hold_up_ctrl_c() {
    let upstream = Server::start(|_, peer| peer.stall());
    let project = Project::before(&upstream);
    let (adapter, sample) = (project.start(), Sample::honest());
    let _waiting = http::send("POST", &adapter.url(&sample.route), "", sample.request.as_bytes());
    wait_until("the request has arrived", || !upstream.requests().is_empty());
    let mut state = WalkDir::new(&project.sandbox.home).into_iter().flatten();
    let ledger = state.find(|file| file.file_name() == "ledger.jsonl").unwrap();
    assert!(fs::read_to_string(ledger.path()).unwrap().contains(r#""requested":"#));

    kill_process(Pid::from_child(&adapter.run), Signal::INT).unwrap();
    adapter.expect_halt(40, "cancelled");
    assert!(project.records("settled")[0]["settlement"].get("partial").is_some());
    assert_ne!(project.only_call()["spend"]["cost"]["ceiling"], 0);
}
