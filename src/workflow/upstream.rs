//! Where the witness forwards to. A URL is published in the ledger, so it may hold no secret, and
//! no message repeats one.

use std::net::IpAddr;

use hyper::Uri;
use serde_json::{Value, json};

use super::{
    Place, Reader,
    record::records,
    scalars::Text,
    shape::{Definitions, Shape},
    tree::{Kind, Node},
};

records! {
    /// An upstream that may be plain HTTP.
    struct MarkedUpstream {
        /// The base URL.
        url: Text = required,
        /// Whether credentials and prompts may cross the network unencrypted.
        allow_http: bool,
    }
}

/// A base URL, with no final slash.
pub struct UpstreamUrl(pub String);

impl Shape for UpstreamUrl {
    fn read(node: &Node, place: &Place, reader: &mut Reader) -> Option<Self> {
        let (url, allow_http) = if let Kind::Map(_) = node.kind {
            let marked = MarkedUpstream::read(node, place, reader)?;
            (marked.url.get()?.clone(), marked.allow_http.copied().unwrap_or_default())
        } else {
            (Text::read(node, place, reader)?, false)
        };
        match check(&url, allow_http) {
            Ok(()) => Some(Self(url.trim_end_matches('/').into())),
            Err((fault, remedy)) => reader.refuse(place.problem(fault).remedy(remedy)),
        }
    }

    fn schema(definitions: &mut Definitions) -> Value {
        json!({ "anyOf": [{ "type": "string" }, MarkedUpstream::schema(definitions)] })
    }
}

/// What is wrong with a base URL, and the remedy.
pub fn check(url: &str, allow_http: bool) -> Result<(), (&'static str, &'static str)> {
    const MALFORMED: (&str, &str) =
        ("is not an http or https URL", "write a base URL such as https://api.anthropic.com");
    if url.contains(['?', '#']) {
        return Err(("the URL has a query or a fragment", "end it before the `?` or `#`"));
    }
    let uri: Uri = url.parse().map_err(|_| MALFORMED)?;
    let authority = uri.authority().ok_or(MALFORMED)?;
    if authority.as_str().contains('@') {
        return Err(("the URL has a user or a password", "let the tool send its own credentials"));
    }
    let host = authority.host();
    if host.is_empty() || (authority.as_str() != host && authority.port_u16().is_none()) {
        return Err(MALFORMED);
    }
    let is_loopback = host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match uri.scheme_str() {
        Some("https") => Ok(()),
        Some("http") if is_loopback || allow_http => Ok(()),
        Some("http") => Err((
            "plain HTTP would send credentials and prompts over the network unencrypted",
            "use https, or write { url: ..., allow_http: true }",
        )),
        _ => Err(MALFORMED),
    }
}
