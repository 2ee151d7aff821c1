//! What a reader demands of a ledger.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

fn fold(events: &[Event]) -> Result<Governor, InconsistencyError> {
    let mut governor = Governor::default();
    events.iter().try_for_each(|event| governor.apply(0, event)).map(|()| governor)
}

/// The same records, from a release with other rules for booking.
fn under_other_rules(mut events: Vec<Event>, edit: impl Fn(&mut Call)) -> Vec<Event> {
    for event in &mut events {
        match event {
            Event::RunStarted(start) => start.conventions.booking += 1,
            Event::CallEnded(call) => edit(call),
            _ => {}
        }
    }
    events
}

#[test]
fn a_booking_under_other_rules_stands_but_proves_only_what_its_facts_bound() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    run.exchange(intent(OPUS, Thread::Main), OPUS, Settlement::Complete(tokens(50).into()));
    run.end();
    let governor =
        fold(&under_other_rules(run.events, |call| call.spend = Spend::default())).unwrap();
    assert_eq!(governor.totals().spend.cost, Amount::exactly(0));
    assert_eq!(governor.proven_ceiling().cost.ceiling, Some(50));
}

#[test]
fn a_match_under_other_rules_must_still_follow_from_its_facts() {
    for (seen, evidence, claimed, follows) in [
        (OPUS, Evidence::Tool, Evidence::Tool, true),
        (OPUS, Evidence::Tool, Evidence::Wire, false),
        (OPUS, Evidence::Requested, Evidence::Requested, false),
        (HAIKU, Evidence::Tool, Evidence::Tool, false),
    ] {
        let mut run = Run::step(steps("opus"));
        run.see(seen, evidence, Thread::Main);
        run.end();
        let claim =
            |call: &mut Call| (call.verdict, call.evidence) = (Some(Verdict::Match), Some(claimed));
        assert_eq!(
            fold(&under_other_rules(run.events, claim)).is_ok(),
            follows,
            "{seen} {claimed}"
        );
    }
}

#[test]
fn a_refused_request_is_not_laid_on_a_role_whose_reply_is_in_flight() {
    let mut policy = witnessed(adapter(), 1000);
    let (name, model) = ("review".into(), Some(Name::new(HAIKU)));
    policy.roles.push(Role { name, model, ..policy.roles[0].clone() });
    let mut run = Run::start(policy);
    run.tell(run.starting(Launch::Adapter));
    let request = run.request(intent(OPUS, Thread::Main));
    run.tell(run.sighting(OPUS, Evidence::Wire, Thread::Main, Some(request)));
    run.request(intent("claude-sonnet-5", Thread::Main));
    run.tell(run.ended());
    assert_eq!(run.report(Some(1), Some(1)).verdict, Some(Verdict::Match));
    assert!(run.governor.ever_drifted());
}

#[test]
fn an_unknown_cost_under_other_rules_is_held_of_an_allowance_at_the_list_price_and_never_at_0() {
    let mut run = Run::start(steps(OPUS));
    for _ in 0..2 {
        run.tell(run.prompt());
        let usage = ModelUsage { tokens: tokens(70), ..ModelUsage::default() };
        let tally = Tally { models: vec![usage], complete: true };
        run.tell(Event::Tallied { launch: run.launch(), tally });
        run.end();
    }
    let mut governor = fold(&under_other_rules(run.events, |_| ())).unwrap();
    assert_eq!(governor.last_booked().cost.ceiling, None);
    assert_eq!(governor.unlisted_models(&Event::Resumed(Box::default())).len(), 1);

    let price = witnessed(steps(OPUS), 0).prices[0].price;
    let listed = crate::model::ListPrice { price, ..Default::default() }.into();
    governor.apply(0, &Event::PriceListed { model: OPUS.into(), listed }).unwrap();
    assert_eq!(governor.last_booked().cost.ceiling, Some(70));
}

#[test]
fn a_resume_after_a_crash_tries_again_what_could_not_be_measured_and_keeps_what_was_found() {
    for (cause, stands) in [(Cause::WorkspaceUnreadable, false), (Cause::ReadOnlyDirty, true)] {
        let mut run = Run::start(steps("opus"));
        run.tell(Event::Fault(Fault::new(Reason::ObjectiveUnverified, cause, "").into()));
        let trusted = Some(Span { first: 0, last: 2 });
        run.tell(Event::Resumed(Resumption { trusted, ..Resumption::default() }.into()));
        assert_eq!(run.governor.is_halting(), stands, "{cause}");
    }
}

#[test]
fn a_ledger_that_leaves_out_a_conclusion_or_changes_one_cannot_be_read() {
    let mut run = Run::step(steps("opus"));
    run.see(HAIKU, Evidence::Tool, Thread::Main);
    run.end();
    assert!(fold(&run.events).is_ok());

    let mut silent = run.events.clone();
    silent.retain(|event| !matches!(event, Event::Fault(_)));
    assert!(fold(&silent).is_err());

    let Some(Event::CallEnded(call)) = run.events.last_mut() else {
        panic!("a launch ends with its call")
    };
    call.verdict = Some(Verdict::Match);
    assert!(fold(&run.events).is_err());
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
                    if run.governor.pending().is_none() && run.offer(if by_steps { run.prompt() } else { run.starting(Launch::Adapter) }).is_ok() {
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
                    if run.offer(run.tally(&[(OPUS, used)], valid)).is_ok() {
                        report = used;
                    }
                }
                Move::Report { swapped, used, valid } => {
                    let call = UsedCall {
                        id: if valid { call_id_prefix("r", run.governor.iteration()) } else { "elsewhere".into() },
                        phase: "build".into(),
                        status: Some(CallStatus::Actual),
                        microusd: Some(used.cast_signed()),
                        tokens: Some(used.cast_signed()),
                        model: Some(identity(name(swapped))),
                    };
                    if run.offer(Event::UsageReported { launch: run.launch(), calls: vec![call], malformed: None }).is_ok() {
                        (report, drifting) = (report.max(used), drifting || swapped);
                    }
                }
                Move::End => _ = run.offer(run.ended()),
                Move::Check(passes) => _ = run.offer(Event::Checked(Check { exit: i32::from(!passes), ..Check::default() })),
                Move::Judge => _ = run.governor.attempt().map(|attempt| run.offer(Event::IterationEnded(attempt))),
                Move::Halt => {
                    if let Some(halt) = run.governor.conclusion(jiff::Timestamp::UNIX_EPOCH, None) {
                        prop_assert!(!drifting || halt.reason == Reason::ModelDriftDetected, "{halt:?} hides a drift");
                        _ = run.offer(Event::Halted(halt.into()));
                    }
                }
                Move::Resume => _ = run.offer(Event::Resumed(Box::default())),
                Move::Acknowledge => drifting &= run.offer(Event::Acknowledged(Box::default())).is_err(),
            }
            let booked = run.governor.totals().spend.cost.booked();
            prop_assert!(booked >= earlier + wire.max(report), "{booked} is booked of {earlier} + max({wire}, {report})");
        }
        let mut reader = Governor::default();
        prop_assert_eq!(run.events.iter().try_for_each(|event| reader.apply(0, event)), Ok(()));
        prop_assert_eq!(reader.totals(), run.governor.totals());
    }
}

#[test]
fn other_rules_are_no_way_to_hide_a_call_that_shows_no_model() {
    let mut run = Run::step(steps("opus"));
    run.end();
    let kept = fold(&under_other_rules(run.events.clone(), |_| ())).unwrap();
    assert!(kept.has_foreign_bookings());
    assert!(fold(&under_other_rules(run.events, |call| call.verdict = None)).is_err());
}
