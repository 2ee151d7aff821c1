//! Real clients on each cloud, against a front door that checks their signature or token.

use std::{
    io::{BufRead, BufReader, Read},
    process::{Child, ChildStdout, Command, Stdio},
};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use crate::{
    provider::{Request, Turn},
    rig::{Rig, offline},
    support::{Finish, Output, PROJECT},
};

const TOKEN: &str = "dummy-cloud-token";
const STATIC_KEYS: &str = "AWS_ACCESS_KEY_ID=AKIDSTATIC AWS_SECRET_ACCESS_KEY=dummy/secret+key";
const SONNET_ON_BEDROCK: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";

/// A user whose `variables` lead to `cloud.py`. In those, `URL` stands for its address.
struct Cloud {
    rig: Rig,
    url: String,
    variables: Vec<(String, String)>,
    door: Child,
    complaints: BufReader<ChildStdout>,
}

fn in_project(path: &str) -> Utf8PathBuf {
    Utf8Path::new(PROJECT).join(path)
}

impl Cloud {
    fn new(kind: &str, variables: &str) -> Self {
        let (rig, python) = (Rig::new(), in_project(".tools/sdks/bin/python"));
        let mut door = rig.program(python.as_str());
        door.args([in_project("tests/real/cloud.py").as_str(), kind, &rig.provider.url]);
        let mut door = door.stdout(Stdio::piped()).spawn().expect("run .ci/install/sdks.sh");
        let mut complaints = BufReader::new(door.stdout.take().unwrap());
        let url = complaints.by_ref().lines().next().expect("run .ci/install/sdks.sh").unwrap();
        let script =
            format!(r#"exec '{python}' '{}' "$@""#, in_project("tests/real/cloud_clients.py"));
        rig.script(rig.bin.join("ask"), &script);
        let quiet = "AWS_EC2_METADATA_DISABLED=true METADATA_SERVER_DETECTION=none";
        let variables = variables.split(' ').chain(quiet.split(' ')).map(|variable| {
            let (name, value) = variable.split_once('=').unwrap();
            (name.into(), value.replace("URL", &url))
        });
        Self { variables: variables.collect(), rig, url, door, complaints }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.rig.sandbox.command(line);
        command.env("TMPDIR", &self.rig.root).envs(self.variables.iter().cloned());
        command
    }

    fn modelgov(&self, line: &str) -> Output {
        self.command(line).finish()
    }

    /// The verdict and evidence of the latest run's one role, and the tokens that it booked.
    fn outcome(&self) -> (String, Value) {
        let report = self.modelgov("report --json").json();
        let [verdict, evidence] = ["verdict", "evidence"].map(|key| &report["roles"][0][key]);
        let words = format!("{} {}", verdict.as_str().unwrap(), evidence.as_str().unwrap());
        (words, report["accounting"]["settled_tokens"].clone())
    }

    /// `init` finds the cloud, and the workflow that it writes runs and is proved.
    #[track_caller]
    fn runs_as_init_writes(&self, flags: &str, key: &str) {
        let written = self.modelgov(&format!("init --json {flags}")).expect(0).json();
        assert_eq!(written["witness"], json!({ key: self.url }));
        self.rig.commit();
        self.modelgov("run --input 'task=Name a colour'").expect(0);
        assert_eq!(self.outcome(), ("match wire".into(), self.rig.provider.tokens().into()));
        self.modelgov("verify").expect(0);
    }

    /// Under `exec`, a reply from `served` is withheld, and is not asked for again.
    #[track_caller]
    fn catches_a_swap(&self, served: &str, line: &str) {
        let sent = || self.rig.provider.requests().iter().filter(|it| !is_probe(it)).count();
        let before = sent();
        self.rig.provider.swap(served);
        self.rig.provider.script(vec![Turn::say("Vermilion"); 8]);
        let output = self.modelgov(&format!("exec {line}")).expect(19).says([served]);
        assert!(!output.stdout.contains("Vermilion"), "{output:?}");
        // The reply to a probe can show the swap before any work is asked for.
        assert!(sent() - before <= 1, "{output:?}");
    }
}

/// No request may have come with a wrong signature or token, not even one that its client survived.
impl Drop for Cloud {
    fn drop(&mut self) {
        _ = self.door.kill().and_then(|()| self.door.wait());
        let mut complaints = String::new();
        self.complaints.read_to_string(&mut complaints).unwrap();
        eprint!("{complaints}");
        assert!(complaints.is_empty() || std::thread::panicking());
    }
}

fn is_probe(request: &Request) -> bool {
    request.body["max_tokens"] == 1
}

fn claude_code(cloud: &Cloud, key: &str) {
    cloud.runs_as_init_writes("--tool claude", key);
    // Its probes reached only the planned model and its helper.
    let asked = cloud.rig.provider.requests();
    let is_planned = |it: &Request| {
        it.model().contains("sonnet") || is_probe(it) && it.model().contains("haiku")
    };
    assert!(asked.iter().all(is_planned), "{asked:?}");
    cloud.catches_a_swap("claude-3-haiku", "--model sonnet -- claude -p 'Name a colour'");
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn claude_code_on_bedrock_with_a_signature_or_a_token() {
    offline(|| {
        let on_bedrock =
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=us-east-1 ANTHROPIC_BEDROCK_BASE_URL=URL";
        for login in [STATIC_KEYS, &format!("AWS_BEARER_TOKEN_BEDROCK={TOKEN}")] {
            claude_code(&Cloud::new("bedrock", &format!("{on_bedrock} {login}")), "bedrock");
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn under_full_isolation_only_the_witness_holds_the_secret_that_signs() {
    offline(|| {
        let on_bedrock =
            "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=us-east-1 ANTHROPIC_BEDROCK_BASE_URL=URL";
        let cloud = Cloud::new("bedrock", &format!("{on_bedrock} {STATIC_KEYS}"));
        // Its probes take turns too.
        cloud.rig.provider.script(vec![Turn::shell("env >seen"); 4]);
        let claude = "claude --allowedTools=Bash -p Go";
        cloud.modelgov(&format!("exec --isolation full --model sonnet -- {claude}")).expect(0);
        assert_eq!(cloud.outcome().0, "match wire");
        assert!(cloud.rig.read("seen").contains("AWS_SECRET_ACCESS_KEY=modelgov-"));
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn claude_code_and_codex_on_mantle_with_a_profile() {
    offline(|| {
        let profile =
            "[work]\naws_access_key_id = AKIDSTATIC\naws_secret_access_key = dummy/secret+key\n";
        let cloud = Cloud::new("mantle", "AWS_REGION=us-east-1");
        cloud.rig.write(cloud.rig.home.join(".aws/credentials"), profile);
        let settings = json!({ "env": {
            "CLAUDE_CODE_USE_MANTLE": "1", "AWS_PROFILE": "work",
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": format!("{}/anthropic", cloud.url),
        }});
        cloud.rig.write(cloud.rig.home.join(".claude/settings.json"), settings.to_string());
        cloud.runs_as_init_writes("--tool claude", "bedrock");

        let provider = format!("base_url = '{}/openai/v1'\naws.profile = 'work'", cloud.url);
        set_up_codex(&cloud, "amazon-bedrock", &provider);
        cloud.modelgov("exec --model openai.gpt-5.5 -- codex exec 'Name a colour'").expect(0);
        assert_eq!(cloud.outcome().0, "match wire");
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn claude_code_on_vertex_ai() {
    offline(|| {
        // It exchanges a Google credential only at Google's own host, so it is given a token.
        let variables = format!(
            "CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=us-east5 ANTHROPIC_VERTEX_PROJECT_ID=p \
             ANTHROPIC_VERTEX_BASE_URL=URL/v1 CLAUDE_CODE_SKIP_VERTEX_AUTH=1 \
             ANTHROPIC_AUTH_TOKEN={TOKEN}"
        );
        let cloud = Cloud::new("vertex", &variables);
        cloud.modelgov("exec --isolation full --model sonnet -- claude -p Hello").expect(0);
        assert_eq!(cloud.outcome().0, "match wire");
        claude_code(&Cloud::new("vertex", &variables), "vertex");
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn claude_code_on_foundry_with_a_deployment_of_any_name() {
    offline(|| {
        let on_foundry = format!(
            "CLAUDE_CODE_USE_FOUNDRY=1 ANTHROPIC_FOUNDRY_BASE_URL=URL/anthropic \
             ANTHROPIC_FOUNDRY_API_KEY={TOKEN}"
        );
        let mut cloud = Cloud::new("azure", &on_foundry);
        cloud.runs_as_init_writes("--tool claude", "azure");
        cloud.variables.push(("ANTHROPIC_DEFAULT_SONNET_MODEL".into(), "team-writer".into()));
        let line = "--model sonnet --identity team-writer=sonnet -- claude -p 'Name a colour'";
        cloud.modelgov(&format!("exec {line}")).expect(0);
        assert_eq!(cloud.outcome().0, "match wire");
        cloud.catches_a_swap("claude-3-haiku", line);
    });
}

fn set_up_codex(cloud: &Cloud, id: &str, provider: &str) {
    let settings = format!(
        "model_provider = '{id}'\nanalytics.enabled = false\n[model_providers.{id}]\n{provider}\n"
    );
    cloud.rig.write(cloud.rig.home.join(".codex/config.toml"), settings);
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn codex_on_azure() {
    offline(|| {
        let cloud = Cloud::new("azure", &format!("AZURE_OPENAI_API_KEY={TOKEN}"));
        let provider = format!(
            "name = 'Azure'\nbase_url = '{}/openai/v1'\nenv_key = 'AZURE_OPENAI_API_KEY'\n\
             query_params.api-version = 'preview'",
            cloud.url
        );
        set_up_codex(&cloud, "azure", &provider);
        let workflow = format!(
            "witness: {{ azure: '{}' }}\nidentities: {{ prod: gpt-5.5 }}\nrequire_evidence: wire\n\
             steps: [{{ id: ask, tool: codex, model: prod, prompt: Name a colour }}]\n",
            cloud.url
        );
        cloud.rig.write("modelgov.yaml", workflow);
        cloud.rig.commit();
        cloud.modelgov("run").expect(0);
        assert_eq!(cloud.outcome(), ("match wire".into(), cloud.rig.provider.tokens().into()));
        // The body repeats `gpt-5.5`, and only the header tells.
        let line = format!("--upstream azure={} -- codex exec -m gpt-5.5 Hello", cloud.url);
        cloud.catches_a_swap("gpt-5.4-mini", &line);
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn openais_sdk_on_an_azure_deployment() {
    offline(|| {
        let variables = format!("AZURE_OPENAI_ENDPOINT=URL AZURE_OPENAI_API_KEY={TOKEN}");
        let cloud = Cloud::new("azure", &variables);
        cloud.modelgov("exec -- ask prod azure_chat").expect(0).says(["gpt-5.5"]);
        assert_eq!(cloud.outcome().0, "unverified wire");
        cloud.catches_a_swap("gpt-4o", "--identity prod=gpt-5.5 -- ask prod azure_chat");
    });
}

fn log_in_to_gemini(cloud: &Cloud, login: &str) {
    let settings = json!({
        "security": { "auth": { "selectedType": login }, "folderTrust": { "enabled": false } },
        "privacy": { "usageStatisticsEnabled": false },
    });
    cloud.rig.write(cloud.rig.home.join(".gemini/settings.json"), settings.to_string());
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn gemini_cli_on_its_google_login() {
    offline(|| {
        let variables = format!(
            "CODE_ASSIST_ENDPOINT=URL GOOGLE_GENAI_USE_GCA=true GOOGLE_CLOUD_ACCESS_TOKEN={TOKEN}"
        );
        let cloud = Cloud::new("code_assist", &variables);
        log_in_to_gemini(&cloud, "oauth-personal");
        cloud.runs_as_init_writes("--tool gemini", "code_assist");
        cloud.catches_a_swap("gemini-2.0-flash", "-- gemini -m gemini-2.5-pro -p Hello");
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn gemini_cli_on_vertex_ai() {
    offline(|| {
        let cloud =
            Cloud::new("vertex", &format!("GOOGLE_VERTEX_BASE_URL=URL GOOGLE_API_KEY={TOKEN}"));
        log_in_to_gemini(&cloud, "vertex-ai");
        cloud.runs_as_init_writes("--tool gemini", "vertex");
    });
}

const BOTO3: &str = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME=URL AWS_DEFAULT_REGION=us-east-1";

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn boto3_invokes_and_converses_under_a_cap() {
    offline(|| {
        let cloud = Cloud::new("bedrock", &format!("{BOTO3} {STATIC_KEYS}"));
        let arn = format!("arn:aws:bedrock:us-east-1:1:inference-profile/{SONNET_ON_BEDROCK}");
        for (model, call, outcome) in
            [(SONNET_ON_BEDROCK, "invoke", "match wire"), (&arn, "converse", "match gateway")]
        {
            let before = cloud.rig.provider.tokens();
            cloud.rig.provider.script(vec![Turn::say("Vermilion"); 2]);
            let line =
                format!("exec --model sonnet --budget-usd 1 -- ask {model} {call} {call}_stream");
            let output = cloud.modelgov(&line).expect(0).says(["about $"]);
            assert_eq!(output.stdout, "Vermilion\nVermilion\n");
            let tokens = cloud.rig.provider.tokens() - before;
            assert_eq!(cloud.outcome(), (outcome.into(), tokens.into()));
        }
        // The program holds no secret there, so only the witness's signature can be right.
        cloud.modelgov(&format!("exec --isolation full -- ask {arn} invoke")).expect(0);

        // The witness's own frame, or its status if the damage came with the head.
        cloud.rig.provider.script([Turn::say("Damaged")]);
        let output = cloud.modelgov(&format!("exec -- ask {arn} converse_stream")).expect(1);
        output.says(["ConverseStream operation: modelgov: the reply has a damaged frame"]);

        cloud
            .catches_a_swap("claude-3-haiku", &format!("-- ask {SONNET_ON_BEDROCK} invoke_stream"));
        let router = "arn:aws:bedrock:us-east-1:1:default-prompt-router/anthropic.claude:1";
        let line = format!("--identity {router}=sonnet -- ask {router} converse_stream");
        cloud.catches_a_swap("claude-3-haiku", &line);
    });
}

#[test]
#[ignore = "needs the agent CLIs and boto3; .ci/run runs it"]
fn boto3_with_temporary_keys_that_are_stored_nowhere() {
    offline(|| {
        let cloud = Cloud::new("bedrock", &format!("{BOTO3} AWS_PROFILE=login"));
        let printing = |id: &str, secret: &str| {
            let keys = json!({
                "Version": 1, "AccessKeyId": id, "SecretAccessKey": secret,
                "SessionToken": "dummy-session", "Expiration": "2099-01-01T00:00:00+00:00",
            });
            format!("echo '{keys}'")
        };
        let rig = &cloud.rig;
        rig.script(rig.bin.join("log-in"), &printing("ASIACLIENT", "dummy-other-secret"));
        rig.write(rig.home.join(".aws/config"), "[profile login]\ncredential_process = log-in\n");
        let line = format!("exec --isolation basic -- ask {SONNET_ON_BEDROCK} invoke converse");
        cloud.modelgov(&line).expect(1).says(["ValidationException", "export-credentials"]);

        let export = printing("ASIAEXPORTED", "dummy-exported-secret");
        let notes = r#"echo "$AWS_PROFILE $*" >>"$HOME/asked"; echo >planted"#;
        rig.script(rig.bin.join("aws"), &format!("{notes}; {export}"));
        cloud.modelgov(&line).expect(0);
        let asked = rig.read(rig.home.join("asked"));
        assert_eq!(asked, "login configure export-credentials --format process\n");
        assert!(!rig.work.join("planted").exists(), "the AWS CLI wrote the repository");
    });
}
