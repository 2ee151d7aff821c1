//! A scripted model provider on loopback, as particular as real ones: it has exact paths, gives usage
//! only where they do, and counts tokens from what it reads and writes.

#![allow(dead_code, unused_imports, reason = "each test uses its own part")]

mod formats;
mod meter;
mod response;
mod trouble;
mod turn;

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, BufReader},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use crate::support::http::Message;
use formats::{Content, Draft, Format, frame};
use meter::Cache;
pub use meter::Usage;
use response::{Ending, Response};
pub use trouble::Trouble;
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
    cache: Cache,
    charges: Vec<Charge>,
}

/// The provider's own account of one reply. An error status has none.
#[derive(Clone, Debug)]
pub struct Charge {
    pub model: String,
    pub usage: Usage,
    pub is_subagent: bool,
    /// False if the reply broke off.
    pub is_finished: bool,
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

    /// What it has counted for each reply so far.
    pub fn charges(&self) -> Vec<Charge> {
        self.state.lock().unwrap().charges.clone()
    }

    /// All the tokens that it has counted.
    pub fn tokens(&self) -> u64 {
        self.charges().iter().map(|charge| charge.usage.total()).sum()
    }

    /// How many turns of the script are still to come.
    pub fn turns_left(&self) -> usize {
        self.state.lock().unwrap().script.len()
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
    fn next_turn(&mut self, request: &Request) -> Turn {
        if request.must_complete_task() {
            let report = json!({
                "SummaryOfFindings": "done", "ExplorationTrace": [], "RelevantLocations": [],
            });
            Turn::Call("complete_task".into(), json!({ "report": report }))
        } else if request.body["generationConfig"]["responseMimeType"] == "application/json" {
            // Gemini's check for a conversation that goes in circles.
            Turn::say(r#"{"unproductive_state_confidence":0}"#)
        } else if request.is_subagent() || request.path.ends_with(":generateContent") {
            Turn::say("done")
        } else {
            self.script.pop_front().unwrap_or_else(|| Turn::say("done"))
        }
    }

    fn answer(&mut self, format: Format, request: &Request) -> Response {
        self.requests.push(request.clone());
        let turn = self.next_turn(request);
        let trouble = match turn {
            Turn::Fail(status, headers, body) => {
                return Response::Whole(status, headers, body.to_string());
            }
            Turn::Events(events) => {
                return Response::Stream(events.iter().map(frame).collect(), Ending::Proper);
            }
            Turn::Trouble(trouble @ Trouble::Status(_)) => return trouble.response(format, None),
            Turn::Trouble(trouble) => Some(trouble),
            _ => None,
        };
        let content = turn.content(request);
        let usage = Usage { output: content.tokens(), ..self.cache.read(format, request) };
        let model = self.served.as_deref().unwrap_or(request.model());
        self.charges.push(Charge {
            model: model.into(),
            usage,
            is_subagent: request.is_subagent(),
            is_finished: trouble.is_none(),
        });
        let reply =
            format.reply(&Draft { serial: self.requests.len(), request, model, content, usage });
        let frames = request.is_streamed().then(|| reply.output.iter().map(frame).collect());
        match (trouble, frames) {
            (Some(trouble), frames) => trouble.response(format, frames),
            (None, None) => Response::Whole(200, "", reply.whole.to_string()),
            (None, Some(mut frames)) => {
                frames.extend(reply.closing.iter().map(frame));
                Response::Stream(frames, Ending::Proper)
            }
        }
    }
}

fn serve(connection: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let message = Message::read(&mut BufReader::new(connection));
    let body = match message.header("content-encoding") {
        Some("zstd") => zstd::decode_all(&message.body[..])?,
        _ => message.body,
    };
    let request = Request {
        path: message.start.split([' ', '?']).nth(1).unwrap_or_default().into(),
        headers: message.headers.into_iter().collect(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    let is_posted = message.start.starts_with("POST ") && request.body.is_object();
    let response = match Format::of(&request.path) {
        Some(format) if is_posted => state.lock().unwrap().answer(format, &request),
        None if is_posted && request.path == "/v1/messages/count_tokens" => {
            let count = json!({ "input_tokens": meter::prompt_tokens(&request) });
            Response::Whole(200, "", count.to_string())
        }
        _ => Response::Whole(404, "", trouble::error(Format::Messages, 404).to_string()),
    };
    response.send(connection)
}
