//! What agent CLIs print, and what providers reply.

use bytes::Bytes;
use modelgov::{
    agents::{Finding, StreamReader},
    gate::Settlement,
    model::Tool,
    witness::{Api, ReplyReader, Unreadable},
};
use serde_json::{Value, json};

use crate::{cloud_samples, events, mutate::fuzz, samples};

/// Small and odd, so that pieces end inside characters, line ends and numbers.
const PIECE: usize = 7;

#[test]
fn an_agents_stream_says_the_same_however_it_arrives() {
    let mut troubled = events::claude_error("You've hit your usage limit|1767225600");
    troubled.extend([
        json!({ "type": "system", "subtype": "model_fallback", "fallback_model": "haiku", "content": "x" }),
        json!({ "type": "system", "subtype": "task_started", "task_id": "t", "task_type": "agent" }),
        json!({ "type": "rate_limit_event", "rate_limit_info": { "status": "rejected", "resetsAt": 1767225600 } }),
    ]);
    let mut rerouted = events::codex("Done é");
    rerouted.insert(1, json!({ "type": "item.completed", "item": { "type": "error", "message": "model rerouted: a -> b (why)" } }));
    let lines = |events: Vec<Value>| {
        events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
    };
    let seeds = [
        (Tool::Claude, lines(events::claude("Done é", "claude-opus-5"))),
        (Tool::Claude, lines(troubled)),
        (Tool::Codex, lines(rerouted)),
        (Tool::OpenCode, lines(events::opencode("Done é"))),
        (
            Tool::Gemini,
            lines(events::gemini("Done é", "pro", &["gemini-2.5-pro", "gemini-2.5-flash"])),
        ),
    ];
    fuzz(&seeds, |&tool, input| {
        let hear = |size| {
            let mut reader = StreamReader::new(tool);
            let pieces = input.chunks(size).chain([&b"\n"[..]]);
            let (tallies, sightings): (Vec<_>, Vec<_>) = pieces
                .flat_map(|piece| reader.feed(piece))
                .partition(|it| matches!(it, Finding::Tally(_)));
            format!("{:?}", (sightings, tallies.last(), reader.is_done(), reader.finish(None, "")))
        };
        assert_eq!(hear(PIECE), hear(usize::MAX));
    });
}

/// The models that a reply names and what it used, once all of it has been passed on unchanged.
fn read_reply(
    api: Api,
    encoding: &str,
    input: &[u8],
    size: usize,
) -> Result<(Vec<String>, Settlement), Unreadable> {
    read_reply_as(api, input.first() == Some(&0), encoding, input, size)
}

fn read_reply_as(
    api: Api,
    framed: bool,
    encoding: &str,
    input: &[u8],
    size: usize,
) -> Result<(Vec<String>, Settlement), Unreadable> {
    let mut reader = ReplyReader::new(api, encoding.as_bytes())?;
    if framed {
        reader = reader.in_frames().addressed_to(samples::PLANNED);
    }
    let (mut models, mut passed) = (Vec::new(), Vec::new());
    for piece in input.chunks(size).map(Some).chain([None]) {
        match piece {
            Some(piece) => reader.feed(Bytes::copy_from_slice(piece))?,
            None => reader.finish()?,
        }
        while let Some(model) = reader.new_model() {
            models.push(model.to_owned());
        }
        passed.extend(std::iter::from_fn(|| reader.release()).flatten());
        assert!(
            passed.is_empty() || !models.is_empty() || piece.is_none(),
            "nameless bytes are passed on"
        );
    }
    let read = (models, reader.settlement());
    match encoding {
        "" => assert_eq!(passed, input),
        // The client gets it decompressed, and must find there just what the witness found.
        _ => assert_eq!(read_reply_as(api, framed, "", &passed, usize::MAX).as_ref(), Ok(&read)),
    }
    Ok(read)
}

#[test]
fn a_providers_reply_says_the_same_however_it_arrives() {
    let seeds: Vec<_> =
        samples::all(samples::PLANNED).map(|it| (it.api, it.reply().into())).collect();
    fuzz(&seeds, |&api, input| {
        assert_eq!(read_reply(api, "", input, PIECE), read_reply(api, "", input, usize::MAX));
    });
}

#[test]
fn a_damaged_compressed_reply_is_refused_or_passed_on_as_it_was_read() {
    let sample = samples::Sample::honest();
    let seeds =
        samples::ENCODINGS.map(|encoding| (encoding, samples::encode(encoding, &sample.events)));
    fuzz(&seeds, |encoding, input| _ = read_reply(sample.api, encoding, input, PIECE));
}

/// Each of Bedrock's streams, frame by frame.
fn framed_replies() -> [(Api, Vec<Vec<u8>>); 3] {
    let messages = samples::Sample::new(Api::Messages, true, samples::PLANNED, samples::PLANNED);
    let metrics =
        r#"{"amazon-bedrock-invocationMetrics":{"inputTokenCount":1,"outputTokenCount":2}}"#;
    let invoked =
        vec![cloud_samples::chunk(metrics), cloud_samples::exception("throttlingException")];
    [
        (Api::Messages, cloud_samples::chunks(&messages.events)),
        (Api::Converse, cloud_samples::converse_stream()),
        (Api::Invoke, invoked),
    ]
}

#[test]
fn a_damaged_stream_of_frames_says_the_same_however_it_arrives() {
    let seeds = framed_replies().map(|(api, frames)| (api, frames.concat()));
    fuzz(&seeds, |&api, input| {
        assert_eq!(read_reply(api, "", input, PIECE), read_reply(api, "", input, usize::MAX));
    });
}

/// The checksums are made after the damage, so that it reaches the headers and the payload.
#[test]
fn a_frame_with_right_checksums_may_hold_anything() {
    let frames = framed_replies().into_iter().flat_map(|(api, frames)| {
        frames.into_iter().map(move |it| ((api, usize::from(it[7])), it[12..it.len() - 4].into()))
    });
    fuzz(&Vec::from_iter(frames), |&(api, of_headers), contents| {
        let input = cloud_samples::sealed(of_headers, contents).repeat(2);
        assert_eq!(read_reply(api, "", &input, PIECE), read_reply(api, "", &input, usize::MAX));
    });
}
