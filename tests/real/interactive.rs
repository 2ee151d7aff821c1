//! A person at each agent CLI's own screen, through `modelgov exec`.

use std::{
    fs,
    os::unix::fs::symlink,
    process::Command,
    time::{Duration, Instant},
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::{
    provider::{Request, Turn},
    rig::{Rig, TOOLS, offline},
    support::{BINARY, Finish, terminal::Terminal},
};

const QUESTION: &str = "Name a colour";
const ANSWER: &str = "Vermilion";
const TOKEN: &str = "sk-ant-oat01-dummy";

/// Each tool, what its screen shows once it takes a prompt, and its command to leave.
const SCREENS: [(&str, &str, &str); 4] = [
    ("claude", "shift+tab to cycle", "/exit"),
    ("codex", "for shortcuts", "/quit"),
    ("opencode", "Ask anything", "/exit"),
    ("gemini", "Type your message", "/quit"),
];

/// A rig whose user has been through each tool's first screens, and trusts the workdir.
fn settled_in() -> Rig {
    let rig = Rig::new();
    symlink(BINARY, rig.bin.join("modelgov")).unwrap();
    let work = rig.work.as_str();
    let claude = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": [rig.key] },
        "projects": { work: { "hasTrustDialogAccepted": true } },
    });
    rig.write(rig.home.join(".claude.json"), claude.to_string());
    let codex = rig.home.join(".codex/config.toml");
    rig.write(
        &codex,
        rig.read(&codex) + &format!("[projects.'{work}']\ntrust_level = 'trusted'\n"),
    );
    let gemini = json!({ work: "TRUST_FOLDER" });
    rig.write(rig.home.join(".gemini/trustedFolders.json"), gemini.to_string());
    // A call for a title takes a turn too, and some tools show that answer.
    rig.provider.script((0..20).map(|number| Turn::say(&format!("{ANSWER}{number}"))));
    rig
}

/// Puts Codex on its built-in provider, which most people use.
fn log_codex_in(rig: &Rig, login: Value) {
    let (url, work) = (&rig.provider.url, &rig.work);
    let settings = format!(
        "openai_base_url = '{url}/v1'\nanalytics.enabled = false\n\
         [projects.'{work}']\ntrust_level = 'trusted'\n"
    );
    rig.write(rig.home.join(".codex/config.toml"), settings);
    rig.write(rig.home.join(".codex/auth.json"), login.to_string());
}

/// A tool's screen, in a window that runs an interactive shell.
struct Session {
    terminal: Terminal,
    leave: &'static str,
}

impl Session {
    fn start(rig: &Rig, flags: &str, tool: &str) -> Self {
        Self::start_in(rig.connect(rig.program("bash")), flags, tool)
    }

    fn start_in(mut bash: Command, flags: &str, tool: &str) -> Self {
        let (_, ready, leave) = SCREENS.into_iter().find(|(name, ..)| *name == tool).unwrap();
        bash.args(["--norc", "-i"]).env("PS1", "[status $?] ").env("LANG", "C.UTF-8");
        let mut terminal = Terminal::start(bash);
        let line = format!("PS1='[left with $?] '; modelgov exec {flags} -- {tool}\n");
        terminal.wait_for("[status 0]").type_(&line).wait_for(ready);
        Self { terminal, leave }
    }

    fn enter(&mut self, line: &str) -> &mut Terminal {
        let shown = |terminal: &Terminal| terminal.text().matches(line).count();
        let before = shown(&self.terminal);
        self.terminal.type_(line).wait_until(line, |terminal| shown(terminal) > before);
        // An Enter that comes sooner is taken for part of a paste.
        let typed = Instant::now();
        self.terminal
            .wait_until("a moment passes", |_| typed.elapsed() > Duration::from_millis(700));
        self.terminal.type_("\r")
    }

    /// Waits until the answer is shown, and gives the model that was asked.
    #[track_caller]
    fn ask(&mut self, rig: &Rig) -> String {
        let turn = || {
            let scripted = |request: &Request| !request.path.ends_with(":generateContent");
            let mut requests = rig.provider.requests().into_iter().filter(scripted).enumerate();
            requests.find(|(_, it)| it.mentions(QUESTION) && it.mentions("shell"))
        };
        self.enter(QUESTION).wait_until("the provider is asked", |_| turn().is_some());
        let (number, request) = turn().unwrap();
        self.terminal.wait_for(&format!("{ANSWER}{number}"));
        request.model().into()
    }

    /// Gives what the screen shows at the end.
    #[track_caller]
    fn leave(mut self, code: i32) -> String {
        let screen = self.enter(self.leave).wait_until("the shell is back", is_at_shell).text();
        assert!(screen.trim_end().ends_with(&format!("[left with {code}]")), "{screen}");
        screen
    }
}

fn is_at_shell(terminal: &mut Terminal) -> bool {
    let text = terminal.text();
    text.trim_end().lines().last().is_some_and(|line| line.starts_with("[left with "))
}

/// The run verifies on wire evidence, and has booked all that the provider counted.
#[track_caller]
pub fn is_proved(rig: &Rig) {
    assert_eq!(proved_accounting(rig)["settled_tokens"], rig.provider.tokens());
}

#[track_caller]
pub fn proved_accounting(rig: &Rig) -> Value {
    let report = rig.modelgov("report --json").expect(0).json();
    let role = &report["roles"][0];
    assert_eq!([&role["verdict"], &role["evidence"]], ["match", "wire"], "{report:#}");
    rig.modelgov("verify").expect(0);
    report["accounting"].clone()
}

fn answers_with_no_flags(tool: &str) {
    offline(|| {
        let rig = settled_in();
        let mut session = Session::start(&rig, "", tool);
        let model = session.ask(&rig);
        let screen = session.leave(0);
        let answered = screen.lines().find(|line| line.contains("Answered by"));
        assert!(answered.is_some_and(|line| line.contains(&model)), "{screen}");
        is_proved(&rig);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_code_answers_with_no_flags() {
    answers_with_no_flags("claude");
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_answers_with_no_flags() {
    answers_with_no_flags("codex");
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn opencode_answers_with_no_flags() {
    answers_with_no_flags("opencode");
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn gemini_cli_answers_with_no_flags() {
    answers_with_no_flags("gemini");
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_switch_to_an_unplanned_model_is_refused_and_the_person_works_on() {
    offline(|| {
        let (rig, (tool, model, other)) = (settled_in(), TOOLS[0]);
        let mut session = Session::start(&rig, &format!("--model {model} --helper haiku"), tool);
        session.enter(&format!("/model {other}")).wait_for("the witness refused");
        session.ask(&rig);
        assert!(session.leave(0).contains("Refused 1 one-token probe"));
        assert!(rig.provider.requests().iter().all(|request| request.model() != other));
        is_proved(&rig);
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_swapped_reply_is_withheld_and_the_exit_is_19() {
    offline(|| {
        for (tool, ..) in TOOLS {
            let rig = settled_in();
            rig.provider.swap("sparrow-1");
            let mut session = Session::start(&rig, "", tool);
            let shown = session.enter(QUESTION).wait_for("sparrow").text();
            assert!(!(shown + &session.leave(19)).contains(ANSWER), "{tool}");
            // Each is paid for. Besides the turn there may be a title and one more side call.
            assert!(rig.provider.requests().len() <= 4, "{tool}");
            rig.modelgov("verify").expect(19);
        }
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_subscription_login_passes_and_is_recorded_nowhere() {
    offline(|| {
        let rig = settled_in();
        let login = json!({ "claudeAiOauth": {
            "accessToken": TOKEN, "refreshToken": "dummy", "expiresAt": 4_102_444_800_000_u64,
            "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
        }});
        rig.write(rig.home.join(".claude/.credentials.json"), login.to_string());
        let mut bash = rig.connect(rig.program("bash"));
        bash.env_remove("ANTHROPIC_API_KEY");
        let mut session = Session::start_in(bash, "", "claude");
        session.ask(&rig);
        session.leave(0);

        for request in rig.provider.requests() {
            assert_eq!(request.headers["authorization"], format!("Bearer {TOKEN}"));
            assert!(request.headers["anthropic-beta"].contains("oauth"));
        }
        is_proved(&rig);
        let files = walkdir::WalkDir::new(&rig.root).into_iter().flatten();
        let ours = files.filter(|it| it.path().to_string_lossy().contains("modelgov/"));
        let texts: Vec<_> = ours.filter_map(|it| fs::read_to_string(it.path()).ok()).collect();
        assert!(!texts.is_empty() && texts.iter().all(|text| !text.contains(TOKEN)));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn claude_code_is_suspended_and_resumed_and_a_closed_window_is_signed_for() {
    offline(|| {
        let rig = settled_in();
        let mut session = Session::start(&rig, "", "claude");
        session
            .terminal
            .type_("\x1a")
            .wait_for("Stopped")
            .wait_until("the shell is back", is_at_shell);
        session.terminal.type_("printf '\\033[2J'; fg\n");
        session.terminal.wait_until("it is drawn again", |terminal| {
            !terminal.text().contains("Stopped") && terminal.text().contains(SCREENS[0].1)
        });
        session.ask(&rig);
        session.terminal.close();
        crate::support::wait_until("the run is signed", || {
            rig.modelgov("attest --verify").code == 0
        });
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn codex_does_not_hand_the_work_to_a_server_that_was_already_running() {
    offline(|| {
        let rig = settled_in();
        log_codex_in(&rig, json!({ "OPENAI_API_KEY": rig.key }));
        let mut server = rig.connect(rig.program("codex"));
        server.args(["app-server", "--listen", "unix://"]);
        let socket = rig.home.join(".codex/app-server-control/app-server-control.sock");
        let mut server = Terminal::start(server);
        server.wait_until("the server listens", |_| socket.exists());
        let mut session = Session::start(&rig, "", "codex");
        session.ask(&rig);
        session.leave(0);
        is_proved(&rig);
        server.type_("\x03").finish();
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_codex_session_goes_on_with_and_without_modelgov() {
    offline(|| {
        let rig = settled_in();
        log_codex_in(&rig, json!({ "OPENAI_API_KEY": rig.key }));
        rig.commit();
        let bare = |words: &[&str]| rig.connect(rig.program("codex")).args(words).finish();
        let remembers = |word| rig.provider.requests().last().unwrap().mentions(word);

        bare(&["exec", "aardvark"]).expect(0);
        let before = rig.provider.tokens();

        let resumed = rig.modelgov("exec -- codex exec resume --last badger").expect(0);
        assert!(!resumed.stderr.contains("turned away"), "{}", resumed.stderr);
        assert!(remembers("aardvark"));
        assert_eq!(proved_accounting(&rig)["settled_tokens"], rig.provider.tokens() - before);

        rig.modelgov("exec -- codex exec cormorant").expect(0);
        bare(&["exec", "resume", "--last", "dormouse"]).expect(0);
        assert!(remembers("cormorant"));
    });
}

#[test]
#[ignore = "needs the agent CLIs; .ci/run runs it"]
fn a_chatgpt_login_passes() {
    offline(|| {
        let rig = settled_in();
        let claims = json!({
            "email": "person@example.invalid", "exp": 4_102_444_800_u64,
            "https://api.openai.com/auth": { "chatgpt_plan_type": "pro", "chatgpt_account_id": "a" },
        });
        let token = format!("e30.{}.dummy", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let tokens = json!({
            "id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "a",
        });
        log_codex_in(&rig, json!({ "tokens": tokens, "last_refresh": jiff::Timestamp::now() }));
        rig.commit();
        let mut exec = rig.command("exec -- codex exec hello");
        exec.env_remove("OPENAI_API_KEY").finish().expect(0).says([ANSWER]);
        assert_eq!(rig.provider.requests()[0].headers["authorization"], format!("Bearer {token}"));
        is_proved(&rig);
    });
}
