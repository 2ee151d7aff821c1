//! Rows of typed values, for a terminal, a program or a spreadsheet.

use std::{borrow::Cow, sync::Arc};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{
    Line, Text, Tone,
    layout::{Column, aligned},
    words,
};
use crate::model::{Amount, Labels, Micros, text::printable};

/// Rows under named columns. As JSON it is a list of objects.
pub struct Sheet<'a> {
    columns: Vec<Cow<'static, str>>,
    length: usize,
    /// Makes a row when it is wanted, so that a long sheet takes no room.
    row: Box<dyn Fn(usize) -> Vec<Cell> + 'a>,
}

#[derive(Clone, Debug)]
pub(super) enum Cell {
    /// The column does not apply to the row.
    Blank,
    Text(Tone, String),
    Moment(jiff::Timestamp),
    Labels(Arc<Labels>),
    Count(u64),
    /// Between 0 and 1.
    Rate(f64),
    Milliseconds(Option<u64>),
    Tokens(Amount),
    Cost(Option<Amount>),
}

/// What CSV says where JSON says `null`.
const UNKNOWN: &str = "unknown";

impl Cell {
    fn shown(&self) -> Text {
        let plain = |text: String| Tone::Plain.of(text);
        match self {
            Self::Blank => Text::default(),
            Self::Milliseconds(None) | Self::Cost(None) => Tone::Quiet.of("-"),
            Self::Text(tone, text) => tone.of(text),
            Self::Moment(at) => plain(words::moment(*at)),
            Self::Labels(labels) => plain(words::labels(labels)),
            Self::Count(count) => plain(words::grouped(*count)),
            Self::Rate(rate) => plain(words::percent(*rate)),
            Self::Milliseconds(Some(ms)) => plain(words::duration(*ms)),
            Self::Tokens(tokens) => plain(words::count(*tokens)),
            Self::Cost(Some(cost)) => plain(words::cost(*cost)),
        }
    }

    /// Its fields, each with a suffix for the column's name. `None` does not apply; null is unknown.
    fn fields(&self) -> Vec<(&'static str, Option<Value>)> {
        match self {
            Self::Blank => vec![("", None)],
            Self::Text(_, text) => vec![("", Some(json!(text)))],
            Self::Moment(at) => vec![("", Some(json!(at)))],
            Self::Labels(labels) => vec![("", Some(json!(**labels)))],
            Self::Count(count) => vec![("", Some(json!(count)))],
            Self::Rate(rate) => vec![("", Some(json!((rate * 1e4).round() / 1e4)))],
            Self::Milliseconds(ms) => vec![("_ms", ms.map(Value::from))],
            Self::Tokens(tokens) => vec![("", Some(json!(tokens.exact())))],
            Self::Cost(cost) => {
                let usd = |micros| Micros(micros).decimal();
                vec![
                    ("_usd", cost.map(|cost| json!(cost.exact().map(usd)))),
                    ("_usd_at_least", cost.map(|cost| json!(usd(cost.known)))),
                ]
            }
        }
    }

    /// The fields that tell its estimate from its count. They come after all others in a row.
    fn estimate_fields(&self) -> Vec<(&'static str, Option<Value>)> {
        let estimate = |amount: &Amount| Some(amount.estimated).filter(|&part| part > 0);
        match self {
            Self::Tokens(tokens) => vec![
                ("_at_least", Some(tokens.known.into())),
                ("_estimated", estimate(tokens).map(Value::from)),
            ],
            Self::Cost(cost) => {
                let usd = cost.as_ref().and_then(estimate).map(|part| Micros(part).decimal());
                vec![("_usd_estimated", usd.map(Value::from))]
            }
            _ => Vec::new(),
        }
    }

    /// The field that says whether count and estimate are all of it. These come last.
    fn unknown_fields(&self) -> Vec<(&'static str, Option<Value>)> {
        let Self::Cost(cost) = self else { return Vec::new() };
        vec![("_partly_unknown", cost.map(|cost| cost.has_unknown_part().into()))]
    }
}

impl<'a> Sheet<'a> {
    pub(super) fn new(
        columns: Vec<Cow<'static, str>>,
        length: usize,
        row: impl Fn(usize) -> Vec<Cell> + 'a,
    ) -> Self {
        Self { columns, length, row: Box::new(row) }
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    fn rows(&self) -> impl Iterator<Item = Vec<Cell>> {
        (0..self.length).map(&self.row)
    }

    /// For a person. If any cost holds an estimate, its two parts follow it.
    pub fn lines(&self) -> impl Iterator<Item = Line> {
        let cost = self.columns.iter().position(|name| name == "cost").expect("each has a cost");
        let (mut numeric, mut has_estimates) = (vec![true; self.columns.len()], false);
        for row in self.rows() {
            has_estimates |= matches!(row[cost], Cell::Cost(Some(cost)) if cost.estimated > 0);
            for (numeric, cell) in numeric.iter_mut().zip(&row) {
                *numeric &= !matches!(cell, Cell::Text(..) | Cell::Moment(_) | Cell::Labels(_));
            }
        }
        let columns = self.columns.iter().cloned().zip(numeric);
        let mut columns: Vec<_> =
            columns.map(|(heading, numeric)| Column { heading, numeric }).collect();
        let parts = ["counted", "estimated"].map(|it| Column { heading: it.into(), numeric: true });
        columns.splice(cost + 1..cost + 1, parts);
        let shown = move |row: Vec<Cell>| {
            let mut shown: Vec<_> = row.iter().map(Cell::shown).collect();
            let parts = match row[cost] {
                Cell::Cost(Some(cost)) if has_estimates => counted_and_estimated(cost),
                _ => Default::default(),
            };
            shown.splice(cost + 1..cost + 1, parts);
            shown
        };
        aligned(columns, move || self.rows().map(shown))
    }

    /// RFC 4180, with a header. Empty if there is no row.
    pub fn csv(&self) -> Vec<u8> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let header = self.records().take(1).map(|row| row.map(|(name, _)| name).collect());
        let rows = self.records().map(|row| row.map(|(_, value)| csv_field(value)).collect());
        for record in header.chain(rows) {
            writer.write_record::<Vec<String>, _>(record).expect("rows are of one length");
        }
        writer.into_inner().expect("memory takes any write")
    }

    fn records(&self) -> impl Iterator<Item = impl Iterator<Item = (String, Option<Value>)>> {
        self.rows().map(|row| {
            let fields = self.columns.iter().zip(row.iter().map(Cell::fields));
            let estimates = self.columns.iter().zip(row.iter().map(Cell::estimate_fields));
            let unknown = self.columns.iter().zip(row.iter().map(Cell::unknown_fields));
            fields.chain(estimates).chain(unknown).collect::<Vec<_>>().into_iter().flat_map(
                |(column, fields)| {
                    let name = column.replace(' ', "_");
                    fields
                        .into_iter()
                        .map(move |(suffix, value)| (format!("{name}{suffix}"), value))
                },
            )
        })
    }
}

impl Serialize for Sheet<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.records().map(|row| {
            let present = row.filter_map(|(name, value)| Some((name, value?)));
            present.collect::<indexmap::IndexMap<_, _>>()
        }))
    }
}

fn csv_field(value: Option<Value>) -> String {
    match value {
        None => String::new(),
        Some(Value::Null) => UNKNOWN.into(),
        // A spreadsheet would run it as a formula.
        Some(Value::String(text)) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(&text))
        }
        Some(Value::String(text)) => printable(&text).into(),
        // As JSON, labels can be told apart whatever they hold.
        Some(other) => printable(&other.to_string()).into(),
    }
}

/// The two parts of a cost. One that it does not have is a dash, since 0 would claim too much.
pub(super) fn counted_and_estimated(cost: Amount) -> [Text; 2] {
    [cost.known, cost.estimated].map(|part| match part {
        0 => Tone::Quiet.of("-"),
        _ => Tone::Plain.of(words::dollars(part)),
    })
}
