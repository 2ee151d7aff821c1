//! A child's three pipes, served by one thread without blocking on any.

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::{Child, ChildStdin};

use super::TAIL_BYTES;

/// What is still to be written to a child.
pub(super) struct Input<'a> {
    pipe: Option<ChildStdin>,
    rest: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn new(child: &mut Child, bytes: &'a [u8]) -> io::Result<Self> {
        let pipe = child.stdin.take().filter(|_| !bytes.is_empty());
        if let Some(pipe) = &pipe {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        Ok(Self { pipe, rest: bytes })
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Writes what fits, and closes the pipe after the last byte.
    pub fn feed(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        match pipe.write(self.rest) {
            Ok(written) => self.rest = &self.rest[written..],
            Err(error) if is_transient(&error) => {}
            // A child need not read all that it is offered.
            Err(_) => self.rest = &[],
        }
        if self.rest.is_empty() {
            self.pipe = None;
        }
    }
}

/// One of a child's outputs, and the last of what came through it.
pub(super) struct Output {
    pipe: Option<PipeReader>,
    pub tail: Vec<u8>,
}

impl Output {
    pub fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Self { pipe: pipe.map(|pipe| pipe.into().into()), tail: Vec::new() }
    }

    /// `None` after end of file.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads once from a pipe that `poll` found ready.
    pub fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        match self.pipe.as_mut()?.read(buffer) {
            Err(error) if is_transient(&error) => None,
            Ok(0) | Err(_) => {
                self.pipe = None;
                None
            }
            Ok(length) => {
                let fresh = &buffer[length.saturating_sub(TAIL_BYTES)..length];
                self.tail.drain(..(self.tail.len() + fresh.len()).saturating_sub(TAIL_BYTES));
                self.tail.extend_from_slice(fresh);
                Some(&buffer[..length])
            }
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
