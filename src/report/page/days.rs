//! Spend by day and model: the chart, and the table of models that is its legend.

use std::collections::HashMap;

use jiff::Timestamp;

use super::html::{compact, escape, percent};
use crate::{
    model::{Amount, Name},
    report::{
        History,
        breakdown::NO_MODEL,
        sheet::counted_and_estimated,
        words::{self, plural},
    },
};

const DAY: i64 = 86_400;
/// With more days than this, a column is one or more weeks.
const MOST_COLUMNS: i64 = 92;
const FEWEST_COLUMNS: i64 = 7;
/// The dearest models have a colour each, and the rest share one.
const COLOURS: usize = 6;
const MOST_MODELS: usize = 20;

/// What one model was paid, in all its snapshots and spellings.
#[derive(Default)]
struct Paid<'a> {
    name: &'a str,
    runs: u64,
    cost: Amount,
}

/// The models, dearest first, and each raw name's place among them.
struct Models<'a> {
    paid: Vec<Paid<'a>>,
    places: HashMap<&'a str, usize>,
}

impl<'a> Models<'a> {
    fn of(history: &'a History) -> Self {
        let (mut bases, mut paid) = (HashMap::new(), HashMap::<String, Paid>::new());
        for run in history.counted() {
            let mut seen = Vec::new();
            for (raw, cost) in &run.by_model {
                let base =
                    bases.entry(raw.as_str()).or_insert_with(|| Name::new(raw).base().to_owned());
                let model =
                    paid.entry(base.clone()).or_insert(Paid { name: raw, ..Paid::default() });
                model.name = std::cmp::min_by_key(model.name, raw, |name| (name.len(), *name));
                model.cost = model.cost + *cost;
                model.runs += u64::from(!seen.contains(base));
                seen.push(base.clone());
            }
        }
        let mut paid: Vec<_> = paid.into_iter().collect();
        paid.sort_by_key(|(_, it)| (it.name == NO_MODEL, u64::MAX - it.cost.booked(), it.name));
        let order: HashMap<_, _> = paid.iter().map(|(base, _)| base).zip(0..).collect();
        let places = bases.iter().map(|(raw, base)| (*raw, order[base])).collect();
        Self { paid: paid.into_iter().map(|(_, paid)| paid).collect(), places }
    }

    fn colour(&self, place: usize) -> usize {
        if self.paid[place].name == NO_MODEL { COLOURS } else { place.min(COLOURS) }
    }

    fn table(&self, whole: u64) -> String {
        let (named, rest) = self.paid.split_at(self.paid.len().min(MOST_MODELS));
        let row = |colour: usize, name: &str, runs: String, cost: Amount| {
            let [counted, estimated] = counted_and_estimated(cost).map(|it| escape(it.as_str()));
            format!(
                "<tr class=c{colour}><td class=model><i class=swatch></i>{name}\
                 <td class=share><span>{bar}</span><td class='number wide'>{runs}\
                 <td class='number wide'>{counted}<td class='number wide'>{estimated}<td class=number><b>{cost}</b>\n",
                name = escape(name),
                bar = pieces(cost, whole, "width", ""),
                cost = compact(&words::cost(cost)),
            )
        };
        let mut rows: String = (named.iter().enumerate())
            .map(|(at, it)| row(self.colour(at), it.name, words::grouped(it.runs), it.cost))
            .collect();
        if !rest.is_empty() {
            let name = plural(rest.len() as u64, "other model");
            rows += &row(COLOURS, &name, String::new(), rest.iter().map(|it| it.cost).sum());
        }
        format!(
            "<div class=scroll><table class=models><thead><tr><th>model<th class=share>\
             <th class='number wide'>runs<th class='number wide'>counted<th class='number wide'>estimated\
             <th class=number>cost<tbody>{rows}</table></div>"
        )
    }
}

/// The counted part of `cost` as a solid piece of `whole`, and the estimate as a hatched one.
fn pieces(cost: Amount, whole: u64, side: &str, class: &str) -> String {
    let parts = [(cost.known, "counted"), (cost.estimated, "estimated")];
    let piece = |(part, kind)| {
        format!("<i class='{kind} {class}' style='{side}:{:.2}%'></i>", percent(part, whole))
    };
    parts.into_iter().filter(|(part, _)| *part > 0).map(piece).collect()
}

/// One day, or one stretch of weeks.
#[derive(Clone, Default)]
struct Period {
    runs: u64,
    by_colour: [Amount; COLOURS + 1],
}

impl Period {
    fn cost(&self) -> Amount {
        self.by_colour.iter().copied().sum()
    }
}

/// The section's title and body.
pub(super) fn chart(history: &History) -> Option<(String, String)> {
    let day_of = |at: Timestamp| at.as_second().div_euclid(DAY);
    let last = day_of(history.counted().next_back()?.started);
    let first = day_of(history.counted().next()?.started).min(last + 1 - FEWEST_COLUMNS);
    // Day 4 was a Monday.
    let (first, days) = match last - first {
        ..MOST_COLUMNS => (first, 1),
        span => (first - (first - 4).rem_euclid(7), 7 * (span / 7 / MOST_COLUMNS + 1)),
    };
    let models = Models::of(history);
    let mut periods = vec![Period::default(); ((last - first) / days + 1) as usize];
    for run in history.counted() {
        let period = &mut periods[((day_of(run.started) - first) / days) as usize];
        period.runs += 1;
        for (raw, cost) in &run.by_model {
            let total = &mut period.by_colour[models.colour(models.places[raw.as_str()])];
            *total = *total + *cost;
        }
    }
    let date = |at: usize, pattern: &str| {
        let moment = Timestamp::from_second((first + at as i64 * days) * DAY);
        moment.map(|moment| moment.strftime(pattern).to_string()).unwrap_or_default()
    };
    let highest = periods.iter().map(|period| period.cost().booked()).max().unwrap_or(0);
    let (step, top) = scale(highest);
    let rules = (1..=top / step).filter(|_| highest > 0).map(|count| {
        let (height, label) = (percent(count * step, top), words::dollars(count * step));
        format!("<span style='bottom:{height:.1}%'><b>{}</b></span>", label.trim_end_matches(".00"))
    });
    // Labels that are whole weeks apart fall on one weekday.
    let every = match periods.len().div_ceil(7) {
        every @ 4.. if days == 1 => every.next_multiple_of(7),
        every => every,
    };
    let column = |(at, period): (usize, &Period)| {
        let cost = period.cost();
        let stack = period.by_colour.iter().enumerate();
        let mut stack: String = stack
            .map(|(colour, cost)| pieces(*cost, top, "height", &format!("c{colour}")))
            .collect();
        if cost.has_unknown_part() {
            stack += "<u></u>";
        }
        let label = match (at % every, at / every % 2) {
            (0, odd) => {
                format!("<small class={}>{}</small>", ["even", "odd"][odd], date(at, "%b %-d"))
            }
            _ => String::new(),
        };
        let (day, runs) = (date(at, "%F"), plural(period.runs, "run"));
        format!("<div title='{day}: {runs}, {}'>{stack}{label}</div>\n", words::cost(cost))
    };
    let whole: Amount = models.paid.iter().map(|model| model.cost).sum();
    let keys = [
        (true, "<i class='swatch counted'></i>counted"),
        (whole.estimated > 0, "<i class='swatch estimated'></i>estimated"),
        (whole.has_unknown_part(), "<u></u>more, of unknown cost"),
    ];
    let keys =
        keys.iter().filter(|(applies, _)| *applies).map(|(_, key)| format!("<span>{key}</span>"));
    let unit = match days / 7 {
        0 => "day".into(),
        1 => "week".into(),
        weeks => format!("{weeks} weeks"),
    };
    let body = format!(
        "<div class=legend>{keys}</div>\
         <div class=days role=img aria-label='The dearest {unit} cost {highest}'>\
         <div class=rules>{rules}</div><div class=columns>{columns}</div></div>{table}",
        keys = keys.collect::<String>(),
        highest = periods.iter().map(Period::cost).max_by_key(|it| it.booked()).map(words::cost)?,
        rules = rules.collect::<String>(),
        columns = periods.iter().enumerate().map(column).collect::<String>(),
        table = if models.paid.is_empty() { String::new() } else { models.table(whole.booked()) },
    );
    Some((format!("Spend by {unit} and model"), body))
}

/// A round step of which two to five reach `highest`, and where they end.
fn scale(highest: u64) -> (u64, u64) {
    let power = 10_u64.pow((highest / 5).max(1).ilog10());
    let steps = [1, 2, 5, 10].map(|digit| power.saturating_mul(digit));
    let step = steps.into_iter().find(|step| highest.div_ceil(*step) <= 5).unwrap_or(steps[3]);
    (step, highest.div_ceil(step).max(1).saturating_mul(step))
}
