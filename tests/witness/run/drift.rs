//! Verdicts that rest on the wire, whatever the adapter reports.

use modelgov::witness::Api;
use serde_json::{Value, json};

use super::{Project, halted, serving};
use crate::{
    http::Server,
    samples::{self, PLANNED, Sample, WRONG},
};

/// The field, the planned and reported values, and the evidence of a run's first failure.
fn drift(result: &Value) -> [&str; 4] {
    let drift = &result["failures"][0]["drift"];
    ["field", "planned", "reported", "evidence"].map(|key| drift[key].as_str().unwrap())
}

/// The honest sample, with `field` in place of its effort.
fn with_effort(field: &str) -> Sample {
    let sample = Sample::honest();
    let request = sample.request.replace(r#""output_config":{"effort":"high"}"#, field);
    Sample { request, ..sample }
}

#[test]
fn an_honest_adapter_verifies_on_wire_evidence_in_each_format() {
    for sample in samples::streams("planned-1-2026-01-31") {
        let mut project = Project::before(&serving(&sample));
        project.workflow["require_evidence"] = "wire".into();
        let adapter = project.start();
        assert_eq!(adapter.ask(&sample).text(), sample.reply());
        adapter.finish().expect(0);

        let call = project.only_call();
        assert_eq!([&call["verdict"], &call["effort_verdict"]], ["match", "match"]);
        assert_eq!([&call["evidence"], &call["served"]["raw"]], ["wire", "planned-1-2026-01-31"]);
        project.sandbox.modelgov("verify").expect(0).says(["wire"]);
    }
}

#[test]
fn an_adapter_that_lies_halts_and_the_upstream_sees_nothing() {
    let sample = Sample::new(Api::Chat, true, WRONG, WRONG);
    let upstream = serving(&sample);
    let project = Project::before(&upstream);
    let adapter = project.start();
    assert_ne!(adapter.ask(&sample).status(), 200);
    assert_ne!(adapter.ask(&Sample::honest()).status(), 200, "it cannot fall back either");

    let result = adapter.expect_halt(19, "model_request_mismatch");
    assert_eq!(drift(&result), ["model", PLANNED, WRONG, "wire"]);
    assert_eq!(upstream.connections().0, 0);
    assert_eq!(project.records("usage_reported")[0]["calls"][0]["model"]["model_id"], PLANNED);
    assert_eq!(project.only_call()["verdict"], "drift");
    project.sandbox.modelgov("verify").expect(19).says([WRONG]);
}

#[test]
fn a_wrong_served_model_halts_before_the_adapter_has_a_byte_of_it() {
    for sample in samples::streams(WRONG) {
        let project = Project::before(&serving(&sample));
        let adapter = project.start();
        let reply = adapter.ask(&sample);
        assert!(reply.status() != 200 && !reply.text().contains("answer"), "{reply:?}");

        let result = adapter.expect_halt(19, "model_usage_mismatch");
        assert_eq!(drift(&result), ["model", PLANNED, WRONG, "wire"]);
        assert_ne!(project.only_call()["spend"]["cost"]["ceiling"], 0, "it was paid for");
    }
}

#[test]
fn an_unplanned_effort_is_refused_before_it_leaves() {
    let sample = with_effort(r#""output_config":{"effort":"low"}"#);
    let upstream = serving(&sample);
    let project = Project::before(&upstream);
    let adapter = project.start();
    adapter.ask(&sample);
    let result = adapter.expect_halt(19, "model_request_mismatch");
    assert_eq!(drift(&result), ["effort", "high", "low", "wire"]);
    assert_eq!(upstream.connections().0, 0);
}

#[test]
fn an_effort_that_cannot_be_compared_is_recorded_and_unverified() {
    let sample = with_effort(r#""thinking":{"type":"enabled","budget_tokens":400}"#);
    let project = Project::before(&serving(&sample));
    let adapter = project.start();
    adapter.ask(&sample);
    adapter.finish().expect(0);
    let call = project.only_call();
    assert_eq!([&call["verdict"], &call["effort_verdict"]], ["match", "unverified"]);
    assert_eq!(call["effort"], json!({ "other": "budget_tokens=400" }));
}

#[test]
fn each_request_must_fit_one_role_and_be_served_by_that_roles_model() {
    const CRITIC: &str = "critic-3";
    for (served, code) in [(CRITIC, 0), (PLANNED, 19)] {
        let upstream = Server::start(move |request, peer| {
            let served = if request.text().contains(CRITIC) { served } else { PLANNED };
            peer.stream("", &Sample::new(Api::Messages, true, "", served).events)
        });
        let mut project = Project::before(&upstream);
        project.add_role("critic", CRITIC, "high");
        let adapter = project.start();
        for model in [PLANNED, CRITIC] {
            adapter.ask(&Sample::new(Api::Messages, true, model, ""));
        }
        let result = adapter.finish().expect(code).json();
        let verdicts = [0, 1].map(|role| &result["roles"][role]["verdict"]);
        assert_eq!(verdicts, ["match", if code == 0 { "match" } else { "drift" }]);
    }
}

#[test]
fn a_call_that_the_witness_did_not_see_is_a_bypass() {
    let mut project = Project::before(&serving(&Sample::honest()));
    project.add_role("critic", "critic-3", "high");
    let adapter = project.start();
    adapter.ask(&Sample::honest());
    let result = halted(adapter.finish(), 19, "witness_bypassed");
    assert!(result["failures"][0]["detail"].as_str().unwrap().starts_with("critic:"), "{result:#}");
}

#[test]
fn a_skipped_call_is_no_bypass_and_cannot_hide_a_request() {
    for requests in [0, 1] {
        let mut project = Project::before(&serving(&Sample::honest()));
        project.used[0]["status"] = "skipped".into();
        let adapter = project.start();
        (0..requests).for_each(|_| drop(adapter.ask(&Sample::honest())));
        let result = adapter.finish().expect(0).json();
        assert_eq!(result["accounting"]["total_microusd"], requests * super::COST);
    }
}

#[test]
fn one_reply_without_a_name_leaves_the_call_unverified() {
    // It gives no usage either, and another reply does name the planned model.
    const NAMELESS: &str = r#"{"choices":[{"message":{"content":"a"}}]}"#;
    for required in [false, true] {
        let upstream = Server::start(|request, peer| match request.start.contains("/chat/") {
            true => peer.reply(200, "", NAMELESS),
            false => peer.stream("", &Sample::honest().events),
        });
        let mut project = Project::before(&upstream);
        if required {
            project.workflow["require_evidence"] = "wire".into();
        }
        let adapter = project.start();
        adapter.ask(&Sample::honest());
        assert_eq!(adapter.ask(&Sample::new(Api::Chat, false, PLANNED, "")).text(), NAMELESS);
        if required {
            halted(adapter.finish(), 19, "evidence_missing");
        } else {
            adapter.finish().expect(0);
            project.sandbox.modelgov("verify").expect(13).says(["unverified"]);
        }
        assert_eq!(project.only_call()["verdict"], "unverified");
    }
}

#[test]
fn a_request_that_failed_is_no_wire_evidence() {
    let mut project = Project::before(&Server::start(|_, peer| peer.reply(401, "", "{}")));
    project.workflow["require_evidence"] = "wire".into();
    let adapter = project.start();
    assert_eq!(adapter.ask(&Sample::honest()).status(), 401);
    halted(adapter.finish(), 19, "evidence_missing");
}

#[test]
fn pro_mode_is_not_the_planned_effort() {
    let mut sample = Sample::new(Api::Responses, true, PLANNED, PLANNED);
    sample.request =
        sample.request.replace(r#""effort":"high""#, r#""effort":"high","mode":"pro""#);
    let project = Project::before(&serving(&sample));
    let adapter = project.start();
    adapter.ask(&sample);
    let result = adapter.expect_halt(19, "model_request_mismatch");
    assert_eq!(drift(&result), ["effort", "high", "high+pro", "wire"]);
}

#[test]
fn a_header_decides_where_the_body_only_repeats_the_request() {
    let fallback = "x-litellm-model-name: planned-1\r\nx-litellm-attempted-fallbacks: 1";
    for (headers, drifted) in [
        ("x-ms-served-model: other-2", Some([WRONG, "wire"])),
        (fallback, Some([PLANNED, "gateway"])),
        ("x-ms-served-model: planned-1-2026-01-31", None),
        ("x-kong-llm-model: acme/planned-1", None),
    ] {
        let sample = Sample::new(Api::Responses, true, PLANNED, PLANNED);
        let events = sample.events.clone();
        let upstream =
            Server::start(move |_, peer| peer.stream(&format!("{headers}\r\n"), &events));
        let mut project = Project::before(&upstream);
        project.workflow["require_evidence"] = "wire".into();
        let adapter = project.start();
        adapter.ask(&sample);
        match drifted {
            Some(seen) => {
                assert_eq!(drift(&adapter.expect_halt(19, "model_usage_mismatch"))[2..], seen)
            }
            None => drop(adapter.finish().expect(0)),
        }
    }
}
