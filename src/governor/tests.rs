//! The governor's rules, driven by events alone.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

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
            format: FORMAT,
            run_id: "r".into(),
            policy,
            ..Start::default()
        })));
        run.tell(Event::IterationStarted { iteration: 1, model_selection: None });
        run
    }

    fn step(policy: RunPolicy) -> Self {
        let mut run = Self::start(policy);
        run.tell(prompt());
        run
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
        self.tell(sighting(model, evidence, thread, None));
    }

    fn request(&mut self, intent: Intent) -> u64 {
        let request = self.governor.next_request();
        self.tell(Event::Requested { request, intent: intent.into() });
        request
    }

    fn exchange(&mut self, intent: Intent, served: &str, settlement: Settlement) {
        let thread = intent.thread;
        let request = self.request(intent);
        self.tell(sighting(served, Evidence::Wire, thread, Some(request)));
        self.tell(Event::Settled { request, settlement });
    }

    fn end(&mut self) -> Call {
        self.tell(ended());
        self.calls().pop().unwrap()
    }

    fn calls(&self) -> Vec<Call> {
        let calls = self.events.iter().filter_map(|event| {
            if let Event::CallEnded(call) = event { Some((**call).clone()) } else { None }
        });
        calls.collect()
    }

    fn cause(&self) -> Option<Cause> {
        self.governor.deciding_fault()?.cause
    }
}

fn prompt() -> Event {
    Event::LaunchStarted(Launch::Prompt(Box::new(PromptLaunch {
        step: "build".into(),
        ..PromptLaunch::default()
    })))
}

fn ended() -> Event {
    Event::launch_ended(0, None)
}

fn sighting(model: &str, evidence: Evidence, thread: Thread, request: Option<u64>) -> Event {
    Event::Observed(Box::new(Sighting {
        model: Name::new(model),
        evidence,
        thread,
        request,
        rerouted: false,
    }))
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

fn tally(models: &[(&str, u64)], complete: bool) -> Event {
    let usage = |&(model, used): &(&str, u64)| ModelUsage {
        searches: 0,
        service: Default::default(),
        model: Some(Name::new(model)),
        tokens: tokens(used),
        estimate: Some(Micros(used)),
    };
    Event::Tallied(Tally { models: models.iter().map(usage).collect(), complete })
}

const OPUS: &str = "claude-opus-5";
const HAIKU: &str = "claude-haiku-5-5";

#[test]
fn a_family_is_pinned_to_the_first_version_seen() {
    let mut run = Run::step(steps("sonnet"));
    run.see("claude-sonnet-5-6", Evidence::Requested, Thread::Main);
    run.see("claude-sonnet-5-6-20261101", Evidence::Tool, Thread::Main);
    assert_eq!(run.cause(), None);
    run.see("claude-sonnet-5-5", Evidence::Tool, Thread::Main);
    assert_eq!(run.cause(), Some(Cause::ModelUsageMismatch));
    assert_eq!(run.end().served.unwrap().raw, "claude-sonnet-5-5");
}

#[test]
fn a_request_alone_is_never_a_match() {
    let mut run = Run::step(steps("opus"));
    run.see(OPUS, Evidence::Requested, Thread::Main);
    let call = run.end();
    assert_eq!((call.verdict, call.served), (Some(Verdict::Unverified), None));
    assert_eq!(call.spend, Spend::UNKNOWN);
}

#[test]
fn a_default_helper_covers_side_calls_only() {
    for (thread, drifts) in [(Thread::Side, false), (Thread::Subagent, true), (Thread::Main, true)]
    {
        let mut run = Run::step(steps("opus"));
        run.see(HAIKU, Evidence::Tool, thread);
        assert_eq!(run.governor.ever_drifted(), drifts, "{thread}");
    }
}

#[test]
fn a_launch_in_which_only_helpers_answered_is_drift() {
    let mut run = Run::step(steps("opus"));
    run.see(OPUS, Evidence::Requested, Thread::Main);
    run.see(HAIKU, Evidence::Tool, Thread::Unattributed);
    assert_eq!(run.end().verdict, Some(Verdict::Drift));
    assert!(run.governor.needs_acknowledgement());
}

#[test]
fn an_address_is_unverified_until_it_is_declared() {
    const ARN: &str = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x";
    let declared = Declared { served: ARN.into(), planned: Name::new(OPUS) };
    for (identities, verdict) in [(vec![], Verdict::Unverified), (vec![declared], Verdict::Match)] {
        let mut run = Run::step(RunPolicy { identities, ..steps(OPUS) });
        run.see(ARN, Evidence::Tool, Thread::Main);
        assert_eq!(run.end().verdict, Some(verdict));
    }
}

#[test]
fn each_model_is_booked_once_at_the_larger_of_wire_and_report() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    run.exchange(intent(OPUS, Thread::Main), OPUS, Settlement::Complete(tokens(50).into()));
    run.exchange(intent(HAIKU, Thread::Side), HAIKU, Settlement::Complete(tokens(5).into()));
    run.tell(tally(&[(OPUS, 20), (HAIKU, 7)], true));
    let call = run.end();
    assert_eq!((call.verdict, call.evidence), (Some(Verdict::Match), Some(Evidence::Wire)));
    assert_eq!(call.spend.cost, Amount::exactly(57));
    assert_eq!(call.helpers["haiku"].tokens, Amount::exactly(7));
    assert_eq!(run.cause(), None);
}

#[test]
fn a_helper_must_be_served_by_the_model_it_asked_for() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    run.exchange(
        intent(HAIKU, Thread::Side),
        "claude-haiku-4-5",
        Settlement::Partial(tokens(1).into()),
    );
    assert_eq!(run.cause(), Some(Cause::ModelUsageMismatch));
}

#[test]
fn another_effort_is_refused_and_one_that_cannot_be_compared_is_unverified() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    let budgeted =
        Intent { effort: Effort::Other("budget_tokens=1".into()), ..intent(OPUS, Thread::Main) };
    run.exchange(budgeted, OPUS, Settlement::Complete(tokens(1).into()));
    let call = run.end();
    assert_eq!(
        (call.verdict, call.effort_verdict),
        (Some(Verdict::Match), Some(Verdict::Unverified))
    );

    run.tell(prompt());
    run.request(Intent { effort: Effort::Level("max".into()), ..intent(OPUS, Thread::Main) });
    assert_eq!(run.cause(), Some(Cause::ModelRequestMismatch));
    assert_eq!(run.end().requests, 0);
}

#[test]
fn a_reply_that_breaks_off_counts_at_its_worst_case() {
    let mut run = Run::step(witnessed(steps("opus"), 100));
    run.exchange(intent(OPUS, Thread::Main), OPUS, Settlement::Partial(tokens(30).into()));
    run.request(intent(OPUS, Thread::Main));
    assert_eq!(run.cause(), Some(Cause::ObservedAllowanceExhausted));
    assert_eq!(run.end().spend.cost, Amount::between(30, Some(100)));
}

#[test]
fn a_strict_request_waits_for_others_and_is_refused_only_if_it_cannot_fit() {
    let metering = Some(Metering { mode: Mode::Strict, reserves: false, sigma: None });
    let mut run = Run::step(RunPolicy { metering, ..witnessed(steps("opus"), 150) });
    let next = intent(OPUS, Thread::Main);
    let request = run.request(next.clone());
    assert!(run.governor.must_wait(&next));
    run.tell(Event::Settled { request, settlement: Settlement::Complete(tokens(50).into()) });
    assert!(!run.governor.must_wait(&next));
    run.exchange(next.clone(), OPUS, Settlement::Complete(tokens(1).into()));
    run.request(next);
    assert_eq!(run.cause(), Some(Cause::ReservationDenied));
}

#[test]
fn usage_that_the_witness_never_saw_is_a_bypass() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    run.see(OPUS, Evidence::Tool, Thread::Main);
    run.tell(tally(&[(OPUS, 20)], true));
    assert_eq!(run.end().spend.cost, Amount::exactly(20));
    assert_eq!(run.cause(), Some(Cause::WitnessBypassed));
}

#[test]
fn an_unknown_cost_under_a_cap_halts() {
    let mut policy = steps("opus");
    policy.limits.microusd = Some(Micros(1000));
    let mut run = Run::step(policy);
    run.tell(tally(&[(OPUS, 20)], false));
    assert_eq!(run.end().spend.cost, Amount::at_least(20));
    assert_eq!(run.cause(), Some(Cause::CostUnknown));
}

#[test]
fn a_ledger_that_leaves_out_a_conclusion_or_changes_one_cannot_be_read() {
    let mut run = Run::step(steps("opus"));
    run.see(HAIKU, Evidence::Tool, Thread::Main);
    run.end();
    let fold = |events: &[Event]| {
        let mut governor = Governor::default();
        events.iter().try_for_each(|event| governor.apply(0, event))
    };
    assert_eq!(fold(&run.events), Ok(()));

    let mut silent = run.events.clone();
    silent.retain(|event| !matches!(event, Event::Fault(_)));
    assert!(fold(&silent).is_err());

    let Some(Event::CallEnded(call)) = run.events.last_mut() else {
        panic!("a launch ends with its call")
    };
    call.verdict = Some(Verdict::Match);
    assert!(fold(&run.events).is_err());
}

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

/// Something that could happen next, whether or not it makes sense.
#[derive(Clone, Debug)]
enum Move {
    Iterate,
    Launch,
    Exchange { swapped: bool, used: u64, complete: bool },
    Report { swapped: bool, used: u64, valid: bool },
    End,
    Check(bool),
    Judge,
    Halt,
    Resume,
    Acknowledge,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let (rarely, mostly) = (|| prop::bool::weighted(0.1), || prop::bool::weighted(0.8));
    let any_move = prop_oneof![
        Just(Move::Iterate),
        Just(Move::Launch),
        (rarely(), 0..100u64, mostly()).prop_map(|(swapped, used, complete)| Move::Exchange {
            swapped,
            used,
            complete
        }),
        (rarely(), 0..100u64, mostly()).prop_map(|(swapped, used, valid)| Move::Report {
            swapped,
            used,
            valid
        }),
        Just(Move::End),
        mostly().prop_map(Move::Check),
        Just(Move::Judge),
        Just(Move::Halt),
        Just(Move::Resume),
        Just(Move::Acknowledge),
    ];
    prop::collection::vec(any_move, 0..150)
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn nothing_books_less_than_was_reported_or_succeeds_past_a_drift(moves in moves(), by_steps: bool) {
        let policy = if by_steps { steps(OPUS) } else { adapter() };
        let mut run = Run::start(witnessed(policy, u64::MAX));
        // What earlier launches were said to cost, and what the wire and the report say of this one.
        let (mut earlier, mut wire, mut report, mut drifting) = (0, 0, 0, false);
        for next in moves {
            let name = |swapped| if swapped { "claude-opus-4" } else { OPUS };
            match next {
                Move::Iterate => _ = run.offer(Event::IterationStarted { iteration: run.governor.next_iteration(), model_selection: None }),
                Move::Launch => {
                    if run.offer(if by_steps { prompt() } else { Event::LaunchStarted(Launch::Adapter) }).is_ok() {
                        prop_assert!(!drifting, "work started past a drift");
                        (earlier, wire, report) = (earlier + u64::max(wire, report), 0, 0);
                    }
                }
                Move::Exchange { swapped, used, complete } => {
                    if run.governor.pending().is_some_and(|launch| !launch.ended) && !run.governor.is_halting() {
                        let settlement = if complete { Settlement::Complete } else { Settlement::Partial };
                        run.exchange(intent(OPUS, Thread::Main), name(swapped), settlement(tokens(used).into()));
                        (wire, drifting) = (wire + used, swapped);
                    }
                }
                Move::Report { used, valid, .. } if by_steps => {
                    if run.offer(tally(&[(OPUS, used)], valid)).is_ok() {
                        report = used;
                    }
                }
                Move::Report { swapped, used, valid } => {
                    let call = UsedCall {
                        id: if valid { run.governor.prefix() } else { "elsewhere".into() },
                        phase: "build".into(),
                        status: Some(CallStatus::Actual),
                        microusd: Some(used.cast_signed()),
                        tokens: Some(used.cast_signed()),
                        model: Some(identity(name(swapped))),
                    };
                    if run.offer(Event::UsageReported { calls: vec![call], malformed: None }).is_ok() {
                        (report, drifting) = (report.max(used), drifting || swapped);
                    }
                }
                Move::End => _ = run.offer(ended()),
                Move::Check(passes) => _ = run.offer(Event::Checked(Check { exit: i32::from(!passes), ..Check::default() })),
                Move::Judge => _ = run.governor.attempt().map(|attempt| run.offer(Event::IterationEnded(attempt))),
                Move::Halt => {
                    if let Some(halt) = run.governor.conclusion(Timestamp::UNIX_EPOCH, None) {
                        prop_assert!(!drifting || halt.reason == Reason::ModelDriftDetected, "{halt:?} hides a drift");
                        _ = run.offer(Event::Halted(halt.into()));
                    }
                }
                Move::Resume => _ = run.offer(Event::Resumed(Box::default())),
                Move::Acknowledge => drifting &= run.offer(Event::Acknowledged(Box::default())).is_err(),
            }
            let booked = run.governor.totals().spend.cost.known;
            prop_assert!(booked >= earlier + wire.max(report), "{booked} is booked of {earlier} + max({wire}, {report})");
        }
        let mut reader = Governor::default();
        prop_assert_eq!(run.events.iter().try_for_each(|event| reader.apply(0, event)), Ok(()));
        prop_assert_eq!(reader.totals(), run.governor.totals());
    }
}
