//! Reads keys as people save them. No error quotes the text, which may be a secret.

use std::{fs::File, io};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT};
use camino::Utf8Path;
use ed25519_dalek::{
    SigningKey, VerifyingKey,
    pkcs8::{ALGORITHM_OID, DecodePrivateKey, DecodePublicKey, PrivateKeyInfoRef, spki},
};

use super::decode_text;
use crate::fs::read_up_to;

/// What precedes the 32 bytes of an Ed25519 public key in SSH's encoding.
pub(super) const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

const MAX_BYTES: usize = 1 << 20;

/// Why some bytes do not give a key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Far more than any key file holds.
    #[error("it is larger than 1 MiB")]
    TooLarge,
    /// Nothing but white space.
    #[error("it is empty")]
    Empty,
    /// Text with no key in it.
    #[error("it holds no key in PEM or OpenSSH form")]
    NotAKey,
    /// It starts like a key.
    #[error("the key in it is damaged or cut short")]
    Damaged,
    /// A key for RSA or another curve.
    #[error("the key in it is not an Ed25519 key")]
    OtherAlgorithm,
    /// A private key that needs a passphrase.
    #[error("the key in it is protected by a passphrase")]
    Encrypted,
    /// A line that limits or withdraws its key.
    #[error("a key in it is marked `{0}`, which modelgov does not evaluate")]
    Conditional(&'static str),
    /// More than one private key.
    #[error("it holds more than one private key")]
    Ambiguous,
    /// A public key where the private one is needed.
    #[error("it holds a public key, and signing needs the private one")]
    Public,
    /// A private key where the public one is needed.
    #[error("it holds a private key, and verifying needs only the public one")]
    Private,
}

pub(super) fn read(path: &Utf8Path) -> Result<Vec<u8>, KeyError> {
    let bytes = read_up_to(File::open(path)?, MAX_BYTES)?;
    if bytes.len() > MAX_BYTES { Err(KeyError::TooLarge) } else { Ok(bytes) }
}

pub(super) fn private_key(bytes: &[u8]) -> Result<SigningKey, KeyError> {
    let text = key_text(bytes)?;
    let mut private = blocks(&text).filter(|(label, _)| label.ends_with("PRIVATE KEY"));
    match (private.next(), private.next()) {
        (Some(_), Some(_)) => Err(KeyError::Ambiguous),
        (Some(("PRIVATE KEY", body)), _) => pkcs8_private(&decode(body)?),
        (Some(("OPENSSH PRIVATE KEY", body)), _) => openssh_private(&decode(body)?),
        (Some(("ENCRYPTED PRIVATE KEY", _)), _) => Err(KeyError::Encrypted),
        (Some(_), _) => Err(KeyError::OtherAlgorithm),
        (None, _) if public_keys(bytes).is_ok() => Err(KeyError::Public),
        (None, _) => Err(KeyError::NotAKey),
    }
}

/// Keys of other algorithms are passed over, as in the list that a forge serves for a user.
pub(super) fn public_keys(bytes: &[u8]) -> Result<Vec<VerifyingKey>, KeyError> {
    let text = key_text(bytes)?;
    // A key that is commented out is not trusted.
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let text = lines.join("\n");
    let (mut keys, mut missing) = (Vec::new(), KeyError::NotAKey);
    let pem = blocks(&text).map(|(label, body)| pem_public(label, body));
    for key in pem.chain(lines.into_iter().filter_map(openssh_public)) {
        match key {
            Ok(key) => keys.push(key),
            Err(KeyError::OtherAlgorithm) => missing = KeyError::OtherAlgorithm,
            Err(error) => return Err(error),
        }
    }
    if keys.is_empty() { Err(missing) } else { Ok(keys) }
}

fn key_text(bytes: &[u8]) -> Result<String, KeyError> {
    // A key that went through JSON or a `.env` file has its line breaks spelt out.
    let text = decode_text(bytes).replace(r"\r", "").replace(r"\n", "\n");
    if text.trim().is_empty() { Err(KeyError::Empty) } else { Ok(text) }
}

/// Each PEM block's label, and its body if the block has an end.
fn blocks(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split("-----BEGIN ").skip(1).filter_map(|block| {
        let (label, rest) = block.split_once("-----")?;
        Some((label, rest.split_once("-----END ").map(|(body, _)| body)))
    })
}

fn decode(body: Option<&str>) -> Result<Vec<u8>, KeyError> {
    let digits: String = body.ok_or(KeyError::Damaged)?.split_whitespace().collect();
    STANDARD_PAD_INDIFFERENT.decode(digits).map_err(|_| KeyError::Damaged)
}

fn pkcs8_private(der: &[u8]) -> Result<SigningKey, KeyError> {
    match PrivateKeyInfoRef::try_from(der) {
        Ok(info) if info.algorithm.oid != ALGORITHM_OID => Err(KeyError::OtherAlgorithm),
        _ => SigningKey::from_pkcs8_der(der).map_err(|_| KeyError::Damaged),
    }
}

/// The layout is that of OpenSSH's `PROTOCOL.key`.
fn openssh_private(bytes: &[u8]) -> Result<SigningKey, KeyError> {
    let rest = &mut bytes.strip_prefix(b"openssh-key-v1\0").ok_or(KeyError::Damaged)?;
    let (cipher, _kdf, _options) = (ssh_string(rest)?, ssh_string(rest)?, ssh_string(rest)?);
    let (_count, public) = (take(rest, 4)?, ssh_string(rest)?);
    if !public.starts_with(SSH_PREFIX) {
        return Err(KeyError::OtherAlgorithm);
    }
    if cipher != b"none" {
        return Err(KeyError::Encrypted);
    }
    let secret = &mut ssh_string(rest)?;
    let (_checks, _public) = (take(secret, 8)?, take(secret, public.len())?);
    let pair = ssh_string(secret)?.try_into().map_err(|_| KeyError::Damaged)?;
    SigningKey::from_keypair_bytes(pair).map_err(|_| KeyError::Damaged)
}

fn ssh_string<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], KeyError> {
    let length = u32::from_be_bytes(take(rest, 4)?.try_into().expect("four bytes were taken"));
    take(rest, length as usize)
}

fn take<'a>(rest: &mut &'a [u8], count: usize) -> Result<&'a [u8], KeyError> {
    rest.split_off(..count).ok_or(KeyError::Damaged)
}

fn pem_public(label: &str, body: Option<&str>) -> Result<VerifyingKey, KeyError> {
    if label.ends_with("PRIVATE KEY") {
        return Err(KeyError::Private);
    }
    if label != "PUBLIC KEY" {
        return Err(KeyError::OtherAlgorithm);
    }
    let der = decode(body)?;
    match spki::SubjectPublicKeyInfoRef::try_from(&der[..]) {
        Ok(info) if info.algorithm.oid != ALGORITHM_OID => Err(KeyError::OtherAlgorithm),
        _ => VerifyingKey::from_public_key_der(&der).map_err(|_| KeyError::Damaged),
    }
}

/// The key on a line of a `.pub`, `authorized_keys` or `allowed_signers` file, if it has one.
fn openssh_public(line: &str) -> Option<Result<VerifyingKey, KeyError>> {
    const CONDITIONS: [&str; 5] =
        ["@revoked", "cert-authority", "valid-after=", "valid-before=", "expiry-time="];
    let words: Vec<_> = line.split_whitespace().collect();
    // A principal can be called `ssh-bot`, but only a type has a key after it.
    let is_type = |at: &usize| {
        let is_other = ["ssh-", "ecdsa-", "sk-"].iter().any(|kind| words[*at].starts_with(kind));
        words[*at] == "ssh-ed25519"
            || is_other && words.get(at + 1).is_some_and(|key| key.starts_with("AAAA"))
    };
    let at = (0..words.len()).find(is_type)?;
    if words[at] != "ssh-ed25519" {
        return Some(Err(KeyError::OtherAlgorithm));
    }
    let options = words[..at].join(" ").to_lowercase();
    if let Some(condition) = CONDITIONS.into_iter().find(|it| options.contains(it)) {
        return Some(Err(KeyError::Conditional(condition.trim_end_matches('='))));
    }
    Some(decode(words.get(at + 1).copied()).and_then(|blob| {
        let key = blob.strip_prefix(SSH_PREFIX).and_then(|key| VerifyingKey::try_from(key).ok());
        key.ok_or(KeyError::Damaged)
    }))
}

#[cfg(test)]
mod tests {
    use super::{
        super::key::tests::{PRIVATE, PUBLIC, key},
        *,
    };
    use crate::receipt::{PublicKey, SigningKey};

    const RSA_LINE: &str = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQAB user@host\n";

    fn ways_to_save(text: &str) -> Vec<Vec<u8>> {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
        let texts = [
            windows.clone(),
            text.trim_end().into(),
            text.replace('\n', " "),
            text.replace('\n', r"\n"),
            format!("# signs releases\n\n  {}", text.replace('\n', "\n  ")),
        ];
        let wide = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
        texts.into_iter().map(String::into_bytes).chain(wide).collect()
    }

    #[test]
    fn a_key_reads_the_same_however_it_was_saved() {
        let public = key().public();
        for saved in ways_to_save(PRIVATE) {
            assert_eq!(SigningKey::parse(&saved).unwrap().public(), public);
        }
        for saved in [ways_to_save(PUBLIC), ways_to_save(&public.to_openssh())].concat() {
            assert_eq!(PublicKey::parse_all(&saved).unwrap(), [public]);
        }
    }

    #[test]
    fn a_list_gives_its_ed25519_keys_but_none_that_is_commented_out() {
        let [kept, retired] = [(); 2].map(|()| SigningKey::generate().unwrap().public());
        let (line, old_line) = (kept.to_openssh(), retired.to_openssh());
        let old_pem = retired.to_pem().trim_end().replace('\n', "\n# ");
        let list = format!("{RSA_LINE}ssh-bot@example.com {line}# {old_line}# {old_pem}\n{PUBLIC}");
        assert_eq!(PublicKey::parse_all(list.as_bytes()).unwrap(), [key().public(), kept]);
    }

    #[test]
    fn each_wrong_file_names_its_own_cause() {
        let line = key().public().to_openssh();
        let x25519 = |pem: &str| pem.replace("K2Vw", "K2Vu");
        for (text, expected) in [
            (" \n".into(), KeyError::Empty),
            ("/keys/key.pem".into(), KeyError::NotAKey),
            (PUBLIC.into(), KeyError::Public),
            (PRIVATE[..60].into(), KeyError::Damaged),
            (PRIVATE.replace("AABA", ""), KeyError::Damaged),
            (PRIVATE.repeat(2), KeyError::Ambiguous),
            (x25519(PRIVATE), KeyError::OtherAlgorithm),
            (PRIVATE.replace("PRIVATE", "RSA PRIVATE"), KeyError::OtherAlgorithm),
            (PRIVATE.replace("PRIVATE", "ENCRYPTED PRIVATE"), KeyError::Encrypted),
        ] {
            let error = private_key(String::as_bytes(&text)).unwrap_err();
            assert_eq!(error.to_string(), expected.to_string(), "{text}");
        }
        for (text, expected) in [
            (PRIVATE.into(), KeyError::Private),
            (RSA_LINE.into(), KeyError::OtherAlgorithm),
            (format!("@revoked * {line}"), KeyError::Conditional("@revoked")),
            (format!("ci Valid-Before=\"20200101\" {line}"), KeyError::Conditional("valid-before")),
            (x25519(PUBLIC), KeyError::OtherAlgorithm),
            ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5".into(), KeyError::Damaged),
        ] {
            let error = public_keys(String::as_bytes(&text)).unwrap_err();
            assert_eq!(error.to_string(), expected.to_string(), "{text}");
        }
    }
}
