//! Turns usage into dollars: at the operator's price, else at the list's.

use std::collections::HashMap;

use crate::{
    gate::Intent,
    model::{Amount, ListPrice, Micros, Name, Price, Rates, Service, Tokens, Usage},
    plan::{Fact, RunPolicy},
};

/// Dollars per thousand searches, where no price says.
const USUAL_SEARCH: Micros = Micros(10_000_000);

/// The list prices that the ledger has recorded, by the name that was looked up.
#[derive(Clone, Debug, Default)]
pub(super) struct ListPrices(HashMap<String, ListPrice>);

impl ListPrices {
    pub fn insert(&mut self, model: &str, price: &ListPrice) {
        self.0.insert(model.into(), price.clone());
    }

    pub fn has(&self, model: &Name) -> bool {
        self.0.contains_key(&model.raw)
    }

    /// The tariff at `upstream` for `seen`, which stands in for `planned`.
    pub fn tariff(
        &self,
        policy: &RunPolicy,
        planned: Option<&Name>,
        seen: Option<&Name>,
        upstream: Option<&str>,
    ) -> Tariff {
        let listed = |name: Option<&Name>| self.0.get(&policy.declared(name?).raw);
        let own = listed(seen.or(planned));
        Tariff {
            declared: declared_price(policy, planned, seen),
            listed: own.or_else(|| listed(planned)).map(|listed| listed.price),
            list_is_billed: own.zip(upstream).is_some_and(|(own, at)| own.is_billed_at(at)),
        }
    }
}

/// The plan's own spelling comes first.
fn declared_price(
    policy: &RunPolicy,
    planned: Option<&Name>,
    seen: Option<&Name>,
) -> Option<Price> {
    let spelt = |name: &Name| {
        policy.prices.iter().find(|priced| priced.model.raw == name.raw && !name.is_bare_family())
    };
    let by_name = |name| policy.price(policy.declared(name));
    let price = planned.and_then(spelt).map(|priced| &priced.price);
    price.or_else(|| seen.and_then(by_name)).or_else(|| planned.and_then(by_name)).copied()
}

/// All that is known of what one model costs at one host.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tariff {
    declared: Option<Price>,
    listed: Option<Price>,
    list_is_billed: bool,
}

/// A cost, and the weakest ground that any part of it rests on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    pub amount: Amount,
    pub ground: Ground,
}

/// Where a rate comes from, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ground {
    /// It is what this host bills.
    #[default]
    Billed,
    /// The list: its price at another host, or its ratio for a rate that `prices` lacks.
    Listed,
    /// What providers usually charge, since no price has this rate.
    Usual,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Input,
    CachedInput,
    CacheWrite,
    CacheWrite1h,
    Output,
}

#[derive(Clone, Copy, PartialEq)]
enum Tier {
    Ordinary,
    LongContext,
    Service(Service),
}

#[derive(Clone, Copy)]
struct Rate {
    per_million: u64,
    ground: Ground,
}

impl Tariff {
    /// This one if it has any price, or else `other`.
    pub fn or(self, other: Self) -> Self {
        if self.has_price() { self } else { other }
    }

    pub fn has_price(&self) -> bool {
        self.declared.is_some() || self.listed.is_some()
    }

    /// Whether the operator gave the price.
    pub fn is_declared(&self) -> bool {
        self.declared.is_some()
    }

    /// That the operator's price for `model` is below the list's, if it is.
    pub fn underpriced<'a>(&self, model: &'a Name) -> Option<Fact<'a>> {
        Fact::of_price(model, self.declared.as_ref()?, self.listed.as_ref()?)
    }

    /// Whether the price is what the host bills, so that it gives counts and ceilings.
    pub fn is_firm(&self) -> bool {
        self.is_declared() || self.list_is_billed
    }

    /// The most that one reply can hold, for a request that does not say.
    pub fn max_output(&self) -> Option<u64> {
        self.either(|price| price.max_output_tokens).or(self.context_window())
    }

    /// The most that one request can hold.
    pub fn context_window(&self) -> Option<u64> {
        self.either(|price| price.context_window)
    }

    /// What one reply cost. The part at rates that are not firm is an estimate with no ceiling.
    pub fn reply(&self, usage: Usage) -> Cost {
        self.charge(usage, self.is_long(usage.tokens.all_input()))
    }

    /// What any number of replies cost, of which only the sum is known.
    pub fn total(&self, usage: Usage) -> Cost {
        let Cost { amount, ground } = self.charge(usage, false);
        let amount = match usage.service {
            // The sum does not say which replies had that service, or a long context.
            Service::Standard if !self.is_long(usage.tokens.all_input()) => amount,
            Service::Standard => amount.with_ceiling(self.ceiling(usage)),
            _ => amount.as_estimate().with_ceiling(self.ceiling(usage)),
        };
        Cost { amount, ground }
    }

    /// The most that a sum of replies can have cost.
    pub fn ceiling(&self, usage: Usage) -> Option<u64> {
        let dearest = self.charge(usage, self.is_long(usage.tokens.all_input()));
        (self.is_firm() && dearest.ground < Ground::Usual).then(|| dearest.amount.booked())
    }

    /// The most that `intent` can cost with this much input and output, whatever the cache does.
    pub fn worst_case(&self, intent: &Intent, input: u64, output: u64) -> Option<u64> {
        let price = self.declared.or(self.listed).filter(|_| self.is_firm())?;
        let rate = |kind| {
            let rate = self.rate(&price, kind, intent.service, self.is_long(input));
            (rate.ground < Ground::Usual).then_some(rate.per_million)
        };
        let hourly = if intent.caches_for_an_hour { rate(Kind::CacheWrite1h)? } else { 0 };
        let cached = rate(Kind::CachedInput).max(rate(Kind::CacheWrite)).unwrap_or(0);
        let dearest = rate(Kind::Input)?.max(cached).max(hourly);
        Some(micros(times(input, dearest).saturating_add(times(output, rate(Kind::Output)?))))
    }

    fn either<T>(&self, part: impl Fn(Price) -> Option<T>) -> Option<T> {
        self.declared.and_then(&part).or_else(|| self.listed.and_then(&part))
    }

    fn is_long(&self, input: u64) -> bool {
        self.either(|price| price.long_context).is_some_and(|long| input > long.above)
    }

    fn charge(&self, usage: Usage, long: bool) -> Cost {
        let Usage { tokens, service, searches, .. } = usage;
        if tokens == Tokens::default() && searches == 0 {
            return Cost::default();
        }
        let Some(price) = self.declared.or(self.listed) else {
            return Cost { amount: Amount::UNKNOWN, ground: Ground::Usual };
        };
        let lines = [
            (tokens.input, Kind::Input),
            (tokens.cached_input, Kind::CachedInput),
            (tokens.cache_write, Kind::CacheWrite),
            (tokens.cache_write_1h, Kind::CacheWrite1h),
            (tokens.output, Kind::Output),
        ];
        let lines = lines.into_iter().filter(|&(count, _)| count > 0);
        let lines = lines.map(|(count, kind)| (count, self.rate(&price, kind, service, long)));
        let searches = (searches > 0).then(|| (searches.saturating_mul(1000), self.search(&price)));
        let (mut counted, mut all, mut ground) = (0u128, 0u128, Ground::Billed);
        for (count, rate) in lines.chain(searches) {
            let line = times(count, rate.per_million);
            all = all.saturating_add(line);
            counted = counted.saturating_add(if rate.ground == Ground::Billed { line } else { 0 });
            ground = ground.max(rate.ground);
        }
        let amount = match ground {
            _ if all == counted && self.is_firm() => Amount::exactly(micros(all)),
            _ => Amount::about(micros(counted), micros(all), None),
        };
        Cost { amount, ground }
    }

    fn search(&self, price: &Price) -> Rate {
        let (rate, ground) = match (price.search, self.listed.and_then(|listed| listed.search)) {
            (Some(own), _) => (own, self.own_ground()),
            (None, Some(listed)) => (listed, Ground::Listed),
            (None, None) => (USUAL_SEARCH, Ground::Usual),
        };
        Rate { per_million: rate.0, ground }
    }

    fn own_ground(&self) -> Ground {
        if self.is_firm() { Ground::Billed } else { Ground::Listed }
    }

    fn rate(&self, price: &Price, kind: Kind, service: Service, long: bool) -> Rate {
        let at = |tier| self.tier_rate(price, kind, tier);
        match (service, long) {
            (Service::Standard, false) => at(Tier::Ordinary),
            (Service::Standard, true) => at(Tier::LongContext),
            (service, false) => at(Tier::Service(service)),
            // No price has rates for both at once.
            (service, true) => {
                let (served, long) = (at(Tier::Service(service)), at(Tier::LongContext));
                let ordinary = at(Tier::Ordinary).per_million;
                Rate {
                    per_million: scaled(served.per_million, long.per_million, ordinary),
                    ground: served.ground.max(long.ground).max(Ground::Listed),
                }
            }
        }
    }

    fn tier_rate(&self, price: &Price, kind: Kind, tier: Tier) -> Rate {
        if let Some(per_million) = stated(price, kind, tier) {
            return Rate { per_million, ground: self.own_ground() };
        }
        let plain = |price: &Price| match kind {
            Kind::Output => price.rates.output.0,
            _ => price.rates.input.0,
        };
        let by_ratio = self.listed.and_then(|listed| {
            Some(scaled(plain(price), stated(&listed, kind, tier)?, plain(&listed)))
        });
        if let Some(per_million) = by_ratio {
            return Rate { per_million, ground: Ground::Listed };
        }
        let (base, percent, ground) = match (tier, kind) {
            (Tier::Ordinary, Kind::CacheWrite) => (plain(price), 125, Ground::Usual),
            (Tier::Ordinary, _) => (plain(price), 200, Ground::Usual),
            _ => {
                let ordinary = self.tier_rate(price, kind, Tier::Ordinary);
                match tier {
                    // The ordinary rate is then no count, but it is a bound.
                    Tier::Service(Service::Discounted) => {
                        (ordinary.per_million, 100, ordinary.ground.max(Ground::Listed))
                    }
                    Tier::Service(Service::Fast) => (ordinary.per_million, 600, Ground::Usual),
                    _ => (ordinary.per_million, 200, Ground::Usual),
                }
            }
        };
        Rate { per_million: scaled(base, percent, 100), ground }
    }
}

/// The rate that `price` itself gives. Without a rate of its own, a cache read is plain input.
fn stated(price: &Price, kind: Kind, tier: Tier) -> Option<u64> {
    let rates: Rates = match tier {
        Tier::Ordinary => price.rates,
        Tier::LongContext => price.long_context?.rates,
        Tier::Service(Service::Fast) => price.fast?,
        Tier::Service(Service::Priority) => price.priority?,
        Tier::Service(_) => return None,
    };
    let rate = match kind {
        Kind::Input => rates.input,
        Kind::CachedInput => rates.cached_input.unwrap_or(rates.input),
        Kind::CacheWrite => rates.cache_write?,
        Kind::CacheWrite1h => rates.cache_write_1h?,
        Kind::Output => rates.output,
    };
    Some(rate.0)
}

fn times(count: u64, rate: u64) -> u128 {
    u128::from(count) * u128::from(rate)
}

fn micros(millionths: u128) -> u64 {
    u64::try_from(millionths.div_ceil(1_000_000)).unwrap_or(u64::MAX)
}

/// `value` times `part` over `whole`, rounded up. A `whole` of 0 leaves it as it is.
pub(super) fn scaled(value: u64, part: u64, whole: u64) -> u64 {
    match whole {
        0 => value,
        _ => u64::try_from(times(value, part).div_ceil(whole.into())).unwrap_or(u64::MAX),
    }
}
