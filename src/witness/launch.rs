//! What the requests of one launch share: its secret, its gate and its list of refusals.

use std::{
    fmt, io,
    sync::{Arc, Mutex, mpsc},
};

use super::{denial::Denial, keys::Tokens, memory::Memory, upstream::Upstreams};
use crate::{
    gate::Gate,
    model::{WireFormat, text::printable},
};

/// How many different refusals a launch keeps.
const MOST_REFUSALS: usize = 16;

/// A request that the witness itself turned away, or could not carry through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refused {
    /// Its method, wire format and path, without the query: `POST /openai/embeddings`.
    pub route: String,
    /// Why, in words that hold nothing of the request's body or headers.
    pub reason: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.route, self.reason)
    }
}

/// What the requests of one launch share.
pub(super) struct Launch {
    /// The first segment of every path.
    pub secret: String,
    pub gate: Gate,
    pub tokens: Tokens,
    pub upstreams: Arc<Upstreams>,
    pub memory: Arc<Memory>,
    /// Bounded, and read only once the listener has closed.
    refusals: mpsc::SyncSender<Refused>,
    noted: Mutex<Vec<Refused>>,
}

impl Launch {
    /// A launch with a new secret, and where its refusals arrive once it is dropped.
    pub fn new(
        gate: Gate,
        tokens: Tokens,
        upstreams: Arc<Upstreams>,
        memory: Arc<Memory>,
    ) -> io::Result<(Self, mpsc::Receiver<Refused>)> {
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(io::Error::other)?;
        let (secret, noted) = (hex::encode(secret), Mutex::default());
        let (refusals, receiver) = mpsc::sync_channel(MOST_REFUSALS);
        Ok((Self { secret, gate, tokens, upstreams, memory, refusals, noted }, receiver))
    }

    /// The wire format that `path` is for and the rest of it, if it starts with the secret.
    pub fn enter<'a>(&self, path: &'a str) -> Option<(WireFormat, &'a str)> {
        let (given, path) = path.strip_prefix('/')?.split_once('/')?;
        // Every byte is compared, so that the time taken tells nothing.
        let difference = given.bytes().zip(self.secret.bytes()).fold(0, |sum, (a, b)| sum | a ^ b);
        let (format, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
        (given.len() == self.secret.len() && difference == 0)
            .then_some((format.parse().ok()?, rest))
    }

    /// Keeps a denial for the launch's end, unless it is the run's own, a repeat or one too many.
    pub fn note(&self, route: &str, denial: &Denial) {
        let Ok(mut noted) = self.noted.lock() else { return };
        if matches!(denial, Denial::Halt(_)) || noted.len() == MOST_REFUSALS {
            return;
        }
        let reason = printable(&denial.to_string()).into_owned();
        let refused = Refused { route: printable(route).into_owned(), reason };
        if !noted.contains(&refused) {
            noted.push(refused);
        }
    }
}

/// The last connection to end drops the launch, and so tells the listener that all is settled.
impl Drop for Launch {
    fn drop(&mut self) {
        for refused in self.noted.get_mut().into_iter().flat_map(std::mem::take) {
            let _ = self.refusals.try_send(refused);
        }
    }
}
