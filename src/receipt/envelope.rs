//! The DSSE envelope: signs bytes, and gives them back only under a trusted key.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};
use serde::{Deserialize, Serialize};

use super::{PublicKey, SigningKey, decode_text};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// The largest receipt that is read.
pub(super) const MAX_BYTES: usize = 4 << 20;

/// Each signature costs a pass over the payload for each trusted key.
const MAX_SIGNATURES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    keyid: Option<String>,
    sig: String,
}

/// Why an envelope does not open.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EnvelopeError {
    /// Past the size limit.
    #[error("it is larger than 4 MiB")]
    TooLarge,
    /// Not JSON, or JSON of another shape.
    #[error("it is not a DSSE envelope (see line {line}, column {column})")]
    Malformed {
        /// Where reading stopped, from 1.
        line: usize,
        /// The column on that line.
        column: usize,
    },
    /// The named field does not decode.
    #[error("its {0} is not base64")]
    NotBase64(&'static str),
    /// The list of signatures is empty.
    #[error("it has no signature")]
    Unsigned,
    /// Past the limit on signatures.
    #[error("it has more than {MAX_SIGNATURES} signatures")]
    TooManySignatures,
    /// It names the trusted key with this fingerprint, whose signature does not fit.
    #[error("it was changed after signing: it does not fit the signature of {0}")]
    Altered(String),
    /// No trusted key signed it. Holds the fingerprint that it names, which nothing backs.
    #[error("no trusted key signed it{}", .0.as_ref().map(|id| format!("; it names the key {id}")).unwrap_or_default())]
    Untrusted(Option<String>),
    /// A trusted key signed it, as something else.
    #[error("its payload is not of the type {PAYLOAD_TYPE}")]
    PayloadType,
}

/// A payload whose signature passed. Only [`Verified::open`] makes one.
#[derive(Debug)]
pub struct Verified {
    payload: Vec<u8>,
    signer: PublicKey,
}

impl Verified {
    /// Opens an envelope that one of the `trusted` keys has signed.
    pub fn open(bytes: &[u8], trusted: &[PublicKey]) -> Result<Self, EnvelopeError> {
        let envelope = Envelope::parse(bytes)?;
        let payload = decode("payload", &envelope.payload)?;
        let signer = envelope.signer(&signed_bytes(&envelope.payload_type, &payload), trusted)?;
        if envelope.payload_type != PAYLOAD_TYPE {
            return Err(EnvelopeError::PayloadType);
        }
        Ok(Self { payload, signer })
    }

    /// The very bytes that were signed.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The trusted key that signed them.
    pub fn signer(&self) -> PublicKey {
        self.signer
    }
}

impl SigningKey {
    /// The envelope, as a line of JSON, in which this key signs the in-toto statement `payload`.
    pub fn envelope(&self, payload: &[u8]) -> Vec<u8> {
        let sig = STANDARD.encode(self.sign(&signed_bytes(PAYLOAD_TYPE, payload)));
        let envelope = Envelope {
            payload_type: PAYLOAD_TYPE.into(),
            payload: STANDARD.encode(payload),
            signatures: vec![Signature { keyid: Some(self.public().id()), sig }],
        };
        let mut line = serde_json::to_vec(&envelope).expect("an envelope is plain data");
        line.push(b'\n');
        line
    }
}

impl Envelope {
    fn parse(bytes: &[u8]) -> Result<Self, EnvelopeError> {
        if bytes.len() > MAX_BYTES {
            return Err(EnvelopeError::TooLarge);
        }
        // The parser's own message would quote the file, which may be anything at all.
        let envelope: Self = serde_json::from_str(&decode_text(bytes)).map_err(|error| {
            EnvelopeError::Malformed { line: error.line(), column: error.column() }
        })?;
        match envelope.signatures.len() {
            0 => Err(EnvelopeError::Unsigned),
            1..=MAX_SIGNATURES => Ok(envelope),
            _ => Err(EnvelopeError::TooManySignatures),
        }
    }

    fn signer(&self, message: &[u8], trusted: &[PublicKey]) -> Result<PublicKey, EnvelopeError> {
        let signatures = self.signatures.iter().map(|entry| decode("signature", &entry.sig));
        let signatures = signatures.collect::<Result<Vec<_>, _>>()?;
        // A key id is unsigned: it only says which key to try first, and how to word a failure.
        let ids = || self.signatures.iter().filter_map(|entry| entry.keyid.as_deref());
        let (named, others): (Vec<&PublicKey>, Vec<_>) =
            trusted.iter().partition(|key| ids().any(|id| id == key.id()));
        let fits = |key: &&&PublicKey| signatures.iter().any(|sig| key.signed(message, sig));
        match (named.iter().chain(&others).find(fits), named.first()) {
            (Some(key), _) => Ok(**key),
            (None, Some(key)) => Err(EnvelopeError::Altered(key.id())),
            (None, None) => {
                Err(EnvelopeError::Untrusted(ids().find(|id| is_fingerprint(id)).map(Into::into)))
            }
        }
    }
}

fn is_fingerprint(id: &str) -> bool {
    let digest = id.strip_prefix("SHA256:").map(|digits| STANDARD_PAD_INDIFFERENT.decode(digits));
    matches!(digest, Some(Ok(digest)) if digest.len() == 32)
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [header.as_bytes(), payload].concat()
}

/// DSSE has readers take either alphabet.
fn decode(field: &'static str, text: &str) -> Result<Vec<u8>, EnvelopeError> {
    let bytes = STANDARD_PAD_INDIFFERENT.decode(text);
    bytes
        .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
        .or(Err(EnvelopeError::NotBase64(field)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{
        super::key::tests::{ID, key},
        *,
    };
    use crate::model::Digest;

    // Python's `cryptography` gives the same signature for this key and payload.
    const PAYLOAD: &str = r#"{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"ledger.jsonl","digest":{"sha256":"bc8799ca59b2625e05e00757801b45b73ae5e4faea8d494f868caa27d229708d"}},{"name":"worktree","digest":{"gitTree":"4b825dc642cb6eb9a060e54bf8d69288fbee4904"}}],"predicateType":"urn:modelgov:run:v1","predicate":{"ledger":{"records":2,"head":"a7417a6e506ac4352109c3dc9fe66b8431c34568f66b4f3cd649137c66ac0b9f"},"costUsd":"0.25"}}"#;
    const SIG: &str =
        "pgmZzOJMFmNbDLLkspMwPk4vWMd+1GLipvO81r9qnkb3mjQMpLS7MW5kxsK5GGu5Ob7w8AYRB+RU5x/eCcsDCQ==";

    fn vector() -> Value {
        serde_json::from_slice(&key().envelope(PAYLOAD.as_bytes())).unwrap()
    }

    fn open(envelope: &Value, key: PublicKey) -> Result<Verified, EnvelopeError> {
        Verified::open(envelope.to_string().as_bytes(), &[key])
    }

    #[test]
    fn the_test_vector_is_signed_byte_for_byte() {
        assert_eq!(
            Digest::of(signed_bytes(PAYLOAD_TYPE, PAYLOAD.as_bytes())).to_string(),
            "69b860601215e000fd1185dc297fa0ff3ed945837c4e167f7575677cec3a0178"
        );
        assert_eq!(vector()["signatures"], json!([{"keyid": ID, "sig": SIG}]));
        assert_eq!(open(&vector(), key().public()).unwrap().payload(), PAYLOAD.as_bytes());
    }

    #[test]
    fn either_alphabet_no_padding_no_key_id_and_unknown_fields_all_open() {
        let url_safe = SIG.replace('+', "-").replace('/', "_").replace('=', "");
        let mut envelope = vector();
        envelope["signatures"] = json!([{"sig": "AAAA"}, {"sig": url_safe, "cert": 1}]);
        envelope["later"] = json!(true);
        assert_eq!(open(&envelope, key().public()).unwrap().signer(), key().public());
    }

    #[test]
    fn a_small_order_key_does_not_accept_its_universal_signature() {
        let identity = [&[1][..], &[0; 31]].concat();
        let blob = STANDARD.encode([super::super::keyfile::SSH_PREFIX, &identity].concat());
        let weak = PublicKey::parse_all(format!("ssh-ed25519 {blob}").as_bytes()).unwrap()[0];
        let mut envelope = vector();
        envelope["signatures"] =
            json!([{"sig": STANDARD.encode([identity, vec![0; 32]].concat())}]);
        assert_eq!(open(&envelope, weak).unwrap_err(), EnvelopeError::Untrusted(None));
    }

    #[test]
    fn a_signature_over_another_payload_type_does_not_open() {
        let sig = STANDARD.encode(key().sign(&signed_bytes("text/plain", PAYLOAD.as_bytes())));
        let mut envelope = vector();
        envelope["payloadType"] = json!("text/plain");
        envelope["signatures"] = json!([{"sig": sig}]);
        assert_eq!(open(&envelope, key().public()).unwrap_err(), EnvelopeError::PayloadType);
    }
}
