//! Numbers and lists as people read them. What is not known never shows as 0.

use std::fmt::Display;

use crate::{
    governor::Span,
    model::{Amount, Micros},
};

/// `$0.25`, `at least $0.25` or `unknown`. From a dollar up, it is rounded to cents.
pub fn cost(amount: Amount) -> String {
    const CENT: u64 = 10_000;
    // A lower bound must stay one.
    let half = if amount.exact().is_some() { CENT / 2 } else { 0 };
    partly_known(amount, |micros| {
        let grain = if micros < 100 * CENT { 1 } else { CENT };
        Micros(micros.saturating_add(half % grain) / grain * grain).to_string()
    })
}

/// The same, to the last micro-dollar.
pub(super) fn exact_cost(amount: Amount) -> String {
    partly_known(amount, |micros| Micros(micros).to_string())
}

/// `1,200`, `at least 1,200` or `unknown`.
pub fn count(amount: Amount) -> String {
    partly_known(amount, grouped)
}

fn partly_known(amount: Amount, show: impl Fn(u64) -> String) -> String {
    match (amount.exact(), amount.known) {
        (Some(value), _) => show(value),
        (None, 0) => "unknown".into(),
        (None, known) => format!("at least {}", show(known)),
    }
}

/// `1,234,567`.
pub fn grouped(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), value % 1000),
    }
}

/// `1 call`, `2 calls`.
pub fn plural(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(value), if value == 1 { "" } else { "s" })
}

/// `50%`. Only none is `0%`, and only all is `100%`.
pub(super) fn percent(share: f64) -> String {
    let rounded = (share * 100.0).round();
    format!("{}%", if share > 0.0 && share < 1.0 { rounded.clamp(1.0, 99.0) } else { rounded })
}

/// `40ms`, `3.2s`, `4m 05s` or `2h 10m`.
pub fn duration(ms: u64) -> String {
    let seconds = ms / 1000;
    match seconds {
        0 => format!("{ms}ms"),
        1..60 => format!("{seconds}.{}s", ms % 1000 / 100),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}

/// `2027-01-03 02:10 UTC`.
pub fn moment(at: jiff::Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Records as their file's lines: `lines 1-4, 9-12`.
pub(super) fn lines(spans: &[Span]) -> String {
    let line = |seq: u64| seq.saturating_add(1);
    format!(
        "lines {}",
        list(spans.iter().map(|span| format!("{}-{}", line(span.first), line(span.last))))
    )
}

/// `a, b, c`.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_zero_shows_as_zero() {
        assert_eq!(cost(Amount::exactly(0)), "$0.00");
        assert_eq!(cost(Amount::between(0, Some(5))), "unknown");
        assert_eq!(count(Amount::at_least(1_002_030)), "at least 1,002,030");
    }

    #[test]
    fn dollars_round_to_cents_but_a_lower_bound_never_rounds_up() {
        assert_eq!(cost(Amount::exactly(4_321)), "$0.004321");
        assert_eq!(cost(Amount::exactly(1_236_000)), "$1.24");
        assert_eq!(cost(Amount::at_least(1_236_000)), "at least $1.23");
    }

    #[test]
    fn a_rate_never_rounds_to_all_or_none() {
        assert_eq!([0.0, 0.001, 0.5, 0.999, 1.0].map(percent), ["0%", "1%", "50%", "99%", "100%"]);
    }

    #[test]
    fn a_duration_shows_its_two_largest_units() {
        assert_eq!(
            [999, 1250, 60_000, 7_859_000].map(duration),
            ["999ms", "1.2s", "1m 00s", "2h 10m"]
        );
    }
}
