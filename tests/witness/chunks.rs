//! Where a reply is split changes nothing.

use bytes::Bytes;
use modelgov::{gate::Settlement, witness::ReplyReader};
use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use crate::{
    harness::Harness,
    http::Server,
    samples::{self, ENCODINGS, PLANNED, Sample, WRONG, encode},
};

/// A sample with any of the three line ends that an event stream may have, an encoding, and chunks.
fn split_replies(
    served: &str,
) -> impl Strategy<Value = (Sample, &'static str, Vec<Vec<u8>>)> + use<> {
    let samples = select(samples::all(served).collect::<Vec<_>>());
    let cuts = prop::collection::vec(any::<Index>(), 0..60);
    (samples, select(&["\n", "\r\n", "\r"][..]), select(&ENCODINGS[..]), cuts).prop_map(
        |(mut sample, line_end, encoding, cuts)| {
            for event in &mut sample.events {
                *event = event.replace('\r', "").replace('\n', line_end);
            }
            let bytes = encode(encoding, &sample.events);
            let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len())).collect();
            cuts.extend([0, bytes.len()]);
            cuts.sort_unstable();
            cuts.dedup();
            let chunks = cuts.windows(2).map(|cut| bytes[cut[0]..cut[1]].to_vec()).collect();
            (sample, encoding, chunks)
        },
    )
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(4);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

fn harness(encoding: &str, chunks: Vec<Vec<u8>>) -> Harness {
    let headers = format!("content-encoding: {encoding}\r\n");
    Harness::before(&Server::start(move |_, peer| peer.stream(&headers, &chunks)))
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_client_gets_the_same_reply_and_the_gate_the_same_call(
        (sample, encoding, chunks) in split_replies(PLANNED),
    ) {
        let harness = harness(encoding, chunks);
        let reply = harness.ask(&sample);
        prop_assert_eq!((reply.whole, reply.body), (true, sample.reply().into_bytes()));
        let exchange = harness.only_exchange();
        prop_assert_eq!(exchange.served, [PLANNED]);
        prop_assert_eq!(exchange.settlement, Some(Settlement::Complete(sample.tokens.into())));
    }

    #[test]
    fn a_wrong_model_is_withheld(
        (sample, encoding, chunks) in split_replies(WRONG),
    ) {
        let harness = harness(encoding, chunks);
        harness.ask(&sample).is_withheld("not planned");
        prop_assert_eq!(harness.only_exchange().served, [WRONG]);
    }
}

/// What a reader releases, names and settles. It must release nothing before it names a model.
fn read(sample: &Sample, encoding: &str, chunks: &[&[u8]]) -> (Vec<u8>, Vec<String>, Settlement) {
    let mut reader = ReplyReader::new(sample.api, encoding.as_bytes()).unwrap();
    let (mut released, mut named) = (Vec::new(), Vec::new());
    for chunk in chunks.iter().map(Some).chain([None]) {
        match chunk {
            Some(chunk) => reader.feed(Bytes::copy_from_slice(chunk)).unwrap(),
            None => reader.finish().unwrap(),
        }
        named.extend(std::iter::from_fn(|| reader.new_model().map(String::from)));
        released.extend(std::iter::from_fn(|| reader.release()).flatten());
        assert!(released.is_empty() || !named.is_empty());
    }
    (released, named, reader.settlement())
}

#[test]
fn every_cut_and_one_byte_at_a_time_read_the_same() {
    for sample in samples::all(PLANNED) {
        for encoding in ENCODINGS {
            let bytes = encode(encoding, &sample.events);
            let expected = (
                sample.reply().into_bytes(),
                vec![PLANNED.into()],
                Settlement::Complete(sample.tokens.into()),
            );
            let singles: Vec<_> = bytes.chunks(1).collect();
            assert_eq!(read(&sample, encoding, &singles), expected, "{} {encoding}", sample.route);
            for cut in (0..bytes.len()).filter(|_| matches!(encoding, "identity" | "gzip")) {
                let (front, back) = bytes.split_at(cut);
                assert_eq!(read(&sample, encoding, &[front, back]), expected, "{encoding} {cut}");
            }
        }
    }
}
