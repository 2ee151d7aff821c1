//! Where a model's price comes from, and whether a step can be held to a dollar cap.

use super::{Mode, Priced, Purpose, Role, RunPolicy, load::Planner};
use crate::{
    model::{Cause, ListPrice, LongContext, Micros, Name, Price, Rates, Tool},
    vendors,
    workflow::{
        Field, Place,
        file::{Workflow, WrittenPrice, WrittenRates},
    },
};

/// The price that a plan has for a model, apart from a tool's own figure.
#[derive(Clone, Debug, PartialEq)]
pub enum Pricing {
    /// The workflow's `prices` has it.
    Declared(Price),
    /// The list has it, and the witness points at the host that bills it.
    Billed(ListPrice),
    /// The list has it or its newest relative, and what it gives is an estimate.
    Estimated(ListPrice),
    /// Neither has it.
    Unknown,
}

impl RunPolicy {
    /// The price of `model`, when `tool` or else an adapter calls it.
    pub fn pricing(&self, model: &Name, tool: Option<Tool>) -> Pricing {
        let declared = self.declared(model);
        if let Some(price) = self.price(declared) {
            return Pricing::Declared(*price);
        }
        let Some(list) = vendors::list_price(declared) else { return Pricing::Unknown };
        let may_use =
            |format| tool.is_none_or(|tool| tool.may_call(format, &model.raw, &list.maker));
        if self.witness.iter().any(|(&format, url)| may_use(format) && list.is_billed_at(url)) {
            Pricing::Billed(list)
        } else {
            Pricing::Estimated(list)
        }
    }

    /// The price of `model` that a strict cap may rest on, with its bounds.
    fn firm_price(&self, model: &Name, tool: Tool) -> Option<Price> {
        match self.pricing(model, Some(tool)) {
            Pricing::Declared(price) => Some(price),
            Pricing::Billed(list) => Some(list.price),
            Pricing::Estimated(_) | Pricing::Unknown => None,
        }
    }

    /// A bound of one request to `model`: the declared one, or else the listed one.
    fn bound(&self, model: &Name, of: fn(&Price) -> Option<u64>) -> Option<u64> {
        let model = self.declared(model);
        self.price(model).and_then(of).or_else(|| of(&vendors::list_price(model)?.price))
    }
}

/// Why a step cannot be held to its cap, and the remedy.
type Objection = (String, String);

impl Planner<'_> {
    pub(super) fn prices(&mut self, file: &Workflow) {
        let entries = file.prices.entries();
        let priced = |(model, price, _)| Priced { model: vendors::name(model), price: read(price) };
        let prices = &mut self.plan.policy.prices;
        *prices = entries.map(priced).collect();
        prices.sort_by(|a, b| a.model.raw.cmp(&b.model.raw));
    }

    /// Checks that, under a dollar cap, something can tell what the step costs.
    pub(super) fn check_priced(&mut self, file: &Workflow, role: &Role, place: &Place) {
        let policy = &self.plan.policy;
        let shared = file.metering.get().and_then(|metering| metering.call_scope.get());
        let cap = [policy.limits.microusd, role.usd, shared.and_then(|it| it.max_usd.copied())];
        let Some(cap) = cap.into_iter().flatten().min() else { return };
        let strict = match (policy.mode(), role.tool) {
            // The governor refuses each request that has no worst case, so a run that began under
            // other list prices loses nothing by going on.
            (Some(Mode::Strict), tool) if self.request.purpose != Purpose::Compare => tool,
            (Some(Mode::Observed), tool) if !tool.is_some_and(Tool::estimates_cost) => None,
            _ => return,
        };
        let objection = match role.model.as_ref().filter(|_| role.claimed) {
            None => Some(("it leaves the model to its tool".into(), "name its model".into())),
            Some(model) => {
                let models = std::iter::once(model).chain(&role.helpers.models);
                let models: Vec<&Name> = models.collect();
                if let Some(tool) = strict {
                    without_worst_case(policy, tool, &models)
                        .or_else(|| too_dear(policy, tool, model, cap))
                } else {
                    unpriced(policy, role.tool, &models)
                }
            }
        };
        if let Some((why, remedy)) = objection {
            let message = format!("{} cannot be held to the dollar cap: {why}", role.title());
            self.reader.report(place.problem(message).remedy(remedy).cause(Cause::CostUnknown));
        }
    }
}

fn unpriced(policy: &RunPolicy, tool: Option<Tool>, models: &[&Name]) -> Option<Objection> {
    let is_unknown = |model: &&&Name| policy.pricing(model, tool) == Pricing::Unknown;
    let unknown: Vec<&Name> = models.iter().filter(is_unknown).copied().collect();
    let tool = tool.map_or("a command".into(), |tool| tool.to_string());
    let why = format!("{tool} reports no cost, and the price list lacks `{}`", unknown.first()?);
    let entries = unknown.iter().map(|model| entry(policy, model, "input: USD, output: USD"));
    Some((why, declare(entries)))
}

fn without_worst_case(policy: &RunPolicy, tool: Tool, models: &[&Name]) -> Option<Objection> {
    let (mut lacks, mut entries) = (Vec::new(), Vec::new());
    for model in models {
        let has_window = policy.bound(model, |price| price.context_window).is_some();
        lacks.push(match policy.pricing(model, Some(tool)) {
            Pricing::Declared(_) | Pricing::Billed(_) if has_window => continue,
            Pricing::Declared(_) | Pricing::Billed(_) => format!("`{model}` has no context window"),
            Pricing::Estimated(_) if policy.declared(model).leaves_version_open() => {
                format!("the price of `{model}` depends on its version")
            }
            Pricing::Estimated(list) if list.exact => {
                format!("the list price of `{model}` holds only at {}", list.hosts.join(" or "))
            }
            Pricing::Estimated(_) => format!("the list price of `{model}` is an estimate"),
            Pricing::Unknown => format!("the price list lacks `{model}`"),
        });
        let window = if has_window { "" } else { ", context_window: TOKENS" };
        entries.push(entry(policy, model, &format!("input: USD, output: USD{window}")));
    }
    let why =
        format!("a strict cap reserves each request's worst case, but {}", lacks.join(", and "));
    (!lacks.is_empty()).then(|| (why, declare(entries)))
}

/// A tool that never limits a reply has even its first request refused if the longest one costs
/// more than the cap.
fn too_dear(policy: &RunPolicy, tool: Tool, model: &Name, cap: Micros) -> Option<Objection> {
    let price = policy.firm_price(model, tool).filter(|_| !tool.limits_output())?;
    let longest = policy.bound(model, |price| price.max_output_tokens);
    let longest = longest.or_else(|| policy.bound(model, |price| price.context_window))?;
    let cost = u128::from(longest) * u128::from(price.rates.output.0) / 1_000_000;
    let cost = Micros(cost.try_into().unwrap_or(u64::MAX));
    let why = format!(
        "{tool} sets no limit on a reply, and {longest} tokens from `{model}` would cost {cost}"
    );
    (cost > cap).then(|| (why, "raise the cap well above that, or use observed".into()))
}

fn entry(policy: &RunPolicy, model: &Name, fields: &str) -> String {
    format!("{}: {{ {fields} }}", serde_json::Value::from(&*policy.declared(model).raw))
}

fn declare(entries: impl IntoIterator<Item = String>) -> String {
    format!("declare `prices: {{ {} }}`", Vec::from_iter(entries).join(", "))
}

/// The five rates of a record that has them.
macro_rules! rates {
    ($written:expr) => {
        Rates {
            input: $written.input.copied().unwrap_or_default(),
            cached_input: $written.cached_input.copied(),
            cache_write: $written.cache_write.copied(),
            cache_write_1h: $written.cache_write_1h.copied(),
            output: $written.output.copied().unwrap_or_default(),
        }
    };
}

fn read(price: &WrittenPrice) -> Price {
    let tier = |tier: &Field<WrittenRates>| tier.get().map(|tier| rates!(tier));
    Price {
        rates: rates!(price),
        long_context: price.long_context.get().map(|long| LongContext {
            above: long.above.get().map_or(0, |above| above.0),
            rates: rates!(long),
        }),
        fast: tier(&price.fast),
        priority: tier(&price.priority),
        search: price.search.copied(),
        max_output_tokens: price.max_output_tokens.get().map(|most| most.0),
        context_window: price.context_window.get().map(|most| most.0),
    }
}
