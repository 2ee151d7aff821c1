//! What is booked: by the wire's outcome, the report, the price and the mode.

use super::*;
use crate::model::{ListPrice, LongContext, Service, Usage};

/// Input costs one micro-dollar a token, and output two.
const RATES: Rates = Rates {
    input: Micros(1_000_000),
    cached_input: Some(Micros(100_000)),
    cache_write: None,
    cache_write_1h: None,
    output: Micros(2_000_000),
};

/// 300 bytes are estimated at 100 tokens. At worst the request costs 500.
fn request() -> Intent {
    let bounds = Intent {
        max_input_tokens: Some(300),
        max_output_tokens: Some(100),
        ..intent(OPUS, Thread::Main)
    };
    Intent { text_bytes: 300, ..bounds }
}

fn used(input: u64, output: u64) -> Tokens {
    Tokens { input, output, ..Tokens::default() }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wire {
    /// 100 tokens in and 50 out, for 200.
    Whole,
    /// It counted 100 in, and broke off after 20 tokens' worth of text.
    Broken,
    /// The same text, and no usage.
    Silent,
    /// A whole reply, after a broken one.
    Retried,
    Rejected,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Report {
    Nothing,
    /// The tool's totals for the whole reply, with this figure; 0 is none.
    Tool(u64),
    /// The same with 300 more tokens in.
    ToolMore(u64),
    /// An adapter's call of 150 tokens, at this cost.
    Stated(i64),
    /// An adapter's call of this many tokens, at an unknown cost.
    Unknown(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pricing {
    Declared,
    ListOnItsHost,
    ListElsewhere,
    Unpriced,
}

fn start(pricing: Pricing, mode: Mode, by_adapter: bool, declared: Price, listed: Price) -> Run {
    let metering = Some(Metering { mode, reserves: false, sigma: None });
    let mut policy = witnessed(if by_adapter { adapter() } else { steps(OPUS) }, 1_000_000);
    let price =
        (pricing == Pricing::Declared).then(|| Priced { model: Name::new(OPUS), price: declared });
    (policy.metering, policy.prices) = (metering, price.into_iter().collect());
    let mut run = Run::start(policy);
    if pricing != Pricing::Unpriced {
        let host =
            if pricing == Pricing::ListOnItsHost { "upstream.invalid" } else { "maker.invalid" };
        let listed = ListPrice {
            hosts: vec![host.into()],
            exact: true,
            price: listed,
            ..ListPrice::default()
        };
        run.tell(Event::PriceListed { model: OPUS.into(), listed: listed.into() });
    }
    run.tell(if by_adapter { run.starting(Launch::Adapter) } else { run.prompt() });
    run
}

fn book(wire: Wire, report: Report, pricing: Pricing, mode: Mode) -> (Run, Amount) {
    let by_adapter = matches!(report, Report::Stated(_) | Report::Unknown(_));
    let price = Price { rates: RATES, ..Price::default() };
    let mut run = start(pricing, mode, by_adapter, price, price);
    let whole = Settlement::Complete(used(100, 50).into());
    let cut = |input| Settlement::Partial(Usage { output_bytes: 60, ..used(input, 0).into() });
    let settlements = match wire {
        Wire::Whole => vec![whole],
        Wire::Broken => vec![cut(100)],
        Wire::Silent => vec![cut(0)],
        Wire::Retried => vec![cut(100), whole],
        Wire::Rejected => vec![Settlement::Rejected(529)],
        Wire::Failed => vec![Settlement::Failed(Usage::NONE)],
    };
    for settlement in settlements {
        let number = run.request(request());
        if run.governor.is_halting() {
            break;
        } else if !matches!(wire, Wire::Rejected | Wire::Failed) {
            run.tell(run.sighting(OPUS, Evidence::Wire, Thread::Main, Some(number)));
        }
        run.settle(number, settlement);
    }
    if let Report::Tool(figure) | Report::ToolMore(figure) = report {
        let input = if matches!(report, Report::Tool(_)) { 100 } else { 400 };
        let usage = ModelUsage {
            tokens: used(input, 50),
            estimate: Some(Micros(figure)),
            ..ModelUsage::default()
        };
        run.tell(Event::Tallied {
            launch: 1,
            tally: Tally { models: vec![usage], complete: true },
        });
    }
    run.tell(run.ended());
    let call = match report {
        Report::Stated(cost) => run.report(Some(cost), Some(150)),
        Report::Unknown(tokens) => run.report(None, Some(tokens)),
        _ => run.calls().pop().unwrap(),
    };
    (run, call.spend.cost)
}

#[test]
fn each_outcome_is_booked_as_the_manual_says() {
    use {Pricing::*, Report::*, Wire::*};
    let (count, about) = (Amount::exactly, Amount::about);
    for (wire, report, pricing, expected) in [
        (Whole, Nothing, Declared, count(200)),
        (Whole, Nothing, ListOnItsHost, count(200)),
        (Whole, Nothing, ListElsewhere, about(0, 200, None)),
        (Whole, Nothing, Unpriced, Amount::UNKNOWN),
        (Rejected, Nothing, Unpriced, count(0)),
        (Failed, Nothing, Declared, count(0)),
        (Broken, Nothing, Declared, about(100, 140, Some(500))),
        (Broken, Nothing, ListElsewhere, about(0, 140, None)),
        (Silent, Nothing, Declared, about(0, 140, Some(500))),
        (Retried, Nothing, Declared, about(300, 340, Some(700))),
        // `prices` wins, then the tool's figure, and the list covers the rest.
        (Whole, Tool(260), Declared, count(200)),
        (Whole, Tool(260), ListElsewhere, about(0, 260, None)),
        (Whole, Tool(150), ListElsewhere, about(0, 150, None)),
        (Whole, Tool(260), Unpriced, about(0, 260, None)),
        (Whole, Tool(0), ListElsewhere, about(0, 200, None)),
        (Retried, Tool(260), ListElsewhere, about(0, 260 + 140, None)),
        (Retried, Tool(300), Unpriced, about(0, 300 + 240, None)),
        // No estimate lowers what the maker's own host has counted.
        (Whole, Tool(150), ListOnItsHost, count(200)),
        (Whole, Tool(260), ListOnItsHost, about(200, 260, Some(260))),
        (Whole, Stated(150), Declared, count(200)),
        (Whole, Stated(260), Declared, count(260)),
        (Whole, Stated(150), ListOnItsHost, count(150)),
        (Retried, Stated(300), Unpriced, about(300, 300 + 240, None)),
        (Whole, Unknown(150), Declared, count(200)),
        // The wire never makes exact what it did not see.
        (Whole, ToolMore(0), Declared, about(200, 500, Some(500))),
        (Whole, Unknown(1_150), Declared, about(200, 1_200, Some(2_200))),
        (Whole, Unknown(1_150), Unpriced, Amount::UNKNOWN),
        (Rejected, Unknown(1_000), Declared, about(0, 1_000, Some(2_000))),
    ] {
        let (_, booked) = book(wire, report, pricing, Mode::Observed);
        assert_eq!(booked, expected, "{wire:?}, {report:?}, {pricing:?}");
    }
}

#[test]
fn every_combination_keeps_the_rules_of_its_mode() {
    use {Pricing::*, Report::*, Wire::*};
    for wire in [Whole, Broken, Silent, Retried] {
        for report in
            [Nothing, Tool(0), Tool(260), ToolMore(0), ToolMore(560), Stated(260), Unknown(1_150)]
        {
            for pricing in [Declared, ListOnItsHost, ListElsewhere, Unpriced] {
                let case = format!("{wire:?}, {report:?}, {pricing:?}");
                let (run, cost) = book(wire, report, pricing, Mode::Observed);
                let has_figure = matches!(report, Tool(1..) | ToolMore(1..) | Stated(_));
                let estimable = pricing != Unpriced || has_figure;
                assert_eq!(run.cause(), (!estimable).then_some(Cause::CostUnknown), "{case}");
                assert!(!estimable || cost.booked() >= 140, "{case}: {cost:?}");
                let firm = matches!(pricing, Declared | ListOnItsHost);
                let counted = matches!(report, Stated(_)) || firm && wire == Whole;
                assert!(counted || cost.exact().is_none(), "{case}: {cost:?} is no count");

                if !matches!(report, Unknown(_)) {
                    let (run, cost) = book(wire, report, pricing, Mode::Strict);
                    let refused = run.governor.has_fault(Cause::CostUnknown);
                    assert_eq!(refused, !firm, "{case}, strict");
                    assert!(
                        !firm || cost.ceiling.is_some() || matches!(report, Stated(_)),
                        "{case}: {cost:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_reply_is_booked_at_the_rates_that_it_names() {
    let scaled = |times: u64| Rates {
        input: Micros(times * 1_000_000),
        output: Micros(times * 2_000_000),
        ..RATES
    };
    let full = Price {
        rates: Rates {
            cache_write: Some(Micros(1_250_000)),
            cache_write_1h: Some(Micros(3_000_000)),
            ..RATES
        },
        long_context: Some(LongContext { above: 200, rates: scaled(4) }),
        fast: Some(scaled(5)),
        priority: Some(scaled(3)),
        search: Some(Micros(7_000)),
        ..Price::default()
    };
    let plain = Price { rates: RATES, ..Price::default() };
    let input = |count| Usage::from(tokens(count));
    // The cost with the rate declared or listed, and with the rate that providers usually charge.
    for (usage, cost, usual) in [
        (Tokens { cache_write: 100, ..Tokens::default() }.into(), 125, 125),
        (Tokens { cache_write_1h: 100, ..Tokens::default() }.into(), 300, 200),
        (Usage { service: Service::Fast, ..input(100) }, 500, 600),
        (Usage { service: Service::Priority, ..input(100) }, 300, 200),
        (Usage { searches: 2, ..Usage::NONE }, 14, 20_000),
        (input(201), 804, 201),
    ] {
        let booked = |declared, listed| {
            let mut run = start(Pricing::Declared, Mode::Observed, false, declared, listed);
            run.exchange(request(), OPUS, Settlement::Complete(usage));
            run.end().spend.cost
        };
        assert_eq!(booked(full, plain), Amount::exactly(cost), "{usage:?}");
        let by_ratio = booked(plain, full);
        assert_eq!((by_ratio.known, by_ratio.estimated), (0, cost), "{usage:?}");
        assert_eq!(booked(plain, plain).booked(), usual, "{usage:?}");
    }
}

#[test]
fn a_silent_reply_is_estimated_with_the_caching_of_the_one_before() {
    let price = Price {
        rates: Rates { cache_write: Some(Micros(2_000_000)), ..RATES },
        ..Price::default()
    };
    let mut run = start(Pricing::Declared, Mode::Observed, false, price, price);
    run.exchange(
        request(),
        OPUS,
        Settlement::Complete(Tokens { cache_write: 80, ..Tokens::default() }.into()),
    );
    run.exchange(Intent { text_bytes: 330, ..request() }, OPUS, Settlement::Partial(Usage::NONE));
    let Spend { tokens, cost } = run.end().spend;
    assert_eq!((tokens.known, tokens.estimated), (80, 80 + 10));
    assert_eq!((cost.known, cost.estimated), (160, 8 + 20));
}

#[test]
fn only_a_second_reply_shows_that_a_provider_does_not_cache() {
    let price = Price { rates: RATES, ..Price::default() };
    for (replies, estimate) in [(1, 1_000 + 300), (2, 4_000)] {
        let mut run = start(Pricing::Declared, Mode::Observed, false, price, price);
        let large = || Intent { max_input_tokens: None, text_bytes: 12_000, ..request() };
        for _ in 0..replies {
            run.exchange(large(), OPUS, Settlement::Complete(used(4_000, 0).into()));
        }
        run.exchange(large(), OPUS, Settlement::Partial(Usage::NONE));
        assert_eq!(run.end().spend.cost.estimated, estimate);
    }
}

#[test]
fn a_tools_own_guess_at_a_broken_reply_is_no_count() {
    let price = Price { rates: RATES, ..Price::default() };
    let mut run = start(Pricing::Declared, Mode::Observed, false, price, price);
    let cut = Usage { output_bytes: 60, ..used(100, 0).into() };
    run.exchange(request(), OPUS, Settlement::Partial(cut));
    run.tell(run.tally(&[(OPUS, 125)], true));
    let tokens = run.end().spend.tokens;
    assert_eq!((tokens.known, tokens.estimated), (100, 25));
}

#[test]
fn a_helper_is_booked_apart_from_the_model_that_it_helps() {
    let mut run = Run::step(witnessed(steps("opus"), 1000));
    run.exchange(intent(OPUS, Thread::Main), OPUS, Settlement::Complete(tokens(50).into()));
    run.exchange(intent(HAIKU, Thread::Side), HAIKU, Settlement::Complete(tokens(5).into()));
    run.tell(run.tally(&[(OPUS, 20), (HAIKU, 7)], true));
    let call = run.end();
    assert_eq!((call.verdict, call.evidence), (Some(Verdict::Match), Some(Evidence::Wire)));
    assert_eq!(call.spend.cost, Amount::about(55, 57, Some(57)));
    assert_eq!(call.helpers["haiku"].tokens, Amount::exactly(7));
}

#[test]
fn a_reply_has_the_ceiling_of_the_service_that_it_had() {
    let priority = Rates { input: Micros(3_000_000), output: Micros(6_000_000), ..RATES };
    let price = Price { rates: RATES, priority: Some(priority), ..Price::default() };
    for (asked, named, booked, ceiling) in [
        (Service::Standard, Service::Standard, 100, Some(500)),
        (Service::Standard, Service::Priority, 300, Some(1_500)),
        (Service::Priority, Service::Standard, 300, Some(1_500)),
        (Service::Standard, Service::Other, 200, None),
    ] {
        let mut run = start(Pricing::Declared, Mode::Observed, false, price, price);
        let cut = Settlement::Partial(Usage { service: named, ..Usage::NONE });
        run.exchange(Intent { service: asked, ..request() }, OPUS, cut);
        assert_eq!(run.end().spend.cost, Amount::about(0, booked, ceiling), "{asked:?} {named:?}");
    }
}

#[test]
fn another_models_reply_is_not_bounded_by_the_planned_models_price() {
    let price = Price { rates: RATES, ..Price::default() };
    let mut run = start(Pricing::Declared, Mode::Observed, false, price, price);
    let listed = ListPrice { price, ..ListPrice::default() }.into();
    run.tell(Event::PriceListed { model: HAIKU.into(), listed });
    run.exchange(request(), HAIKU, Settlement::Complete(used(100, 50).into()));
    assert_eq!(run.end().spend.cost, Amount::about(0, 200, None));
}

#[test]
fn tokens_that_a_failed_adapter_reports_are_not_free_though_the_witness_saw_nothing() {
    let price = Price { rates: RATES, ..Price::default() };
    for (pricing, tokens, cost) in [
        (Pricing::Declared, None, Amount::exactly(0)),
        (Pricing::Unpriced, None, Amount::exactly(0)),
        (Pricing::Declared, Some(5_000), Amount::about(0, 5_000, Some(10_000))),
        (Pricing::ListElsewhere, Some(5_000), Amount::about(0, 5_000, None)),
        (Pricing::Unpriced, Some(5_000), Amount::UNKNOWN),
    ] {
        let mut run = start(pricing, Mode::Observed, true, price, price);
        run.interrupt(true);
        assert_eq!(run.report(None, tokens).spend.cost, cost, "{pricing:?} {tokens:?}");
        assert!(!run.governor.needs_acknowledgement());
    }
}

#[test]
fn an_adapters_own_cost_covers_an_unpriced_reply_that_gave_no_usage() {
    for (stated, tokens, cost) in [
        (700, None, Amount::about(700, 700, None)),
        (0, Some(20), Amount::about(0, 0, None)),
        (0, Some(0), Amount::UNKNOWN),
    ] {
        let none = Price::default();
        let mut run = start(Pricing::Unpriced, Mode::Observed, true, none, none);
        run.exchange(request(), OPUS, Settlement::Partial(Usage::NONE));
        run.tell(run.ended());
        assert_eq!(run.report(Some(stated), tokens).spend.cost, cost, "{stated} {tokens:?}");
    }
}

#[test]
fn a_step_that_began_without_list_prices_is_estimated_at_them_after_a_crash() {
    let price = Price { rates: RATES, ..Price::default() };
    let mut run = start(Pricing::Unpriced, Mode::Observed, false, price, price);
    run.exchange(request(), OPUS, Settlement::Complete(used(100, 50).into()));
    run.request(request());
    let resumed = Event::Resumed(Box::default());
    assert!(run.governor.unlisted_models(&resumed).iter().any(|name| name.raw == OPUS));
    run.tell(resumed);
    let listed = ListPrice { price, ..ListPrice::default() }.into();
    run.tell(Event::PriceListed { model: OPUS.into(), listed });
    run.tell(Event::launch_ended(1, -1, Some(Cause::Interrupted)));
    assert_eq!(run.governor.totals().spend.cost, Amount::about(0, 200 + 100, None));
    assert_eq!(run.cause(), None);
}
