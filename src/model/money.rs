//! Money, in whole micro-dollars so that sums are exact.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Millionths of a US dollar. Parses from dollars (`0.25`) and shows as dollars (`$0.25`).
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct Micros(pub u64);

/// Text that is not an amount of dollars.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDollars {
    /// Not a plain decimal number.
    #[error("expected US dollars as a plain number, such as 2.50")]
    NotANumber,
    /// Below zero.
    #[error("an amount of dollars cannot be negative")]
    Negative,
    /// Finer than a micro-dollar.
    #[error("an amount of dollars has at most six decimals")]
    TooPrecise,
    /// More than JSON readers hold exactly.
    #[error("an amount of dollars is at most 9,000,000,000")]
    TooLarge,
}

const PER_DOLLAR: u64 = 1_000_000;
const MOST: u64 = 9_000_000_000 * PER_DOLLAR;

impl Micros {
    /// A tool's own estimate, rounded up. `None` if it is negative or not finite.
    pub fn from_estimate(dollars: f64) -> Option<Self> {
        // Rounding to nano-dollars first keeps 0.1 + 0.2 from becoming 300,001.
        let nanos = (dollars * 1e9).round();
        (nanos.is_finite() && nanos >= 0.0).then(|| Self((nanos / 1e3).ceil() as u64))
    }

    /// Dollars as a decimal with two to six places and no sign: `0.25`.
    pub fn decimal(self) -> String {
        let fraction = format!("{:06}", self.0 % PER_DOLLAR);
        format!("{}.{:0<2}", self.0 / PER_DOLLAR, fraction.trim_end_matches('0'))
    }
}

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("${}", self.decimal()))
    }
}

impl FromStr for Micros {
    type Err = InvalidDollars;

    fn from_str(text: &str) -> Result<Self, InvalidDollars> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
        if digits.peek().is_none() || !digits.all(|digit| digit.is_ascii_digit()) {
            return Err(InvalidDollars::NotANumber);
        }
        if unsigned != text {
            return Err(InvalidDollars::Negative);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > 6 {
            return Err(InvalidDollars::TooPrecise);
        }
        let micros = format!("{whole}{fraction:0<6}").parse().ok();
        micros.filter(|&micros| micros <= MOST).map(Self).ok_or(InvalidDollars::TooLarge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_parse_exactly() {
        for (text, micros) in
            [("3", 3_000_000), ("0.9", 900_000), (".000001", 1), ("1.2500000", 1_250_000)]
        {
            assert_eq!(text.parse(), Ok(Micros(micros)), "{text}");
        }
        for (text, error) in [
            ("", InvalidDollars::NotANumber),
            ("1,5", InvalidDollars::NotANumber),
            ("NaN", InvalidDollars::NotANumber),
            ("-1", InvalidDollars::Negative),
            ("0.0000001", InvalidDollars::TooPrecise),
            ("99999999999999999999", InvalidDollars::TooLarge),
        ] {
            assert_eq!(text.parse::<Micros>(), Err(error), "{text}");
        }
    }

    #[test]
    fn dollars_show_cents_and_no_trailing_zeros_after_them() {
        assert_eq!(Micros(3_000_000).to_string(), "$3.00");
        assert_eq!(Micros(100_001).to_string(), "$0.100001");
    }

    #[test]
    fn an_estimate_rounds_up_but_not_on_float_noise() {
        assert_eq!(Micros::from_estimate(0.1 + 0.2), Some(Micros(300_000)));
        assert_eq!(Micros::from_estimate(0.000_000_2), Some(Micros(1)));
        assert_eq!(Micros::from_estimate(-0.5), None);
    }
}
