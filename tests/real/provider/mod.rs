//! A scripted model provider on loopback. Every reply uses 100 input and 20 output tokens.

#![allow(dead_code, reason = "each test uses its own part")]

mod formats;
mod turn;

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use formats::{Content, Format};
pub use turn::Turn;

pub struct Provider {
    /// Such as `http://127.0.0.1:4000`.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Turn>,
    served: Option<String>,
    requests: Vec<Request>,
}

/// A request for a model's work.
#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

impl Provider {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(&connection, &state));
            }
        });
        Self { url, state }
    }

    /// Adds turns for main threads to take in order. Past the last, and always for a subagent or a
    /// side call, the model says "done".
    pub fn script(&self, turns: impl IntoIterator<Item = Turn>) {
        self.state.lock().unwrap().script.extend(turns);
    }

    /// From now on every reply names `model`, whichever was asked for.
    pub fn swap(&self, model: &str) {
        self.state.lock().unwrap().served = Some(model.into());
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }
}

impl Request {
    pub fn model(&self) -> &str {
        let in_path = || self.path.rsplit_once('/')?.1.split(':').next();
        self.body["model"].as_str().or_else(in_path).unwrap()
    }

    pub fn effort(&self) -> Option<&str> {
        let places = ["/output_config/effort", "/reasoning/effort", "/reasoning_effort"];
        places.into_iter().find_map(|place| self.body.pointer(place)?.as_str())
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.body.to_string().contains(text)
    }

    pub fn is_subagent(&self) -> bool {
        let marks = ["x-claude-code-agent-id", "x-openai-subagent", "x-parent-session-id"];
        marks.into_iter().any(|mark| self.headers.contains_key(mark)) || self.must_complete_task()
    }

    /// Gemini's subagents end by calling a tool that its main thread lacks.
    fn must_complete_task(&self) -> bool {
        self.body["tools"].to_string().contains(r#""name":"complete_task""#)
    }

    fn is_streamed(&self) -> bool {
        self.body["stream"] == true || self.path.contains(":streamGenerate")
    }
}

impl State {
    fn answer(&mut self, format: Format, request: Request) -> String {
        self.requests.push(request.clone());
        let content = if request.must_complete_task() {
            let report = json!({
                "SummaryOfFindings": "done", "ExplorationTrace": [], "RelevantLocations": [],
            });
            Content::Call("complete_task".into(), json!({ "report": report }))
        } else if request.body["generationConfig"]["responseMimeType"] == "application/json" {
            // Gemini's check for a conversation that goes in circles.
            Content::Text(r#"{"unproductive_state_confidence":0}"#.into())
        } else if request.is_subagent() || request.path.ends_with(":generateContent") {
            Content::Text("done".into())
        } else {
            match self.script.pop_front().unwrap_or_else(|| Turn::say("done")) {
                Turn::Fail(status, headers, body) => {
                    return http(status, headers, "application/json", &body.to_string());
                }
                turn => turn.content(&request),
            }
        };
        let model = self.served.as_deref().unwrap_or(request.model());
        let (whole, events) = format.reply(self.requests.len(), model, &content);
        if request.is_streamed() {
            http(200, "", "text/event-stream", &events.iter().map(frame).collect::<String>())
        } else {
            http(200, "", "application/json", &whole.to_string())
        }
    }
}

fn serve(mut connection: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let request = read(&mut BufReader::new(connection))?;
    let response = match Format::of(&request.path).filter(|_| request.body.is_object()) {
        Some(format) => state.lock().unwrap().answer(format, request),
        None => http(404, "", "application/json", ""),
    };
    connection.write_all(response.as_bytes())
}

fn read(reader: &mut impl BufRead) -> io::Result<Request> {
    let target = line(reader)?;
    let path = target.split([' ', '?']).nth(1).unwrap_or_default().to_owned();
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
    Ok(Request { path, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}

fn frame(event: &Value) -> String {
    match (event.as_str(), event["type"].as_str()) {
        (Some(word), _) => format!("data: {word}\n\n"),
        (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    }
}

fn http(status: u16, headers: &str, kind: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} Scripted\r\n{headers}content-type: {kind}\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{body}",
        body.len()
    )
}
