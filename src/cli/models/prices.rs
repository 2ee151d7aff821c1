//! The prices that `models plan` shows, and where each comes from.

use std::{collections::BTreeSet, fmt};

use modelgov::{
    model::{Name, Price, Tool},
    plan::{Mode, Pricing, RunPolicy},
    vendors::PRICE_LIST,
};
use serde::Serialize;

#[derive(Serialize)]
pub struct PriceView<'a> {
    model: &'a str,
    tool: Option<Tool>,
    /// What a finished call is booked by.
    source: PriceSource,
    /// The workflow's price, or else the list's, which also covers what a tool's figure misses.
    price: Option<Price>,
    list: Option<ListView>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum PriceSource {
    Workflow,
    Tool,
    List,
    Unknown,
}

#[derive(Serialize)]
struct ListView {
    name: &'static str,
    date: String,
    model: String,
    /// Whether amounts at this price are estimates.
    estimate: bool,
}

/// Each model that the plan names and that modelgov may have to price, once for each tool.
pub fn of(policy: &RunPolicy) -> Vec<PriceView<'_>> {
    if policy.mode() == Some(Mode::Unmetered) {
        return Vec::new();
    }
    // Without the witness, an adapter's own report is all that is booked.
    let roles = policy.roles.iter().filter(|role| role.is_step() || !policy.witness.is_empty());
    let models = roles.flat_map(|role| {
        let own = role.model.iter().filter(|_| role.claimed);
        own.chain(&role.helpers.models).map(|model| (model, role.tool))
    });
    let mut seen = BTreeSet::new();
    let distinct = models.filter(|(model, tool)| seen.insert((&model.raw, *tool)));
    distinct.map(|(model, tool)| PriceView::of(policy, model, tool)).collect()
}

impl<'a> PriceView<'a> {
    fn of(policy: &RunPolicy, model: &'a Name, tool: Option<Tool>) -> Self {
        let pricing = policy.pricing(model, tool);
        let estimate = matches!(pricing, Pricing::Estimated(_));
        let (source, price, list) = match pricing {
            Pricing::Declared(price) => (PriceSource::Workflow, Some(price), None),
            Pricing::Billed(list) | Pricing::Estimated(list) => {
                let view =
                    ListView { name: PRICE_LIST, date: list.date, model: list.model, estimate };
                (PriceSource::List, Some(list.price), Some(view))
            }
            Pricing::Unknown => (PriceSource::Unknown, None, None),
        };
        let by_tool = source != PriceSource::Workflow && tool.is_some_and(Tool::estimates_cost);
        let source = if by_tool { PriceSource::Tool } else { source };
        Self { model: &model.raw, tool, source, price, list }
    }
}

impl fmt::Display for PriceView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.model)?;
        match (self.tool.filter(|_| self.source == PriceSource::Tool), &self.price) {
            (Some(tool), Some(_)) => write!(f, "{tool}'s own figure, else ")?,
            (Some(tool), None) => return write!(f, "{tool}'s own figure"),
            (None, None) => return write!(f, "unknown; `prices` can declare it"),
            (None, Some(_)) => {}
        }
        let rates = self.price.unwrap_or_default().rates;
        write!(f, "{} in and {} out per million tokens", rates.input, rates.output)?;
        match &self.list {
            None => write!(f, " (the workflow's `prices`)"),
            Some(ListView { name, date, model, estimate }) => {
                let kind = if *estimate { "an estimate, from " } else { "" };
                write!(f, " ({kind}{model} in {name} of {date})")
            }
        }
    }
}
