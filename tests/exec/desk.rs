//! A workdir, a provider, and a program `ask` that calls it as an SDK would.

use std::{ops::Deref, process::Command};

use serde_json::{Value, json};

use crate::{
    http::Server,
    support::{Finish, Output, Sandbox, terminal::Terminal},
};

pub const SONNET: &str = "claude-sonnet-4-5";
pub const HAIKU: &str = "claude-haiku-4-5";
pub const OPUS: &str = "claude-opus-4-5";

/// What a reply from [`SONNET`] costs at its list price, in micro-dollars.
pub const COST: u64 = 100_000 * 3 + 10_000 * 15;

/// `ask MODEL [SERVED]` prints the reply, and fails unless its status is 200.
const ASK: &str = r#"exec bash -c '
url=${ROUTE-$ANTHROPIC_BASE_URL/v1/messages}; url=${url#http://}; host=${url%%/*}
body="{\"model\":\"$1\",\"max_tokens\":${MAX:-20000},\"metadata\":{\"user_id\":\"${2-$1}\"},\"messages\":[]${MORE-}}"
exec 3<>"/dev/tcp/${host%:*}/${host#*:}"
printf "POST /%s HTTP/1.1\r\nhost: $host\r\nconnection: close\r\nx-claude-code-request-class: ${CLASS-main}\r\ncontent-length: ${#body}\r\n\r\n%s" "${url#*/}" "$body" >&3
reply=$(cat <&3); echo "$reply" | grep "{"
[[ $reply == "HTTP/1.1 200"* ]]' ask "$@""#;

pub struct Desk {
    pub sandbox: Sandbox,
    pub provider: Server,
}

impl Deref for Desk {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Answers as the model that the request's `user_id` names.
pub fn provider() -> Server {
    Server::start(|request, peer| {
        let request: Value = serde_json::from_slice(&request.body).unwrap();
        let model = &request["metadata"]["user_id"];
        let reply = json!({
            "type": "message", "model": model, "stop_reason": "end_turn",
            "content": [{ "type": "text", "text": format!("words of {}", model.as_str().unwrap()) }],
            "usage": { "input_tokens": 100_000, "output_tokens": 10_000 },
        });
        peer.reply(200, "content-type: application/json\r\n", reply.to_string())
    })
}

impl Desk {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.script("../bin/ask", ASK);
        sandbox.modelgov("key new").expect(0);
        Self { sandbox, provider: provider() }
    }

    /// The binary, where each SDK's base URL is the provider's.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        let variables = ["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
        command.envs(variables.map(|name| (name, self.provider.url())));
        command
    }

    pub fn exec_command(&self, flags: &str, script: &str) -> Command {
        let mut command = self.command(&format!("exec {flags} -- sh -c"));
        command.arg(script);
        command
    }

    pub fn exec(&self, flags: &str, script: &str) -> Output {
        self.exec_command(flags, script).finish()
    }

    /// The same at a terminal, whose screen is given as stdout.
    pub fn attend(&self, flags: &str, script: &str) -> Output {
        let mut terminal = Terminal::start(self.exec_command(flags, script));
        let code = terminal.finish().code().unwrap_or(-1);
        Output { code, stdout: terminal.text(), stderr: String::new() }
    }

    /// The latest run, as JSON.
    pub fn report(&self) -> Value {
        self.sandbox.modelgov("report --json").json()
    }

    pub fn requests_sent(&self) -> usize {
        self.provider.requests().len()
    }
}
