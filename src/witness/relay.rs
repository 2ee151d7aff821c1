//! An admitted request's reply, on its way to the client.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Instant, timeout_at};

use super::{
    body::{BoxError, Unreadable},
    denial::Denial,
    framing::Framing,
    memory::Room,
    provenance::Provenance,
    reader::ReplyReader,
    route::Work,
    ticket::Ticket,
};

/// How long a body may go on after its last event, before the witness ends it.
const LINGER: Duration = Duration::from_secs(2);

/// How long the witness holds what the upstream has sent before it tells the client that the reply
/// is alive. It sends nothing for an upstream that is silent, so that a client still sees a stall.
const QUIET: Duration = Duration::from_millis(500);

/// A successful reply being read. It reads from the upstream only when the client wants more.
pub(super) struct Relay {
    ticket: Ticket,
    reader: ReplyReader,
    provenance: Provenance,
    work: Work,
    room: Room,
    /// Absent once it has ended.
    upstream: Option<Incoming>,
    /// When the client is owed a sign of life.
    keep_alive_at: Option<Instant>,
    /// When to stop waiting for the end of the body; set by its last event.
    linger_until: Option<Instant>,
}

impl Relay {
    pub fn new(
        ticket: Ticket,
        reader: ReplyReader,
        provenance: Provenance,
        work: Work,
        upstream: Incoming,
    ) -> Box<Self> {
        Box::new(Self {
            room: Room::new(&ticket.launch.memory.reading),
            ticket,
            reader,
            provenance,
            work,
            upstream: Some(upstream),
            // The head is the first thing that is held.
            keep_alive_at: Some(Instant::now() + QUIET),
            linger_until: None,
        })
    }

    /// Whether all of the reply has been read and accepted.
    pub fn is_complete(&self) -> bool {
        self.upstream.is_none()
    }

    /// The next chunk that the client may see: a part of the reply, or a keep-alive.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Denial> {
        loop {
            if let Some(chunk) = self.reader.release() {
                self.keep_alive_at = None;
                return Ok(Some(chunk));
            }
            let Some(upstream) = &mut self.upstream else { return Ok(None) };
            let frame = if self.reader.has_ended() {
                // The reply is whole, however its connection ends.
                let deadline = *self.linger_until.get_or_insert_with(|| Instant::now() + LINGER);
                let arrival = async {
                    self.room.fit(self.reader.held()).await;
                    upstream.frame().await
                };
                timeout_at(deadline, arrival).await.ok().flatten().and_then(Result::ok)
            } else {
                let due = self.keep_alive_at.unwrap_or_else(|| Instant::now() + QUIET);
                // An upstream that is never idle would never let a timer fire.
                let is_due = self.keep_alive_at.is_some_and(|due| due <= Instant::now());
                if is_due || timeout_at(due, self.room.fit(self.reader.held())).await.is_err() {
                    return Ok(Some(self.keep_alive()));
                }
                let frame = match self.keep_alive_at {
                    Some(due) => timeout_at(due, upstream.frame()).await,
                    None => Ok(upstream.frame().await),
                };
                let Ok(frame) = frame else { return Ok(Some(self.keep_alive())) };
                self.keep_alive_at.get_or_insert_with(|| Instant::now() + QUIET);
                frame.transpose().map_err(Denial::broken)?
            };
            // A client that knows the length sees the end in the last chunk.
            let is_last = frame.is_none() || upstream.is_end_stream();
            self.judge(frame.and_then(|frame| frame.into_data().ok()), is_last).await?;
        }
    }

    /// Reads `chunk`, and waits until the gate has accepted every model that it names.
    async fn judge(&mut self, chunk: Option<Bytes>, is_last: bool) -> Result<(), Denial> {
        let read = self.read(chunk, is_last);
        self.ticket.stands_at(self.reader.settlement());
        while let Some(model) = self.reader.new_model() {
            self.ticket.observe(self.provenance.of_body(model)).await?;
        }
        read.map_err(Denial::Reply)?;
        if self.reader.is_anonymous() {
            self.ticket.observe(self.provenance.of_silence(self.ticket.named)).await?;
        }
        // Before the client sees the end, so that its next request meets the new totals.
        if is_last {
            self.ticket.settle();
        }
        Ok(())
    }

    fn read(&mut self, chunk: Option<Bytes>, is_last: bool) -> Result<(), Unreadable> {
        self.reader.feed(chunk.unwrap_or_default())?;
        if is_last {
            self.upstream = None;
            self.reader.finish()?;
        }
        Ok(())
    }

    /// Bytes of the witness's own that every client skips.
    fn keep_alive(&mut self) -> Bytes {
        self.keep_alive_at = None;
        Bytes::from_static(match self.reader.framing() {
            Some(Framing::Events) => self.work.keep_alive,
            // Nothing in frames is skipped by every client.
            Some(Framing::Frames) => b"",
            // The head alone is the sign of life.
            None if self.reader.held() == 0 => b"",
            None | Some(Framing::Document) => b"\n",
        })
    }

    /// The body that starts with `first`. If it is cut short, that is noted under `route`.
    pub fn into_body(self: Box<Self>, first: Option<Bytes>, route: String) -> Relayed {
        Relayed { route, step: Some(Box::pin(async { (self, Ok(first)) })) }
    }
}

type Step = Pin<Box<dyn Future<Output = (Box<Relay>, Result<Option<Bytes>, Denial>)> + Send>>;

/// A [`Relay`] as a body.
pub(super) struct Relayed {
    route: String,
    step: Option<Step>,
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Some(step) = &mut self.step else { return Poll::Ready(None) };
        let (mut relay, chunk) = ready!(step.as_mut().poll(cx));
        self.step = None;
        Poll::Ready(match chunk {
            Ok(None) => None,
            Ok(Some(chunk)) => {
                self.step = Some(Box::pin(async {
                    let chunk = relay.next().await;
                    (relay, chunk)
                }));
                Some(Ok(Frame::data(chunk)))
            }
            Err(denial) => {
                relay.ticket.launch.note(&self.route, &denial);
                let framing = relay.reader.framing();
                let is_stream = framing == Some(Framing::Events);
                let is_framed = framing.map_or(relay.work.framed, |it| it == Framing::Frames);
                Some(match denial {
                    // A connection that broke stays broken, since clients retry on that.
                    Denial::Broken(_) => Err(denial.into()),
                    _ if is_framed => Ok(Frame::data(denial.last_frame().into())),
                    _ if is_stream => Ok(Frame::data(denial.last_event(relay.work.api).into())),
                    // A document has no place for an error. Dropping the connection keeps the
                    // client from taking a part for the whole.
                    _ => Err(denial.into()),
                })
            }
        })
    }
}
