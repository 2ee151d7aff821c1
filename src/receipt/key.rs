//! Ed25519 keys. The secret half has no `Display` and no `Serialize`, and `Debug` hides it.

use std::{fmt, io};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD},
};
use camino::Utf8Path;
use ed25519_dalek::{
    Signature, Signer, VerifyingKey,
    pkcs8::{EncodePrivateKey, EncodePublicKey, KeypairBytes, spki::der::pem::LineEnding},
};

use super::keyfile::{self, KeyError, SSH_PREFIX};
use crate::fs::{Draft, make_private_directory};
use crate::model::Digest;

/// A key that signs receipts.
pub struct SigningKey(ed25519_dalek::SigningKey);

impl SigningKey {
    /// A new key from the system's random source.
    pub fn generate() -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(io::Error::other)?;
        Ok(Self(ed25519_dalek::SigningKey::from_bytes(&seed)))
    }

    /// Reads an unencrypted PKCS#8 (v1 or v2) or OpenSSH private key.
    pub fn parse(bytes: &[u8]) -> Result<Self, KeyError> {
        keyfile::private_key(bytes).map(Self)
    }

    /// [`parse`](Self::parse), from a file or a pipe.
    pub fn read(path: &Utf8Path) -> Result<Self, KeyError> {
        Self::parse(&keyfile::read(path)?)
    }

    /// Saves the key where only its owner can read it. The file appears whole or not at all, and
    /// one that is already there is kept: that is [`io::ErrorKind::AlreadyExists`].
    pub fn save_new(&self, path: &Utf8Path) -> io::Result<()> {
        let directory = path.parent().filter(|parent| *parent != "").unwrap_or(".".into());
        make_private_directory(directory)?;
        // Leaving out the public half makes it PKCS#8 v1, the only version that OpenSSL 3.0 reads.
        let pair = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        let pem = pair.to_pkcs8_pem(LineEnding::LF).expect("32 bytes always encode");
        Ok(Draft::beside(path, pem.as_bytes())?.create_durably(path)?)
    }

    /// The half that others verify with.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    pub(super) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.public().id())
    }
}

/// A key that verifies receipts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Reads every Ed25519 key among SPKI PEM blocks and OpenSSH lines. There is at least one.
    pub fn parse_all(bytes: &[u8]) -> Result<Vec<Self>, KeyError> {
        Ok(keyfile::public_keys(bytes)?.into_iter().map(Self).collect())
    }

    /// [`parse_all`](Self::parse_all), from a file or a pipe.
    pub fn read_all(path: &Utf8Path) -> Result<Vec<Self>, KeyError> {
        Self::parse_all(&keyfile::read(path)?)
    }

    /// Its fingerprint, as `ssh-keygen -l` prints it.
    pub fn id(&self) -> String {
        format!("SHA256:{}", STANDARD_NO_PAD.encode(Digest::of(self.ssh_blob()).as_bytes()))
    }

    /// The key as SPKI PEM.
    pub fn to_pem(&self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).expect("32 bytes always encode")
    }

    /// The key as a line of `authorized_keys`.
    pub fn to_openssh(&self) -> String {
        format!("ssh-ed25519 {}\n", STANDARD.encode(self.ssh_blob()))
    }

    pub(super) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }

    fn ssh_blob(&self) -> Vec<u8> {
        [SSH_PREFIX, self.0.as_bytes()].concat()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    /// Its seed is the bytes 0 to 31.
    pub const PRIVATE: &str = "-----BEGIN PRIVATE KEY-----\n\
        MC4CAQAwBQYDK2VwBCIEIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f\n\
        -----END PRIVATE KEY-----\n";
    pub const PUBLIC: &str = "-----BEGIN PUBLIC KEY-----\n\
        MCowBQYDK2VwAyEAA6EHv/POEL4dcN0Y50vAmWfk1jCbpQ1fHdyGZBJVMbg=\n\
        -----END PUBLIC KEY-----\n";
    pub const ID: &str = "SHA256:lbmsoA0yIEcEiVDRnMWuzm+nV+3ZEEpVIURqFoeSspg";

    pub fn key() -> SigningKey {
        SigningKey::parse(PRIVATE.as_bytes()).unwrap()
    }

    #[test]
    fn the_test_key_has_its_known_public_forms_and_debug_shows_no_more() {
        assert_eq!(key().public().to_pem(), PUBLIC);
        assert_eq!(key().public().id(), ID);
        assert_eq!(format!("{:?}", key()), format!("SigningKey({ID})"));
    }

    #[test]
    fn a_key_is_saved_as_pkcs8_v1_for_its_owner_and_never_over_another() {
        let directory = tempfile::tempdir().unwrap();
        let path = Utf8Path::from_path(directory.path()).unwrap().join("new/key.pem");
        key().save_new(&path).unwrap();
        let second = SigningKey::generate().unwrap().save_new(&path);
        assert_eq!(second.unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read_to_string(&path).unwrap(), PRIVATE);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
    }

    #[test]
    fn pkcs8_v2_is_read_too() {
        let v2 = key().0.to_pkcs8_pem(LineEnding::LF).unwrap();
        assert_ne!(*v2, PRIVATE);
        assert_eq!(SigningKey::parse(v2.as_bytes()).unwrap().public().id(), ID);
    }
}
