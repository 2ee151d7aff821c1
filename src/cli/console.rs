//! Where everything is printed. Text is escaped here, so no caller can forget to.

use std::{
    cell::Cell,
    fmt::Display,
    io::{self, Write},
};

use anstream::{ColorChoice, adapter::strip_str};
use anstyle::{AnsiColor, Style};
use modelgov::model::text::{printable, printable_lines};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

const ERASE_LINE: &str = "\r\x1b[K";

/// Results go to stdout, and everything else to stderr.
pub struct Console {
    /// Whether stdout is to hold exactly one JSON object.
    pub json: bool,
    lost: Cell<Option<io::ErrorKind>>,
    /// Whether a live line is on the terminal.
    live: Cell<bool>,
}

/// The fields that every JSON result has.
#[derive(Serialize)]
struct Envelope<'a, T> {
    tool: &'static str,
    version: &'static str,
    status: &'a str,
    #[serde(flatten)]
    body: T,
    errors: &'a [String],
}

impl Console {
    pub fn new(json: bool) -> Self {
        Self { json, lost: Cell::new(None), live: Cell::new(false) }
    }

    /// Prints the JSON result: `body`'s fields beside `tool`, `version`, `status` and `errors`.
    pub fn emit(&self, status: &str, body: impl Serialize, errors: &[String]) {
        let envelope =
            Envelope { tool: "modelgov", version: modelgov::VERSION, status, body, errors };
        let mut line = serde_json::to_vec(&envelope).expect("results are plain data");
        line.push(b'\n');
        self.document(&line);
    }

    /// Prints a finished document, such as a PEM key or a CSV table, exactly as it is.
    pub fn document(&self, bytes: &[u8]) {
        self.note_loss(io::stdout().write_all(bytes));
    }

    /// Prints lines of the result.
    pub fn say(&self, text: impl Display) {
        self.document(format!("{}\n", printable_lines(&text.to_string())).as_bytes());
    }

    /// Prints a line of the result in styled pieces.
    pub fn say_styled(&self, pieces: &[(Style, &str)]) {
        self.note_loss(anstream::stdout().write_all(styled(pieces).as_bytes()));
    }

    /// Prints progress or advice.
    pub fn note(&self, text: impl Display) {
        self.note_styled(&[(PLAIN, &text.to_string())]);
    }

    /// Prints progress or advice in styled pieces.
    pub fn note_styled(&self, pieces: &[(Style, &str)]) {
        if self.live.take() {
            _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
        // One write for the line. There is nowhere left to report a broken stderr.
        let line = styled(pieces);
        _ = match anstream::AutoStream::choice(&io::stderr()) {
            ColorChoice::Never => io::stderr().write_all(strip_str(&line).to_string().as_bytes()),
            _ => io::stderr().write_all(line.as_bytes()),
        };
    }

    /// On a terminal, shows a line that the next one replaces. Says whether there is a terminal.
    pub fn status(&self, text: impl FnOnce() -> String) -> bool {
        let is_capable = std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let Some(size) = rustix::termios::tcgetwinsize(io::stderr()).ok().filter(|_| is_capable)
        else {
            return false;
        };
        // A line that wraps could not be erased. No character is wider than two columns.
        let mut room = usize::from(if size.ws_col == 0 { 80 } else { size.ws_col } - 1);
        let fits = |c: &char| {
            room.checked_sub(2 - usize::from(c.is_ascii())).map(|left| room = left).is_some()
        };
        let line: String = printable(&text()).chars().take_while(fits).collect();
        _ = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes());
        self.live.set(true);
        true
    }

    pub fn warn(&self, text: impl Display) {
        self.note_styled(&[(WARN, "warning: "), (PLAIN, &text.to_string())]);
    }

    /// Fails if part of the result was lost. A reader that left early, as `head` does, is no loss.
    pub fn finish(&self) -> io::Result<()> {
        self.note_loss(io::stdout().flush());
        match self.lost.get() {
            None | Some(io::ErrorKind::BrokenPipe) => Ok(()),
            Some(kind) => Err(kind.into()),
        }
    }

    fn note_loss(&self, written: io::Result<()>) {
        if let Err(error) = written {
            self.lost.set(Some(error.kind()));
        }
    }
}

fn styled(pieces: &[(Style, &str)]) -> String {
    let pieces =
        pieces.iter().map(|(style, text)| format!("{style}{}{style:#}", printable_lines(text)));
    pieces.chain(["\n".to_owned()]).collect()
}
