//! Caps, and what is held against them.

use std::ops::Add;

use super::fault::Fault;
use crate::{
    model::{Amount, Cause, Micros, Reason, Spend},
    plan::{Limits, Mode, Role},
};

/// One of the two capped quantities.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Dollars,
    Tokens,
}

impl Unit {
    pub fn of(self, mut spend: Spend) -> Amount {
        *self.of_mut(&mut spend)
    }

    pub fn of_mut(self, spend: &mut Spend) -> &mut Amount {
        match self {
            Self::Dollars => &mut spend.cost,
            Self::Tokens => &mut spend.tokens,
        }
    }

    pub fn show(self, amount: u64) -> String {
        match self {
            Self::Dollars => Micros(amount).to_string(),
            Self::Tokens => format!("{amount} tokens"),
        }
    }
}

/// How much of the caps some spend takes up. `None` is an amount that nothing estimates or bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Held {
    pub dollars: Option<u64>,
    pub tokens: Option<u64>,
}

impl Held {
    pub fn of_counts(dollars: u64, tokens: u64) -> Self {
        Self { dollars: Some(dollars), tokens: Some(tokens) }
    }

    /// `strict` holds the ceiling. Otherwise the estimate will do, where there is one.
    pub fn of(spend: Spend, mode: Option<Mode>) -> Self {
        let held = |amount: Amount| match amount.ceiling {
            ceiling if amount.has_unknown_part() => ceiling,
            Some(ceiling) if mode == Some(Mode::Strict) => Some(ceiling),
            _ => Some(amount.booked()),
        };
        Self { dollars: held(spend.cost), tokens: held(spend.tokens) }
    }

    /// For a launch that still runs, whose report may yet tell what is unknown now.
    pub fn so_far(spend: Spend, mode: Option<Mode>) -> Self {
        let Self { dollars, tokens } = Self::of(spend, mode);
        Self::of_counts(
            dollars.unwrap_or(spend.cost.booked()),
            tokens.unwrap_or(spend.tokens.booked()),
        )
    }

    /// For a request that is expected to use `self`, and can use at most `worst_case`.
    pub fn in_flight(self, worst_case: Spend, mode: Option<Mode>) -> Self {
        let held = |expected: Option<u64>, worst: Amount| match (mode, worst.ceiling) {
            (_, None) => expected,
            (Some(Mode::Strict), worst) => worst,
            (_, worst) => worst.min(expected),
        };
        Self {
            dollars: held(self.dollars, worst_case.cost),
            tokens: held(self.tokens, worst_case.tokens),
        }
    }

    pub fn less(self, other: Self) -> Self {
        self.join(other, u64::saturating_sub)
    }

    pub fn get(self, unit: Unit) -> Option<u64> {
        if unit == Unit::Dollars { self.dollars } else { self.tokens }
    }

    fn join(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        let both = |unit| self.get(unit).zip(other.get(unit)).map(|(a, b)| join(a, b));
        Self { dollars: both(Unit::Dollars), tokens: both(Unit::Tokens) }
    }
}

impl Default for Held {
    fn default() -> Self {
        Self::of_counts(0, 0)
    }
}

impl Add for Held {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.join(other, u64::saturating_add)
    }
}

/// One cap, at some moment.
#[derive(Clone, Copy)]
pub(super) struct Gauge<'a> {
    pub unit: Unit,
    /// The step whose own cap this is.
    pub step: Option<&'a str>,
    cap: u64,
    used: Amount,
    held: Option<u64>,
}

/// A gauge for each cap that `limits` sets.
pub(super) fn gauges<'a>(
    limits: &Limits,
    used: Spend,
    held: Held,
) -> impl Iterator<Item = Gauge<'a>> + use<'a> {
    let caps = [(Unit::Dollars, limits.microusd.map(|cap| cap.0)), (Unit::Tokens, limits.tokens)];
    caps.into_iter().filter_map(move |(unit, cap)| {
        Some(Gauge { unit, step: None, cap: cap?, used: unit.of(used), held: held.get(unit) })
    })
}

/// The gauge for a step's own cap, given what one launch of it has used.
pub(super) fn step_gauge(role: &Role, used: Spend, held: Held) -> Option<Gauge<'_>> {
    let (unit, step) = (Unit::Dollars, Some(role.name.as_str()));
    Some(Gauge { unit, step, cap: role.usd?.0, used: used.cost, held: held.dollars })
}

impl Gauge<'_> {
    /// What is left.
    pub fn left(self) -> u64 {
        self.held.map_or(0, |held| self.cap.saturating_sub(held))
    }

    /// A fault if more than the cap is booked, or an amount that cannot be held against it.
    pub fn passed(self) -> Option<Fault> {
        if self.used.booked() > self.cap {
            return Some(self.exceeded(Cause::UsageInvalidOrLimit, "is passed"));
        }
        self.held.is_none().then(|| {
            let (who, used, cap) = (self.spender(), self.used(), self.unit.show(self.cap));
            let detail = format!(
                "{who} has used {used} and an amount that nothing can estimate, so the cap of {cap} cannot be kept"
            );
            Fault::new(Reason::CostAnomaly, Cause::CostUnknown, detail)
        })
    }

    /// A fault if nothing is left.
    pub fn reached(self, cause: Cause) -> Option<Fault> {
        match self.held {
            None => self.passed(),
            Some(held) => (held >= self.cap).then(|| self.exceeded(cause, "is reached")),
        }
    }

    /// Whether `more` fits in what is left. An exact fit does.
    pub fn has_room(self, more: u64) -> bool {
        self.held.is_some_and(|held| held.saturating_add(more) <= self.cap)
    }

    /// A fault unless `more` fits in what is left.
    pub fn lacks_room(self, more: u64) -> Option<Fault> {
        match self.held {
            None => self.passed(),
            Some(_) => (!self.has_room(more)).then(|| {
                let what = format!("leaves no room for {} more", self.unit.show(more));
                self.exceeded(Cause::ReservationDenied, &what)
            }),
        }
    }

    fn spender(self) -> String {
        self.step.map_or("the run".into(), |step| format!("step {step}"))
    }

    fn used(self) -> String {
        let about = if self.used.estimated > 0 { "about " } else { "" };
        format!("{about}{}", self.unit.show(self.used.booked()))
    }

    fn exceeded(self, cause: Cause, what: &str) -> Fault {
        let mut used = self.used();
        if let Some(worst) = self.held.filter(|&held| held > self.used.booked()) {
            used = format!("{used}, and at worst {}", self.unit.show(worst));
        }
        let whose = if self.step.is_some() { "the step's cap" } else { "the cap" };
        let (cap, who) = (self.unit.show(self.cap), self.spender());
        let detail = format!("{whose} of {cap} {what}: {who} has used {used}");
        Fault::new(Reason::BudgetExceeded, cause, detail)
    }
}

/// A fault unless `more` calls fit under the cap on calls.
pub(super) fn too_many_calls(limits: &Limits, made: u64, more: u64, cause: Cause) -> Option<Fault> {
    let cap = limits.calls.filter(|&cap| made.saturating_add(more) > cap)?;
    let detail = match more {
        0 => format!("the cap on calls is {cap}, and the run has made {made}"),
        _ => format!("the cap on calls is {cap}: the run has made {made} and needs {more} more"),
    };
    Some(Fault::new(Reason::BudgetExceeded, cause, detail))
}
