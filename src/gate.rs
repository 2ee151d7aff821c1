//! The one way that running work reports to its run: admit, observe, settle.
//!
//! Agent drivers and the witness hold clones of a [`Gate`]. The runner drains the queue behind it,
//! appends to the ledger, syncs once for the whole batch and answers.

use std::sync::mpsc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::model::{
    Evidence, Micros, Name, Service, Thread, Tokens, Usage, WireFormat, is_default,
};

/// One HTTP exchange, numbered from 1 within a run.
pub type RequestId = u64;

/// A request that has not yet left the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Intent {
    /// The API that it speaks.
    pub format: WireFormat,
    /// The model that it asks for.
    pub model: Name,
    /// The effort that it asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub effort: Effort,
    /// The part of the agent that sent it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: Thread,
    /// The most input it can be billed for. Absent if it has media or `provider_tools`, or refers
    /// to content that it does not carry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_input_tokens: Option<u64>,
    /// The most output it allows, over all of its choices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_output_tokens: Option<u64>,
    /// The length of its decoded body, less any inline media.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text_bytes: u64,
    /// How many images, documents and recordings it carries or refers to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub media: u64,
    /// The service that it asks for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service: Service,
    /// Whether it offers a tool that the provider runs and bills, such as a web search.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provider_tools: bool,
    /// Whether it asks for a cache entry that lasts an hour.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caches_for_an_hour: bool,
    /// Whether `model` is the name of a deployment, which its owner chose, and of no known model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: bool,
}

impl Intent {
    /// Whether it only asks if a model is there. Refusing such a request is no drift.
    pub fn is_probe(&self) -> bool {
        self.max_output_tokens == Some(1)
    }

    /// A request for `model` of which nothing else is known.
    pub fn new(format: WireFormat, model: Name) -> Self {
        Self {
            format,
            model,
            effort: Effort::Unset,
            thread: Thread::Main,
            max_input_tokens: None,
            max_output_tokens: None,
            text_bytes: 0,
            media: 0,
            service: Service::Standard,
            provider_tools: false,
            caches_for_an_hour: false,
            deployment: false,
        }
    }
}

/// The effort on a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    /// The request has none.
    #[default]
    Unset,
    /// A named level, which can be compared with the plan.
    Level(String),
    /// A setting that no level can be compared with, such as `budget_tokens=16000`.
    Other(String),
}

/// Somebody named a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sighting {
    /// The model that was named.
    pub model: Name,
    /// Who named it.
    pub evidence: Evidence,
    /// The part of the agent that used it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: Thread,
    /// The request that it answers, for `gateway` or `wire` evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<RequestId>,
    /// The tool or the gateway says that it switched to this model, which is drift whatever the name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerouted: bool,
}

/// How an admitted request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Settlement {
    /// The reply ended, and gave its usage.
    Complete(Usage),
    /// The reply broke off or gave no usage: this much, and more that has to be estimated.
    Partial(Usage),
    /// The reply was an error inside the stream, before any output. Holds the usage that it gave.
    Failed(Usage),
    /// The provider answered with this error status, and did no work.
    Rejected(u16),
    /// No connection was made, so nothing was sent.
    Unsent,
}

/// Everything that an agent CLI has said about its usage so far. Replaces its earlier tally.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// Usage by model.
    pub models: Vec<ModelUsage>,
    /// These are the tool's final totals. Until then they are only a lower bound.
    #[serde(default, skip_serializing_if = "is_default")]
    pub complete: bool,
}

/// One model's part of a [`Tally`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelUsage {
    /// The model; absent when the tool names none. It is for booking only, and is not evidence.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<Name>,
    /// The tokens that it used.
    pub tokens: Tokens,
    /// The tool's own estimate of their cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimate: Option<Micros>,
    /// The web searches that the provider ran for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub searches: u64,
    /// The service that any of its replies named, if not the standard one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service: Service,
}

/// The run is halting: do no more work. Holds the reason, in words fit for the child to see.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Where the runner sends its answer.
pub type Answer<T> = oneshot::Sender<Result<T, Refusal>>;

/// What the runner finds in the queue.
#[derive(Debug)]
pub enum Message {
    /// See [`Gate::admit`].
    Admit(Intent, Answer<RequestId>),
    /// See [`Gate::observe`].
    Observe(Sighting, Answer<()>),
    /// See [`Gate::settle`].
    Settle(RequestId, Settlement),
    /// See [`Gate::tally`].
    Tally(Tally),
}

/// One launch's way to its run. The queue ends when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Gate(mpsc::Sender<Message>);

impl Gate {
    /// A gate, and the queue behind it.
    pub fn open() -> (Self, mpsc::Receiver<Message>) {
        let (sender, queue) = mpsc::channel();
        (Self(sender), queue)
    }

    /// Asks to send a request. Resolves once the intent is on disk; then the request must be
    /// [settled](Self::settle). Under a strict cap it may wait for other requests to settle.
    pub async fn admit(&self, intent: Intent) -> Result<RequestId, Refusal> {
        let answer = self.ask(|answer| Message::Admit(intent, answer));
        let mut awaited = Awaited { gate: self, answer };
        (&mut awaited.answer).await.unwrap_or_else(|_| Err(closed()))
    }

    /// Reports a model, and resolves to whether the work may go on.
    pub async fn observe(&self, sighting: Sighting) -> Result<(), Refusal> {
        let answer = self.ask(|answer| Message::Observe(sighting, answer));
        answer.await.unwrap_or_else(|_| Err(closed()))
    }

    /// [`observe`](Self::observe), for a thread outside any async runtime.
    pub fn observe_blocking(&self, sighting: Sighting) -> Result<(), Refusal> {
        let answer = self.ask(|answer| Message::Observe(sighting, answer));
        answer.blocking_recv().unwrap_or_else(|_| Err(closed()))
    }

    /// Says how an admitted request ended. Never blocks, so it is safe in `Drop`.
    pub fn settle(&self, request: RequestId, settlement: Settlement) {
        self.tell(Message::Settle(request, settlement));
    }

    /// Says what the tool has used so far. If that passes a cap, the runner stops the launch.
    pub fn tally(&self, tally: Tally) {
        self.tell(Message::Tally(tally));
    }

    fn ask<T>(
        &self,
        message: impl FnOnce(Answer<T>) -> Message,
    ) -> oneshot::Receiver<Result<T, Refusal>> {
        let (answer, receiver) = oneshot::channel();
        self.tell(message(answer));
        receiver
    }

    fn tell(&self, message: Message) {
        // With the runner gone, the dropped message closes its answer, which reads as a refusal.
        let _ = self.0.send(message);
    }
}

/// Settles an admission that arrives just as its asker gives up, so that it holds no budget.
struct Awaited<'a> {
    gate: &'a Gate,
    answer: oneshot::Receiver<Result<RequestId, Refusal>>,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.answer.close();
        if let Ok(Ok(request)) = self.answer.try_recv() {
            self.gate.settle(request, Settlement::Unsent);
        }
    }
}

fn closed() -> Refusal {
    Refusal("the run has ended".into())
}
