//! Turns a file that a person saved into text.

use std::{fs::File, io};

use camino::Utf8Path;

use crate::fs::{NotRegular, open_regular, read_up_to};

/// The most bytes that one file may hold.
pub(super) const MOST_FILE_BYTES: usize = 1 << 20;

/// Why a file gives no text.
#[derive(Debug, thiserror::Error)]
pub enum UnreadableText {
    /// The system refused.
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    /// A directory, a pipe or a device.
    #[error("is not a regular file")]
    NotAFile,
    /// Someone meant a file to be here, so it does not count as absent.
    #[error("is a symlink to nothing")]
    Dangling,
    /// Past the limit.
    #[error("is larger than 1 MiB, the limit for one file")]
    TooLarge,
    /// Binary, or in a legacy encoding that could only be guessed.
    #[error("is not UTF-8 text at line {line}; save it as UTF-8")]
    NotText {
        /// The first line that cannot be read.
        line: usize,
    },
}

impl UnreadableText {
    /// Whether there is no such file.
    pub fn is_missing(&self) -> bool {
        use io::ErrorKind::{NotADirectory, NotFound};
        matches!(self, Self::Io(error) if matches!(error.kind(), NotFound | NotADirectory))
    }
}

/// Reads a regular file of at most 1 MiB, through any symlinks, as [`decode_text`] does.
pub(super) fn read_text(path: &Utf8Path) -> Result<String, UnreadableText> {
    let file = open_regular(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound if path.is_symlink() => UnreadableText::Dangling,
        _ if NotRegular::caused(&error) => UnreadableText::NotAFile,
        _ => error.into(),
    })?;
    read_whole(file)
}

/// Reads the text of an input, of at most 1 MiB. A person names it, so it may be a pipe.
pub fn read_input_file(path: &Utf8Path) -> Result<String, UnreadableText> {
    read_whole(File::open(path)?)
}

fn read_whole(file: File) -> Result<String, UnreadableText> {
    let bytes = read_up_to(file, MOST_FILE_BYTES)?;
    if bytes.len() > MOST_FILE_BYTES {
        return Err(UnreadableText::TooLarge);
    }
    decode_text(&bytes)
}

/// Decodes UTF-8, or what a byte order mark names, and ends every line with a line feed alone.
fn decode_text(bytes: &[u8]) -> Result<String, UnreadableText> {
    let (text, _, damaged) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || (damaged && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(UnreadableText::NotText { line: text[..at].matches('\n').count() + 1 }),
        None => Ok(text),
    }
}
