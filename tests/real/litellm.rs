//! LiteLLM between the witness and the provider. `.ci/install/litellm.sh` installs it.

use std::{
    fs::{self, File},
    net::TcpStream,
    process::Child,
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    provider::{Provider, Turn},
    rig::{Rig, offline},
    support::{Finish, Output, PROJECT},
    witness::{adapter_workflow, run_step},
};

/// The test has its network to itself, so any port is free.
const ADDRESS: &str = "127.0.0.1:4000";
const KEY: &str = "sk-a-dummy-master-key-that-is-long-enough";

/// A maker's models, by what LiteLLM does with a request for each.
struct Models {
    maker: &'static str,
    /// It sends this on as it is, and also for the alias `MAKER-best`.
    honest: &'static str,
    /// It sends `honest` in place of this.
    remapped: &'static str,
    /// It falls back from this to `honest` if the provider fails.
    falls_back: &'static str,
}

const CLAUDE: Models = Models {
    maker: "anthropic",
    honest: "claude-sonnet-4-6",
    remapped: "claude-opus-4-6",
    falls_back: "claude-opus-4-7",
};
const GPT: Models =
    Models { maker: "openai", honest: "gpt-5.4-mini", remapped: "gpt-5.4", falls_back: "gpt-5.5" };

/// Each API's path, and the models that speak it.
const APIS: [(&str, Models); 3] =
    [("messages", CLAUDE), ("responses", GPT), ("chat/completions", GPT)];

struct Gateway {
    process: Child,
    /// LiteLLM's home, and the provider behind it.
    rig: Rig,
}

impl Gateway {
    fn start() -> Self {
        let program = format!("{PROJECT}/.tools/litellm/bin/litellm");
        assert!(fs::exists(&program).unwrap(), "{program} is missing: run .ci/install/litellm.sh");
        let rig = Rig::new();
        rig.write("litellm.yaml", settings(&rig.provider).to_string());
        let log = File::create(rig.work.join("log")).unwrap();
        let mut command = rig.program(&program);
        command.args(["--config", "litellm.yaml", "--host", "127.0.0.1", "--port", "4000"]);
        command.env("LITELLM_LOCAL_MODEL_COST_MAP", "True").env("LITELLM_MASTER_KEY", KEY);
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let mut gateway = Self { process: command.spawn().unwrap(), rig };
        for waited in 0.. {
            if TcpStream::connect(ADDRESS).is_ok() {
                break;
            }
            let is_starting = gateway.process.try_wait().unwrap().is_none() && waited < 3000;
            assert!(is_starting, "LiteLLM did not start:\n{}", gateway.rig.read("log"));
            thread::sleep(Duration::from_millis(100));
        }
        gateway
    }

    fn client(&self) -> Rig {
        let mut rig = Rig::new();
        rig.reach_provider_at(&format!("http://{ADDRESS}"));
        rig.key = KEY;
        rig
    }

    /// One request for `model` by an adapter, in a workflow with `more` lines.
    fn ask(&self, path: &str, streamed: bool, model: &str, more: &str) -> (Rig, Output) {
        let rig = self.client();
        rig.write("modelgov.yaml", rig.witness() + &adapter_workflow(&rig, "plain", model) + more);
        let mut run = rig.command("run --json --timeout 2m");
        let output = run.env("API_PATH", path).env("STREAMED", streamed.to_string()).finish();
        (rig, output)
    }

    fn fail_once(&self) {
        self.rig.provider.script([Turn::Fail(500, "", json!({ "error": { "message": "down" } }))]);
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn settings(provider: &Provider) -> Value {
    let (mut groups, mut aliases, mut fallbacks) = (Vec::new(), json!({}), Vec::new());
    for (Models { maker, honest, remapped, falls_back }, path) in [(CLAUDE, ""), (GPT, "/v1")] {
        for (group, model) in [(honest, honest), (remapped, honest), (falls_back, falls_back)] {
            let (model, url) = (format!("{maker}/{model}"), format!("{}{path}", provider.url));
            let route = json!({ "model": model, "api_base": url, "api_key": "dummy-key", "max_retries": 0 });
            groups.push(json!({ "model_name": group, "litellm_params": route }));
        }
        aliases[format!("{maker}-best")] = honest.into();
        fallbacks.push(json!({ falls_back: [honest] }));
    }
    let router = json!({
        "num_retries": 0, "disable_cooldowns": true, "model_group_alias": aliases, "fallbacks": fallbacks,
    });
    json!({ "model_list": groups, "router_settings": router })
}

#[track_caller]
fn passes((rig, output): (Rig, Output)) {
    let role = output.expect(0).json()["roles"][0].take();
    assert_eq!([&role["verdict"], &role["evidence"]], ["match", "gateway"], "{role:#}");
    assert!(rig.read("answers").contains("done"));
    rig.modelgov("verify --require-evidence gateway").expect(0);
    assert_ne!(rig.modelgov("verify --require-evidence wire").code, 0);
}

#[track_caller]
fn drifts((rig, output): (Rig, Output), served: &str) {
    let result = output.expect(19).json();
    let drift = &result["failures"][0]["drift"];
    assert_eq!([&drift["reported"], &drift["evidence"]], [served, "gateway"], "{result:#}");
    assert!(!rig.exists("answers") || !rig.read("answers").contains("done"));
    rig.modelgov("verify").expect(19);
}

#[test]
#[ignore = "needs LiteLLM; .ci/run runs it"]
fn behind_litellm_a_swap_that_it_tells_of_halts_and_none_is_called_wire() {
    offline(|| {
        let gateway = Gateway::start();
        let each_way =
            || APIS.iter().flat_map(|(path, models)| [false, true].map(|it| (*path, it, models)));
        for (path, streamed, &Models { maker, honest, remapped, falls_back }) in each_way() {
            println!("{path}, streamed: {streamed}");
            let ask = |model, more| gateway.ask(path, streamed, model, more);
            let (alias, served) = (format!("{maker}-best"), format!("{maker}/{honest}"));
            passes(ask(honest, "require_evidence: gateway"));
            let vouched = format!("identities: {{ {alias}: {honest} }}");
            passes(ask(&alias, &vouched));
            drifts(ask(remapped, ""), &served);
            gateway.fail_once();
            drifts(ask(falls_back, ""), &served);
        }

        let (_, output) = gateway.ask("messages", true, CLAUDE.honest, "require_evidence: wire");
        output.expect(19).says(["evidence_missing", "require_evidence: gateway"]);

        // Claude Code's stream is where LiteLLM writes the model that was asked for over its fallback.
        let rig = gateway.client();
        gateway.fail_once();
        let output = run_step(&rig, "claude", CLAUDE.falls_back, "");
        drifts((rig, output), "anthropic/claude-sonnet-4-6");

        gateway.rig.provider.swap("other-2");
        for (path, streamed, models) in each_way() {
            let run = gateway.ask(path, streamed, models.honest, "");
            // Only there does LiteLLM let the provider's own name through.
            match (path, streamed) {
                ("responses", true) => drifts(run, "other-2"),
                _ => passes(run),
            }
        }
    });
}
