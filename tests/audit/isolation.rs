//! The claims `isolation` and `complete` follow the weakest part of a run, or of a range.

use modelgov::{
    governor::{Event, Resumption, Span},
    model::{
        Isolation,
        IsolationLevel::{self, Basic, Full},
    },
};
use serde_json::Value;

use crate::{
    project,
    scribe::{self, Scribe, signer},
    support::Sandbox,
    team::{self, KEYS, run_with},
};

const OPUS: &str = "claude-opus-5";

/// The results of the two claims among `claims`.
fn results(claims: &Value) -> String {
    let result = |topic| {
        let claim = claims.as_array().unwrap().iter().find(|it| it["claim"] == topic);
        claim.unwrap()["result"].as_str().unwrap()
    };
    ["isolation", "complete"].map(result).join(" ")
}

fn verified(sandbox: &Sandbox, flags: &str, code: i32) -> String {
    results(
        &sandbox.modelgov(&format!("verify --json {flags}")).expect(code).json()["runs"][0]["claims"],
    )
}

/// Publishes a run that began under `full`, and was resumed in this way.
fn resumed(isolation: Isolation, trusted: Option<Span>) -> Sandbox {
    let (sandbox, mut run) = (signer(), Scribe::start("r", 1, scribe::policy(&[("build", OPUS)])));
    let Some((_, Event::RunStarted(mut start))) = run.records.pop() else { unreachable!() };
    (start.isolation, run.governor) = (Full.into(), Default::default());
    run.tell(Event::RunStarted(start)).iterate();
    run.tell(Event::Resumed(Resumption { isolation, trusted, ..Resumption::default() }.into()));
    run.prompt("build", Some(OPUS), 1, 1).check(0, 1).judge().halt().publish(&sandbox);
    sandbox
}

#[test]
fn a_resume_under_a_lower_level_lowers_the_claims_and_lengthens_the_limits() {
    for (level, claims, limit) in [
        (Full, "proved proved", "nothing outside the run used the signing key\n"),
        (Basic, "proved not_checked", "the Docker socket"),
        (IsolationLevel::None, "not_checked not_checked", "such as the agent itself"),
    ] {
        let sandbox = resumed(level.into(), None);
        assert_eq!(verified(&sandbox, "", 0), claims);
        sandbox.modelgov("verify").says([limit]);
        for required in [Basic, Full] {
            let line = format!("verify --require-isolation {required}");
            sandbox.modelgov(&line).expect(if level < required { 13 } else { 0 });
        }
    }
}

#[test]
fn a_port_that_was_ever_open_needs_the_rules_to_vouch_for_it() {
    let sandbox = resumed(Isolation { ports: [5432].into(), ..Full.into() }, None);
    sandbox.modelgov("verify").expect(0).says(["could reach", "port 5432"]);
    for (rules, claims) in [
        ("isolation: full", "proved not_checked"),
        ("isolation: { level: full, ports: [5432] }", "proved proved"),
    ] {
        sandbox.write("rules.yaml", rules);
        assert_eq!(verified(&sandbox, "--rules rules.yaml", 0), claims);
    }
}

#[test]
fn records_that_were_read_back_on_trust_prove_no_isolation() {
    let sandbox = resumed(Full.into(), Some(Span { first: 0, last: 1 }));
    assert_eq!(verified(&sandbox, "--allow-recovered", 0), "not_checked not_checked");
    for (level, code) in [("none", 0), ("basic", 13), ("full", 13)] {
        sandbox.write("rules.yaml", format!("isolation: {level}"));
        for demand in [&*format!("--require-isolation {level}"), "--rules rules.yaml"] {
            sandbox.modelgov(&format!("verify --allow-recovered {demand}")).expect(code);
        }
    }
}

#[test]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn an_acknowledgement_lowers_nothing_but_a_parent_does() {
    for (level, claims) in [("basic", "proved not_checked"), ("none", "not_checked not_checked")] {
        let sandbox = project::adapter();
        let parent = format!("run --run-id r1 --comprehension-every 1 --isolation {level}");
        sandbox.modelgov(&parent).expect(19);
        sandbox.modelgov("ack --reason read").expect(0);
        sandbox.continue_from("r1");
        sandbox.modelgov("run --run-id r2 --workflow next.yaml --isolation basic").expect(0);
        assert_eq!(verified(&sandbox, "r2", 0), claims);
    }
}

#[test]
#[ignore = "needs user namespaces; .ci/run runs it"]
fn a_range_is_as_isolated_as_its_weakest_run() {
    let sandbox = team::branch();
    let line = format!("verify --trust {KEYS} --range main..work");
    for (level, claims, code) in
        [("basic", "proved not_checked", 0), ("none", "not_checked not_checked", 13)]
    {
        run_with(&sandbox, &format!("--isolation {level}"), "echo more >>a", &[]).expect(0);
        sandbox.commit();
        let audit = sandbox.modelgov(&format!("{line} --json")).expect(0).json();
        assert_eq!(results(&audit["range"]["claims"]), claims);
        sandbox.modelgov(&format!("{line} --require-isolation basic")).expect(code);
    }
}
