//! HTTP/1.1 on bare sockets, so that a test decides every byte and when it is sent.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

/// A request or a reply, as it arrived.
#[derive(Clone, Debug, Default)]
pub struct Message {
    /// The first line; empty if the connection closed before one came.
    pub start: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// Whether the body ended as HTTP says that it should.
    pub whole: bool,
}

impl Message {
    pub fn read(from: &mut impl BufRead) -> Self {
        let mut message = Self::read_head(from);
        message.whole = !message.start.is_empty() && message.read_body(from).is_some();
        message
    }

    pub fn read_head(from: &mut impl BufRead) -> Self {
        let mut message = Self { start: line(from).unwrap_or_default(), ..Self::default() };
        while let Some((name, value)) = line(from).unwrap_or_default().split_once(':') {
            message.headers.push((name.to_lowercase(), value.trim().into()));
        }
        message
    }

    pub fn read_body(&mut self, from: &mut impl BufRead) -> Option<()> {
        if self.header("transfer-encoding").is_none() {
            let length = self.header("content-length").map_or(0, |text| text.parse().unwrap());
            return take(from, length, &mut self.body);
        }
        while self.read_chunk(from)? > 0 {}
        Some(())
    }

    pub fn read_chunk(&mut self, from: &mut impl BufRead) -> Option<usize> {
        let length = usize::from_str_radix(&line(from)?, 16).ok()?;
        take(from, length, &mut self.body)?;
        line(from).map(|_| length)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| &**value)
    }

    /// 0 if no reply came.
    pub fn status(&self) -> u16 {
        self.start.split(' ').nth(1).map_or(0, |status| status.parse().unwrap())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// Asserts that this is the witness's own error, in the shape that SDKs read.
    #[track_caller]
    pub fn is_denial(&self, status: u16, words: &str) {
        assert_eq!(self.status(), status, "{}", self.text());
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap();
        let message = body["error"]["message"].as_str().unwrap();
        assert!(message.starts_with("modelgov: ") && message.contains(words), "{message}");
    }

    /// Asserts that none of the answer came. The refusal is a status, unless the upstream was so
    /// slow that the head had to go first.
    #[track_caller]
    pub fn is_withheld(&self, words: &str) {
        assert!(!self.text().contains("the-private-answer"), "{}", self.text());
        match self.status() {
            200 => assert!(!self.whole || self.text().contains(words), "{}", self.text()),
            _ => self.is_denial(400, words),
        }
    }
}

fn line(from: &mut impl BufRead) -> Option<String> {
    from.lines().next()?.ok()
}

fn take(from: &mut impl Read, length: usize, into: &mut Vec<u8>) -> Option<()> {
    (from.take(length as u64).read_to_end(into).ok()? == length).then_some(())
}

/// Connects to `url` and sends a head. `headers` are lines that each end in CRLF.
pub fn begin(method: &str, url: &str, headers: &str) -> io::Result<BufReader<TcpStream>> {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    let mut socket = TcpStream::connect(host)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    socket.write_all(
        format!("{method} /{path} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n").as_bytes(),
    )?;
    Ok(BufReader::new(socket))
}

/// Sends a whole request, and leaves its reply unread.
pub fn send(
    method: &str,
    url: &str,
    headers: &str,
    body: &[u8],
) -> io::Result<BufReader<TcpStream>> {
    let mut socket = begin(method, url, &format!("{headers}content-length: {}\r\n", body.len()))?;
    socket.get_mut().write_all(body)?;
    Ok(socket)
}

pub fn call(method: &str, url: &str, headers: &str, body: impl AsRef<[u8]>) -> Message {
    let socket = send(method, url, headers, body.as_ref());
    socket.map(|mut socket| Message::read(&mut socket)).unwrap_or_default()
}

/// A connection that a server can read and write, with or without TLS.
pub trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

/// A server's side of a connection.
pub struct Peer<'a>(pub &'a mut dyn Socket);

impl Peer<'_> {
    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.write_all(bytes.as_ref())?;
        self.0.flush()
    }

    /// A whole reply, with its length.
    pub fn reply(&mut self, status: u16, headers: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
        let length = body.as_ref().len();
        let head = format!("HTTP/1.1 {status} Test\r\n{headers}content-length: {length}\r\n\r\n");
        self.raw([head.as_bytes(), body.as_ref()].concat())
    }

    /// The head of a successful reply that comes in chunks.
    pub fn begin(&mut self, headers: &str) -> io::Result<()> {
        self.raw(format!("HTTP/1.1 200 OK\r\n{headers}transfer-encoding: chunked\r\n\r\n"))
    }

    /// An empty chunk ends the reply.
    pub fn chunk(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let size = format!("{:x}\r\n", bytes.as_ref().len());
        self.raw([size.as_bytes(), bytes.as_ref(), b"\r\n"].concat())
    }

    /// A whole reply in these chunks.
    pub fn stream(&mut self, headers: &str, chunks: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.begin(headers)?;
        chunks.iter().try_for_each(|chunk| self.chunk(chunk))?;
        self.chunk("")
    }

    /// Says nothing more until the other side closes.
    pub fn stall(&mut self) -> io::Result<()> {
        io::copy(&mut self.0, &mut io::sink())?;
        hang_up()
    }
}

/// What a handler returns to close its connection.
pub fn hang_up() -> io::Result<()> {
    Err(io::ErrorKind::ConnectionAborted.into())
}

/// A server with a thread for each connection, which it keeps open until its handler fails.
pub struct Server {
    pub address: SocketAddr,
    log: Arc<Log>,
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<Message>>,
    opened: AtomicUsize,
    closed: AtomicUsize,
}

pub trait Handler: Fn(&Message, &mut Peer) -> io::Result<()> + Send + Sync + 'static {}

impl<T: Fn(&Message, &mut Peer) -> io::Result<()> + Send + Sync + 'static> Handler for T {}

impl Server {
    pub fn start(handler: impl Handler) -> Self {
        Self::wrapping(|socket| socket, handler)
    }

    /// Answers every request with 200 and `body`.
    pub fn answering(body: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::start(move |_, peer| peer.reply(200, "", &body))
    }

    /// With `wrap` around each connection.
    pub fn wrapping<S: Socket + Send + 'static>(
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        handler: impl Handler,
    ) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), wrap, handler)
    }

    /// The same, on a listener of the test's choice.
    pub fn on<S: Socket + Send + 'static>(
        listener: TcpListener,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        handler: impl Handler,
    ) -> Self {
        let server = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let shared = Arc::new((server.log.clone(), handler));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let _ = socket.set_nodelay(true);
                let (shared, socket) = (shared.clone(), wrap(socket));
                thread::spawn(move || serve(socket, &shared.0, &shared.1));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Message> {
        self.log.requests.lock().unwrap().clone()
    }

    /// How many connections it has taken, and how many of them have closed.
    pub fn connections(&self) -> (usize, usize) {
        (self.log.opened.load(Ordering::SeqCst), self.log.closed.load(Ordering::SeqCst))
    }
}

fn serve(socket: impl Socket, log: &Log, handler: &impl Handler) {
    log.opened.fetch_add(1, Ordering::SeqCst);
    let mut socket = BufReader::new(socket);
    while let request @ Message { whole: true, .. } = Message::read(&mut socket) {
        log.requests.lock().unwrap().push(request.clone());
        if handler(&request, &mut Peer(socket.get_mut())).is_err() {
            break;
        }
    }
    drop(socket);
    log.closed.fetch_add(1, Ordering::SeqCst);
}
