//! A repository, a signing key, a copy of the binary and a fake agent, all one user's.

use std::{
    fs,
    ops::Deref,
    os::unix::fs::{MetadataExt, chown},
    process::Command,
};

use camino::Utf8PathBuf;

use crate::{
    http::Server,
    rig::offline,
    support::{BINARY, Finish, Output, Sandbox},
};

/// An id that no account has.
const SOMEONE: u32 = 54_321;

/// It asks the witness once, runs its prompt as a script, and succeeds whatever comes of that.
const CLAUDE: &str = r#"[ "$1" = --version ] && { echo 2.1.358; exit; }
script=$(cat)
bash -c 'url=${ANTHROPIC_BASE_URL#http://}; host=${url%%/*}
body="{\"model\":\"claude-opus-5\",\"max_tokens\":9,\"messages\":[]}"
exec 3<>"/dev/tcp/${host%:*}/${host#*:}"
printf "POST /%s/v1/messages HTTP/1.1\r\nhost: $host\r\nconnection: close\r\ncontent-length: ${#body}\r\n\r\n%s" "${url#*/}" "$body" >&3
cat <&3' >/dev/null
echo '{"type":"system","subtype":"init","model":"claude-opus-5"}'
echo '{"type":"assistant","message":{"id":"m","model":"claude-opus-5","content":[]}}'
sh -c "$script" >&2
echo '{"type":"result","subtype":"success","is_error":false,"result":"done","modelUsage":{"claude-opus-5":{"inputTokens":1,"outputTokens":1,"costUSD":0.01}}}'"#;

const REPLY: &str = r#"{"type":"message","model":"claude-opus-5","stop_reason":"end_turn",
"content":[{"type":"text","text":"yes"}],"usage":{"input_tokens":1,"output_tokens":1}}"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

/// Runs `test` once for each user.
pub fn as_each_user(test: impl Fn(User) + Sync) {
    offline(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| test(User::Root));
            test(User::Ordinary);
        });
    });
}

pub struct Scene {
    sandbox: Sandbox,
    provider: Server,
    user: User,
    pub key: Utf8PathBuf,
    pub state: Utf8PathBuf,
    pub binary: Utf8PathBuf,
}

impl Deref for Scene {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Scene {
    pub fn new(user: User) -> Self {
        let sandbox = Sandbox::new();
        sandbox.modelgov("key new").expect(0);
        sandbox.script("../bin/claude", CLAUDE);
        sandbox.write(".gitignore", "/out/\n");
        sandbox.write("out/old", "");
        sandbox.write("hooks/README", "");
        sandbox.commit();
        sandbox.git("config core.hooksPath hooks");
        let binary = sandbox.bin.join("modelgov");
        sandbox.program("cp").args([BINARY, binary.as_str()]).finish().expect(0);
        fs::create_dir(sandbox.root.join("second mount")).unwrap();
        let [key, state] =
            [".config/modelgov/key.pem", ".local/state/modelgov"].map(|it| sandbox.home.join(it));
        let provider =
            Server::start(|_, peer| peer.reply(200, "content-type: application/json\r\n", REPLY));
        Self { sandbox, provider, user, key, state, binary }
    }

    /// Writes a workflow whose one step has the agent run `script`.
    pub fn agent(&self, workspace: &str, script: &str) -> &Self {
        self.steps(&[&prompt("agent", workspace, script)])
    }

    pub fn steps(&self, steps: &[&str]) -> &Self {
        self.workflow(&format!("tool: claude\nsteps: [{}]", steps.join(", ")))
    }

    /// Writes a workflow with these `lines`, and a witness.
    pub fn workflow(&self, lines: &str) -> &Self {
        let witness = format!("witness: {{ anthropic: '{}' }}", self.provider.url());
        self.write("modelgov.yaml", format!("{lines}\n{witness}\n"));
        self
    }

    /// The copy of the binary, run by the user, where the home is also mounted at `$SECOND`, and
    /// open as descriptor 9.
    ///
    /// `$OUTSIDE` is the id of the process that is started: a shell that waits for modelgov or,
    /// `in_place`, becomes it.
    pub fn start(&self, line: &str, in_place: bool) -> Command {
        let mut command = self.program("/usr/bin/unshare");
        let mount = r#"/bin/mount --bind "$HOME" "$SECOND" && exec "$@" 9<"$HOME""#;
        command.args(["--mount", "sh", "-c", mount, "sh"]).args(self.become_the_user());
        let exec = if in_place { "exec" } else { "" };
        command.args(["sh", "-c", &format!(r#"export OUTSIDE=$$; {exec} "$@"; exit"#), "sh"]);
        command.arg(&self.binary).args(shlex::split(line).unwrap());
        command.env("SECOND", self.root.join("second mount")).env("ROOT", &self.root);
        command.env("KEY", &self.key).env("STATE", &self.state).env("BINARY", &self.binary);
        command
    }

    pub fn run(&self, level: &str) -> Output {
        self.start(&format!("run --json --isolation {level}"), false).finish()
    }

    /// Gives all the files to the user, and the words that start a program as them.
    fn become_the_user(&self) -> Vec<String> {
        let id = SOMEONE;
        let words = match self.user {
            User::Root => String::new(),
            User::Ordinary if chown(&self.root, Some(id), Some(id)).is_ok() => {
                let mut give = self.program("/bin/chown");
                give.args(["-Rh", &format!("{id}:{id}"), self.root.as_str()]).finish().expect(0);
                assert_eq!(self.binary.metadata().unwrap().uid(), id);
                format!("/usr/bin/setpriv --reuid {id} --regid {id} --clear-groups")
            }
            // Whoever runs the tests is no real root, and has no other user to give.
            User::Ordinary => format!("/usr/bin/unshare --map-user {id} --map-group {id}"),
        };
        words.split_whitespace().map(Into::into).collect()
    }

    /// What a child wrote to `seen` in the workdir.
    pub fn seen(&self) -> String {
        fs::read_to_string(self.work.join("seen")).unwrap_or_default()
    }
}

/// A prompt step in which the agent runs `script`.
pub fn prompt(id: &str, workspace: &str, script: &str) -> String {
    let script = serde_json::to_string(script).unwrap();
    format!("{{ id: {id}, model: opus, workspace: {workspace}, prompt: {script} }}")
}

pub fn command(id: &str, script: &str) -> String {
    format!("{{ id: {id}, command: {} }}", serde_json::to_string(script).unwrap())
}
