//! Rows of typed values, for a terminal, a program or a spreadsheet.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Table, Text, Tone, words};
use crate::model::{Amount, Micros, text::printable};

/// Rows under named columns. As JSON it is a list of objects.
#[derive(Clone, Debug, Default)]
pub struct Sheet {
    pub(super) columns: Vec<&'static str>,
    pub(super) rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug)]
pub(super) enum Cell {
    /// The column does not apply to the row.
    Blank,
    Text(Tone, String),
    Moment(jiff::Timestamp),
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
}

impl Sheet {
    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// For a person.
    pub fn table(&self) -> Table {
        let numeric = |at: usize| {
            let cells = self.rows.iter().map(|row| &row[at]);
            !cells.into_iter().any(|cell| matches!(cell, Cell::Text(..) | Cell::Moment(_)))
        };
        let columns = self.columns.iter().enumerate().map(|(at, name)| (*name, numeric(at)));
        let rows = self.rows.iter().map(|row| row.iter().map(Cell::shown).collect());
        Table::of_columns(columns.collect(), rows.collect())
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
        self.rows.iter().map(|row| {
            let fields = self.columns.iter().zip(row.iter().map(Cell::fields));
            let estimates = self.columns.iter().zip(row.iter().map(Cell::estimate_fields));
            fields.chain(estimates).flat_map(|(column, fields)| {
                let name = column.replace(' ', "_");
                fields.into_iter().map(move |(suffix, value)| (format!("{name}{suffix}"), value))
            })
        })
    }
}

impl Serialize for Sheet {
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
        Some(number) => number.to_string(),
    }
}
