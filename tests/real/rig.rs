//! The only place that a real agent CLI runs in: loopback as its one network, an empty environment,
//! a throwaway home and dummy keys.

#![allow(dead_code, reason = "each test uses its own part")]

use std::{env, fs, ops::Deref, os::unix::fs::symlink, process::Command, thread};

use camino::Utf8Path;
use serde_json::json;

use crate::{
    provider::Provider,
    support::{Finish, Output, PROJECT, Sandbox},
};

/// Set for the copy of a test that runs in the network namespace.
const INSIDE: &str = "MODELGOV_TEST_OFFLINE";

/// Each tool, a model that it can run, and another that a provider might serve in its place.
pub const TOOLS: [(&str, &str, &str); 4] = [
    ("claude", "claude-sonnet-5-6", "claude-opus-4-7"),
    ("codex", "gpt-5.5", "gpt-5.4-mini"),
    ("opencode", "anthropic/claude-sonnet-4-6", "claude-haiku-4-5"),
    ("gemini", "gemini-2.5-pro", "gemini-2.5-flash"),
];

/// Starts the calling test again in a new network namespace, and runs `test` there.
pub fn offline(test: impl FnOnce()) {
    let Some(mut again) = again_offline() else { return test() };
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    let output = again.args([&name, "--exact", "--include-ignored", "--show-output"]).finish();
    print!("{}", output.expect(0).says(["1 passed"]).stdout);
}

/// The command that starts this program in a new network namespace, unless it is in one already.
pub fn again_offline() -> Option<Command> {
    if env::var_os(INSIDE).is_some() {
        return None;
    }
    let mut again = Command::new("unshare");
    again.env_clear().env(INSIDE, "1").env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").arg("--net");
    if !rustix::process::getuid().is_root() {
        again.arg("--map-root-user");
    }
    again.args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
    again.arg(env::current_exe().unwrap());
    Some(again)
}

/// A sandbox with the four CLIs on its PATH, each set up to use the provider.
pub struct Rig {
    pub sandbox: Sandbox,
    pub provider: Provider,
    /// The API key that every client sends.
    pub key: &'static str,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Rig {
    /// Panics outside [`offline`].
    pub fn new() -> Self {
        let devices = fs::read_to_string("/proc/net/dev").unwrap();
        let devices = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
        assert!(env::var_os(INSIDE).is_some(), "real agent CLIs run only inside `offline`");
        assert_eq!(devices.filter(|name| is_up(name)).collect::<Vec<_>>(), ["lo"]);

        let rig = Self { sandbox: Sandbox::new(), provider: Provider::start(), key: "dummy-key" };
        let programs = Utf8Path::new(PROJECT).join(".tools/agents/programs");
        for name in ["claude", "codex", "opencode", "gemini", "node"] {
            let program = programs.join(name);
            assert!(program.exists(), "{program} is missing: run .ci/install/agents.sh");
            symlink(program, rig.bin.join(name)).unwrap();
        }
        rig.configure();
        rig
    }

    /// Sends the clients and the witness to `url`, where something stands before the provider.
    pub fn reach_provider_at(&mut self, url: &str) {
        self.provider.url = url.into();
        self.configure();
    }

    fn configure(&self) {
        let url = &self.provider.url;
        // Codex's analytics would keep it waiting for a network after every turn. Its sandbox makes
        // and removes `.git` in each writable directory, so two that share /tmp fail each other.
        let codex = format!(
            "model_provider = 'scripted'\nanalytics.enabled = false\n\
             sandbox_workspace_write.exclude_slash_tmp = true\n[model_providers.scripted]\n\
             name = 'scripted'\nbase_url = '{url}/v1'\nenv_key = 'OPENAI_API_KEY'\n"
        );
        self.write(self.home.join(".codex/config.toml"), codex);
        let at = |path: &str| json!({ "baseURL": format!("{url}{path}") });
        let opencode = json!({ "provider": {
            "anthropic": { "options": at("/v1") },
            "openai": { "options": at("/v1") },
            "google": { "options": at("/v1beta") },
            "local": {
                "npm": "@ai-sdk/openai-compatible", "options": at("/v1"), "models": { "qwen3": {} },
            },
        }});
        self.write(self.home.join(".config/opencode/opencode.json"), opencode.to_string());
        let gemini = json!({
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "privacy": { "usageStatisticsEnabled": false },
        });
        self.write(self.home.join(".gemini/settings.json"), gemini.to_string());
    }

    /// The workflow line that puts the witness in front of the provider.
    pub fn witness(&self) -> String {
        let url = &self.provider.url;
        format!("witness: {{ anthropic: '{url}', openai: '{url}/v1', gemini: '{url}' }}\n")
    }

    /// Adds the dummy keys and the provider's address to a sandbox's command.
    pub fn connect(&self, mut command: Command) -> Command {
        for key in ["ANTHROPIC", "OPENAI", "GEMINI", "GOOGLE_GENERATIVE_AI"] {
            command.env(format!("{key}_API_KEY"), self.key);
        }
        for variable in ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"] {
            command.env(variable, &self.provider.url);
        }
        command.env("OPENCODE_DISABLE_MODELS_FETCH", "1").env("OPENCODE_DISABLE_AUTOUPDATE", "1");
        command.env("TMPDIR", &self.root);
        command
    }

    /// The binary, [connected](Self::connect).
    pub fn command(&self, line: &str) -> Command {
        self.connect(self.sandbox.command(line))
    }

    pub fn modelgov(&self, line: &str) -> Output {
        self.command(line).finish()
    }

    /// Commits `workflow`, with whatever else is in the workdir, and runs it.
    pub fn govern(&self, workflow: &str) -> Output {
        self.write("modelgov.yaml", workflow);
        self.commit();
        self.modelgov("run --json")
    }
}

/// A new namespace may hold tunnel devices, which are down.
fn is_up(device: &str) -> bool {
    let shown = Command::new("ip").args(["link", "show", "up", "dev", device]).finish();
    !shown.expect(0).stdout.trim().is_empty()
}
