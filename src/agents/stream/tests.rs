use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::gate::Tally;
use crate::model::{Evidence, Micros, Service, Thread, Tokens};

fn lines(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

struct Heard {
    sightings: Vec<(String, Evidence, Thread)>,
    tally: Tally,
    done: bool,
    transcript: Transcript,
}

fn hear<'a>(tool: Tool, chunks: impl IntoIterator<Item = &'a [u8]>) -> Heard {
    let (mut reader, mut sightings, mut tally) =
        (StreamReader::new(tool), vec![], Tally::default());
    for chunk in chunks {
        for finding in reader.feed(chunk) {
            match finding {
                Finding::Sighting(it) => sightings.push((it.model.raw, it.evidence, it.thread)),
                Finding::Tally(latest) => tally = latest,
            }
        }
    }
    Heard { sightings, tally, done: reader.is_done(), transcript: reader.finish(None, "") }
}

fn read(tool: Tool, events: &[Value]) -> Heard {
    hear(tool, [&*lines(events)])
}

fn reply(id: &str, model: &str) -> Value {
    let usage = json!({ "input_tokens": 100, "output_tokens": 1 });
    json!({ "type": "assistant", "message": { "id": id, "model": model, "usage": usage } })
}

fn result(text: &str) -> Value {
    let usage = json!({ "opus": { "inputTokens": 100, "outputTokens": 20, "costUSD": 0.5 } });
    json!({ "type": "result", "subtype": "success", "result": text, "modelUsage": usage })
}

#[test]
fn events_of_one_message_count_once_and_the_totals_replace_them() {
    let mut events = vec![reply("a", "opus"), reply("a", "opus"), reply("a", "opus")];
    let tally = read(Tool::Claude, &events).tally;
    assert_eq!((tally.models[0].tokens.total(), tally.complete), (101, false));
    events.push(result("done"));
    let tally = read(Tool::Claude, &events).tally;
    assert_eq!((tally.models[0].tokens.total(), tally.complete), (120, true));
    assert_eq!(tally.models[0].estimate, Some(Micros(500_000)));
}

#[test]
fn a_result_is_not_the_end_while_a_subagent_works() {
    let task = |subtype| json!({ "type": "system", "subtype": subtype, "task_id": "t" });
    let mut events = vec![task("task_started"), result("started it")];
    assert!(!read(Tool::Claude, &events).done);
    events.extend([task("task_notification"), result("finished")]);
    let heard = read(Tool::Claude, &events);
    assert!(heard.done);
    assert_eq!(heard.transcript.message, "finished");
}

#[test]
fn a_model_that_writes_about_usage_limits_has_not_hit_one() {
    let text = "You've hit your usage limit, says the banner that I added";
    let transcript = read(Tool::Claude, &[reply("a", "opus"), result(text)]).transcript;
    assert_eq!((transcript.error, transcript.usage_limit), (None, None));
}

#[test]
fn a_broken_neighbour_hides_no_model() {
    let stream: [&[u8]; 3] = [
        b"\xef\xbb\xbfwarning: not JSON\r\n[1]\n{\"cut\n",
        br#"{"type":"assistant","message":{"content":"\ud83d","usage":7,"model":"sonnet"}}"#,
        b"\r\n",
    ];
    assert_eq!(
        hear(Tool::Claude, stream).sightings,
        [("sonnet".into(), Evidence::Tool, Thread::Main)]
    );
}

#[test]
fn an_event_past_the_limit_fails_the_stream() {
    let megabyte = vec![b' '; 1 << 20];
    let transcript = hear(Tool::Codex, std::iter::repeat_n(&*megabyte, 65)).transcript;
    assert_eq!(transcript.error, Some(Overflow::Event.to_string()));
}

#[test]
fn each_tools_counts_become_four_disjoint_ones() {
    let codex = json!({ "type": "turn.completed", "usage": {
        "input_tokens": 100, "cached_input_tokens": 30, "output_tokens": 25,
    }});
    let gemini = json!({ "type": "result", "stats": { "models": { "m": {
        "input_tokens": 100, "cached": 30, "output_tokens": 20, "total_tokens": 125,
    }}}});
    let opencode = json!({ "type": "step_finish", "part": { "reason": "stop", "tokens": {
        "input": 70, "output": 20, "reasoning": 5, "cache": { "read": 30 },
    }}});
    for (tool, event) in [(Tool::Codex, codex), (Tool::Gemini, gemini), (Tool::OpenCode, opencode)]
    {
        let tally = read(tool, &[event]).tally;
        let expected =
            Tokens { cache_write_1h: 0, input: 70, cached_input: 30, cache_write: 0, output: 25 };
        assert_eq!((tally.models[0].tokens, tally.complete), (expected, true), "{tool}");
    }
}

#[test]
fn claude_tells_long_cache_writes_searches_and_fast_service_for_each_model() {
    let mut fast = reply("a", "claude-opus-4-7");
    fast["message"]["usage"] = json!({
        "cache_creation_input_tokens": 1000, "speed": "fast",
        "cache_creation": { "ephemeral_1h_input_tokens": 600 },
    });
    let mut end = result("done");
    end["modelUsage"] = json!({
        "claude-haiku-4-5": { "inputTokens": 9, "webSearchRequests": 2 },
        "claude-opus-4-7[1m]": { "cacheCreationInputTokens": 1000 },
    });
    let rates = |events: &[Value]| {
        let models = read(Tool::Claude, events).tally.models.into_iter();
        let rates = models
            .map(|it| (it.tokens.cache_write, it.tokens.cache_write_1h, it.searches, it.service));
        rates.collect::<Vec<_>>()
    };
    let (haiku, opus) = ((0, 0, 2, Service::Standard), (400, 600, 0, Service::Fast));
    assert_eq!(rates(&[fast.clone(), fast.clone()]), [opus]);
    assert_eq!(rates(&[fast.clone(), end.clone()]), [haiku, opus]);
    end["modelUsage"]["claude-opus-4-7[1m]"]["cacheCreationEphemeral1hInputTokens"] = json!(900);
    assert_eq!(rates(&[fast, end]), [haiku, (100, 900, 0, Service::Fast)]);
}

#[test]
fn codex_and_gemini_count_their_searches() {
    let search = |kind| json!({ "type": "item.completed", "item": { "type": "web_search", "action": { "type": kind } } });
    let end = json!({ "type": "turn.completed", "usage": { "input_tokens": 1 } });
    assert_eq!(
        read(Tool::Codex, &[search("search"), search("open_page"), end]).tally.models[0].searches,
        1
    );

    let search = |status| json!({ "type": "tool_result", "tool_id": "google_web_search__1", "status": status });
    let end = json!({ "type": "result", "stats": { "models": { "a-pro": {}, "b-flash": {} } } });
    let models = read(Tool::Gemini, &[search("success"), search("error"), end]).tally.models;
    assert_eq!([models[0].searches, models[1].searches], [0, 1]);
}

#[test]
fn a_reply_of_opencodes_that_broke_off_leaves_its_totals_incomplete() {
    let start = json!({ "type": "step_start" });
    let end =
        json!({ "type": "step_finish", "part": { "reason": "stop", "tokens": { "input": 1 } } });
    assert!(!read(Tool::OpenCode, &[start.clone(), start, end]).tally.complete);
}

#[test]
fn a_429_that_codex_retried_is_not_blamed_for_a_later_stop() {
    let message = "Reconnecting... 1/5 (exceeded retry limit, last status: 429 Too Many Requests)";
    let mut reader = StreamReader::new(Tool::Codex);
    reader.feed(format!("{}\n", json!({ "type": "error", "message": message })).as_bytes());
    assert_eq!(reader.finish(Some("a signal ended it".into()), "").usage_limit, None);
}

#[test]
fn each_tool_shows_what_it_is_using_and_when_it_retries() {
    let using = |what: &str| Activity::Using(what.into());
    let retrying = |after: &str, ms: Option<u64>| Activity::Retrying {
        after: after.into(),
        delay: ms.map(std::time::Duration::from_millis),
    };
    let call = json!({ "type": "tool_use", "name": "Bash", "input": { "command": "make" } });
    let cases = json!([
        { "type": "assistant", "message": { "content": [call] } },
        { "type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 1107.5 },
        { "type": "item.started", "item": { "type": "command_execution", "command": "make" } },
        { "type": "error", "message": "Reconnecting... 1/5 (stream closed)" },
        { "type": "tool_use", "tool_name": "read_file", "parameters": { "file_path": "a" } },
        { "type": "modelgov_tool", "tool": "bash", "target": "make" },
    ]);
    let expected = [
        (Tool::Claude, using("Bash: make")),
        (Tool::Claude, retrying("429", Some(1107))),
        (Tool::Codex, using("shell: make")),
        (Tool::Codex, retrying("stream closed", None)),
        (Tool::Gemini, using("read_file: a")),
        (Tool::OpenCode, using("bash: make")),
    ];
    for (event, (tool, activity)) in cases.as_array().unwrap().iter().zip(expected) {
        let mut reader = StreamReader::new(tool);
        reader.feed(format!("{event}\n").as_bytes());
        assert_eq!(*reader.activity(), activity);
    }
    let mut gemini = StreamReader::new(Tool::Gemini);
    gemini.feed_stderr(b"Attempt 1 failed with status 503. Retrying with backoff...\n");
    assert_eq!(*gemini.activity(), retrying("503", None));
}

#[test]
fn giving_up_on_a_retry_is_free_only_if_no_model_had_begun() {
    let is_free = |tool, events: &[Value]| {
        let mut reader = StreamReader::new(tool);
        reader.feed(&lines(events));
        reader.notes.retry("429", None);
        reader.give_up_retry(None);
        reader.feed(b"\n").iter().any(|it| matches!(it, Finding::Tally(tally) if tally.complete))
    };
    for (tool, work) in [
        (Tool::Gemini, json!({ "type": "message", "role": "assistant", "content": "First," })),
        (Tool::Gemini, json!({ "type": "tool_use", "tool_name": "read_file" })),
        (Tool::OpenCode, json!({ "type": "step_start" })),
        (Tool::Claude, json!({ "type": "assistant", "message": { "model": "opus" } })),
    ] {
        assert!(is_free(tool, &[]), "{tool}");
        assert!(!is_free(tool, &[work]), "{tool}");
    }
}

#[test]
fn a_turn_limit_excuses_nothing_that_comes_after_more_work() {
    let stop = |subtype| json!({ "type": "result", "subtype": subtype, "is_error": true });
    let mut events = vec![reply("a", "opus"), stop("error_max_turns")];
    assert_eq!(read(Tool::Claude, &events).transcript.cutoff, Some(Cutoff::Turns));
    events.extend([reply("b", "opus"), stop("error_during_execution")]);
    let Transcript { cutoff, error, .. } = read(Tool::Claude, &events).transcript;
    assert_eq!((cutoff, error.as_deref()), (None, Some("error: error_during_execution")));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(3), cases: 64, ..ProptestConfig::default()
    })]

    #[test]
    fn where_a_stream_is_cut_changes_nothing(size in 1..200_usize) {
        let stream = lines(&[reply("a", "opus"), reply("b", "sonnet"), result("é\n😀")]);
        let (cut, whole) = (hear(Tool::Claude, stream.chunks(size)), hear(Tool::Claude, [&*stream]));
        prop_assert_eq!(whole.sightings.len(), 3);
        prop_assert_eq!(
            (cut.sightings, cut.tally, cut.transcript),
            (whole.sightings, whole.tally, whole.transcript)
        );
    }
}
