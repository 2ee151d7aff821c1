//! Writes and signs the ledger of a run that never took place, through the real governor.

use std::fs::{self, File};

use camino::{Utf8Path, Utf8PathBuf};
use jiff::{SignedDuration, Timestamp};
use modelgov::{
    gate::{Effort, Intent, ModelUsage, Settlement, Sighting, Tally},
    governor::{Check, Event, Governor, Launch, PromptLaunch, Start, StepEnd, StepOutcome, Tree},
    ledger::Ledger,
    model::{Evidence, Micros, Name, Price, Rates, Thread, Tokens, Tool, WireFormat},
    plan::{Limits, Metering, Mode, Priced, Role, RunPolicy, WorkKind},
    receipt::{self, SigningKey},
};

use crate::support::Sandbox;

/// The seed is the bytes 0 to 31, so this key proves nothing.
pub const TEST_KEY: &str = "-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VwBCIEIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f
-----END PRIVATE KEY-----
";
pub const TEST_KEY_ID: &str = "SHA256:lbmsoA0yIEcEiVDRnMWuzm+nV+3ZEEpVIURqFoeSspg";

pub fn key() -> SigningKey {
    SigningKey::parse(TEST_KEY.as_bytes()).unwrap()
}

/// A sandbox whose own key is the test key.
pub fn signer() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home.join(".config/modelgov/key.pem"), TEST_KEY);
    sandbox
}

/// Steps, each a name and a model. Every token costs $0.00001.
pub fn policy(steps: &[(&str, &str)]) -> RunPolicy {
    let role = |&(name, model): &(&str, &str)| Role {
        name: name.into(),
        model: Some(Name::new(model)),
        claimed: true,
        tool: Some(Tool::Claude),
        ..Role::default()
    };
    let price = Price {
        rates: Rates { input: Micros(10_000_000), output: Micros(10_000_000), ..Rates::default() },
        ..Price::default()
    };
    RunPolicy {
        work: WorkKind::Steps,
        checked: true,
        roles: steps.iter().map(role).collect(),
        limits: Limits { iterations: 5, ..Limits::default() },
        metering: Some(Metering { mode: Mode::Observed, reserves: false, sigma: None }),
        prices: steps.iter().map(|(_, model)| Priced { model: Name::new(model), price }).collect(),
        ..RunPolicy::default()
    }
}

pub struct Scribe {
    pub governor: Governor,
    /// Each record's running time and event.
    pub records: Vec<(u64, Event)>,
    pub ms: u64,
    pub key: SigningKey,
}

impl Scribe {
    /// A run that starts on the given day of January 2027.
    pub fn start(id: &str, day: u8, policy: RunPolicy) -> Self {
        Self::labelled(id, &format!("2027-01-{day:02}T09:30:00Z"), [], policy)
    }

    pub fn labelled<'a>(
        id: &str,
        at: &str,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        policy: RunPolicy,
    ) -> Self {
        let mut run =
            Self { governor: Governor::default(), records: Vec::new(), ms: 0, key: key() };
        run.tell(Event::RunStarted(Box::new(Start {
            version: modelgov::VERSION.into(),
            run_id: id.into(),
            at: at.parse().unwrap(),
            labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            plan_hash: policy.hash(),
            policy,
            base: Some(tree("4b825dc642cb6eb9a060e54bf8d69288fbee4904")),
            ..Start::default()
        })));
        run
    }

    /// One iteration of one step called `build`, which takes a second and 25,000 tokens.
    pub fn short(id: &str, planned: &str, served: Option<&str>) -> Self {
        let mut run = Self::start(id, 1, policy(&[("build", planned)]));
        run.iterate().prompt("build", served, 25_000, 1000).check(0, 0).judge().halt();
        run
    }

    pub fn tell(&mut self, fact: Event) -> &mut Self {
        let ms = self.ms;
        self.records.extend(self.governor.decide(ms, fact).unwrap().map(|event| (ms, event)));
        self
    }

    pub fn iterate(&mut self) -> &mut Self {
        let iteration = self.governor.next_iteration();
        self.tell(Event::IterationStarted { iteration, model_selection: None })
    }

    /// A prompt step. With no `served`, its tool tells neither the model nor the usage.
    pub fn prompt(&mut self, step: &str, served: Option<&str>, tokens: u64, ms: u64) -> &mut Self {
        let launch = PromptLaunch { step: step.into(), ..PromptLaunch::default() };
        self.launch(Launch::Prompt(launch.into()));
        self.ms += ms;
        if let Some(model) = served.map(Name::new) {
            let tokens = Tokens { input: tokens, ..Tokens::default() };
            if self.governor.policy().witness.is_empty() {
                self.see(&model, Evidence::Tool, None);
            } else {
                self.exchange(step, &model, tokens);
                // The witness keeps a wrong model's reply from the tool.
                if self.governor.is_halting() {
                    return self.end(step, -1);
                }
            }
            let usage = ModelUsage {
                searches: 0,
                service: Default::default(),
                model: Some(model),
                tokens,
                estimate: Some(Micros(tokens.input * 10)),
            };
            let tally = Tally { models: vec![usage], complete: true };
            self.tell(Event::Tallied { launch: self.governor.launches(), tally });
        }
        self.end(step, 0)
    }

    pub fn launch(&mut self, kind: Launch) -> &mut Self {
        self.tell(Event::LaunchStarted { launch: self.governor.launches() + 1, kind })
    }

    fn exchange(&mut self, step: &str, served: &Name, tokens: Tokens) {
        let role = self.governor.policy().role(step).unwrap();
        let intent = Intent {
            text_bytes: 0,
            media: 0,
            service: Default::default(),
            provider_tools: false,
            caches_for_an_hour: false,
            deployment: false,
            format: WireFormat::Anthropic,
            model: role.model.clone().unwrap(),
            effort: role.effort.clone().map_or(Effort::Unset, Effort::Level),
            thread: Thread::Main,
            max_input_tokens: Some(tokens.input),
            max_output_tokens: Some(0),
        };
        let (launch, request) = (self.governor.launches(), self.governor.next_request());
        self.tell(Event::Requested { launch, request, intent: intent.into() });
        self.see(served, Evidence::Wire, Some(request));
        self.tell(Event::Settled {
            launch,
            request,
            settlement: Settlement::Complete(tokens.into()),
        });
    }

    fn see(&mut self, model: &Name, evidence: Evidence, request: Option<u64>) {
        let (model, thread) = (model.clone(), Thread::Main);
        let sighting = Sighting { model, evidence, thread, request, rerouted: false }.into();
        self.tell(Event::Observed { launch: self.governor.launches(), sighting });
    }

    pub fn command(&mut self, step: &str, exit: i32, ms: u64) -> &mut Self {
        self.launch(Launch::Command { step: step.into() }).ms += ms;
        self.end(step, exit)
    }

    pub fn end(&mut self, step: &str, exit: i32) -> &mut Self {
        let step = (!self.governor.is_halting()).then(|| StepEnd {
            step: step.into(),
            outcome: if exit == 0 { StepOutcome::Success } else { StepOutcome::Failed },
            failure: (exit != 0).then_some(modelgov::model::Cause::CommandFailed),
            changed: true,
            note: None,
        });
        self.tell(Event::LaunchEnded {
            launch: self.governor.launches(),
            unchanged: false,
            exit,
            cause: None,
            tool_version: None,
            step: step.map(Box::new),
        })
    }

    /// Like [`judge`](Self::judge), it does nothing once the run must halt.
    pub fn check(&mut self, exit: i32, ms: u64) -> &mut Self {
        if self.governor.is_halting() {
            return self;
        }
        self.ms += ms;
        self.tell(Event::Checked(Check { exit, ..Check::default() }))
    }

    pub fn judge(&mut self) -> &mut Self {
        match self.governor.attempt().filter(|_| !self.governor.is_halting()) {
            Some(attempt) => self.tell(Event::IterationEnded(attempt)),
            None => self,
        }
    }

    /// Halts; if nothing else says why, because the iterations have run out.
    pub fn halt(&mut self) -> &mut Self {
        if !self.governor.succeeded() && !self.governor.is_halting() {
            self.tell(Event::Fault(self.governor.obstacle_to_iteration().unwrap().into()));
        }
        let at: Timestamp =
            self.governor.start().at + SignedDuration::from_millis(self.ms.cast_signed());
        let tree = tree("9c1185a5c5e9fc54612808977ee8f548b2258d31");
        self.tell(Event::Halted(self.governor.conclusion(at, Some(tree)).unwrap().into()))
    }

    /// Publishes the run in the workdir, and gives its directory.
    pub fn publish(&self, sandbox: &Sandbox) -> Utf8PathBuf {
        let directory = sandbox.work.join(".modelgov/runs").join(&self.governor.start().run_id);
        self.publish_at(&directory);
        directory
    }

    /// Writes `records` as they are now, and, once it has halted, signs what `governor` says of them.
    pub fn publish_at(&self, directory: &Utf8Path) {
        fs::create_dir_all(directory).unwrap();
        let mut ledger =
            Ledger::create(File::create(directory.join("ledger.jsonl")).unwrap()).unwrap();
        self.records.iter().for_each(|(ms, event)| ledger.append(*ms, event));
        ledger.flush().unwrap();
        if self.governor.halt().is_some() {
            let receipt = receipt::issue(&self.governor, &ledger.seal(), &self.key);
            fs::write(directory.join("receipt.json"), receipt).unwrap();
        }
    }
}

fn tree(id: &str) -> Tree {
    Tree { tree: id.into(), commit: None }
}
