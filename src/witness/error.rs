//! Why the witness cannot start.

use std::io;

use crate::model::WireFormat;

/// Why the witness cannot serve a launch.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The environment already points a client somewhere else.
    #[error(
        "{variable} is {found}, but `witness.{format}` is {declared}; \
         make them agree, or list {variable} in `unset_env`"
    )]
    OtherBaseUrl {
        /// The variable.
        variable: &'static str,
        /// Its value, without any password or query.
        found: String,
        /// The wire format that it is for.
        format: WireFormat,
        /// The declared upstream.
        declared: String,
    },
    /// The environment points at a wire format that has no upstream.
    #[error(
        "{variable} is {found}, but `witness` has no `{format}` upstream; \
         declare one, or list {variable} in `unset_env`"
    )]
    Undeclared {
        /// The variable.
        variable: &'static str,
        /// Its value, without any password or query.
        found: String,
        /// The wire format that it is for.
        format: WireFormat,
    },
    /// The environment sends clients to a cloud that has no upstream.
    #[error(
        "{variable} sends requests to {cloud}, but `witness` has no `{format}` upstream; \
         declare one, such as {example}, or list {variable} in `unset_env`",
        example = .format.default_upstream()
    )]
    Cloud {
        /// The variable.
        variable: &'static str,
        /// The cloud's name.
        cloud: &'static str,
        /// Its key of `witness`.
        format: WireFormat,
    },
    /// An upstream is not a URL.
    #[error("`witness.{0}` is not an http or https URL")]
    Upstream(WireFormat),
    /// A proxy variable cannot be followed.
    #[error(
        "{0} is not an http or https proxy; correct it, or list the upstream's host in NO_PROXY"
    )]
    Proxy(&'static str),
    /// There is nothing to check an upstream's certificate against.
    #[error("no trusted certificates in {0}; point SSL_CERT_FILE at a PEM bundle")]
    Roots(String),
    /// Claude Code's client certificate cannot be presented.
    #[error("the witness cannot use {variable} ({path}): {problem}")]
    ClientCertificate {
        /// The variable that names the file.
        variable: &'static str,
        /// The file.
        path: String,
        /// What is wrong with it, and the remedy.
        problem: String,
    },
    /// The system gave no thread, socket or randomness.
    #[error("the witness cannot listen on loopback: {0}")]
    Listen(#[from] io::Error),
}
