//! Whom the witness trusts, and who it says that it is: the same as the client would have.

use std::{ffi::OsStr, fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, pem::PemObject},
};

use super::{
    environment::{Environment, value},
    error::Error,
};
use crate::{
    model::{Tool, WireFormat},
    vendors::{CA_VARIABLES, CLIENT_CERTIFICATE_VARIABLES},
};

const CERTIFICATE: &str = CLIENT_CERTIFICATE_VARIABLES[0];
const KEY: &str = CLIENT_CERTIFICATE_VARIABLES[1];
const PASSPHRASE: &str = CLIENT_CERTIFICATE_VARIABLES[2];

/// Makes each upstream's settings, and reads the system's roots at most once.
#[derive(Default)]
pub(super) struct Tls {
    usual_roots: Option<RootCertStore>,
}

impl Tls {
    /// For an upstream that is reached without TLS.
    pub fn unused() -> ClientConfig {
        trusting(RootCertStore::empty()).with_no_client_auth()
    }

    pub fn client(
        &mut self,
        format: WireFormat,
        environment: &Environment,
    ) -> Result<ClientConfig, Error> {
        let config = trusting(self.roots(environment)?);
        // Claude Code's certificate is shown only where Claude Code would have shown it.
        let is_claude_codes =
            format == WireFormat::Anthropic || Tool::Claude.cloud_formats().contains(&format);
        let files = named_file(environment, CERTIFICATE).zip(named_file(environment, KEY));
        let Some((certificate, key)) = files.filter(|_| is_claude_codes) else {
            return Ok(config.with_no_client_auth());
        };
        let chain =
            CertificateDer::pem_slice_iter(&certificate.contents).collect::<Result<Vec<_>, _>>();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain
            .ok_or_else(|| certificate.error("it holds no certificate; give it one in PEM"))?;
        let secret =
            private_key(&key.contents, environment).map_err(|problem| key.error(problem))?;
        config.with_client_auth_cert(chain, secret).map_err(|error| {
            key.error(format!("{error}; give it the RSA, ECDSA or Ed25519 key of {CERTIFICATE}"))
        })
    }

    fn roots(&mut self, environment: &Environment) -> Result<RootCertStore, Error> {
        let mut roots = match &self.usual_roots {
            Some(roots) => roots.clone(),
            None => self.usual_roots.insert(usual_roots(environment)?).clone(),
        };
        for file in CA_VARIABLES.into_iter().filter_map(|name| named_file(environment, name)) {
            roots.add_parsable_certificates(
                CertificateDer::pem_slice_iter(&file.contents).flatten(),
            );
        }
        match value(environment, "SSL_CERT_DIR") {
            _ if !roots.is_empty() => Ok(roots),
            Some(directories) => Err(Error::Roots(format!("SSL_CERT_DIR ({directories})"))),
            None => Err(Error::Roots("the system's store".into())),
        }
    }
}

#[expect(deprecated, reason = "ring, the one provider built in, is not post-quantum")]
fn trusting(roots: RootCertStore) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    ClientConfig::builder().with_root_certificates(roots)
}

/// A file that a variable names.
struct NamedFile {
    variable: &'static str,
    path: String,
    contents: Vec<u8>,
}

impl NamedFile {
    fn error(&self, problem: impl Into<String>) -> Error {
        let (variable, path) = (self.variable, self.path.clone());
        Error::ClientCertificate { variable, path, problem: problem.into() }
    }
}

/// The tools go on without a file that is not there, so a stale variable stops no run here either.
fn named_file(environment: &Environment, variable: &'static str) -> Option<NamedFile> {
    let path = value(environment, variable).filter(|path| Path::new(path).is_file())?;
    Some(NamedFile { variable, contents: fs::read(&path).ok()?, path })
}

fn private_key(pem: &[u8], environment: &Environment) -> Result<PrivateKeyDer<'static>, String> {
    let text = String::from_utf8_lossy(pem);
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("it is encrypted in OpenSSL's old format; convert it with \
                    `openssl pkcs8 -topk8 -in OLD -out NEW`"
            .into());
    }
    // The file may hold the certificate too.
    let block = text
        .split_once("-----BEGIN ENCRYPTED PRIVATE KEY-----")
        .and_then(|it| it.1.split_once('-'));
    let Some((encoded, _)) = block else {
        return PrivateKeyDer::from_pem_slice(pem)
            .map_err(|_| "it holds no private key; give it one in PEM".into());
    };
    let passphrase = environment.get(OsStr::new(PASSPHRASE));
    let passphrase = passphrase.ok_or(format!("it is encrypted; set {PASSPHRASE}"))?;
    let encrypted = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>());
    let decrypted: Option<SecretDocument> = encrypted.ok().and_then(|der| {
        EncryptedPrivateKeyInfoRef::try_from(&*der)
            .ok()?
            .decrypt(passphrase.as_encoded_bytes())
            .ok()
    });
    let decrypted = decrypted.ok_or(format!(
        "{PASSPHRASE} does not open it; correct that, or encrypt the key with AES: \
         `openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW`"
    ))?;
    Ok(PrivatePkcs8KeyDer::from(decrypted.as_bytes().to_vec()).into())
}

/// The system's roots, or those that OpenSSL's variables put in their place. An empty store is left
/// for the caller to refuse.
fn usual_roots(environment: &Environment) -> Result<RootCertStore, Error> {
    let [file, directories] =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].map(|name| value(environment, name));
    let mut roots = RootCertStore::empty();
    if let Some(file) = &file {
        let found = rustls_native_certs::load_certs_from_paths(Some(Path::new(file)), None);
        if roots.add_parsable_certificates(found.certs).0 == 0 {
            return Err(Error::Roots(format!("SSL_CERT_FILE ({file})")));
        }
    }
    for directory in directories.iter().flat_map(std::env::split_paths) {
        let found = rustls_native_certs::load_certs_from_paths(None, Some(&directory));
        roots.add_parsable_certificates(found.certs);
    }
    if file.is_none() && directories.is_none() {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(roots)
}
