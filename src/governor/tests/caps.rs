//! What a cap lets through.

use super::*;

#[test]
fn a_strict_request_waits_for_others_and_is_refused_only_if_it_cannot_fit() {
    let metering = Some(Metering { mode: Mode::Strict, reserves: false, sigma: None });
    let mut run = Run::step(RunPolicy { metering, ..witnessed(steps("opus"), 150) });
    let next = intent(OPUS, Thread::Main);
    let request = run.request(next.clone());
    assert!(run.governor.must_wait(1, &next));
    run.settle(request, Settlement::Complete(tokens(50).into()));
    assert!(!run.governor.must_wait(1, &next));
    run.exchange(next.clone(), OPUS, Settlement::Complete(tokens(1).into()));
    run.request(next);
    assert_eq!(run.cause(), Some(Cause::ReservationDenied));
}

#[test]
fn requests_in_flight_are_held_against_an_observed_cap() {
    let mut run = Run::step(witnessed(steps("opus"), 600));
    let (next, mut in_flight, mut sent) = (intent(OPUS, Thread::Main), Vec::new(), 0);
    while run.cause().is_none() {
        if run.governor.must_wait(1, &next) {
            let used = Tokens { input: 20, output: 40, ..Tokens::default() };
            run.settle(in_flight.remove(0), Settlement::Complete(used.into()));
        } else {
            in_flight.push(run.request(next.clone()));
            sent += u64::from(run.cause().is_none());
        }
    }
    assert_eq!((sent, run.cause()), (10, Some(Cause::ObservedAllowanceExhausted)));
}

#[test]
fn a_broken_reply_is_held_at_its_estimate_unless_the_cap_is_strict() {
    for (mode, cause) in [(Mode::Observed, None), (Mode::Strict, Some(Cause::ReservationDenied))] {
        let metering = Some(Metering { mode, reserves: false, sigma: None });
        let mut run = Run::step(RunPolicy { metering, ..witnessed(steps("opus"), 100) });
        run.exchange(intent(OPUS, Thread::Main), OPUS, Settlement::Partial(tokens(30).into()));
        run.request(intent(OPUS, Thread::Main));
        assert_eq!(run.cause(), cause, "{mode:?}");
    }
}

#[test]
fn a_step_is_held_to_its_own_cap_in_each_launch() {
    let mut policy = witnessed(steps("opus"), 1000);
    policy.roles[0].usd = Some(Micros(100));
    let mut run = Run::step(policy);
    let answer = Settlement::Complete(tokens(50).into());
    run.exchange(intent(OPUS, Thread::Main), OPUS, answer);
    run.end();
    assert_eq!(run.governor.dollars_left(Some("build")), Some(Micros(100)));
    assert_eq!(run.governor.next_worst_case(Some("build")).cost.ceiling, Some(100));
    run.tell(run.prompt());
    (0..2).for_each(|_| run.exchange(intent(OPUS, Thread::Main), OPUS, answer));
    assert_eq!(run.cause(), None);
    run.request(intent(OPUS, Thread::Main));
    assert_eq!(run.cause(), Some(Cause::ObservedAllowanceExhausted));
}

#[test]
fn a_step_cut_short_with_no_witness_goes_on_if_anything_can_price_it() {
    let mut policy = witnessed(steps("opus"), 100_000);
    policy.witness.clear();
    for (priced, told, booked) in
        [(true, true, Some(1_500 + 1_000 + 500)), (true, false, Some(15_500)), (false, false, None)]
    {
        let prices = if priced { policy.prices.clone() } else { Vec::new() };
        let mut run = Run::step(RunPolicy { prices, ..policy.clone() });
        for used in [500, 1_500].into_iter().filter(|_| told) {
            run.tell(run.tally(&[(OPUS, used)], false));
        }
        run.interrupt(true);
        let cost = run.governor.totals().spend.cost;
        assert_eq!(Some(cost.booked()).filter(|_| !cost.has_unknown_part()), booked);
        assert_eq!(cost.ceiling, None);
        run.tell(Event::Resumed(Box::default()));
        let obstacle = run.governor.obstacle_to_launch(&Launch::Adapter);
        assert_eq!(obstacle.and_then(|it| it.cause), (!priced).then_some(Cause::CostUnknown));
    }
}

#[test]
fn a_strict_request_with_media_is_bounded_by_the_context_window_and_a_search_by_nothing() {
    let metering = Some(Metering { mode: Mode::Strict, reserves: false, sigma: None });
    for (context_window, provider_tools, cause) in [
        (Some(900), false, None),
        (Some(990), false, Some(Cause::ReservationDenied)),
        (None, false, Some(Cause::CostUnknown)),
        (Some(900), true, Some(Cause::CostUnknown)),
    ] {
        let mut policy = RunPolicy { metering, ..witnessed(steps("opus"), 1000) };
        policy.prices[0].price.context_window = context_window;
        let mut run = Run::step(policy);
        run.request(Intent {
            max_input_tokens: None,
            provider_tools,
            ..intent(OPUS, Thread::Main)
        });
        assert_eq!(run.cause(), cause, "{context_window:?} {provider_tools}");
    }
}

#[test]
fn a_reservation_proves_nothing_of_an_unknown_cost_unless_it_was_promised() {
    let metering = Some(Metering { mode: Mode::Observed, reserves: true, sigma: None });
    let mut run = Run::start(RunPolicy { metering, ..adapter() });
    let call = crate::model::ReservedCall {
        id: call_id_prefix("r", 1),
        phase: "build".into(),
        max_microusd: Some(500),
        max_tokens: None,
        model: Some(identity(OPUS)),
    };
    run.tell(Event::Reserved { calls: vec![call], enforced: false, malformed: None });
    run.tell(run.starting(Launch::Adapter));
    run.tell(run.ended());
    assert_eq!(run.report(None, Some(5_000_000)).spend.cost, Amount::between(0, Some(500)));
    assert_eq!(run.governor.proven_ceiling().cost.ceiling, None);
}
