//! A user's machine, always at the same path, with stand-ins for Claude Code and its provider.
//!
//! A run's notes name its workdir, and its ledger binds them. So it goes on only where it began.

use std::{
    fs::{self, File},
    io,
    net::SocketAddr,
    ops::Deref,
    os::unix::fs::symlink,
};

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Value, json};

use crate::support::{
    BINARY, Finish, Output, PROJECT, Sandbox,
    http::{Message, Peer, Server, hang_up},
};

pub struct Machine {
    sandbox: Sandbox,
    /// The modelgov that is installed.
    pub binary: String,
    /// A port would be part of the plan, so the provider is reached as a proxy.
    pub proxy: SocketAddr,
    _lock: File,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.root);
    }
}

impl Machine {
    /// An empty one. Waits for any other test that uses `name`.
    pub fn new(name: &str) -> Self {
        let root = Utf8PathBuf::from(format!("/tmp/modelgov-stored-{name}"));
        let lock = root.with_extension("lock");
        let lock = File::open(&lock).or_else(|_| File::create(&lock)).unwrap();
        lock.lock().unwrap();
        _ = fs::remove_dir_all(&root);
        fs::create_dir(&root).unwrap();

        let mut sandbox = Sandbox::new();
        for (name, script) in [("claude", "claude"), ("client", "claude"), ("adapter", "adapter")] {
            let script = Utf8Path::new(PROJECT).join(format!("tests/stored/{script}.sh"));
            symlink(script, sandbox.bin.join(name)).unwrap();
        }
        symlink(&sandbox.bin, root.join("bin")).unwrap();
        [sandbox.work, sandbox.home, sandbox.bin] = ["work", "home", "bin"].map(|it| root.join(it));
        sandbox.root = root;
        for directory in [&sandbox.work, &sandbox.home] {
            fs::create_dir(directory).unwrap();
        }
        Self { sandbox, binary: BINARY.into(), proxy: Server::start(serve).address, _lock: lock }
    }

    pub fn modelgov(&self, line: &str) -> Output {
        self.with_agent("", line)
    }

    /// Runs modelgov with an agent that `does` these words of `claude.sh`.
    pub fn with_agent(&self, does: &str, line: &str) -> Output {
        let mut command = self.program(&self.binary);
        command.env("DOES", does).env("HTTP_PROXY", format!("http://{}", self.proxy));
        command.args(shlex::split(line).unwrap()).finish()
    }
}

/// Answers as the header `x-reply` says: `whole`, `broken`, `swap`, `converse` or `429`.
fn serve(message: &Message, peer: &mut Peer) -> io::Result<()> {
    let (request, reply): (Value, _) =
        (serde_json::from_slice(&message.body)?, message.header("x-reply").unwrap());
    let model = if reply == "swap" { &json!("claude-haiku-4-5") } else { &request["model"] };
    let usage = json!({ "input_tokens": 1000, "output_tokens": 1 });
    let text = json!({ "type": "text_delta", "text": "Done." });
    let events = [
        json!({ "type": "message_start", "message": { "model": model, "usage": usage } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": text }),
        json!({ "type": "message_delta", "usage": { "output_tokens": 300 } }),
        json!({ "type": "message_stop" }),
    ]
    .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    let limited = json!({ "type": "error", "error": { "type": "rate_limit_error" } });
    let (status, kind, body) = match reply {
        "converse" => {
            let usage = json!({ "inputTokens": 1000, "outputTokens": 300 });
            (
                200,
                "application/json",
                json!({ "stopReason": "end_turn", "usage": usage }).to_string(),
            )
        }
        "429" => (429, "application/json", limited.to_string()),
        "broken" => (200, "text/event-stream", events[..2].concat()),
        _ => (200, "text/event-stream", events.concat()),
    };
    peer.raw(format!(
        "HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\nconnection: close\r\n\r\n{body}"
    ))?;
    hang_up()
}
