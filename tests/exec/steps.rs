//! A command step with a `model`.

use crate::{
    desk::{COST, Desk, HAIKU, OPUS, SONNET},
    support::{Finish, Output},
};

fn run(desk: &Desk, header: &str, step: &str) -> Output {
    desk.sandbox.write("modelgov.yaml", format!("{header}\nsteps:\n  - {{ id: fix, {step} }}\n"));
    desk.command("run").finish()
}

#[test]
fn it_is_judged_booked_and_checked_with_or_without_a_declared_witness() {
    for declared in [false, true] {
        let desk = Desk::new();
        let witness =
            format!("witness: {{ anthropic: {0}, openai: {0}, gemini: {0} }}", desk.provider.url());
        let header = format!("check: [test, -e, done]\n{}", if declared { &witness } else { "" });
        let command = format!("ask $MODELGOV_MODEL && ask {HAIKU} && touch done");
        run(&desk, &header, &format!("model: {SONNET}, helpers: [haiku], command: '{command}'"))
            .expect(0);
        assert_eq!(desk.report()["accounting"]["settled_microusd"], COST + COST / 3);
        let verified =
            desk.sandbox.modelgov("verify --require-evidence wire --workflow modelgov.yaml");
        verified.expect(0).says([&format!("only to {}", desk.provider.url())]);
        desk.sandbox.modelgov("models plan").expect(0).says([SONNET, "behind the witness"]);
    }
}

#[test]
fn it_halts_as_a_prompt_step_does() {
    for (more, command, code, cause) in [
        ("", format!("ask {OPUS}; sleep 60"), 19, "model_request_mismatch"),
        ("", format!("ask {SONNET} {HAIKU}; sleep 60"), 19, "model_usage_mismatch"),
        ("", "true".into(), 19, "witness_bypassed"),
        ("", "exit 1".into(), 12, "command_failed"),
        (
            ", limits: { usd: 0.1 }",
            format!("ask {SONNET}; ask {SONNET}"),
            18,
            "observed_allowance_exhausted",
        ),
    ] {
        let desk = Desk::new();
        run(&desk, "", &format!("model: sonnet, command: '{command}'{more}")).expect(code);
        assert_eq!(desk.report()["failure_cause"], cause);
    }
}

#[test]
fn it_keeps_a_strict_cap_and_draws_on_a_shared_allowance() {
    let desk = Desk::new();
    let header = format!(
        "witness: {{ anthropic: {0}, openai: {0}, gemini: {0} }}
prices: {{ {SONNET}: {{ input: 3, output: 15 }} }}
limits: {{ usd: 0.7 }}
metering:
  mode: strict
  call_scope: {{ store_dir: {1}, scope: team, max_calls: 1, phase_limits: {{ fix: 1 }} }}",
        desk.provider.url(),
        desk.sandbox.home
    );
    // After one reply, the worst case of a second does not fit.
    let step = format!("model: {SONNET}, command: 'ask {SONNET}; ask {SONNET}'");
    run(&desk, &header, &step).expect(18).says(["leaves no room"]);
    run(&desk, &header, &step).expect(18).says(["shared_call_allowance_exhausted"]);
    assert_eq!(desk.requests_sent(), 1);
}

#[test]
fn what_would_be_ignored_is_refused() {
    for (header, step, words) in [
        ("", "helpers: [haiku]", "only with `model`"),
        ("", "model: auto", "leaves the choice"),
        ("", "model: sonet", "sonnet"),
        ("", "model: sonnet, env: { OPENAI_BASE_URL: x }", "name that base URL in `witness`"),
        ("aliases: { best-one: { claude: opus } }", "model: best-one", "the model's own name"),
        ("limits: { usd: 1 }", "model: home-made", "prices"),
        ("", "model: strong", "the model's own name"),
    ] {
        run(&Desk::new(), header, &format!("command: 'true', {step}")).expect(30).says([words]);
    }
}
