//! Reading headers, and leaving out those that must not cross the witness.

use hyper::{
    HeaderMap,
    header::{self, AsHeaderName, HeaderName},
};

/// Every value of a header, as one list.
pub(super) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Vec<u8> {
    headers.get_all(name).iter().map(|value| value.as_bytes()).collect::<Vec<_>>().join(&b',')
}

/// `headers` without those that are about one connection (RFC 9110, section 7.6.1).
pub(super) fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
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
