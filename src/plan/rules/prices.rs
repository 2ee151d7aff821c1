//! A ceiling on dollars means something only if they are counted at the list's prices, or above.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::judge::Fact;
use crate::{
    model::{Micros, Name, Price, Rates, is_default},
    plan::RunPolicy,
    vendors::{self, list_price},
};

/// What `prices` and `identities` make a model cost, in place of its own list price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnPrice {
    /// The model.
    pub model: Name,
    /// The model that `identities` has it priced as.
    #[serde(default, skip_serializing_if = "is_default")]
    priced_as: Option<Name>,
    /// The price from `prices`.
    #[serde(default, skip_serializing_if = "is_default")]
    declared: Option<Price>,
}

impl RunPolicy {
    /// What this plan makes `model` cost, unless it leaves that to the list.
    pub(crate) fn own_price(&self, model: &Name) -> Option<OwnPrice> {
        let meant = self.declared(model);
        // The price of a name such as `opusplan` is that of whatever the tool then chooses.
        let of_choice = || self.prices.iter().find(|it| vendors::leaves_choice_to_tool(&it.model));
        let declared = self.price(meant).or_else(|| Some(&of_choice()?.price)).copied();
        let priced_as = Some(meant).filter(|meant| meant.raw != model.raw).cloned();
        (declared.is_some() || priced_as.is_some()).then(|| OwnPrice {
            model: model.clone(),
            priced_as,
            declared,
        })
    }

    /// The own price of each model that the plan names anywhere.
    pub(super) fn own_prices(&self) -> Vec<OwnPrice> {
        let planned = self.roles.iter().flat_map(|role| {
            role.model.iter().chain(&role.further_models).chain(&role.helpers.models)
        });
        let mut names: Vec<Name> = planned.cloned().collect();
        names.extend(self.identities.iter().map(|identity| Name::new(&identity.served)));
        // A family's price is held to the version that is planned, and only else to the newest.
        let is_judged = |priced: &Name| names.iter().any(|it| priced.covers(self.declared(it)));
        let others = self.prices.iter().map(|priced| &priced.model).filter(|it| !is_judged(it));
        names.extend(Vec::from_iter(others.cloned()));
        names.sort_by(|a, b| a.raw.cmp(&b.raw));
        names.dedup_by(|a, b| a.raw == b.raw);
        names.iter().filter_map(|name| self.own_price(name)).collect()
    }
}

impl OwnPrice {
    /// That it is below the list price, if it is.
    pub(crate) fn fact(&self) -> Option<Fact<'_>> {
        let listed = self.listed();
        let counted = self.declared.or(listed)?;
        // A model's own name is no cheaper for being said to stand for another.
        let by_name = self.priced_as.as_ref().and_then(|_| list_price(&self.model));
        let floors = listed.into_iter().chain(by_name.filter(|it| it.exact).map(|it| it.price));
        floors.into_iter().find_map(|floor| Fact::of_price(&self.model, &counted, &floor))
    }

    /// Whether it is declared, and the list has nothing to hold it to.
    pub(crate) fn is_unlisted(&self) -> bool {
        self.declared.is_some() && self.listed().is_none()
    }

    /// A version that is newer than the list is held to its family's price.
    fn listed(&self) -> Option<Price> {
        let meant = self.priced_as.as_ref().unwrap_or(&self.model);
        Some(list_price(meant).or_else(|| list_price(&meant.bare_family()?))?.price)
    }
}

impl<'a> Fact<'a> {
    /// The first rate at which `counted` has `model` cost less than `listed` does. A rate that
    /// `counted` leaves out is never booked as a count, so it is not compared.
    pub(crate) fn of_price(model: &'a Name, counted: &Price, listed: &Price) -> Option<Self> {
        let long = |price: &Price| price.long_context.map(|long| long.rates);
        let thresholds = counted.long_context.zip(listed.long_context);
        let is_late = thresholds.is_some_and(|(own, list)| own.above > list.above);
        let tiers = [
            (Some(counted.rates), None),
            (long(counted), long(listed)),
            (Some(counted.rates).filter(|_| is_late), long(listed)),
            (counted.fast, listed.fast),
            (counted.priority, listed.priority),
        ];
        let tiers = tiers.into_iter().filter_map(|(own, list)| {
            Some(named_rates(own?).into_iter().zip(named_rates(list.unwrap_or(listed.rates))))
        });
        let rates = tiers.flatten().map(|((unit, own), (_, list))| (unit, own, list));
        let mut rates = rates.chain([("a thousand searches", counted.search, listed.search)]);
        rates.find_map(|(unit, counted, listed)| {
            let (counted, listed) = counted.zip(listed)?;
            (counted.0 < listed.0).then_some(Self::Underpriced { model, unit, counted, listed })
        })
    }
}

fn named_rates(rates: Rates) -> [(&'static str, Option<Micros>); 5] {
    [
        ("a million input tokens", Some(rates.input)),
        ("a million output tokens", Some(rates.output)),
        ("a million tokens from a cache", rates.cached_input),
        ("a million tokens into a cache", rates.cache_write),
        ("a million tokens into a cache for an hour", rates.cache_write_1h),
    ]
}
