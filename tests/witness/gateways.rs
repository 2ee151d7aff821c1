//! Headers that name the served model or a fallback. `tests/real` has LiteLLM itself.

use modelgov::{
    model::Evidence::{self, Gateway, Wire},
    witness::Api,
};
use serde_json::json;

use crate::{
    harness::Harness,
    http::Server,
    samples::{self, PLANNED, Sample, WRONG, event},
};

const DATED: &str = "planned-1-2026-01-31";

/// Header lines, the name in the body, and each sighting's name, evidence and whether it is a fallback.
type Case = (&'static str, &'static str, &'static [(&'static str, Evidence, bool)]);

const CASES: &[Case] = &[
    (
        "x-litellm-model-name: a/planned-1\nx-litellm-attempted-fallbacks: 0",
        PLANNED,
        &[("a/planned-1", Gateway, false)],
    ),
    ("x-litellm-model-name: other-2", PLANNED, &[(WRONG, Gateway, false)]),
    (
        "x-litellm-model-name: a/planned-1\nx-litellm-model-group: g",
        "g",
        &[("a/planned-1", Gateway, false)],
    ),
    (
        "x-litellm-model-name: other-2\nx-litellm-attempted-fallbacks: 1",
        PLANNED,
        &[(WRONG, Gateway, true)],
    ),
    // The provider's own name can show through, and is then a fact like any other.
    (
        "x-litellm-model-name: planned-1",
        WRONG,
        &[(PLANNED, Gateway, false), (WRONG, Gateway, false)],
    ),
    (
        "x-litellm-model-name: azure/prod\nllm_provider-x-ms-served-model: planned-1-2026-01-31",
        PLANNED,
        &[(DATED, Gateway, false)],
    ),
    // It relays the headers of a second gateway behind it.
    (
        "x-litellm-model-name: litellm_proxy/g\nllm_provider-x-litellm-model-name: a/planned-1",
        PLANNED,
        &[("a/planned-1", Gateway, false)],
    ),
    (
        "x-litellm-model-name: planned-1\nllm_provider-x-litellm-model-name: other-2\n\
         llm_provider-x-litellm-attempted-fallbacks: 1",
        PLANNED,
        &[(WRONG, Gateway, true)],
    ),
    // Its older versions name no model.
    ("x-litellm-call-id: 7", PLANNED, &[(PLANNED, Gateway, false)]),
    ("x-litellm-call-id: 7", "", &[("", Gateway, false)]),
    ("x-ms-served-model: other-2", PLANNED, &[(WRONG, Wire, false)]),
    ("x-ms-served-model: planned-1-2026-01-31", PLANNED, &[(DATED, Wire, false)]),
    ("openai-model: planned-1", WRONG, &[(PLANNED, Wire, false), (WRONG, Wire, false)]),
    ("x-kong-llm-model: a/planned-1", DATED, &[(DATED, Wire, false)]),
    (
        "x-kong-llm-model: azure/prod\nx-ms-served-model: planned-1",
        PLANNED,
        &[(PLANNED, Wire, false)],
    ),
    ("x-kong-llm-model: a/planned-1", "", &[("a/planned-1", Gateway, false)]),
    ("cf-aig-step: 0", PLANNED, &[(PLANNED, Wire, false)]),
    ("cf-aig-step: 1", PLANNED, &[("an unnamed model", Gateway, true), (PLANNED, Wire, false)]),
    (
        "x-bifrost-resolved-model: other-2\nx-bifrost-fallback-index: 2",
        PLANNED,
        &[(WRONG, Gateway, true)],
    ),
    ("helicone-model: other-2", PLANNED, &[(WRONG, Gateway, false)]),
    ("ngrok-aig-model: other-2", PLANNED, &[(WRONG, Gateway, false)]),
];

#[test]
fn a_header_wins_over_a_body_that_repeats_the_request() {
    for &(headers, in_body, expected) in CASES {
        for sample in samples::all(in_body) {
            let (lines, reply) = (headers.replace('\n', "\r\n") + "\r\n", sample.reply());
            let harness =
                Harness::before(&Server::start(move |_, peer| peer.reply(200, &lines, &reply)));
            let reply = harness.ask(&sample);
            let sightings = harness.only_exchange().sightings;
            let seen: Vec<_> =
                sightings.iter().map(|it| (&*it.model.raw, it.evidence, it.rerouted)).collect();
            assert_eq!(seen, expected, "{headers} on {}", sample.route);
            match seen.iter().any(|(model, ..)| *model == WRONG) {
                true => reply.is_withheld("not planned"),
                false => assert_eq!(reply.text(), sample.reply()),
            }
        }
    }
}

#[test]
fn a_header_that_is_copied_into_a_responses_event_counts_too() {
    let response = json!({ "model": PLANNED, "headers": { "OpenAI-Model": [WRONG] } });
    let sample = Sample::new(Api::Responses, true, PLANNED, PLANNED);
    let opening = event(json!({ "type": "response.created", "response": response }));
    let harness = Harness::before(&Server::answering(opening + &sample.reply()));
    harness.ask(&sample).is_withheld("not planned");
    assert_eq!(harness.only_exchange().served, [PLANNED, WRONG]);
}
