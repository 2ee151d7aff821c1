//! An adapter whose every hook is a line of shell that a test can replace.

use std::{ops::Deref, process::Command};

use serde_json::{Value, json};

use super::{Finish, Output, Sandbox};

/// Logs the hook's name, and runs its script with `$request`, `$run`, `$n` and `$prefix` set.
const HOOK: &str = r#"
for request; do :; done
run=${request%/*} run=${run##*/} n=${request##*/request-}
prefix=$run/${n%%-*}/exec n=$((1${n%%-*} - 1000000))
echo "$1" >>log
. "./$1.sh"
"#;

pub struct Adapter {
    sandbox: Sandbox,
    workflow: Value,
}

impl Deref for Adapter {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Adapter {
    /// Reserves one call at $0.50 and 100 tokens, uses $0.30 and 60, and passes its check.
    pub fn metered(mode: &str) -> Self {
        let workflow = json!({
            "schema_version": 1,
            "exec": ["./hook", "work"],
            "check": ["./hook", "check"],
            "metering": {"mode": mode, "reserve": ["./hook", "reserve"], "usage": ["./hook", "usage"]},
        });
        let sandbox = Sandbox::new();
        sandbox.script("hook", HOOK);
        sandbox.write("log", "");
        Self { sandbox, workflow }
            .reserves([reserved("builder")])
            .on("work", "")
            .uses([used("builder")])
            .on("check", "")
    }

    pub fn observed() -> Self {
        Self::metered("observed")
    }

    /// Adds an explicit policy that a builder and a critic both keep to.
    pub fn explicit() -> Self {
        let role = |profile| json!({"profile": profile, "reason": "It fits"});
        let command = ["./hook", "work", "{builder.model}", "{critic.model}", "{critic.reasoning}"];
        let policy = json!({
            "mode": "explicit",
            "task": "draw",
            "profiles": {"small": model("builder"), "large": model("critic")},
            "tasks": {"draw": {
                "roles": {"builder": role("small"), "critic": role("large")},
                "command": command,
            }},
        });
        Self::observed()
            .set(json!({"exec": null, "model_policy": policy}))
            .reserves(ROLES.map(|role| as_planned(reserved(role))))
            .uses(ROLES.map(|role| as_planned(used(role))))
    }

    /// Lays `patch` over the workflow.
    pub fn set(mut self, patch: Value) -> Self {
        self.workflow = with(self.workflow, patch);
        self
    }

    pub fn metering(self, patch: Value) -> Self {
        self.set(json!({"metering": patch}))
    }

    pub fn on(self, hook: &str, script: &str) -> Self {
        self.write(format!("{hook}.sh"), script);
        self
    }

    pub fn reserves(self, calls: impl Into<Value>) -> Self {
        self.on("reserve", &prints(with(reply(calls), json!({"enforced": true}))))
    }

    pub fn uses(self, calls: impl Into<Value>) -> Self {
        self.on("usage", &prints(reply(calls)))
    }

    /// A command that reads the workflow.
    pub fn planning(&self, line: &str) -> Command {
        self.write("workflow.json", self.workflow.to_string());
        self.command(&format!("{line} --workflow workflow.json"))
    }

    /// `modelgov run`, for the run `r`, with its result as JSON.
    pub fn run(&self, flags: &str) -> Output {
        self.run_for_a_person(&format!("--json {flags}"))
    }

    pub fn run_for_a_person(&self, flags: &str) -> Output {
        self.planning(&format!("run --run-id r {flags}")).finish()
    }

    /// The hooks that have run, in order.
    pub fn ran(&self) -> String {
        self.read("log").trim().replace('\n', " ")
    }

    pub fn request_path(&self, name: &str) -> String {
        format!("{}/.modelgov/requests/r/request-{name}.json", self.work)
    }

    pub fn request(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(self.request_path(name))).unwrap()
    }
}

pub const ROLES: [&str; 2] = ["builder", "critic"];

/// The builder's profile sets no effort and no version. The critic's sets both.
pub fn model(role: &str) -> Value {
    match role {
        "builder" => json!({"provider": "acme", "model_id": "small-1"}),
        _ => {
            json!({"provider": "acme", "model_id": "large-1", "version": "v2", "reasoning_effort": "high"})
        }
    }
}

pub fn as_planned(call: Value) -> Value {
    let model = model(call["phase"].as_str().unwrap());
    with(call, json!({"model": model}))
}

fn call(phase: &str, rest: Value) -> Value {
    with(json!({"id": format!("$prefix/{phase}"), "phase": phase}), rest)
}

pub fn reserved(phase: &str) -> Value {
    call(phase, json!({"max_microusd": 500_000, "max_tokens": 100}))
}

pub fn used(phase: &str) -> Value {
    call(phase, json!({"status": "actual", "microusd": 300_000, "tokens": 60}))
}

pub fn unknown(phase: &str) -> Value {
    call(phase, json!({"status": "unknown", "tokens": 60}))
}

pub fn skipped(phase: &str) -> Value {
    call(phase, json!({"status": "skipped"}))
}

pub fn reply(calls: impl Into<Value>) -> Value {
    json!({"schema_version": 1, "run_id": "$run", "iteration": "#n", "phase": "exec", "calls": calls.into()})
}

/// Shell that prints `value`, with `$name` expanded and the string `#name` replaced by a number.
pub fn prints(value: Value) -> String {
    let text = value.to_string();
    let pieces = text.split("\"#").enumerate().map(|(at, piece)| match at {
        0 => piece.to_owned(),
        _ => format!("${}", piece.replacen('"', "", 1)),
    });
    format!("cat <<END\n{}\nEND\n", String::from_iter(pieces))
}

/// A JSON merge patch: `null` removes a key.
pub fn with(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut base = base.as_object().cloned().unwrap_or_default();
    for (key, value) in patch {
        let old = base.remove(&key).unwrap_or_default();
        if !value.is_null() {
            base.insert(key, with(old, value));
        }
    }
    base.into()
}

/// Assertions on the JSON result of a run.
pub trait Halt: Sized {
    /// `why` is `halt_reason/failure_cause`.
    fn halts(self, code: i32, why: &str) -> Self;
    /// The calls, tokens and micro-dollars that are settled.
    fn books(self, totals: [u64; 3]) -> Self;
    /// The cause of every failure, in order.
    fn causes(&self) -> Vec<String>;
}

impl Halt for Output {
    #[track_caller]
    fn halts(self, code: i32, why: &str) -> Self {
        let (result, output) = (self.json(), self.expect(code));
        let found = ["halt_reason", "failure_cause"].map(|key| result[key].as_str());
        assert_eq!(Vec::from_iter(found.into_iter().flatten()).join("/"), why, "{result:#}");
        output
    }

    #[track_caller]
    fn books(self, totals: [u64; 3]) -> Self {
        let result = self.json();
        let settled = ["settled_calls", "settled_tokens", "settled_microusd"];
        assert_eq!(settled.map(|key| result["accounting"][key].clone()), totals, "{result:#}");
        self
    }

    fn causes(&self) -> Vec<String> {
        let failures = self.json()["failures"].as_array().cloned().unwrap_or_default();
        failures.iter().map(|failure| failure["cause"].as_str().unwrap().into()).collect()
    }
}
