//! A PostgreSQL URL, with libpq's TLS parameters. No message here quotes any part of it.

use std::{net::IpAddr, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

/// How to connect.
pub(super) struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// How long to keep trying: `connect_timeout`.
    pub patience: Duration,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
enum Mode {
    Disable,
    #[strum(serialize = "prefer", serialize = "allow")]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The parameters that the driver does not know.
#[derive(Default)]
struct TlsParameters {
    mode: Option<String>,
    root_certificate: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Server {
    pub fn parse(url: &str) -> Result<Self, String> {
        const MALFORMED: &str = "the URL is malformed or has an unknown parameter: expected \
            postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";
        // A secret that was pasted or read from a file often ends in a newline.
        let url = url.trim();
        if !url.starts_with("postgresql://") && !url.starts_with("postgres://") {
            return Err(MALFORMED.into());
        }
        let (url, parameters) = TlsParameters::take_from(url);
        let mut config: Config = url.parse().map_err(|_| MALFORMED)?;
        let mode = parameters.mode(&config)?;
        config.ssl_mode(match mode {
            Mode::Disable => SslMode::Disable,
            Mode::Prefer => SslMode::Prefer,
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
        });
        if config.get_application_name().is_none() {
            config.application_name("modelgov");
        }
        let patience = config.get_connect_timeout().copied().unwrap_or(DEFAULT_PATIENCE);
        let patience = patience.min(Duration::from_secs(3600));
        Ok(Self { config, tls: MakeRustlsConnect::new(parameters.client(mode)?), patience })
    }
}

impl TlsParameters {
    fn take_from(url: &str) -> (String, Self) {
        let mut taken = Self::default();
        // As in libpq, a `?` before the `@` belongs to the password.
        let (login, address) = url.split_at(url.find('@').unwrap_or(0));
        let (address, query) = address.split_once('?').unwrap_or((address, ""));
        let mut others = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "sslmode" => taken.mode = value,
                "sslrootcert" => taken.root_certificate = value,
                "sslcert" => taken.certificate = value,
                "sslkey" => taken.key = value,
                _ => others.push(pair),
            }
        }
        (format!("{login}{address}?{}", others.join("&")), taken)
    }

    /// The URL's mode. Without one, only a connection that stays on this machine goes unverified.
    fn mode(&self, config: &Config) -> Result<Mode, &'static str> {
        let given = self.mode.as_deref().map(str::parse).transpose().map_err(
            |_| "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
        )?;
        let (hosts, addresses) = (config.get_hosts(), config.get_hostaddrs());
        if addresses.is_empty() && hosts.iter().all(|host| matches!(host, Host::Unix(_))) {
            return Ok(Mode::Disable);
        }
        let is_local = hosts.iter().all(is_local) && addresses.iter().all(IpAddr::is_loopback);
        let unverified = is_local && self.root_certificate.is_none();
        Ok(given.unwrap_or(if unverified { Mode::Prefer } else { Mode::VerifyFull }))
    }

    fn roots(&self, mode: Mode) -> Result<Option<RootCertStore>, String> {
        let certificates = match (self.root_certificate.as_deref(), mode) {
            (None | Some("system"), Mode::VerifyFull) => {
                rustls_native_certs::load_native_certs().certs
            }
            // Anyone can get a certificate that a public authority signed.
            (Some("system"), _) => {
                return Err("sslrootcert=system needs sslmode=verify-full".into());
            }
            (None, Mode::VerifyCa) => return Err("sslmode=verify-ca needs sslrootcert=FILE".into()),
            (None, _) | (_, Mode::Disable) => return Ok(None),
            (Some(path), _) => read_certificates(path, "sslrootcert")?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Ok(Some(roots))
    }

    fn client(&self, mode: Mode) -> Result<ClientConfig, String> {
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
        let provider = crypto::ring::default_provider();
        let verifier = Verifier {
            roots: self.roots(mode)?,
            checks_name: mode == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|_| "sslkey must name a readable, unencrypted PEM key")?;
                builder
                    .with_client_auth_cert(read_certificates(certificate, "sslcert")?, key)
                    .map_err(|error| format!("cannot use sslcert with sslkey: {error}"))?
            }
            _ => return Err("sslcert and sslkey must be given together".into()),
        };
        client.alpn_protocols = vec![b"postgresql".into()];
        Ok(client)
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    }
}

fn read_certificates(path: &str, parameter: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let certificates = certificates.ok().filter(|found: &Vec<_>| !found.is_empty());
    certificates.ok_or_else(|| format!("{parameter} must name a readable file of PEM certificates"))
}

/// Why a handshake failed, and what to do.
pub(super) fn explain(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => "the server's certificate is not for the URL's host".into(),
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "no trusted authority signed the server's certificate: add sslrootcert=FILE to the URL"
                .into()
        }
        error => format!("TLS failed: {error}"),
    }
}

/// Checks as much of a certificate as the mode asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let certificate = ParsedCertificate::try_from(certificate)?;
        if let Some(roots) = &self.roots {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.checks_name {
            verify_server_name(&certificate, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ssl_mode(url: &str) -> SslMode {
        Server::parse(url).unwrap().config.get_ssl_mode()
    }

    #[test]
    fn only_a_local_server_may_go_without_tls_by_default() {
        assert_eq!(ssl_mode("postgresql://u:p@db.example/d"), SslMode::Require);
        assert_eq!(ssl_mode("postgresql://u:p@localhost/d?hostaddr=192.0.2.1"), SslMode::Require);
        assert_eq!(ssl_mode("postgresql://u:p@[::1]/d\n"), SslMode::Prefer);
        assert_eq!(ssl_mode("postgresql://u:p?x@db.example/d?sslmode=disable"), SslMode::Disable);
        assert_eq!(ssl_mode("postgresql://u@%2Frun%2Fpostgresql/d"), SslMode::Disable);
    }

    #[test]
    fn a_bad_url_is_refused_without_being_quoted() {
        for (url, says) in [
            ("host=h password=hunter2", "expected postgresql://"),
            ("postgresql://u:p@h/d?hunter2=1", "unknown parameter"),
            ("postgresql://u:p@h:hunter2/d", "malformed"),
            ("postgresql://u:p@h/d?sslmode=hunter2", "verify-full"),
            ("postgresql://u:p@h/d?sslrootcert=/hunter2", "PEM"),
            ("postgresql://u:hunter2@h/d?sslmode=verify-ca", "needs sslrootcert"),
            ("postgresql://u:p@h/d?sslmode=require&sslrootcert=system", "needs sslmode"),
            ("postgresql://u:p@h/d?sslkey=hunter2", "together"),
        ] {
            let message = Server::parse(url).err().unwrap();
            assert!(message.contains(says) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
