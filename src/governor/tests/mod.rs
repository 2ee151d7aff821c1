//! The governor's rules, driven by events alone.

mod booking;
mod caps;
mod ledgers;
mod models;

use super::*;
use crate::{
    gate::{Effort, Intent, ModelUsage, Settlement, Sighting, Tally},
    model::{
        CallStatus, Evidence, Identity, Micros, Name, Price, Rates, Thread, Tokens, Tool, UsedCall,
        Verdict, WireFormat,
    },
    plan::{Declared, Helpers, Limits, Metering, Priced, Role, RunPolicy, WorkKind},
};

/// A governor, and the ledger that it would have written.
struct Run {
    governor: Governor,
    events: Vec<Event>,
}

impl Run {
    fn start(policy: RunPolicy) -> Self {
        let mut run = Self { governor: Governor::default(), events: Vec::new() };
        run.tell(Event::RunStarted(Box::new(Start {
            run_id: "r".into(),
            policy,
            ..Start::default()
        })));
        run.tell(Event::IterationStarted { iteration: 1, model_selection: None });
        run
    }

    fn step(policy: RunPolicy) -> Self {
        let mut run = Self::start(policy);
        run.tell(run.prompt());
        run
    }

    /// The launch that started last.
    fn launch(&self) -> LaunchId {
        self.governor.launches()
    }

    fn starting(&self, kind: Launch) -> Event {
        Event::LaunchStarted { launch: self.launch() + 1, kind }
    }

    fn prompt(&self) -> Event {
        let step = "build".into();
        self.starting(Launch::Prompt(Box::new(PromptLaunch { step, ..PromptLaunch::default() })))
    }

    fn ended(&self) -> Event {
        Event::launch_ended(self.launch(), 0, None)
    }

    fn sighting(
        &self,
        model: &str,
        evidence: Evidence,
        thread: Thread,
        request: Option<u64>,
    ) -> Event {
        let sighting =
            Sighting { model: Name::new(model), evidence, thread, request, rerouted: false };
        Event::Observed { launch: self.launch(), sighting: sighting.into() }
    }

    /// A tool's account, in which each token costs one micro-dollar.
    fn tally(&self, models: &[(&str, u64)], complete: bool) -> Event {
        let usage = |&(model, used): &(&str, u64)| ModelUsage {
            model: Some(Name::new(model)),
            tokens: tokens(used),
            estimate: Some(Micros(used)),
            ..ModelUsage::default()
        };
        let tally = Tally { models: models.iter().map(usage).collect(), complete };
        Event::Tallied { launch: self.launch(), tally }
    }

    fn settle(&mut self, request: u64, settlement: Settlement) {
        self.tell(Event::Settled { launch: self.launch(), request, settlement });
    }

    fn tell(&mut self, fact: Event) {
        self.offer(fact).unwrap();
    }

    /// Leaves the run as it was if the fact is impossible.
    fn offer(&mut self, fact: Event) -> Result<(), InconsistencyError> {
        let mut next = self.governor.clone();
        self.events.extend(next.decide(0, fact)?);
        self.governor = next;
        Ok(())
    }

    fn see(&mut self, model: &str, evidence: Evidence, thread: Thread) {
        self.tell(self.sighting(model, evidence, thread, None));
    }

    fn request(&mut self, intent: Intent) -> u64 {
        let request = self.governor.next_request();
        self.tell(Event::Requested { launch: self.launch(), request, intent: intent.into() });
        request
    }

    fn exchange(&mut self, intent: Intent, served: &str, settlement: Settlement) {
        let thread = intent.thread;
        let request = self.request(intent);
        self.tell(self.sighting(served, Evidence::Wire, thread, Some(request)));
        self.settle(request, settlement);
    }

    fn end(&mut self) -> Call {
        self.tell(self.ended());
        self.calls().pop().unwrap()
    }

    fn calls(&self) -> Vec<Call> {
        let calls = self.events.iter().filter_map(|event| {
            if let Event::CallEnded(call) = event { Some((**call).clone()) } else { None }
        });
        calls.collect()
    }

    /// Ends an adapter's launch with one call, at `microusd` or else at an unknown cost.
    fn report(&mut self, microusd: Option<i64>, tokens: Option<i64>) -> Call {
        let call = UsedCall {
            id: call_id_prefix("r", 1),
            phase: "build".into(),
            status: Some(if microusd.is_some() { CallStatus::Actual } else { CallStatus::Unknown }),
            microusd,
            tokens,
            model: Some(identity(OPUS)),
        };
        self.tell(Event::UsageReported {
            launch: self.launch(),
            calls: vec![call],
            malformed: None,
        });
        self.calls().pop().unwrap()
    }

    /// Stops the launch as a signal would.
    fn interrupt(&mut self, unchanged: bool) {
        let (launch, cause) = (self.launch(), Some(Cause::Cancelled));
        self.tell(Event::Fault(Fault::new(Reason::ExecutionFailure, cause, "").into()));
        self.tell(Event::LaunchEnded {
            launch,
            exit: -1,
            cause,
            unchanged,
            tool_version: None,
            step: None,
        });
    }

    fn cause(&self) -> Option<Cause> {
        self.governor.deciding_fault()?.cause
    }
}

fn steps(model: &str) -> RunPolicy {
    let role = Role {
        name: "build".into(),
        model: Some(Name::new(model)),
        effort: Some("high".into()),
        claimed: true,
        helpers: Helpers { models: vec![Name::new("haiku")], declared: false },
        tool: Some(Tool::Claude),
        ..Role::default()
    };
    RunPolicy {
        work: WorkKind::Steps,
        checked: true,
        roles: vec![role],
        limits: Limits { iterations: 50, ..Limits::default() },
        metering: Some(Metering { mode: Mode::Observed, reserves: false, sigma: None }),
        ..RunPolicy::default()
    }
}

/// A token costs one micro-dollar.
fn witnessed(mut policy: RunPolicy, cap: u64) -> RunPolicy {
    let price = Price {
        rates: Rates { input: Micros(1_000_000), output: Micros(1_000_000), ..Rates::default() },
        ..Price::default()
    };
    policy.prices = ["opus", "haiku"].map(|model| Priced { model: Name::new(model), price }).into();
    policy.witness.insert(WireFormat::Anthropic, "https://upstream.invalid".into());
    policy.limits.microusd = Some(Micros(cap));
    policy
}

fn intent(model: &str, thread: Thread) -> Intent {
    Intent {
        format: WireFormat::Anthropic,
        model: Name::new(model),
        effort: Effort::Level("high".into()),
        thread,
        max_input_tokens: Some(60),
        max_output_tokens: Some(40),
        ..Intent::new(WireFormat::Anthropic, Name::new(model))
    }
}

fn tokens(input: u64) -> Tokens {
    Tokens { input, ..Tokens::default() }
}

const OPUS: &str = "claude-opus-5";
const HAIKU: &str = "claude-haiku-5-5";

fn identity(model: &str) -> Identity {
    Identity { provider: "p".into(), model_id: model.into(), ..Identity::default() }
}

fn adapter() -> RunPolicy {
    let role = Role {
        effort: None,
        identity: Some(identity(OPUS)),
        tool: None,
        helpers: Helpers::default(),
        ..steps(OPUS).roles.remove(0)
    };
    RunPolicy { work: WorkKind::Adapter, roles: vec![role], ..steps(OPUS) }
}
