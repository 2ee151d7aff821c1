//! An organisation's rules, on the wire.

use crate::{
    desk::{Desk, HAIKU, OPUS, SONNET, provider},
    support::Finish,
};

const RULES: &str = "modelgov.rules.yaml";

fn under(rules: &str) -> Desk {
    let desk = Desk::new();
    desk.sandbox.write(RULES, rules.replace("URL", &desk.provider.url()));
    desk
}

#[test]
fn with_no_flag_the_rules_give_the_models_and_the_cap() {
    let desk =
        under("models: [sonnet]\nupstreams: [URL]\nlimits: { usd: 1 }\nrequire_evidence: wire");
    desk.exec("", "true").expect(0);
    desk.exec("", &format!("ask {SONNET}; CLASS=auxiliary ask {HAIKU}; ask {SONNET}")).expect(0);
    assert_eq!(desk.requests_sent(), 2);
    desk.sandbox.modelgov(&format!("verify --rules {RULES}")).expect(0).says(["models: modelgov"]);
    desk.exec("", &format!("while ask {SONNET}; do :; done")).expect(18).says(["$1.00"]);
}

#[test]
fn a_request_outside_them_is_never_sent() {
    let high = r#"MORE=',"output_config":{"effort":"max"}'"#;
    let budget = r#"MORE=',"thinking":{"type":"enabled","budget_tokens":9000}'"#;
    for (rules, script, words) in [
        ("models: [sonnet]", format!("ask {OPUS}"), OPUS),
        ("efforts: [low]", format!("{high} ask {OPUS}"), "the effort is `max`"),
        ("efforts: [low]", format!("{budget} ask {OPUS}"), "`budget_tokens=9000`"),
    ] {
        let desk = under(rules);
        desk.exec("", &format!("{script}; sleep 60")).expect(30).says([words, "rules.yaml:1"]);
        assert_eq!(desk.report()["failure_cause"], "rules_violated");
        assert_eq!(desk.requests_sent(), 0);
        desk.attend("", &format!("{script}; ask {SONNET}")).expect(0).says([words, "words of"]);
        assert_eq!(desk.requests_sent(), 1);
        desk.sandbox.modelgov(&format!("verify --rules {RULES}")).expect(0);
    }
}

#[test]
fn a_reply_that_fits_the_request_and_not_the_rules_is_drift() {
    let desk = under("models: ['/models/own']");
    let output = desk.exec("", &format!("ask /models/own {OPUS}; sleep 60")).expect(19);
    assert!(!output.says([OPUS, "rules.yaml:1"]).stdout.contains("words of"));
}

#[test]
fn a_flag_or_a_base_url_outside_them_starts_nothing() {
    for (rules, flags, words) in [
        ("models: [sonnet]", "--model opus", "--model: the model is `opus`"),
        ("models: [sonnet]", "--model sonnet --helper haiku", "--helper: "),
        ("models: [sonnet]", "--identity claude-opus-5=sonnet", "--identity: "),
        ("efforts: [low]", "--effort max", "--effort: "),
        ("limits: { usd: 1 }", "--budget-usd 0", "--budget-usd: there is no limit"),
        ("limits: { timeout: 1h }", "--timeout 2h", "--timeout: "),
        ("isolation: basic", "--isolation none", "--isolation: "),
        ("labels: [team]", "--label ticket=1", "requires --label team=..."),
        ("upstreams: [URL]", "--upstream openai=https://llm.example.com", "--upstream: "),
        ("upstreams: ['https://llm.example.com']", "", "`sh`: the upstream is http://127."),
    ] {
        let desk = under(rules);
        desk.exec(flags, "touch ran").expect(30).says([words, "modelgov.rules.yaml:1"]);
        assert!(!desk.sandbox.exists("ran"));
    }
}

#[test]
fn an_upstream_that_the_program_may_never_use_is_refused_only_when_it_does() {
    let (desk, cloud) = (under("upstreams: [URL]"), provider());
    let exec = |script: &str| {
        desk.exec_command("", script).env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", cloud.url()).finish()
    };
    exec(&format!("ask {SONNET}")).expect(0);
    desk.sandbox.modelgov(&format!("verify --rules {RULES}")).expect(0);
    let invoke = format!("sed 's|v1/messages|model/{SONNET}/invoke|' ../bin/ask >invoke");
    let base = "ANTHROPIC_BASE_URL=$AWS_ENDPOINT_URL_BEDROCK_RUNTIME";
    exec(&format!("{invoke}; {base} sh invoke {SONNET}; sleep 60")).expect(30).says([&cloud.url()]);
    assert!(cloud.requests().is_empty());
}

#[test]
fn an_adapter_that_plans_no_model_is_held_to_them_on_the_wire() {
    let desk = under("models: [sonnet]");
    let reply = r#"{"schema_version":1,"run_id":"r","iteration":1,"phase":"exec","calls":[]}"#;
    desk.sandbox.script("usage", &format!("echo '{reply}'"));
    desk.sandbox.script("work", &format!("ask {SONNET} && ask {OPUS}; sleep 60"));
    let workflow = format!(
        "schema_version: 1\nexec: [./work]\ncheck: ['true']\nwitness: {{ anthropic: '{}' }}\n\
         metering: {{ mode: observed, usage: [./usage] }}",
        desk.provider.url()
    );
    desk.sandbox.write("modelgov.yaml", workflow);
    desk.sandbox.modelgov("run --run-id r").expect(30).says([OPUS, "rules_violated"]);
    assert_eq!(desk.requests_sent(), 1);
}

#[test]
fn a_session_cannot_change_them_or_what_they_protect() {
    for script in ["echo 'labels: []' >modelgov.rules.yaml", "touch locked"] {
        under("protected: [locked]").exec("", script).expect(13).says(["protected files changed"]);
    }
    Desk::new().exec("", "echo 'labels: []' >modelgov.rules.yaml").expect(0);
}

#[test]
fn a_command_steps_upstream_is_recorded_and_judged() {
    let desk = Desk::new();
    let step = format!("steps: [{{ id: a, command: ask {SONNET}, model: sonnet }}]");
    desk.sandbox.write("modelgov.yaml", step);
    desk.sandbox.write("own.yaml", format!("upstreams: ['{}']", desk.provider.url()));
    desk.sandbox.write("other.yaml", "upstreams: ['https://api.anthropic.com']");
    desk.command("doctor --rules other.yaml").finish().expect(30).says(["other.yaml:1"]);
    desk.command("run").finish().expect(0);
    desk.sandbox.modelgov("verify --rules own.yaml").expect(0);
    desk.sandbox.modelgov("verify --rules other.yaml").expect(13).says([&desk.provider.url()]);
}

#[test]
fn a_run_that_did_not_know_them_is_judged_by_what_it_used() {
    let desk = Desk::new();
    desk.exec("--label team=pay", &format!("ask {SONNET}; ask {HAIKU}")).expect(0);
    for (rules, code, words) in [
        ("models: [sonnet, haiku]\nlabels: [team]\nefforts: [low]", 0, "kept to that"),
        ("models: [sonnet]", 13, HAIKU),
        ("limits: { timeout: 1h, iterations: 1 }", 0, "limits.timeout 1h"),
        // Off the maker's own host, a list price gives only an estimate.
        ("limits: { usd: 100 }", 13, "not shown: there is no limit on dollars"),
        ("labels: [team, ticket]", 13, "the run's labels are team"),
        ("isolation: basic", 13, "there is no isolation"),
    ] {
        desk.sandbox.write("later.yaml", rules);
        desk.sandbox.modelgov("verify --rules later.yaml").expect(code).says([words]);
    }
}

#[test]
fn no_price_below_the_lists_gets_round_the_ceiling_on_dollars() {
    let (ceiling, ask) = ("limits: { usd: 1 }", format!("ask {OPUS}"));
    for (flags, words) in [
        (format!("--price {OPUS}=0,0"), "$0.00 for a million input tokens, below the list's $5.00"),
        (format!("--price {OPUS}=5,25,0.1"), "from a cache"),
        ("--price opus=1,25".into(), "$1.00 for a million input tokens"),
        (format!("--identity {OPUS}={HAIKU}"), "$1.00 for a million input tokens"),
    ] {
        let desk = under(ceiling);
        desk.exec(&flags, &ask).expect(30).says([words, "rules.yaml:1 allows at most $1.00"]);
        assert_eq!(desk.requests_sent(), 0);

        let desk = Desk::new();
        desk.exec(&format!("--budget-usd 1 {flags}"), &ask).expect(0);
        desk.write("later.yaml", ceiling);
        desk.modelgov("verify --rules later.yaml").expect(13).says(["limits: not shown", words]);
        desk.write("later.yaml", "limits: { timeout: 1h }");
        desk.modelgov("verify --rules later.yaml").expect(0);
    }
}

#[test]
fn a_familys_price_is_held_to_the_version_that_works() {
    let (desk, flags, dear) = (under("limits: { usd: 9 }"), "--price opus=5,25", "claude-opus-4-1");
    desk.exec(flags, &format!("ask {dear}; sleep 60")).expect(30).says(["the list's $15.00"]);
    assert_eq!(desk.requests_sent(), 0);
    let script = format!("MAX=1 ask {dear} && ask {OPUS} && ask own");
    desk.exec(&format!("{flags} --price own=0,0"), &script).expect(0);
    let verified = desk.modelgov(&format!("verify --rules {RULES}")).expect(0);
    verified.says(["the run's own price for own, which the list lacks"]);
}
