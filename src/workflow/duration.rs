//! Durations as Go writes them: `100ms`, `1m30s`, `1.5h`.

use std::{fmt::Write as _, time::Duration};

/// Text that is not a duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    /// Not numbers with units.
    #[error("expected a duration with a unit (ms, s, m or h), such as 90s or 1h30m")]
    Malformed,
    /// Below zero.
    #[error("a duration cannot be negative")]
    Negative,
    /// More nanoseconds than 63 bits hold.
    #[error("a duration is at most 2562047h")]
    TooLong,
}

/// Each unit and its nanoseconds, longest first.
pub(super) const UNITS: [(&str, u128); 8] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ns", 1),
];

/// Reads a duration. Only `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos = 0_u128;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let scale = UNITS.iter().find(|(name, _)| *name == unit).map(|(_, scale)| *scale);
        let term = scale.and_then(|scale| scaled(number, scale));
        nanos = nanos.saturating_add(term.ok_or(InvalidDuration::Malformed)?);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    if nanos > 0 && text.starts_with('-') {
        return Err(InvalidDuration::Negative);
    }
    let nanos = i64::try_from(nanos).map_err(|_| InvalidDuration::TooLong)?;
    Ok(Duration::from_nanos(nanos.unsigned_abs()))
}

fn scaled(number: &str, scale: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return None;
    }
    let value = |digit: u8| u128::from(digit - b'0');
    let whole =
        whole.bytes().fold(0_u128, |sum, d| sum.saturating_mul(10).saturating_add(value(d)));
    let fraction = fraction.bytes().rev().fold(0, |sum, d| (sum + value(d) * scale) / 10);
    Some(whole.saturating_mul(scale).saturating_add(fraction))
}

/// Writes a duration as [`parse_duration`] reads it: `1h30m`.
pub fn show_duration(duration: Duration) -> String {
    let (mut left, mut shown) = (duration.as_nanos(), String::new());
    for (unit, scale) in UNITS {
        if left >= scale {
            let _ = write!(shown, "{}{unit}", left / scale);
            left %= scale;
        }
    }
    if shown.is_empty() { "0s".into() } else { shown }
}

/// `time` in milliseconds, rounded up.
pub(crate) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_they_do_in_go() {
        for (text, millis) in [
            ("0", 0),
            ("-0s", 0),
            ("100ms", 100),
            ("1m30s", 90_000),
            ("1.5h", 5_400_000),
            (".25s", 250),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "s", "1d", "1 s", "1.2.3s", "1m30", ".s", "--1s"] {
            assert_eq!(parse_duration(text), Err(InvalidDuration::Malformed), "{text}");
        }
        assert_eq!(parse_duration("-1s"), Err(InvalidDuration::Negative));
        assert_eq!(parse_duration(&format!("{}h", "9".repeat(60))), Err(InvalidDuration::TooLong));
    }

    #[test]
    fn a_shown_duration_reads_back() {
        for text in ["0s", "250ms", "1h30m", "1m1s1ms1us1ns"] {
            assert_eq!(show_duration(parse_duration(text).unwrap()), text);
        }
    }
}
