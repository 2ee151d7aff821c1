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
    pub heading: Cow<'static, str>,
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
        let columns = headings.map(|heading| Column {
            heading: heading.trim_start_matches('>').into(),
            numeric: heading.starts_with('>'),
        });
        let rows: Vec<Vec<Text>> = rows.into_iter().map(Vec::from).collect();
        let used: Vec<_> =
            (0..columns.len()).map(|at| rows.iter().any(|row| !row[at].text.is_empty())).collect();
        fn kept<T>(cells: impl IntoIterator<Item = T>, used: &[bool]) -> Vec<T> {
            cells.into_iter().zip(used).filter_map(|(cell, used)| used.then_some(cell)).collect()
        }
        let rows = rows.into_iter().map(|row| kept(row, &used)).collect();
        Self { columns: kept(columns, &used), rows }
    }

    /// The table in aligned columns.
    pub fn lines(&self) -> Vec<Line> {
        aligned(self.columns.clone(), || self.rows.iter().cloned()).collect()
    }
}

/// Rows in aligned columns, without those that no row fills. It goes over `rows` twice, and keeps none.
pub(super) fn aligned<I: Iterator<Item = Vec<Text>>, F: Fn() -> I>(
    columns: Vec<Column>,
    rows: F,
) -> impl Iterator<Item = Line> + use<I, F> {
    let width = |cell: &Text| cell.text.chars().count();
    let headings: Vec<_> = columns.iter().map(|column| Tone::Quiet.of(&column.heading)).collect();
    let mut widths = vec![0; columns.len()];
    for row in rows() {
        for ((room, cell), heading) in widths.iter_mut().zip(&row).zip(&headings) {
            if !cell.text.is_empty() {
                *room = width(cell).max(width(heading)).min(WIDEST_COLUMN).max(*room);
            }
        }
    }
    std::iter::once(headings).chain(rows()).map(move |row| {
        let (mut line, mut gap) = (Line::new(), 0);
        let cells = row.into_iter().zip(&columns).zip(&widths);
        for ((cell, column), room) in cells.filter(|(_, room)| **room > 0) {
            let spare = room.saturating_sub(width(&cell));
            let (before, after) = if column.numeric { (spare, 0) } else { (0, spare) };
            gap += before;
            if !cell.text.is_empty() {
                line.extend([Tone::Plain.of(" ".repeat(gap)), cell]);
                gap = 0;
            }
            gap += after + 2;
        }
        line
    })
}
