//! One request, from its first byte to the head of its reply.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::{Body, Incoming},
    header::{self, HeaderName},
    http::request::Parts,
};

use super::{
    Api, LARGEST_BODY, ReplyReader, Unreadable,
    coding::Decoder,
    denial::Denial,
    listener::Launch,
    relay::{Relay, Ticket},
    route::Route,
    upstream::{Failure, Fault, Outgoing, Upstream},
};
use crate::{
    gate::Settlement,
    model::{Name, Usage, WireFormat},
};

type Reply = Response<UnsyncBoxBody<Bytes, Fault>>;

/// The provider may have done work, and has not said how much.
const UNKNOWN: Settlement = Settlement::Partial(Usage::NONE);

pub(super) async fn serve(
    launch: Arc<Launch>,
    request: Request<Incoming>,
) -> Result<Reply, Infallible> {
    let (head, mut body) = request.into_parts();
    let uri = head.uri.clone();
    let Some((format, path)) = launch.enter(uri.path()) else {
        let mut stranger = Reply::default();
        *stranger.status_mut() = StatusCode::NOT_FOUND;
        return Ok(stranger);
    };
    let route = format!("{} /{format}{path:.120}", head.method);
    let exchange = Exchange { launch: &launch, format, path, route: &route };
    Ok(exchange.answer(head, &mut body).await.unwrap_or_else(|denial| {
        launch.note(&route, &denial);
        // Most clients read no answer until they have sent everything.
        tokio::spawn(async move { while let Some(Ok(_)) = body.frame().await {} });
        denial.response(format).map(boxed)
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
        let route = Route::of(format, &head.method, path, &head.headers).ok_or(Denial::Route)?;
        let body = receive(body).await?;
        let Route::Work { api, model, thread } = route else {
            let reply = send(upstream, self.outgoing(upstream, head, body)?, |_| {}).await?;
            return untouched(reply);
        };
        let intent = {
            let encoding = text(&head.headers, header::CONTENT_ENCODING);
            let mut decoder = Decoder::new(&encoding).map_err(Denial::Request)?;
            api.intent(decoder.decode(&body).map_err(Denial::Request)?, model, thread)?
        };
        let request = self.outgoing(upstream, head, body)?;
        let mut ticket = Ticket::admit(launch, intent).await?;
        let reply = send(upstream, request, |standing| ticket.stands_at(standing)).await?;
        match reply.status().as_u16() {
            200..300 => return self.watch(api, ticket, reply).await,
            // A gateway stopped waiting, which does not stop the model.
            504 | 524 => {}
            status => ticket.stands_at(Settlement::Rejected(status)),
        }
        untouched(reply)
    }

    fn outgoing(&self, upstream: &Upstream, head: Parts, body: Bytes) -> Result<Outgoing, Denial> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = head.method;
        *request.headers_mut() = end_to_end(head.headers);
        upstream.address(&mut request, self.path, head.uri.query()).map_err(|_| Denial::Route)?;
        Ok(request)
    }

    /// Holds the reply, head and all, until its first chunk may be seen.
    async fn watch(
        &self,
        api: Api,
        mut ticket: Ticket,
        reply: Response<Incoming>,
    ) -> Result<Reply, Denial> {
        let (head, body) = reply.into_parts();
        // OpenAI says here that it has rerouted a request, while the body may not.
        let announced = text(&head.headers, HeaderName::from_static("openai-model"));
        if !announced.is_empty() {
            ticket.observe(Name::new(&String::from_utf8_lossy(&announced))).await?;
        }
        let encoding = text(&head.headers, header::CONTENT_ENCODING);
        let reader = ReplyReader::new(api, &encoding).map_err(Denial::Reply)?;
        let mut relay = Relay::new(ticket, reader, body);
        let first = relay.next().await?;
        Ok(passed_on(Response::from_parts(head, relay.into_body(first, self.route.into()))))
    }
}

async fn receive(body: &mut Incoming) -> Result<Bytes, Denial> {
    let too_large = Denial::Request(Unreadable::TooLarge);
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large);
    }
    match Limited::new(body, LARGEST_BODY).collect().await {
        Ok(whole) => Ok(whole.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large),
        Err(_) => Err(Denial::Incomplete),
    }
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
            Err(Failure::Lost(error)) => return Err(Denial::broken(error)),
            Err(Failure::Stale(unsent)) => request = *unsent,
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
    B: Body<Data = Bytes, Error: Into<Fault>> + Send + 'static,
{
    let (head, body) = reply.into_parts();
    let mut reply = Response::new(boxed(body));
    *reply.status_mut() = head.status;
    *reply.headers_mut() = end_to_end(head.headers);
    reply
}

fn boxed<B>(body: B) -> UnsyncBoxBody<Bytes, Fault>
where
    B: Body<Data = Bytes, Error: Into<Fault>> + Send + 'static,
{
    body.map_err(Into::into).boxed_unsync()
}

/// Every value of a header, as one list.
fn text(headers: &HeaderMap, name: HeaderName) -> Vec<u8> {
    headers.get_all(name).iter().map(|value| value.as_bytes()).collect::<Vec<_>>().join(&b',')
}

/// `headers` without those that are about one connection (RFC 9110, section 7.6.1).
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    const HOP_BY_HOP: [HeaderName; 10] = [
        header::CONNECTION,
        header::EXPECT,
        header::PROXY_AUTHENTICATE,
        header::PROXY_AUTHORIZATION,
        header::TE,
        header::TRAILER,
        header::TRANSFER_ENCODING,
        header::UPGRADE,
        HeaderName::from_static("keep-alive"),
        HeaderName::from_static("proxy-connection"),
    ];
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in String::from_utf8_lossy(&text(&headers, header::CONNECTION)).split(',') {
        headers.remove(name.trim());
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    headers
}
