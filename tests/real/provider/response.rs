//! The ways in which the provider answers, or fails to.

use std::{
    io::{self, Read},
    net::TcpStream,
    time::Duration,
};

use crate::support::http::Peer;

const CLOSE: &str = "connection: close\r\n";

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
        connection.set_nodelay(true)?;
        let mut peer = Peer(&mut connection);
        let ending = match self {
            Self::Whole(status, headers, body) => {
                let headers = format!("{headers}{CLOSE}content-type: application/json\r\n");
                return peer.reply(*status, &headers, body);
            }
            Self::Stream(frames, ending) => {
                peer.begin(&format!("{CLOSE}content-type: text/event-stream\r\n"))?;
                frames.iter().try_for_each(|frame| peer.chunk(frame))?;
                ending
            }
            Self::Nothing(ending) => ending,
        };
        match ending {
            Ending::Proper => peer.chunk(""),
            Ending::Cut(silence) => {
                connection.set_read_timeout(Some(*silence))?;
                connection.read(&mut [0]).map(drop)
            }
        }
    }
}
