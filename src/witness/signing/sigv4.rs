//! AWS Signature Version 4:
//! <https://docs.aws.amazon.com/IAM/latest/UserGuide/reference_sigv-create-signed-request.html>.

use std::collections::BTreeSet;

use hyper::{
    HeaderMap, Request,
    header::{AUTHORIZATION, HeaderValue, InvalidHeaderValue},
};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::hmac;
use serde::Deserialize;
use sha2::{Digest, Sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const DATE: &str = "x-amz-date";
const TOKEN: &str = "x-amz-security-token";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');

/// Keys, as a credential process prints them. It has no `Debug`, so that they are never shown.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
    pub expiration: Option<Timestamp>,
}

/// What a client's own signature says, and the digest of the body that it is for.
pub(in crate::witness) struct ClientSignature {
    pub(super) key_id: String,
    pub(super) is_temporary: bool,
    pub region: String,
    pub service: String,
    headers: String,
    body_digest: String,
}

impl ClientSignature {
    /// `None` for a request that has a bearer token, or nothing.
    pub fn read(headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let fields = headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix(ALGORITHM)?;
        let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let [key_id, _, region, service, _] = Vec::from_iter(field("Credential=")?.split('/'))[..]
        else {
            return None;
        };
        Some(Self {
            key_id: key_id.into(),
            is_temporary: headers.contains_key(TOKEN),
            region: region.into(),
            service: service.into(),
            headers: field("SignedHeaders=")?.into(),
            body_digest: hex::encode(Sha256::digest(body)),
        })
    }

    /// Replaces it with a signature for the host and path that `request` has now.
    pub(super) fn renew<B>(
        &self,
        request: &mut Request<B>,
        keys: &Keys,
        now: Timestamp,
    ) -> Result<(), InvalidHeaderValue> {
        let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        request.headers_mut().insert(DATE, time.parse()?);
        match &keys.session_token {
            Some(token) => request.headers_mut().insert(TOKEN, secret(token)?),
            None => request.headers_mut().remove(TOKEN),
        };
        let mut names = BTreeSet::from_iter(self.headers.split(';').chain(["host", DATE, TOKEN]));
        names.retain(|&name| name != AUTHORIZATION && request.headers().contains_key(name));
        let lines = String::from_iter(names.iter().map(|it| header_line(request.headers(), it)));
        let names = Vec::from_iter(names).join(";");
        let canonical = format!(
            "{}\n{}\n{}\n{lines}\n{names}\n{}",
            request.method(),
            // Every service but S3 escapes the path a second time.
            percent_encode(request.uri().path().as_bytes(), RESERVED_IN_PATH),
            sorted_query(request.uri().query().unwrap_or_default()),
            self.body_digest,
        );
        let scope = format!("{}/{}/{}/aws4_request", &time[..8], self.region, self.service);
        let digest = hex::encode(Sha256::digest(canonical));
        let signed = format!("{ALGORITHM}\n{time}\n{scope}\n{digest}");
        let first = format!("AWS4{}", keys.secret_access_key).into_bytes();
        let signature = scope.split('/').chain([&*signed]).fold(first, |key, part| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().into()
        });
        let authorization = format!(
            "{ALGORITHM} Credential={}/{scope}, SignedHeaders={names}, Signature={}",
            keys.access_key_id,
            hex::encode(signature)
        );
        request.headers_mut().insert(AUTHORIZATION, secret(&authorization)?);
        Ok(())
    }
}

fn secret(text: &str) -> Result<HeaderValue, InvalidHeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

fn header_line(headers: &HeaderMap, name: &str) -> String {
    let values = headers.get_all(name).iter().map(|value| {
        Vec::from_iter(String::from_utf8_lossy(value.as_bytes()).split_whitespace()).join(" ")
    });
    format!("{name}:{}\n", Vec::from_iter(values).join(","))
}

fn sorted_query(query: &str) -> String {
    let escaped =
        |text| percent_encode(&Vec::from_iter(percent_decode_str(text)), RESERVED).to_string();
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs = Vec::from_iter(pairs.map(|(name, value)| [escaped(name), escaped(value)]));
    pairs.sort();
    Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `get-vanilla-query-order-key-case`, of the test suite that AWS publishes.
    #[test]
    fn signs_as_awss_own_example_does() {
        let scope = "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
                     SignedHeaders=host;x-amz-date, Signature=";
        let request = Request::get("/?Param2=value2&Param1=value1");
        let request = request.header("host", "example.amazonaws.com").header(AUTHORIZATION, scope);
        let mut request = request.body(()).unwrap();
        let keys = Keys {
            access_key_id: "AKIDEXAMPLE".into(),
            secret_access_key: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: None,
            expiration: None,
        };
        let signature = ClientSignature::read(request.headers(), b"").unwrap();
        signature.renew(&mut request, &keys, "2015-08-30T12:36:00Z".parse().unwrap()).unwrap();
        assert_eq!(
            request.headers()[AUTHORIZATION],
            format!("{scope}b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500")
        );
    }
}
