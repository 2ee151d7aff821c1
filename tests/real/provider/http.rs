//! One request and its response on a connection.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
    net::TcpStream,
    time::Duration,
};

use super::Request;

pub enum Response {
    /// A status, header lines and JSON.
    Whole(u16, &'static str, String),
    Stream(Vec<String>, Ending),
    /// Not a byte.
    Nothing(Ending),
}

/// What follows the last of a response's bytes.
#[derive(Clone, Copy)]
pub enum Ending {
    Proper,
    /// Silence until the client hangs up or this time has passed, and then the connection closes.
    Cut(Duration),
}

impl Response {
    pub fn send(&self, mut connection: &TcpStream) -> io::Result<()> {
        let head = |status, headers: String| {
            format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\n{headers}\r\n\r\n")
        };
        let ending = match self {
            Self::Whole(status, headers, body) => {
                let length = body.len();
                let headers =
                    format!("{headers}content-type: application/json\r\ncontent-length: {length}");
                return connection.write_all((head(*status, headers) + body).as_bytes());
            }
            Self::Stream(frames, ending) => {
                let headers = "content-type: text/event-stream\r\ntransfer-encoding: chunked";
                connection.set_nodelay(true)?;
                connection.write_all(head(200, headers.into()).as_bytes())?;
                for frame in frames {
                    connection.write_all(format!("{:x}\r\n{frame}\r\n", frame.len()).as_bytes())?;
                }
                ending
            }
            Self::Nothing(ending) => ending,
        };
        match ending {
            Ending::Proper => connection.write_all(b"0\r\n\r\n"),
            Ending::Cut(silence) => {
                connection.set_read_timeout(Some(*silence))?;
                connection.read(&mut [0]).map(drop)
            }
        }
    }
}

/// The method, and the request.
pub fn read(reader: &mut impl BufRead) -> io::Result<(String, Request)> {
    let target = line(reader)?;
    let mut words = target.split([' ', '?']).map(String::from);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = line(reader)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body = Vec::new();
    if let Some(length) = headers.get("content-length") {
        reader.take(length.parse().unwrap()).read_to_end(&mut body)?;
    } else if headers.contains_key("transfer-encoding") {
        while let Ok(size @ 1..) = u64::from_str_radix(&line(reader)?, 16) {
            reader.take(size).read_to_end(&mut body)?;
            line(reader)?;
        }
        line(reader)?;
    }
    if headers.get("content-encoding").is_some_and(|coding| coding == "zstd") {
        body = zstd::decode_all(&body[..])?;
    }
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Ok((method, Request { path, headers, body }))
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}
