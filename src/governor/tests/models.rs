//! Which model did the work, and whether the witness can say so.

use super::*;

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

    run.tell(run.prompt());
    run.request(Intent { effort: Effort::Level("max".into()), ..intent(OPUS, Thread::Main) });
    assert_eq!(run.cause(), Some(Cause::ModelRequestMismatch));
    assert_eq!(run.end().requests, 0);
}

#[test]
fn a_call_is_only_as_well_shown_as_its_weakest_reply() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    for evidence in [Evidence::Wire, Evidence::Gateway, Evidence::Wire] {
        let request = run.request(intent(OPUS, Thread::Main));
        run.tell(run.sighting(OPUS, evidence, Thread::Main, Some(request)));
        run.settle(request, Settlement::Complete(tokens(1).into()));
    }
    assert_eq!(run.end().evidence, Some(Evidence::Gateway));
}

#[test]
fn a_gateway_under_a_plan_that_requires_the_wire_stops_at_its_first_reply() {
    let require_evidence = Some(Evidence::Wire);
    let mut run = Run::step(RunPolicy { require_evidence, ..witnessed(steps("opus"), 1000) });
    let request = run.request(intent(OPUS, Thread::Main));
    run.tell(run.sighting(OPUS, Evidence::Gateway, Thread::Main, Some(request)));
    run.tell(run.sighting(OPUS, Evidence::Wire, Thread::Main, Some(request)));
    run.settle(request, Settlement::Complete(tokens(1).into()));
    assert_eq!(run.cause(), None, "this gateway passes on the model's own name too");
    let request = run.request(intent(OPUS, Thread::Main));
    run.tell(run.sighting(OPUS, Evidence::Gateway, Thread::Main, Some(request)));
    run.settle(request, Settlement::Complete(tokens(1).into()));
    assert_eq!(run.cause(), Some(Cause::EvidenceMissing));
}

#[test]
fn one_bypass_rule_serves_steps_and_adapters() {
    use {Cause::*, Verdict::*};
    let answer = Some(Settlement::Complete(tokens(20).into()));
    let refusal = Some(Settlement::Rejected(429));
    // What the wire saw, the tokens reported, and how the launch ended: `Some(unchanged)` is a signal.
    for (wire, reported, signal, cause, verdict, on_wire) in [
        (answer, 20, None, None, Some(Match), true),
        (answer, 900_000, None, None, Some(Match), false),
        (None, 20, None, Some(WitnessBypassed), Some(Unverified), false),
        (None, 0, None, Some(WitnessBypassed), Some(Unverified), false),
        (refusal, 900_000, None, Some(WitnessBypassed), Some(Unverified), false),
        (refusal, 0, Some(false), Some(Cancelled), None, false),
        (None, 0, Some(true), Some(Cancelled), None, false),
    ] {
        for by_steps in [true, false] {
            let mut run =
                Run::start(witnessed(if by_steps { steps(OPUS) } else { adapter() }, u64::MAX));
            run.tell(if by_steps { run.prompt() } else { run.starting(Launch::Adapter) });
            match wire {
                Some(settlement) if wire == answer => {
                    run.exchange(intent(OPUS, Thread::Main), OPUS, settlement)
                }
                Some(settlement) => {
                    let request = run.request(intent(OPUS, Thread::Main));
                    run.settle(request, settlement);
                }
                None => {}
            }
            if by_steps && wire == answer {
                run.see(OPUS, Evidence::Tool, Thread::Main);
            }
            if by_steps {
                run.tell(run.tally(&[(OPUS, reported)], true));
            }
            match signal {
                Some(unchanged) => run.interrupt(unchanged),
                None => run.tell(run.ended()),
            }
            if !by_steps {
                run.report(None, Some(reported.cast_signed()));
            }
            let call = run.calls().pop().unwrap();
            assert_eq!(
                (run.cause(), call.verdict, call.evidence == Some(Evidence::Wire)),
                (cause, verdict, on_wire),
                "{wire:?}, {reported} tokens, {signal:?}, steps: {by_steps}"
            );
        }
    }
}

#[test]
fn a_step_stopped_before_any_answer_halts_for_its_own_cause_after_a_signal_or_a_crash() {
    for (crashed, unchanged) in [(false, false), (false, true), (true, false), (true, true)] {
        let require_evidence = Some(Evidence::Tool);
        let mut run = Run::step(RunPolicy { require_evidence, ..steps("opus") });
        if crashed {
            let (exit, cause) = (-1, Some(Cause::Interrupted));
            run.tell(Event::LaunchEnded {
                launch: 1,
                exit,
                cause,
                unchanged,
                tool_version: None,
                step: None,
            });
        } else {
            run.interrupt(unchanged);
        }
        assert!(!run.governor.needs_acknowledgement());
        assert_eq!(run.calls()[0].verdict, (!unchanged).then_some(Verdict::Unverified));
    }
}
