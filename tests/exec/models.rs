//! Which requests and replies keep the plan, with nobody at a terminal.

use crate::{
    desk::{Desk, HAIKU, OPUS, SONNET},
    support::Finish,
};

#[test]
fn with_no_flags_any_model_may_answer_for_itself() {
    let desk = Desk::new();
    let output = desk.exec("", &format!("ask {HAIKU} && ask {SONNET} && ask {SONNET}")).expect(0);
    assert!(!output.stdout.contains("modelgov"), "{}", output.stdout);
    output.says([&format!("Answered by {HAIKU}, {SONNET}, as asked"), "3 requests", "$1.05"]);
    let step = &desk.report()["steps"][0];
    assert_eq!((&step["verdict"], &step["model"]), (&"match".into(), &SONNET.into()));
    desk.sandbox.modelgov("verify --require-evidence wire").expect(0).says(["asked for", HAIKU]);
}

#[test]
fn a_program_is_not_blamed_for_a_usage_report() {
    let desk = Desk::new();
    desk.exec("", &format!("ask {SONNET}")).expect(0);
    assert!(!desk.sandbox.modelgov("report").says([SONNET]).stdout.contains("usage report"));
}

#[test]
fn a_version_newer_than_the_price_list_is_estimated_under_a_cap() {
    for flags in ["", "--model opus --model sonnet", "--model sonnet"] {
        let output = Desk::new().exec(&format!("--budget-usd 5 {flags}"), "ask claude-sonnet-9");
        output.expect(0).says(["cost: about $"]);
    }
}

#[test]
fn a_reply_from_another_model_is_withheld_and_ends_the_program() {
    let dated = format!("{SONNET}-20250929");
    for (flags, asked, served) in [
        ("", SONNET, HAIKU),
        ("", &*dated, "claude-sonnet-4-5-20260101"),
        ("--model sonnet --helper haiku", SONNET, HAIKU),
        ("--model sonnet --model opus", OPUS, SONNET),
    ] {
        let desk = Desk::new();
        let output = desk.exec(flags, &format!("ask {asked} {served}; sleep 60")).expect(19);
        assert!(!output.stdout.contains("words of"), "{}", output.stdout);
        output.says([&format!("the provider served `{served}`")]);
        desk.sandbox.modelgov("verify").expect(19);
    }
}

#[test]
fn a_request_outside_the_plan_is_never_sent() {
    let desk = Desk::new();
    let script = format!("ask {SONNET} && ask {OPUS} && ask {HAIKU}; sleep 60");
    desk.exec("--model sonnet --model opus", &script).expect(19).says(["or opus", HAIKU]);
    assert_eq!(desk.requests_sent(), 2);
}

#[test]
fn the_second_model_alone_keeps_the_plan() {
    let desk = Desk::new();
    let script = format!("echo first=$MODELGOV_MODEL; ask {OPUS}");
    desk.exec("--model sonnet --model opus", &script)
        .expect(0)
        .says(["first=sonnet", "as planned"]);
}

#[test]
fn an_effort_binds_with_or_without_a_model() {
    for flags in ["--effort high", "--effort high --model sonnet"] {
        for (sent, code) in [("high", 0), ("low", 19)] {
            let more = format!(r#"MORE=',"output_config":{{"effort":"{sent}"}}'"#);
            Desk::new().exec(flags, &format!("{more} ask {SONNET}")).expect(code);
        }
    }
}

#[test]
fn a_helper_may_take_an_unmarked_request_if_a_planned_model_answers_too() {
    let (desk, flags) = (Desk::new(), "--model sonnet --helper haiku");
    desk.exec(flags, &format!("ask {HAIKU} && ask {SONNET}")).expect(0);
    desk.exec(flags, &format!("ask {HAIKU}"))
        .expect(19)
        .says(["only answers came from the helper"]);
    desk.exec(flags, &format!("ask {HAIKU}; exit 3")).expect(3);
    assert_eq!(desk.report()["steps"][0]["verdict"], "unverified");
}

#[test]
fn a_probe_of_another_model_is_refused_and_is_no_drift() {
    let desk = Desk::new();
    let script = format!("! MAX=1 ask {OPUS} && ask {SONNET}");
    let output = desk.exec("--model sonnet", &script).expect(0).says(["Refused 1 one-token probe"]);
    assert!(!output.stderr.contains("--model"), "{output:?}");
    assert_eq!(desk.requests_sent(), 1);
    desk.sandbox.modelgov("verify").expect(0);
}

#[test]
fn an_address_that_names_no_model_is_no_match_and_no_drift() {
    let desk = Desk::new();
    let arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x";
    for asked in [arn, "auto"] {
        desk.exec("", &format!("ask {SONNET} && ask {asked} {SONNET}")).expect(0);
        assert_eq!(desk.report()["steps"][0]["verdict"], "unverified", "{asked}");
    }
}

#[test]
fn an_alias_that_its_provider_documents_is_answered_as_asked() {
    Desk::new().exec("", "ask deepseek-chat deepseek-v4-flash").expect(0).says(["as asked"]);
}

#[test]
fn silence_is_never_a_match_and_never_free() {
    for flags in ["", "--model sonnet --budget-usd 5"] {
        let desk = Desk::new();
        desk.exec(&format!("--run-id r {flags}"), "true").expect(0).says(["made no request"]);
        let call = &desk.records("r", "call_ended")[0];
        assert_eq!(call["verdict"], "unverified");
        assert!(call["spend"]["cost"]["ceiling"].is_null(), "{call}");
        assert_ne!(desk.sandbox.modelgov("verify").code, 0);
    }
}

#[test]
fn a_program_that_ignores_base_urls_is_never_a_match() {
    use crate::support::Finish;
    let desk = Desk::new();
    desk.sandbox.script("../bin/pi", &format!("ask {SONNET}"));
    desk.command("exec -- pi").finish().expect(0).says(["known to ignore base URLs"]);
    assert_eq!(desk.report()["steps"][0]["verdict"], "unverified");
    desk.command("exec --budget-usd 1 -- pi").finish().expect(30).says(["leave out --budget-usd"]);
}

#[test]
fn endless_names_are_booked_in_a_bounded_call() {
    let desk = Desk::new();
    desk.exec("--run-id r", "for n in $(seq 80); do ask name-$n || exit; done").expect(0);
    let call = &desk.records("r", "call_ended")[0];
    assert!(call["helpers"].as_object().unwrap().len() < 70);
    assert_eq!(call["spend"]["tokens"]["known"], 80 * 110_000);
}

#[test]
fn a_probe_shows_nothing_of_who_did_the_work() {
    let desk = Desk::new();
    desk.exec("--model sonnet", &format!("! MAX=1 ask {OPUS}")).expect(0).says(["unknown"]);
    desk.sandbox.modelgov("verify").expect(13);
    let script = format!("ask {HAIKU} && MAX=1 ask {SONNET}");
    desk.exec("--model sonnet --helper haiku", &script).expect(19);
}

#[test]
fn a_cloud_whose_host_nothing_tells_is_a_refusal_with_a_remedy() {
    let desk = Desk::new();
    let script = r#"ANTHROPIC_BASE_URL=$ANTHROPIC_BEDROCK_MANTLE_BASE_URL ask sonnet"#;
    desk.exec("", script).says(["--upstream bedrock="]);
    assert_eq!(desk.requests_sent(), 0);
    let flags = format!("--upstream bedrock={}", desk.provider.url());
    desk.exec(&flags, script).expect(0);
    assert_eq!(desk.requests_sent(), 1);
}

#[test]
fn a_tool_on_its_clouds_usual_host_gets_the_path_that_it_would_have_added() {
    let desk = Desk::new();
    for tool in ["claude", "codex"] {
        desk.sandbox.script(format!("../bin/{tool}"), r#"env; echo "$@""#);
    }
    let exec = |tool: &str, variables: &str| {
        let variables = variables.split(' ').filter_map(|variable| variable.split_once('='));
        desk.command(&format!("exec -- {tool}")).envs(variables).finish()
    };
    for (variables, end) in [
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=us-east-1", "/bedrock\n"),
        ("CLAUDE_CODE_USE_MANTLE=1 AWS_DEFAULT_REGION=us-east-1", "/bedrock/anthropic\n"),
        ("CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=global", "/vertex/v1\n"),
        ("CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=ours", "/azure/anthropic\n"),
    ] {
        assert!(!exec("claude", variables).expect(0).says([end]).stdout.contains("RESOURCE=ours"));
    }
    exec("claude", "CLAUDE_CODE_USE_VERTEX=1").expect(30).says(["--upstream vertex"]);
    let both = "CLAUDE_CODE_USE_BEDROCK=1 CLAUDE_CODE_USE_MANTLE=1 AWS_REGION=us-east-1";
    exec("claude", both).expect(30).says(["a second host"]);
    for (id, setting, end) in [
        ("amazon-bedrock", "aws.region = 'us-east-2'", "/bedrock/openai/v1\""),
        ("ours", "base_url = 'https://ours.openai.azure.com/openai/v1'", "/azure/openai/v1\""),
    ] {
        let settings = format!("model_provider = '{id}'\n[model_providers.{id}]\n{setting}");
        desk.sandbox.write("../home/.codex/config.toml", settings);
        exec("codex", "").expect(0).says([end]);
    }
}

#[test]
fn a_clouds_host_is_found_where_its_clients_look() {
    let desk = Desk::new();
    let config = "[default]\nregion = us-west-2\n[profile work]\nregion=eu-west-3 # Paris\n\
        s3 =\n  endpoint_url = https://s3.test\n\
        [profile all]\nendpoint_url = https://all.test\n\
        [profile private]\nendpoint_url = https://all.test\nservices = ours\n\
        [services ours]\nbedrock_runtime =\n  endpoint_url = https://private.test\n\
        s3 =\n  endpoint_url = https://s3.test\n";
    desk.sandbox.write("../home/.aws/config", config);
    for (id, (variables, host)) in [
        ("", "bedrock-runtime.us-west-2.amazonaws.com"),
        ("AWS_PROFILE=work", "bedrock-runtime.eu-west-3.amazonaws.com"),
        ("AWS_REGION=ap-south-1 CLAUDE_CODE_USE_MANTLE=1", "bedrock-mantle.ap-south-1.api.aws"),
        ("AWS_USE_FIPS_ENDPOINT=true", "bedrock-runtime-fips.us-west-2.amazonaws.com"),
        ("AWS_PROFILE=all", "all.test"),
        ("AWS_PROFILE=private", "private.test"),
        ("AWS_PROFILE=private AWS_ENDPOINT_URL=https://exported.test", "exported.test"),
        ("CLOUD_ML_REGION=eu", "aiplatform.eu.rep.googleapis.com"),
        ("GOOGLE_CLOUD_LOCATION=us-central1", "us-central1-aiplatform.googleapis.com"),
        ("ANTHROPIC_FOUNDRY_RESOURCE=ours", "ours.services.ai.azure.com"),
        ("GOOGLE_GENAI_USE_GCA=true", "cloudcode-pa.googleapis.com"),
    ]
    .into_iter()
    .enumerate()
    {
        let variables = variables.split(' ').filter_map(|variable| variable.split_once('='));
        desk.exec_command(&format!("--run-id r{id}"), "true").envs(variables).finish().expect(0);
        let ledger = desk.sandbox.read(format!(".modelgov/runs/r{id}/ledger.jsonl"));
        assert!(ledger.contains(&format!("\"https://{host}\"")), "{host}: {ledger}");
    }
}

#[test]
fn a_project_cannot_choose_the_host_that_gets_the_key() {
    let desk = Desk::new();
    desk.sandbox.write(".env", "export OPENAI_BASE_URL=http://127.0.0.1:9/v1\n");
    desk.exec_command("", "true")
        .env_remove("OPENAI_BASE_URL")
        .finish()
        .expect(30)
        .says([".env sets OPENAI_BASE_URL"]);
    let mut exported = desk.exec_command("", "true");
    exported.env("OPENAI_BASE_URL", "http://127.0.0.1:9/v1").finish().expect(0);

    let settings = r#"{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9/theirs"}}"#;
    desk.sandbox.write(".claude/settings.json", settings);
    desk.sandbox.script(desk.sandbox.bin.join("claude"), &format!("ask {SONNET}"));
    desk.command("exec -- claude --setting-sources user").finish().expect(0);
    assert_eq!(desk.requests_sent(), 1);
}

#[test]
fn ada_embeddings_match_under_the_names_that_openai_and_azure_reply_with() {
    let (desk, ada) = (Desk::new(), "text-embedding-ada-002");
    for flags in ["", &format!("--model {ada} --budget-usd 1")] {
        for (served, code) in
            [(&*format!("{ada}-v2"), 0), ("ada", 0), ("text-embedding-3-small", 19)]
        {
            let script = format!("ROUTE=$OPENAI_BASE_URL/embeddings ask {ada} {served}");
            desk.exec(flags, &script).expect(code);
        }
    }
}

#[test]
fn the_models_that_claude_only_probed_are_not_said_to_have_answered() {
    let (desk, probes) = (Desk::new(), format!("MAX=1 ask {OPUS}; MAX=1 ask {HAIKU}"));
    let claude = |script: &str| {
        desk.sandbox.script(desk.sandbox.bin.join("claude"), script);
        desk.command("exec -- claude").finish().expect(0)
    };
    claude(&format!("{probes}; ask {SONNET}")).says([&*format!("Answered by {SONNET}, as asked")]);
    assert!(!claude(&probes).stderr.contains("Answered by"));
    desk.exec("", &probes).expect(0).says([&*format!("Answered by {OPUS}, {HAIKU}")]);
}

#[test]
fn on_a_cloud_claude_may_settle_on_the_version_that_the_account_has() {
    let desk = Desk::new();
    let show = r#"echo "[${ANTHROPIC_DEFAULT_SONNET_MODEL-unset}]""#;
    desk.sandbox.script(desk.sandbox.bin.join("claude"), show);
    let on_bedrock = || {
        let mut exec = desk.command("exec --model sonnet -- claude");
        exec.env("CLAUDE_CODE_USE_BEDROCK", "1");
        exec.env("ANTHROPIC_BEDROCK_BASE_URL", desk.provider.url());
        exec
    };
    on_bedrock().finish().expect(0).says(["[unset]"]);
    on_bedrock().env("ANTHROPIC_DEFAULT_SONNET_MODEL", HAIKU).finish().expect(0).says(["[]"]);
}
