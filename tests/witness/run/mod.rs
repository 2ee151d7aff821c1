//! The witness in `modelgov run`. The adapter only says where its listener is and then waits, so the
//! test itself makes the adapter's requests and writes its report.

mod crowds;
mod drift;
mod money;
mod safety;

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::{
    http::{self, Message, Server},
    samples::{PLANNED, Sample},
    support::{Output, Sandbox, wait_until},
};

const CREDENTIAL: &str = "sk-the-private-key";

/// What a Messages sample costs at the workflow's prices, in micro-dollars.
const COST: u64 = 700 + 20 + 200 + 500;

const WORK: &str = "env >../draft && mv ../draft ../work.env
until [ -e ../done ]; do sleep 0.02; done";

struct Project {
    sandbox: Sandbox,
    /// One role, `builder`, on the planned model at high effort.
    workflow: Value,
    /// The adapter's calls, as its reserve and usage hooks give them.
    reserved: Vec<Value>,
    used: Vec<Value>,
}

impl Project {
    fn before(upstream: &Server) -> Self {
        let (url, hook) = (upstream.url(), |script| json!(["sh", "-c", script]));
        let workflow = json!({
            "schema_version": 1,
            "model_policy": { "mode": "explicit", "task": "t", "profiles": {}, "tasks": {
                "t": { "roles": {}, "command": ["sh", "-c", WORK] },
            }},
            "check": hook("env >../check.env"),
            "metering": {
                "mode": "observed", "reserve": hook("cat ../reserve"), "usage": hook("cat ../usage"),
            },
            "prices": { PLANNED: { "input": 1, "cached_input": 0.1, "cache_write": 2, "output": 10 } },
            "witness": { "anthropic": url, "openai": format!("{url}/v1"), "gemini": url },
        });
        let mut project =
            Self { sandbox: Sandbox::new(), workflow, reserved: vec![], used: vec![] };
        project.add_role("builder", PLANNED, "high");
        project
    }

    /// The adapter reserves a call for the role, and reports that it went as planned and was free.
    fn add_role(&mut self, role: &str, model: &str, effort: &str) {
        let model = json!({ "provider": "p", "model_id": model, "reasoning_effort": effort });
        let policy = &mut self.workflow["model_policy"];
        policy["profiles"][role] = model.clone();
        policy["tasks"]["t"]["roles"][role] = json!({ "profile": role, "reason": "a test" });
        let placeholders = ["model", "reasoning"].map(|key| json!(format!("{{{role}.{key}}}")));
        policy["tasks"]["t"]["command"].as_array_mut().unwrap().extend(placeholders);

        let mut call =
            json!({ "id": format!("r/000001/exec/{role}"), "phase": role, "model": model });
        self.reserved.push(call.clone());
        (call["status"], call["microusd"], call["tokens"]) = ("actual".into(), 0.into(), 0.into());
        self.used.push(call);
    }

    fn spawn(&self, variables: &[(&str, &str)]) -> Child {
        self.spawn_after(":", variables)
    }

    /// Runs the shell command `first` in the process that becomes the run.
    fn spawn_after(&self, first: &str, variables: &[(&str, &str)]) -> Child {
        let mut reply =
            json!({ "schema_version": 1, "run_id": "r", "iteration": 1, "phase": "exec" });
        reply["calls"] = json!(self.used);
        self.sandbox.write("../usage", reply.to_string());
        (reply["calls"], reply["enforced"]) = (json!(self.reserved), true.into());
        self.sandbox.write("../reserve", reply.to_string());
        self.sandbox.write("workflow.json", self.workflow.to_string());
        let line = "run --workflow workflow.json --run-id r --json --timeout 5m";
        let mut run = self.sandbox.program("/bin/sh");
        run.args(["-c", &format!("{first} && exec \"$0\" {line}"), env!("CARGO_BIN_EXE_modelgov")]);
        run.env("ANTHROPIC_API_KEY", CREDENTIAL).envs(variables.iter().copied());
        run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Starts the run, and waits until its adapter is at work.
    fn start(&self) -> Adapter<'_> {
        self.start_after(":")
    }

    fn start_after(&self, first: &str) -> Adapter<'_> {
        let mut run = self.spawn_after(first, &[]);
        let is_at_work = || self.sandbox.exists("../work.env");
        wait_until("the adapter starts", || is_at_work() || run.try_wait().unwrap().is_some());
        assert!(is_at_work(), "{:#?}", ended(run));
        Adapter { sandbox: &self.sandbox, environment: self.sandbox.read("../work.env"), run }
    }

    /// The contents of each record of this kind in the published ledger.
    fn records(&self, kind: &str) -> Vec<Value> {
        self.sandbox.records("r", kind)
    }

    #[track_caller]
    fn only_call(&self) -> Value {
        let [call] = self.records("call_ended").try_into().unwrap();
        call
    }
}

struct Adapter<'a> {
    sandbox: &'a Sandbox,
    environment: String,
    run: Child,
}

impl Adapter<'_> {
    fn variable(&self, name: &str) -> &str {
        let value =
            self.environment.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_else(|| panic!("{name} is not in:\n{}", self.environment))
    }

    /// The URL that an SDK would make of a route such as `openai/responses`.
    fn url(&self, route: &str) -> String {
        let (format, rest) = route.split_once('/').unwrap();
        let name = format.replace("gemini", "google_gemini").to_uppercase() + "_BASE_URL";
        format!("{}/{rest}", self.variable(&name))
    }

    fn ask(&self, sample: &Sample) -> Message {
        let key = format!("x-api-key: {CREDENTIAL}\r\nauthorization: Bearer {CREDENTIAL}\r\n");
        http::call("POST", &self.url(&sample.route), &key, &sample.request)
    }

    /// Lets the adapter exit 0.
    fn finish(self) -> Output {
        self.sandbox.write("../done", "");
        ended(self.run)
    }

    /// Waits for a run that must stop its adapter itself, and halt with `code` for `cause`.
    #[track_caller]
    fn expect_halt(self, code: i32, cause: &str) -> Value {
        let result = halted(ended(self.run), code, cause);
        assert!(!result.to_string().contains("deadline_exceeded"), "{result:#}");
        result
    }
}

fn ended(run: Child) -> Output {
    run.wait_with_output().unwrap().into()
}

#[track_caller]
fn halted(output: Output, code: i32, cause: &str) -> Value {
    let result = output.expect(code).json();
    assert_eq!(result["failure_cause"], cause, "{result:#}");
    result
}

fn serving(sample: &Sample) -> Server {
    let events = sample.events.clone();
    Server::start(move |_, peer| peer.stream("", &events))
}
