//! Numbers and lists as people read them. What is not known never shows as 0, nor an estimate as
//! a count.

use std::fmt::Display;

use crate::{
    governor::Span,
    model::{Amount, Labels, Micros},
};

/// `$0.25`, `about $0.25`, `at least $0.25` or `unknown`. From a dollar up, it is rounded to cents.
pub fn cost(amount: Amount) -> String {
    const CENT: u64 = 10_000;
    // A lower bound must stay one.
    let half = if amount.has_unknown_part() { 0 } else { CENT / 2 };
    qualified(amount, |micros| {
        let grain = if micros < 100 * CENT { 1 } else { CENT };
        Micros(micros.saturating_add(half % grain) / grain * grain).to_string()
    })
}

/// An exact amount, rounded as [`cost`] rounds it.
pub(super) fn dollars(micros: u64) -> String {
    cost(Amount::exactly(micros))
}

/// `1,200`, `about 1,200`, `at least 1,200` or `unknown`.
pub fn count(amount: Amount) -> String {
    qualified(amount, grouped)
}

/// What is booked, as `show` writes it, with the words that say how well it is known.
pub(crate) fn qualified(amount: Amount, show: impl Fn(u64) -> String) -> String {
    let booked = show(amount.booked());
    match (amount.estimated > 0, amount.has_unknown_part()) {
        (false, false) => booked,
        (true, false) => format!("about {booked}"),
        (true, true) => format!("about {booked} or more"),
        (false, true) if amount.known == 0 => "unknown".into(),
        (false, true) => format!("at least {booked}"),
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
pub(crate) fn lines(spans: &[Span]) -> String {
    let line = |seq: u64| seq.saturating_add(1);
    format!(
        "lines {}",
        list(spans.iter().map(|span| format!("{}-{}", line(span.first), line(span.last))))
    )
}

/// `a, b, c`.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// `team=pay, ticket=7`.
pub(super) fn labels(labels: &Labels) -> String {
    list(labels.iter().map(|(key, value)| format!("{key}={value}")))
}

/// `a, b and 7 more`, with at most `most` named.
pub(crate) fn list_some(items: &[impl Display], most: usize) -> String {
    match items.len().saturating_sub(most) {
        0 => list(items),
        rest => format!("{} and {} more", list(&items[..most]), grouped(rest as u64)),
    }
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
    fn an_estimate_shows_as_one_with_what_was_counted() {
        assert_eq!(cost(Amount::about(0, 250_000, None)), "about $0.25");
        assert_eq!(count(Amount::about(1000, 1200, Some(9000))), "about 1,200");
        assert_eq!(count(Amount::about(0, 7, None) + Amount::UNKNOWN), "about 7 or more");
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
