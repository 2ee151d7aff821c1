//! An estimate is shown as one wherever it is shown, and a live run shows what it has so far.

use modelgov::{
    gate::{Intent, Settlement, Sighting},
    governor::{Event, Launch, PromptLaunch},
    model::{Evidence, Micros, Name, Thread, Tokens, WireFormat},
    receipt::Receipt,
};
use serde_json::json;

use crate::{
    scribe::{self, Scribe, key, signer},
    team,
};

const OPUS: &str = "claude-opus-5";

/// A witnessed run under a cap of $1, whose step `build` is at work.
fn at_work() -> Scribe {
    let mut policy = scribe::policy(&[("build", OPUS)]);
    policy.limits.microusd = Some(Micros(1_000_000));
    policy.witness.insert(WireFormat::Anthropic, "https://api.anthropic.com".into());
    let mut run = Scribe::start("r", 1, policy);
    let launch = PromptLaunch { step: "build".into(), ..PromptLaunch::default() };
    run.iterate().launch(Launch::Prompt(launch.into()));
    run
}

/// A request that the planned model answers, on `evidence`.
fn request(run: &mut Scribe, evidence: Evidence, settlement: Option<Settlement>) {
    let (launch, request, model) = (1, run.governor.next_request(), Name::new(OPUS));
    let intent = Intent { text_bytes: 40_000, ..Intent::new(WireFormat::Anthropic, model.clone()) };
    run.tell(Event::Requested { launch, request, intent: intent.into() });
    let sighting =
        Sighting { model, evidence, thread: Thread::Main, request: Some(request), rerouted: false };
    run.tell(Event::Observed { launch, sighting: sighting.into() });
    if let Some(settlement) = settlement {
        run.tell(Event::Settled { launch, request, settlement });
    }
}

/// It costs $0.25.
fn counted() -> Option<Settlement> {
    Some(Settlement::Complete(Tokens { input: 25_000, ..Tokens::default() }.into()))
}

#[test]
fn a_broken_reply_is_an_estimate_in_every_form() {
    let (sandbox, mut run) = (signer(), at_work());
    request(&mut run, Evidence::Wire, counted());
    request(&mut run, Evidence::Wire, Some(Settlement::Partial(Tokens::default().into())));
    let directory = run.end("build", 0).check(0, 1).judge().halt().publish(&sandbox);
    let spend = run.governor.totals().spend;
    assert!(spend.cost.known == 250_000 && spend.cost.estimated > 0, "{spend:?}");
    let (about, on_top) =
        (format!("about {}", Micros(spend.cost.booked())), Micros(spend.cost.estimated).decimal());
    let show = |line: &str| sandbox.modelgov(line).expect(0);

    show("report --html page.html").says([&about, "partly an estimate: $0.25 was counted"]);
    show("report --format markdown").says([&about.replace('$', "\\$")]);
    assert!(sandbox.read("page.html").contains("<dt>Cost</dt><dd><abbr title='an estimate'>"));
    show("runs").says([&about]);
    show("runs --by step").says([&about]);
    show("verify").says([&format!(
        "not checked  budget     cost: {about} ($0.25 counted, the rest an estimate)"
    )]);

    let report = show("report --json").json();
    let accounting = &report["accounting"];
    assert_eq!(
        [&accounting["total_microusd"], &accounting["money_known"]],
        [&json!(null), &json!(false)]
    );
    assert_eq!(
        [&accounting["settled_microusd"], &accounting["estimated_microusd"]],
        [spend.cost.booked(), spend.cost.estimated]
    );
    assert_eq!([&report["roles"][0]["estimated"], &report["steps"][0]["estimated"]], [true, true]);
    let entries = report["report"]["budget"]["entries"].as_object().unwrap();
    assert_eq!(entries.values().next().unwrap()["counted_microusd"], 250_000);

    let csv = show("runs --format csv").stdout;
    let rows: Vec<Vec<_>> = csv.lines().map(|row| row.split(',').collect()).collect();
    let field = |name| rows[1][rows[0].iter().position(|column| *column == name).unwrap()];
    assert_eq!(
        ["cost_usd", "cost_usd_at_least", "cost_usd_estimated"].map(field),
        ["unknown", "0.25", &on_top]
    );
    assert_eq!(["tokens", "tokens_at_least"].map(field), ["unknown", "25000"]);

    let receipt = Receipt::read(&directory.join("receipt.json"), &[key().public()]).unwrap();
    assert_eq!(
        json!(receipt.predicate.totals.usd),
        json!({"known": "0.25", "estimated": on_top, "ceiling": null})
    );
}

#[test]
fn a_live_run_shows_its_requests_so_far() {
    let (sandbox, mut run) = (signer(), at_work());
    request(&mut run, Evidence::Wire, counted());
    request(&mut run, Evidence::Wire, None);
    run.publish(&sandbox);
    let text = sandbox
        .modelgov("report")
        .expect(0)
        .says(["build has made 2 requests so far, of which 1 ended"])
        .stdout;
    let row = text.lines().find(|line| line.starts_with("build  ")).unwrap();
    assert!(row.matches(OPUS).count() == 2 && !row.contains("no call"), "{text}");
    let running = &sandbox.modelgov("report --json").json()["report"]["running"][0];
    assert_eq!([&running["requests"], &running["requests_ended"]], [2, 1]);
}

#[test]
fn gateway_evidence_is_shown_and_can_be_required_but_is_not_wire() {
    let (sandbox, mut run) = (signer(), at_work());
    request(&mut run, Evidence::Gateway, counted());
    run.end("build", 0).check(0, 1).judge().halt().publish(&sandbox);
    sandbox.modelgov("report").expect(0).says([" gateway "]);
    sandbox
        .modelgov("verify --require-evidence gateway")
        .expect(0)
        .says(["1 call, gateway evidence"]);
    sandbox.modelgov("verify --require-evidence wire").expect(13);
}

#[test]
fn with_no_witness_a_host_other_than_the_providers_is_named() {
    let sandbox = team::repository();
    for (id, url) in
        [("direct", "https://api.anthropic.com"), ("routed", "https://llm.example.invalid/v1")]
    {
        team::run_with(&sandbox, &format!("--run-id {id}"), "", &[("ANTHROPIC_BASE_URL", url)])
            .expect(0);
        for command in ["verify", "report"] {
            let shown = sandbox.modelgov(&format!("{command} {id}")).expect(0).stdout;
            assert_eq!(
                shown.contains("called llm.example.invalid, which is not"),
                id == "routed",
                "{shown}"
            );
            assert_eq!(shown.contains("provider's own host"), id == "routed", "{shown}");
        }
    }
}

#[test]
fn what_ran_unwatched_is_named_beside_the_claims_that_leave_it_out() {
    let sandbox = crate::project::steps_run();
    sandbox.modelgov("verify --require-evidence tool").expect(0).says([
        "every call that modelgov saw matches",
        "could call any model: each agent's shell, the check, command step count",
    ]);
}
