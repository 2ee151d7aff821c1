//! Starts a launch, and answers its gate for as long as it works.

use std::{
    collections::VecDeque,
    iter, panic,
    sync::mpsc::{Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::{Error, Run, RunResult, error::At, journal::Journal};
use crate::{
    allowance,
    gate::{Answer, Gate, Intent, Message, Refusal, RequestId, Settlement},
    governor::{Event, Fault, Launch},
    model::{Cause, Reason},
    process::Stop,
    witness::Listener,
};

const TICK: Duration = Duration::from_millis(200);

/// The most messages between two syncs, so that a busy gate cannot starve those that wait.
const BATCH: usize = 1024;

/// With this many requests in flight, messages are left to gather between batches. Otherwise each
/// would wake this thread for a write, and nearly each request would have a sync of its own.
const CROWD: usize = 16;
const GATHERING: Duration = Duration::from_micros(200);

/// What connects one launch with its run.
pub(super) struct Line {
    pub gate: Gate,
    pub listener: Option<Listener>,
    pub stop: Stop,
}

/// A line, and the run's end of it.
pub(super) struct Connection(Line, Receiver<Message>);

impl Run<'_> {
    /// A line for a launch that may call a model.
    pub(super) fn open_line(&mut self) -> RunResult<Connection> {
        let Connection(mut line, queue) = self.open_unwitnessed_line()?;
        let listener =
            self.resources.witness.as_ref().map(|witness| witness.open(line.gate.clone()));
        line.listener = listener.transpose().or_else(|error| {
            self.fail(
                Fault::new(Reason::ExecutionFailure, Cause::WitnessUnavailable, error.to_string()),
                "",
            )
        })?;
        Ok(Connection(line, queue))
    }

    pub(super) fn open_unwitnessed_line(&self) -> Result<Connection, Error> {
        let (gate, queue) = Gate::open();
        let stop = Stop::new().at(self.host.workdir)?;
        Ok(Connection(Line { gate, listener: None, stop }, queue))
    }

    /// Puts a launch on disk, if the run's caps and the shared allowance have room for its `calls`.
    pub(super) fn start_launch(
        &mut self,
        launch: Launch,
        calls: impl FnOnce(&Self) -> Vec<allowance::Call>,
    ) -> RunResult {
        self.ensure_may_go_on()?;
        self.halt_if(self.governor().obstacle_to_launch(&launch))?;
        if !matches!(launch, Launch::Command { .. }) {
            self.claim_share(calls)?;
        }
        self.journal.record(Event::LaunchStarted(launch))?;
        Ok(self.journal.sync()?)
    }

    /// Does `work` on another thread, and records what it reports until it ends.
    pub(super) fn attend<T: Send>(
        &mut self,
        Connection(line, queue): Connection,
        work: impl FnOnce(&Line) -> T + Send,
    ) -> Result<T, Error> {
        let stop = line.stop.clone();
        let (answered, worked) = thread::scope(|scope| {
            let worker = scope.spawn(move || {
                // The whole line moves here: its queue ends when this thread drops it.
                let mut line = line;
                let done = work(&line);
                (done, line.listener.take().map(Listener::close).unwrap_or_default())
            });
            let answered = self.journal.answer(queue, &stop).inspect_err(|_| stop.stop());
            (answered, worker.join())
        });
        let (done, refused) = worked.unwrap_or_else(|panic| panic::resume_unwind(panic));
        for refusal in refused {
            self.journal.notice(&format!("the witness turned away {refusal}"));
        }
        answered.map(|()| done)
    }
}

impl Journal<'_> {
    fn answer(&mut self, queue: Receiver<Message>, stop: &Stop) -> Result<(), Error> {
        let mut waiting = VecDeque::new();
        loop {
            let first = match queue.recv_timeout(TICK) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => {
                    self.tick();
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            for message in iter::once(first).chain(queue.try_iter().take(BATCH)) {
                match message {
                    Message::Admit(intent, answer) => waiting.push_back((intent, answer)),
                    Message::Observe(sighting, answer) => {
                        self.record(Event::Observed(sighting.into()))?;
                        _ = answer.send(self.permission(stop));
                    }
                    Message::Settle(request, settlement) => {
                        self.record(Event::Settled { request, settlement })?;
                    }
                    Message::Tally(tally) => self.record(Event::Tallied(tally))?,
                }
            }
            self.admit(&mut waiting, stop)?;
            self.flush()?;
            if self.governor.requests_in_flight() >= CROWD {
                thread::sleep(GATHERING);
            }
        }
    }

    /// Decides on the waiting requests in order, with one sync for all that are admitted.
    fn admit(
        &mut self,
        waiting: &mut VecDeque<(Intent, Answer<RequestId>)>,
        stop: &Stop,
    ) -> Result<(), Error> {
        let mut admitted = Vec::new();
        while waiting.front().is_some_and(|(intent, _)| !self.governor.must_wait(intent)) {
            let (intent, answer) = waiting.pop_front().expect("one is waiting");
            let request = self.governor.next_request();
            self.record(Event::Requested { request, intent: intent.into() })?;
            match self.permission(stop) {
                Ok(()) => admitted.push((request, answer)),
                Err(refusal) => _ = answer.send(Err(refusal)),
            }
        }
        if !admitted.is_empty() {
            self.sync()?;
        }
        let permission = self.permission(stop);
        let mut freed = false;
        for (request, answer) in admitted {
            if answer.send(permission.clone().map(|()| request)).is_err() || permission.is_err() {
                self.record(Event::Settled { request, settlement: Settlement::Unsent })?;
                freed = true;
            }
        }
        // No message will come for the room that those held.
        if freed { self.admit(waiting, stop) } else { Ok(()) }
    }

    /// Whether the launch may go on. If not, it is stopped before it hears so, and cannot retry.
    fn permission(&self, stop: &Stop) -> Result<(), Refusal> {
        let Some(fault) = self.governor.deciding_fault() else { return Ok(()) };
        stop.stop();
        Err(Refusal(fault.to_string()))
    }
}
