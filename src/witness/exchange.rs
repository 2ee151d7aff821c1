//! One request, from its first byte to the head of its reply.
#![allow(dead_code)]

use std::{io, sync::Arc};

use hyper::{Request, Response, body::Incoming};

use super::door::Launch;

pub(super) async fn serve(_: Arc<Launch>, _: Request<Incoming>) -> io::Result<Response<String>> {
    Err(io::ErrorKind::Unsupported.into())
}
