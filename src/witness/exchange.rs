//! One request, from its first byte to the head of its reply.

use std::{borrow::Cow, convert::Infallible, mem, sync::Arc};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::{Body, Incoming},
    header,
    http::request::Parts,
};
use percent_encoding::percent_decode_str;

use super::{
    bedrock_headers,
    body::{BoxError, LARGEST_BODY, Unreadable},
    cloud_routes::vertex_location,
    coding::Decoder,
    denial::{Denial, ErrorShape},
    environment::OTHER_HOST,
    formats::{Api, RequestError, without_surrogates},
    headers::{end_to_end, text},
    launch::Launch,
    memory::Room,
    provenance::Provenance,
    reader::ReplyReader,
    relay::Relay,
    route::{self, Route, Work},
    signing::ClientSignature,
    ticket::Ticket,
    upstream::{Outgoing, SendError, Upstream},
};
use crate::{
    gate::{Intent, Settlement},
    model::{Usage, WireFormat},
    vendors,
};

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

/// The provider may have done work, and has not said how much.
const UNKNOWN: Settlement = Settlement::Partial(Usage::NONE);

/// A request up to this size is parsed without asking for room. Only one is parsed at a time.
const SMALL_REQUEST: usize = 1 << 20;

pub(super) async fn serve(
    launch: Arc<Launch>,
    request: Request<Incoming>,
) -> Result<Reply, Infallible> {
    let (mut head, mut body) = request.into_parts();
    let uri = head.uri.clone();
    let Some((format, path)) = launch.enter(uri.path()) else {
        let mut stranger = Reply::default();
        *stranger.status_mut() = StatusCode::NOT_FOUND;
        return Ok(stranger);
    };
    launch.tokens.swap(format, &mut head);
    let route = format!("{} /{format}{path:.120}", head.method);
    let exchange = Exchange { launch: &launch, format, path, route: &route };
    let is_claude_code = text(&head.headers, header::USER_AGENT).starts_with(b"claude-cli/");
    let is_codex = text(&head.headers, header::USER_AGENT).starts_with(b"codex");
    Ok(exchange.answer(head, &mut body).await.unwrap_or_else(|denial| {
        // Codex tries a WebSocket first, and then uses HTTP.
        if !(is_codex && matches!(denial, Denial::WebSocket)) {
            launch.note(&route, &denial);
        }
        // Most clients read no answer until they have sent everything.
        tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
        let mut response = denial.response(ErrorShape::of(format, path)).map(boxed);
        // After a 400, Claude Code asks some 40 times more, with fewer features and then for older
        // models, and each withheld reply is paid for. Other clients retry a 409.
        if is_claude_code && matches!(denial, Denial::Halt(_)) {
            *response.status_mut() = StatusCode::CONFLICT;
        }
        response
    }))
}

struct Exchange<'a> {
    launch: &'a Arc<Launch>,
    format: WireFormat,
    /// What the client put after its base URL, without the query.
    path: &'a str,
    /// The method and path, to show.
    route: &'a str,
}

impl Exchange<'_> {
    async fn answer(&self, head: Parts, body: &mut Incoming) -> Result<Reply, Denial> {
        let Self { launch, format, path, .. } = *self;
        let upstream = launch.upstreams.get(&format).ok_or(Denial::Undeclared(format))?;
        if text(&head.headers, header::UPGRADE).eq_ignore_ascii_case(b"websocket") {
            return Err(Denial::WebSocket);
        }
        if format.is_cloud() && path.starts_with(OTHER_HOST) {
            return Err(Denial::OtherHost(format));
        }
        let route = Route::of(format, &head.method, path, &head.headers).ok_or(Denial::Route)?;
        let mut body = receive(body, Room::new(&launch.memory.requests)).await?;
        let signature = self.signature(upstream, &head, &body.bytes)?;
        let Route::Work(mut work, model) = route else {
            let mut request = self.outgoing(upstream, head, body)?;
            sign_again(upstream, &mut request, signature).await?;
            return untouched(send(upstream, request, |_| {}).await?);
        };
        work.api = work.api.with_body(&body.bytes);
        let model = model.map(|model| match format.is_cloud() {
            true => percent_decode_str(model).decode_utf8_lossy(),
            false => model.into(),
        });
        let mut intent = self.intent(&head, &mut body.bytes, work, model.as_deref()).await?;
        intent.deployment = upstream.has_deployments && !vendors::is_known_model(&intent.model);
        if format == WireFormat::Bedrock {
            intent.service =
                bedrock_headers::special_service(&head.headers).unwrap_or(intent.service);
        }
        let mut request = self.outgoing(upstream, head, body)?;
        let mut ticket = Ticket::admit(launch, intent.clone()).await?;
        // After any wait for admission, since a signature lasts five minutes.
        sign_again(upstream, &mut request, signature).await?;
        let reply = send(upstream, request, |settlement| ticket.stands_at(settlement)).await?;
        match reply.status().as_u16() {
            200..300 => return self.watch(upstream, work, &intent, ticket, reply).await,
            // A gateway stopped waiting, which does not stop the model.
            504 | 524 => {}
            status => ticket.stands_at(Settlement::Rejected(status)),
        }
        untouched(reply)
    }

    /// The client's signature, if it has one. A request that is meant for another region or service
    /// than the upstream's is refused, since its data must not go there.
    fn signature(
        &self,
        upstream: &Upstream,
        head: &Parts,
        body: &[u8],
    ) -> Result<Option<ClientSignature>, Denial> {
        let signature =
            upstream.signer.as_ref().and_then(|_| ClientSignature::read(&head.headers, body));
        let asked = match self.format {
            WireFormat::Vertex => vertex_location(self.path).0,
            _ => signature.as_ref().map(|signature| &*signature.region),
        };
        match asked.and_then(|asked| Some((asked, upstream.region()?))) {
            Some((asked, served)) if asked != served => {
                let (format, asked, served) = (self.format, asked.into(), served.into());
                Err(Denial::OtherRegion { format, asked, served })
            }
            _ => match signature.as_ref().and_then(|it| upstream.other_aws_host(&it.service)) {
                Some(host) => Err(Denial::OtherService(host)),
                None => Ok(signature),
            },
        }
    }

    async fn intent(
        &self,
        head: &Parts,
        body: &mut Bytes,
        work: Work,
        addressed: Option<&str>,
    ) -> Result<Intent, Denial> {
        let encoding = text(&head.headers, header::CONTENT_ENCODING);
        // Parsing can take a copy of the longest string, beside the decompressed body.
        let needed = if encoding.is_empty() { body.len() } else { 2 * LARGEST_BODY };
        let mut room = Room::new(&self.launch.memory.reading);
        if needed > SMALL_REQUEST {
            room.fit(needed).await;
        }
        let decoded = Decoder::new(&encoding).and_then(|mut decoder| decoder.decode(body));
        let decoded = decoded.map_err(Denial::Request)?;
        let read = |body: &[u8]| work.api.intent(self.format, body, addressed, work.thread);
        Ok(match (read(&decoded), decoded) {
            // JavaScript can cut an emoji in half. That is for the provider to accept or refuse.
            (Err(RequestError::Malformed(..)), Cow::Owned(mut decoded)) => {
                without_surrogates(&mut decoded, read)
            }
            (Err(RequestError::Malformed(..)), Cow::Borrowed(_)) => {
                let mut owned = Vec::from(mem::take(body));
                let intent = without_surrogates(&mut owned, read);
                *body = owned.into();
                intent
            }
            (intent, _) => intent,
        }?)
    }

    fn outgoing(
        &self,
        upstream: &Upstream,
        head: Parts,
        body: Received,
    ) -> Result<Outgoing, Denial> {
        let mut request = Request::new(Full::new(Bytes::from_owner(body)));
        *request.method_mut() = head.method;
        *request.headers_mut() = end_to_end(head.headers);
        let path = route::upstream_path(self.format, upstream.base_path(), self.path);
        upstream.address(&mut request, path, head.uri.query()).map_err(|_| Denial::Route)?;
        Ok(request)
    }

    /// Holds the reply, head and all, until its first chunk may be seen or a keep-alive is due.
    async fn watch(
        &self,
        upstream: &Upstream,
        work: Work,
        intent: &Intent,
        mut ticket: Ticket,
        reply: Response<Incoming>,
    ) -> Result<Reply, Denial> {
        let (mut head, body) = reply.into_parts();
        let (mut provenance, announced) = Provenance::read(&head.headers, &intent.model.raw);
        ticket.observe(announced).await?;
        if work.api.is_named_by_path() {
            provenance.rests_on_address();
        } else if upstream.has_deployments && work.api == Api::Responses {
            provenance.repeats(&intent.model.raw);
        }
        let reader = reader(work, intent, &head.headers).map_err(Denial::Reply)?;
        let mut relay = Relay::new(ticket, reader, provenance, work, body);
        let first = relay.next().await?;
        // The reply goes on decompressed, so that a keep-alive or an error can be put into it.
        if head.headers.remove(header::CONTENT_ENCODING).is_some() || !relay.is_complete() {
            head.headers.remove(header::CONTENT_LENGTH);
        }
        Ok(passed_on(Response::from_parts(head, relay.into_body(first, self.route.into()))))
    }
}

/// The reader of the reply to `intent`, whose head has these `headers`.
fn reader(work: Work, intent: &Intent, headers: &HeaderMap) -> Result<ReplyReader, Unreadable> {
    let reader = ReplyReader::new(work.api, &text(headers, header::CONTENT_ENCODING))?;
    let mut reader = reader.caching_for_an_hour(intent.caches_for_an_hour);
    // A prompt router's reply says at its end which model it chose.
    if work.api.is_named_by_path() && !intent.model.raw.contains("prompt-router/") {
        reader = reader.addressed_to(&intent.model.raw);
    }
    if intent.format == WireFormat::Bedrock {
        let tokens = bedrock_headers::tokens(headers).filter(|_| !work.framed);
        reader.told(tokens, bedrock_headers::special_service(headers));
    }
    Ok(if work.framed { reader.in_frames() } else { reader })
}

/// A request's body. Its room is freed with it, once it has been sent on.
struct Received {
    bytes: Bytes,
    _room: Room,
}

impl AsRef<[u8]> for Received {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Reads a request's body once there is room for it.
async fn receive(body: &mut Incoming, mut room: Room) -> Result<Received, Denial> {
    let (mut whole, mut arrived) = (Vec::new(), Bytes::new());
    loop {
        let expected =
            body.size_hint().lower().saturating_add((whole.len() + arrived.len()) as u64);
        if expected > LARGEST_BODY as u64 {
            return Err(Denial::Request(Unreadable::TooLarge));
        }
        room.fit(expected as usize).await;
        if !arrived.is_empty() {
            // Most requests arrive in one piece, which then needs no copy.
            if whole.is_empty() && body.is_end_stream() {
                return Ok(Received { bytes: arrived, _room: room });
            }
            whole.reserve(expected as usize - whole.len());
            whole.extend_from_slice(&mem::take(&mut arrived));
        }
        match body.frame().await {
            Some(Ok(frame)) => arrived = frame.into_data().unwrap_or_default(),
            Some(Err(_)) => return Err(Denial::Incomplete),
            None => return Ok(Received { bytes: whole.into(), _room: room }),
        }
    }
}

async fn sign_again(
    upstream: &Upstream,
    request: &mut Outgoing,
    signature: Option<ClientSignature>,
) -> Result<(), Denial> {
    if let Some((signer, signature)) = upstream.signer.as_ref().zip(signature) {
        signer.sign(request, &signature).await?;
    }
    Ok(())
}

/// Sends `request` at most once, keeping `stands_at` told of whether it may have left.
async fn send(
    upstream: &Upstream,
    mut request: Outgoing,
    mut stands_at: impl FnMut(Settlement),
) -> Result<Response<Incoming>, Denial> {
    for _ in 0..3 {
        let connection = upstream.connection().await.map_err(Denial::unreachable)?;
        stands_at(UNKNOWN);
        match upstream.send(connection, request).await {
            Ok(reply) => return Ok(reply),
            Err(SendError::Lost(error)) => return Err(Denial::broken(error)),
            Err(SendError::Stale(unsent)) => request = *unsent,
        }
        stands_at(Settlement::Unsent);
    }
    Err(Denial::Unreachable("it closes each connection at once".into()))
}

/// A reply that no model wrote. A redirect is kept back, since the client would follow it unseen.
fn untouched(reply: Response<Incoming>) -> Result<Reply, Denial> {
    match reply.status() {
        status if status.is_redirection() && status != StatusCode::NOT_MODIFIED => {
            Err(Denial::Redirect(status.as_u16()))
        }
        _ => Ok(passed_on(reply)),
    }
}

fn passed_on<B>(reply: Response<B>) -> Reply
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (head, body) = reply.into_parts();
    let mut reply = Response::new(boxed(body));
    *reply.status_mut() = head.status;
    *reply.headers_mut() = end_to_end(head.headers);
    reply
}

fn boxed<B>(body: B) -> UnsyncBoxBody<Bytes, BoxError>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    body.map_err(Into::into).boxed_unsync()
}
