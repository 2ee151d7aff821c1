//! A listener whose gate takes notes, and refuses only the model [`WRONG`].

use std::{
    collections::BTreeMap,
    sync::mpsc::Receiver,
    thread::{self, JoinHandle},
};

use modelgov::{
    gate::{self, Gate, Intent, Refusal, Settlement, Sighting},
    model::{Name, WireFormat},
    witness::{Environment, Listener, Refused, Witness},
};

use crate::{
    http::{self, Message, Server},
    samples::{Sample, WRONG},
};

pub struct Harness {
    _witness: Witness,
    pub listener: Listener,
    notes: JoinHandle<Vec<Exchange>>,
}

/// What the gate was told about one request.
#[derive(Debug)]
pub struct Exchange {
    pub intent: Intent,
    /// The raw names that its reply gave; an empty one stands for a reply that gave none.
    pub served: Vec<String>,
    pub sightings: Vec<Sighting>,
    /// Absent only if it was refused.
    pub settlement: Option<Settlement>,
}

pub fn environment<const N: usize>(variables: [(&str, &str); N]) -> Environment {
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// Every wire format at `url`, laid out as the providers are.
pub fn upstreams(url: &str) -> BTreeMap<WireFormat, String> {
    BTreeMap::from([
        (WireFormat::Anthropic, url.into()),
        (WireFormat::OpenAi, format!("{url}/v1")),
        (WireFormat::Gemini, url.into()),
    ])
}

impl Harness {
    pub fn before(upstream: &Server) -> Self {
        Self::new(&upstreams(&upstream.url()), &Environment::new())
    }

    pub fn new(upstreams: &BTreeMap<WireFormat, String>, environment: &Environment) -> Self {
        Self::of(Witness::start(upstreams, environment).unwrap())
    }

    pub fn of(witness: Witness) -> Self {
        let (gate, queue) = Gate::open();
        let listener = witness.open(gate).unwrap();
        Self { _witness: witness, listener, notes: thread::spawn(|| take_notes(queue)) }
    }

    /// The listener's URL for a route such as `openai/responses`.
    pub fn url(&self, route: &str) -> String {
        let (_, endpoint) = self.listener.endpoints().pop_first().unwrap();
        format!("{}/{route}", endpoint.rsplit_once('/').unwrap().0)
    }

    pub fn post(&self, route: &str, body: impl AsRef<[u8]>) -> Message {
        http::call("POST", &self.url(route), "", body)
    }

    pub fn ask(&self, sample: &Sample) -> Message {
        self.post(&sample.route, &sample.request)
    }

    pub fn close(self) -> (Vec<Exchange>, Vec<Refused>) {
        let refused = self.listener.close();
        (self.notes.join().unwrap(), refused)
    }

    /// Closes the listener, which must have had one request.
    #[track_caller]
    pub fn only_exchange(self) -> Exchange {
        let [exchange] = self.close().0.try_into().unwrap();
        exchange
    }
}

/// Also holds the listener to the order that the governor needs: admit, observe, settle once.
fn take_notes(queue: Receiver<gate::Message>) -> Vec<Exchange> {
    let judge = |model: &Name| match model.raw == WRONG {
        true => Err(Refusal("that model is not planned".into())),
        false => Ok(()),
    };
    let mut exchanges = Vec::<Exchange>::new();
    for message in queue {
        match message {
            gate::Message::Admit(intent, answer) => {
                let _ = answer.send(judge(&intent.model).map(|()| exchanges.len() as u64));
                exchanges.push(Exchange {
                    intent,
                    served: Vec::new(),
                    sightings: Vec::new(),
                    settlement: None,
                });
            }
            gate::Message::Observe(sighting, answer) => {
                let exchange = &mut exchanges[sighting.request.unwrap() as usize];
                assert_eq!(exchange.settlement, None, "{sighting:?} comes after its settlement");
                assert_eq!(sighting.thread, exchange.intent.thread);
                let _ = answer.send(judge(&sighting.model));
                exchange.served.push(sighting.model.raw.clone());
                exchange.sightings.push(sighting);
            }
            gate::Message::Settle(request, settlement) => {
                assert_eq!(exchanges[request as usize].settlement.replace(settlement), None);
            }
            gate::Message::Tally(_) => panic!("only a driver tallies"),
        }
    }
    exchanges
}
