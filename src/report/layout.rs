//! Text with a tone, and tables of it, for any medium.

use std::{borrow::Cow, fmt::Display};

use crate::model::{Verdict, text::printable};

/// What a piece of text means to the reader, which a medium may show as a colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    /// Nothing special.
    #[default]
    Plain,
    /// A heading or a total.
    Strong,
    /// Background.
    Quiet,
    /// As planned.
    Good,
    /// Not known.
    Warn,
    /// Wrong.
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Match => Self::Good,
            Verdict::Unverified => Self::Warn,
            Verdict::Drift => Self::Bad,
        }
    }
}

impl Tone {
    /// `text` in this tone: on one line, with hidden characters escaped, and cut if it is endless.
    pub fn of(self, text: impl Display) -> Text {
        Text { tone: self, text: clipped(&printable(&text.to_string()), 2000).into() }
    }
}

/// A piece of text that is safe on a terminal. Only [`Tone::of`] makes one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text {
    tone: Tone,
    text: String,
}

impl Text {
    /// Its tone.
    pub fn tone(&self) -> Tone {
        self.tone
    }

    /// Its characters.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

/// One line for a terminal.
pub type Line = Vec<Text>;

/// At most `most` characters of `text`, and a mark if there were more.
pub(super) fn clipped(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(most)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// Rows under headings.
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Vec<Text>>,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub heading: &'static str,
    pub numeric: bool,
}

/// A longer cell does not widen its column, so that one odd name leaves the other rows readable.
const WIDEST_COLUMN: usize = 64;

impl Table {
    /// A table without the columns that no row fills. A heading that starts with `>` is over numbers.
    pub(crate) fn new<const N: usize>(
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [Text; N]>,
    ) -> Self {
        let columns =
            headings.map(|heading| (heading.trim_start_matches('>'), heading.starts_with('>')));
        Self::of_columns(columns.into(), rows.into_iter().map(Vec::from).collect())
    }

    /// The same, from each column's heading and whether it is over numbers.
    pub(super) fn of_columns(columns: Vec<(&'static str, bool)>, rows: Vec<Vec<Text>>) -> Self {
        let used: Vec<_> =
            (0..columns.len()).map(|at| rows.iter().any(|row| !row[at].text.is_empty())).collect();
        fn kept<T>(cells: impl IntoIterator<Item = T>, used: &[bool]) -> Vec<T> {
            cells.into_iter().zip(used).filter_map(|(cell, used)| used.then_some(cell)).collect()
        }
        let columns = columns.into_iter().map(|(heading, numeric)| Column { heading, numeric });
        let rows = rows.into_iter().map(|row| kept(row, &used)).collect();
        Self { columns: kept(columns, &used), rows }
    }

    /// The table in aligned columns.
    pub fn lines(&self) -> Vec<Line> {
        let headings = self.columns.iter().map(|column| Tone::Quiet.of(column.heading)).collect();
        let rows = || std::iter::once::<&Vec<Text>>(&headings).chain(&self.rows);
        let width = |cell: &Text| cell.text.chars().count();
        let widths: Vec<_> = (0..self.columns.len())
            .map(|at| rows().map(|row| width(&row[at]).min(WIDEST_COLUMN)).max().unwrap_or(0))
            .collect();
        let line = |row: &Vec<Text>| {
            let (mut line, mut gap) = (Line::new(), 0);
            for ((cell, column), room) in row.iter().zip(&self.columns).zip(&widths) {
                let spare = room.saturating_sub(width(cell));
                let (before, after) = if column.numeric { (spare, 0) } else { (0, spare) };
                gap += before;
                if !cell.text.is_empty() {
                    line.extend([Tone::Plain.of(" ".repeat(gap)), cell.clone()]);
                    gap = 0;
                }
                gap += after + 2;
            }
            line
        };
        rows().map(line).collect()
    }
}
