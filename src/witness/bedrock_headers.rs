//! What InvokeModel says in headers, since its bodies are the model's own.

use hyper::HeaderMap;

use super::formats::service;
use crate::model::{Service, Tokens};

fn value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(format!("x-amzn-bedrock-{name}"))?.to_str().ok()
}

/// The service that a request asks for or a reply was given, unless it is the ordinary one.
pub(super) fn special_service(headers: &HeaderMap) -> Option<Service> {
    let is_faster = value(headers, "performanceconfig-latency").is_some_and(|it| it != "standard");
    let named = if is_faster { Service::Other } else { service(value(headers, "service-tier")) };
    Some(named).filter(|&named| named != Service::Standard)
}

/// What a reply that is not streamed has used.
pub(super) fn tokens(headers: &HeaderMap) -> Option<Tokens> {
    let count = |kind| value(headers, &format!("{kind}-token-count"))?.parse().ok();
    Some(Tokens {
        input: count("input")?,
        cached_input: count("cache-read-input").unwrap_or(0),
        cache_write: count("cache-write-input").unwrap_or(0),
        cache_write_1h: 0,
        output: count("output").unwrap_or(0),
    })
}
