//! Connects a launch with its run, and answers its gate for as long as it works.

use std::{
    collections::VecDeque,
    iter, panic,
    sync::mpsc::{Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use super::{Error, Run, RunResult, journal::Journal, network::Network};
use crate::{
    fs::At,
    gate::{Answer, Gate, Intent, Message, Refusal, RequestId, Settlement},
    governor::{Event, Fault, LaunchId},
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
pub(super) struct LaunchChannel {
    pub gate: Gate,
    pub listener: Option<Listener>,
    pub stop: Stop,
}

/// A channel, and the run's end of it.
pub(super) struct OpenChannel<'a>(LaunchChannel, Receiver<Message>, Option<&'a Network>);

impl<'a> Run<'a> {
    pub(super) fn open_channel(&mut self, witnessed: bool) -> RunResult<OpenChannel<'a>> {
        let (gate, queue) = Gate::open();
        let stop = Stop::new().at(self.host.workdir).map_err(Error::from)?;
        let witness = self.resources.witness.as_ref().filter(|_| witnessed);
        let listener = witness.map(|witness| match self.network {
            Some(network) => network.listen(witness, gate.clone()),
            None => witness.open(gate.clone()),
        });
        let listener = listener.transpose().or_else(|error| {
            let (reason, cause) = (Reason::ExecutionFailure, Cause::WitnessUnavailable);
            self.fail(Fault::new(reason, cause, error.to_string()), "")
        })?;
        Ok(OpenChannel(LaunchChannel { gate, listener, stop }, queue, self.network))
    }
}

impl Journal<'_> {
    /// Does `work` on another thread, and records what it reports until it ends.
    pub(super) fn supervise_launch<T: Send>(
        &mut self,
        launch: LaunchId,
        OpenChannel(channel, queue, network): OpenChannel,
        work: impl FnOnce(&LaunchChannel) -> T + Send,
    ) -> Result<T, Error> {
        let stop = channel.stop.clone();
        let (answered, worked) = thread::scope(|scope| {
            let worker = scope.spawn(move || {
                // The whole channel moves here: its queue ends when this thread drops it.
                let mut channel = channel;
                let done = work(&channel);
                (done, channel.listener.take().map(Listener::close).unwrap_or_default())
            });
            let answered = self.answer(launch, queue, &stop, network).inspect_err(|_| stop.stop());
            (answered, worker.join())
        });
        let (done, refused) = worked.unwrap_or_else(|panic| panic::resume_unwind(panic));
        for refusal in refused {
            self.notice(&format!("the witness could not serve {refusal}"));
        }
        answered.map(|()| done)
    }

    fn answer(
        &mut self,
        launch: LaunchId,
        queue: Receiver<Message>,
        stop: &Stop,
        network: Option<&Network>,
    ) -> Result<(), Error> {
        let mut waiting = VecDeque::new();
        loop {
            let received = queue.recv_timeout(TICK);
            self.record_blocked(network)?;
            let first = match received {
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
                        self.record(Event::Observed { launch, sighting: sighting.into() })?;
                        _ = answer.send(self.ruling(stop));
                    }
                    Message::Settle(request, settlement) => {
                        self.record(Event::Settled { launch, request, settlement })?;
                    }
                    Message::Tally(tally) => self.record(Event::Tallied { launch, tally })?,
                }
            }
            self.admit(launch, &mut waiting, stop)?;
            self.flush()?;
            if self.governor.requests_in_flight() >= CROWD {
                thread::sleep(GATHERING);
            }
        }
    }

    /// Decides on the waiting requests in order, with one sync for all that are admitted.
    fn admit(
        &mut self,
        launch: LaunchId,
        waiting: &mut VecDeque<(Intent, Answer<RequestId>)>,
        stop: &Stop,
    ) -> Result<(), Error> {
        let mut admitted = Vec::new();
        while let Some((intent, _)) = waiting.front() {
            // Whether it has to wait depends on its price.
            self.record_list_price(&intent.model)?;
            if self.governor.must_wait(launch, intent) {
                break;
            }
            let (intent, answer) = waiting.pop_front().expect("one is waiting");
            if answer.is_closed() {
                continue;
            }
            let request = self.governor.next_request();
            self.record(Event::Requested { launch, request, intent: intent.into() })?;
            match self.ruling(stop) {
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
                self.record(Event::Settled { launch, request, settlement: Settlement::Unsent })?;
                freed = true;
            }
        }
        // No message will come for the room that those held.
        if freed { self.admit(launch, waiting, stop) } else { Ok(()) }
    }

    /// Whether the request of the last record may go on.
    fn ruling(&self, stop: &Stop) -> Result<(), Refusal> {
        self.permission(stop)?;
        self.governor.denial().map_or(Ok(()), |why| Err(Refusal(why.into())))
    }

    /// Whether the launch may go on. If not, it is stopped before it hears so, and cannot retry.
    fn permission(&self, stop: &Stop) -> Result<(), Refusal> {
        let fault = self.governor.deciding_fault().filter(|_| self.governor.stops_work());
        let Some(fault) = fault else { return Ok(()) };
        stop.stop();
        Err(Refusal(fault.to_string()))
    }
}
