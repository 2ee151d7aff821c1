//! Carries a tunnel's bytes, once the name in its TLS greeting has passed too. One address may serve
//! many names, a provider's among them, and the greeting is what chooses.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::access::Access;
use crate::witness::body::BUFFER;

/// The first byte of a TLS handshake record.
const HANDSHAKE: u8 = 22;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) async fn join(
    child: impl Stream,
    server: impl Stream,
    access: &Access,
    port: u16,
) -> io::Result<()> {
    let (mut from_child, mut to_child) = tokio::io::split(child);
    let (mut from_server, mut to_server) = tokio::io::split(server);
    let outward = async {
        let (greeting, name) = greeting(&mut from_child).await?;
        if let Some(name) = name
            && let Err(blocked) = access.check_name(&name.parse().map_err(io::Error::other)?, port)
        {
            access.log.note(&blocked);
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        tokio::io::copy(&mut greeting.chain(from_child), &mut to_server).await?;
        to_server.shutdown().await
    };
    // In some protocols the server speaks first.
    let inward = async {
        tokio::io::copy(&mut from_server, &mut to_child).await?;
        to_child.shutdown().await
    };
    tokio::try_join!(outward, inward).map(drop)
}

/// What the child says first, and the server that it names if that is TLS.
async fn greeting(child: &mut (impl AsyncRead + Unpin)) -> io::Result<(Vec<u8>, Option<String>)> {
    let (mut said, mut acceptor) = (Vec::with_capacity(4096), Acceptor::default());
    loop {
        let start = said.len();
        let has_ended = child.read_buf(&mut said).await? == 0;
        if said.first() != Some(&HANDSHAKE) {
            return Ok((said, None));
        }
        if has_ended || said.len() > BUFFER {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut unread = &said[start..];
        while !unread.is_empty() {
            acceptor.read_tls(&mut unread)?;
            if let Some(hello) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                let name = hello.client_hello().server_name().map(Into::into);
                return Ok((said, name));
            }
        }
    }
}
