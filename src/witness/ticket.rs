//! An admitted request's standing with the gate.

use std::sync::Arc;

use super::{launch::Launch, provenance::Served};
use crate::{
    gate::{Intent, Refusal, RequestId, Settlement, Sighting},
    model::Thread,
};

/// An admitted request. However it ends, it is settled exactly once, after all of its sightings.
pub(super) struct Ticket {
    pub launch: Arc<Launch>,
    request: RequestId,
    thread: Thread,
    /// Whether a sighting has been sent.
    pub named: bool,
    /// What is to be settled if it goes no further; absent once it has been.
    settlement: Option<Settlement>,
}

impl Ticket {
    pub async fn admit(launch: &Arc<Launch>, intent: Intent) -> Result<Self, Refusal> {
        let thread = intent.thread;
        let request = launch.gate.admit(intent).await?;
        let settlement = Some(Settlement::Unsent);
        Ok(Self { launch: launch.clone(), request, thread, named: false, settlement })
    }

    /// Says what is to be settled if the request goes no further.
    pub fn stands_at(&mut self, settlement: Settlement) {
        self.settlement = self.settlement.and(Some(settlement));
    }

    /// Reports each in turn, until one is refused.
    pub async fn observe(&mut self, served: Vec<Served>) -> Result<(), Refusal> {
        let (thread, request) = (self.thread, Some(self.request));
        for Served { model, evidence, rerouted } in served {
            self.named = true;
            self.launch
                .gate
                .observe(Sighting { model, evidence, thread, request, rerouted })
                .await?;
        }
        Ok(())
    }

    pub fn settle(&mut self) {
        if let Some(settlement) = self.settlement.take() {
            self.launch.gate.settle(self.request, settlement);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.settle();
    }
}
