//! An admitted request's reply, on its way to the client.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Instant, timeout_at};

use super::{ReplyReader, Unreadable, denial::Denial, listener::Launch, upstream::Fault};
use crate::{
    gate::{Intent, Refusal, RequestId, Settlement, Sighting},
    model::{Evidence, Name, Thread},
};

/// How long a body may go on after its last event, before the witness ends it.
const LINGER: Duration = Duration::from_secs(2);

/// An admitted request. However it ends, it is settled exactly once, after all of its sightings.
pub(super) struct Ticket {
    launch: Arc<Launch>,
    request: RequestId,
    thread: Thread,
    /// Whether a sighting has been sent.
    named: bool,
    /// What is to be settled if it goes no further; absent once it has been.
    standing: Option<Settlement>,
}

impl Ticket {
    pub async fn admit(launch: &Arc<Launch>, intent: Intent) -> Result<Self, Refusal> {
        let thread = intent.thread;
        let request = launch.gate.admit(intent).await?;
        let standing = Some(Settlement::Unsent);
        Ok(Self { launch: launch.clone(), request, thread, named: false, standing })
    }

    pub fn stands_at(&mut self, settlement: Settlement) {
        self.standing = self.standing.and(Some(settlement));
    }

    pub async fn observe(&mut self, model: Name) -> Result<(), Refusal> {
        self.named = true;
        let sighting = Sighting {
            model,
            evidence: Evidence::Wire,
            thread: self.thread,
            request: Some(self.request),
            rerouted: false,
        };
        self.launch.gate.observe(sighting).await
    }

    fn settle(&mut self) {
        if let Some(settlement) = self.standing.take() {
            self.launch.gate.settle(self.request, settlement);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.settle();
    }
}

/// A successful reply being read. It reads from the upstream only when the client wants more.
pub(super) struct Relay {
    ticket: Ticket,
    reader: ReplyReader,
    /// Absent once it has ended.
    upstream: Option<Incoming>,
    /// When to stop waiting for the end of the body; set by its last event.
    deadline: Option<Instant>,
}

impl Relay {
    pub fn new(ticket: Ticket, reader: ReplyReader, upstream: Incoming) -> Box<Self> {
        Box::new(Self { ticket, reader, upstream: Some(upstream), deadline: None })
    }

    /// The next chunk that the client may see.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Denial> {
        loop {
            if let Some(chunk) = self.reader.release() {
                return Ok(Some(chunk));
            }
            let Some(upstream) = &mut self.upstream else { return Ok(None) };
            let frame = if self.reader.has_ended() {
                // The reply is whole, however its connection ends.
                let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + LINGER);
                timeout_at(deadline, upstream.frame()).await.ok().flatten().and_then(Result::ok)
            } else {
                upstream.frame().await.transpose().map_err(Denial::broken)?
            };
            // A client that knows the length sees the end in the last chunk.
            let is_last = frame.is_none() || upstream.is_end_stream();
            let read = self.read(frame.and_then(|frame| frame.into_data().ok()), is_last);
            self.ticket.stands_at(self.reader.settlement());
            while let Some(model) = self.reader.new_model() {
                self.ticket.observe(Name::new(model)).await?;
            }
            read.map_err(Denial::Reply)?;
            if self.reader.is_anonymous() && !self.ticket.named {
                self.ticket.observe(Name::unnamed()).await?;
            }
            // Before the client sees the end, so that its next request meets the new totals.
            if is_last {
                self.ticket.settle();
            }
        }
    }

    fn read(&mut self, chunk: Option<Bytes>, is_last: bool) -> Result<(), Unreadable> {
        self.reader.feed(chunk.unwrap_or_default())?;
        if is_last {
            self.upstream = None;
            self.reader.finish()?;
        }
        Ok(())
    }

    /// The body that starts with `first`. If it is cut short, that is noted under `route`.
    pub fn into_body(self: Box<Self>, first: Option<Bytes>, route: String) -> Relayed {
        Relayed { route, step: Some(Box::pin(async { (self, Ok(first)) })) }
    }
}

type Step = Pin<Box<dyn Future<Output = (Box<Relay>, Result<Option<Bytes>, Denial>)> + Send>>;

/// A [`Relay`] as a body. An error drops the connection, so no client takes a part for the whole.
pub(super) struct Relayed {
    route: String,
    step: Option<Step>,
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let Some(step) = &mut self.step else { return Poll::Ready(None) };
        let (mut relay, chunk) = ready!(step.as_mut().poll(cx));
        self.step = None;
        match &chunk {
            Ok(Some(_)) => {
                self.step = Some(Box::pin(async {
                    let chunk = relay.next().await;
                    (relay, chunk)
                }));
            }
            Ok(None) => {}
            Err(denial) => relay.ticket.launch.note(&self.route, denial),
        }
        Poll::Ready(chunk.map(|chunk| chunk.map(Frame::data)).map_err(Fault::from).transpose())
    }
}
