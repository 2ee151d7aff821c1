//! Reads many blobs through one git process, in flat memory.

use std::io::{self, Seek, Write};

use tempfile::SpooledTempFile;

use super::error::ArchiveError;
use crate::{process::Flow, workspace::Git};

/// The most bytes that a stored file may have. A million records fit.
pub const LARGEST_BLOB: u64 = 256 << 20;

/// A larger blob goes to a temporary file.
const LARGEST_IN_MEMORY: usize = 1 << 20;

/// A blob's bytes, or why they were not read.
pub type Blob = io::Result<SpooledTempFile>;

/// Hands `visit` each of the blobs `ids`, in order, with its index.
pub fn read_blobs(
    git: &Git,
    ids: &[&str],
    mut visit: impl FnMut(usize, Blob),
) -> Result<(), ArchiveError> {
    let mut done = 0;
    // Git is stopped at a blob that is too large, and started again for those after it.
    while done < ids.len() {
        let (mut batch, mut ended, before) = (Batch::default(), Ok(Flow::Continue), done);
        let input = (ids[done..].join("\n") + "\n").into_bytes();
        let exit = git.local(["cat-file", "--batch", "--buffer"]).input(input).stream(|piece| {
            ended = batch.take(piece, &mut |blob| {
                visit(done, blob);
                done += 1;
            });
            *ended.as_ref().unwrap_or(&Flow::Stop)
        })?;
        if ended? != Flow::Stop && (exit.code != 0 || done == before) {
            return Err(git.failure(&exit).into());
        }
    }
    Ok(())
}

/// The output of `git cat-file --batch`: for each blob `ID blob SIZE`, its bytes and a line feed.
#[derive(Default)]
struct Batch {
    header: Vec<u8>,
    /// The blob that is coming, and how many of its bytes are yet to come.
    body: Option<(SpooledTempFile, usize)>,
}

impl Batch {
    fn take(&mut self, mut piece: &[u8], visit: &mut impl FnMut(Blob)) -> io::Result<Flow> {
        while !piece.is_empty() {
            match self.body.take() {
                Some((mut file, 0)) => {
                    piece = &piece[1..];
                    file.rewind()?;
                    visit(Ok(file));
                }
                Some((mut file, left)) => {
                    let (bytes, rest) = piece.split_at(left.min(piece.len()));
                    file.write_all(bytes)?;
                    (self.body, piece) = (Some((file, left - bytes.len())), rest);
                }
                None => {
                    let Some(end) = memchr::memchr(b'\n', piece) else {
                        self.header.extend_from_slice(piece);
                        break;
                    };
                    self.header.extend_from_slice(&piece[..end]);
                    piece = &piece[end + 1..];
                    if self.begin(visit) == Flow::Stop {
                        return Ok(Flow::Stop);
                    }
                }
            }
        }
        Ok(Flow::Continue)
    }

    fn begin(&mut self, visit: &mut impl FnMut(Blob)) -> Flow {
        let header = String::from_utf8_lossy(&self.header);
        let size = header.rsplit(' ').next().and_then(|size| size.parse::<u64>().ok());
        self.header.clear();
        match size {
            None => visit(Err(io::Error::other("git lacks it; run `modelgov fetch`"))),
            Some(size) if size > LARGEST_BLOB => {
                visit(Err(io::Error::other(
                    "it is larger than the 256 MiB that are read from git",
                )));
                return Flow::Stop;
            }
            Some(size) => {
                self.body = Some((SpooledTempFile::new(LARGEST_IN_MEMORY), size as usize))
            }
        }
        Flow::Continue
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_come_whole_however_the_output_is_cut() {
        let output = b"a blob 3\nx\ny\nb missing\nc blob 0\n\nd blob 268435457\nnever read";
        for size in 1..=output.len() {
            let (mut batch, mut blobs) = (Batch::default(), Vec::new());
            let mut keep = |blob: Blob| blobs.push(blob.and_then(io::read_to_string).ok());
            let mut flows = output.chunks(size).map(|piece| batch.take(piece, &mut keep).unwrap());
            assert!(flows.any(|flow| flow == Flow::Stop));
            assert_eq!(blobs, [Some("x\ny".into()), None, Some(String::new()), None]);
        }
    }
}
