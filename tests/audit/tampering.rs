//! Records that are not as they were signed, or that were signed and cannot be true.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use camino::Utf8Path;
use modelgov::{
    governor::Event,
    model::{Amount, Verdict},
    receipt::{SigningKey, authenticate},
};
use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::{
    scribe::{Scribe, key, signer},
    support::{Finish, Output},
};

const OPUS: &str = "claude-opus-5";

fn clean() -> Scribe {
    Scribe::short("r", OPUS, Some(OPUS))
}

fn verify_after(run: &Scribe, change: impl FnOnce(&Utf8Path)) -> Output {
    let sandbox = signer();
    change(&run.publish(&sandbox));
    let output = sandbox.modelgov("verify r").expect(13);
    assert!(!output.stdout.contains("proved"), "{}", output.stdout);
    output
}

fn with_lines(edit: impl FnOnce(&mut Vec<String>)) -> Output {
    verify_after(&clean(), |run| {
        let ledger = fs::read_to_string(run.join("ledger.jsonl")).unwrap();
        let mut lines = ledger.split_inclusive('\n').map(String::from).collect();
        edit(&mut lines);
        fs::write(run.join("ledger.jsonl"), lines.concat()).unwrap();
    })
}

fn envelope(run: &Utf8Path) -> (Value, Vec<u8>) {
    let envelope: Value =
        serde_json::from_slice(&fs::read(run.join("receipt.json")).unwrap()).unwrap();
    let payload = STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
    (envelope, payload)
}

/// The envelope of the same vector is tested beside the code that signs it.
#[test]
fn the_test_vectors_ledger_has_the_published_head_and_digest() {
    let prevs =
        [&"0".repeat(64), "13628f525950e4df039cdc361bae8da05994f3b448b09e231d7a2c0f71d502df"];
    let lines = prevs
        .iter()
        .enumerate()
        .map(|(seq, prev)| format!("{{\"seq\":{seq},\"prev\":\"{prev}\"}}\n"));
    let seal = modelgov::ledger::scan(lines.collect::<String>().as_bytes()).unwrap().seal();
    assert_eq!(
        [seal.head.to_string(), seal.sha256.to_string()],
        [
            "a7417a6e506ac4352109c3dc9fe66b8431c34568f66b4f3cd649137c66ac0b9f",
            "bc8799ca59b2625e05e00757801b45b73ae5e4faea8d494f868caa27d229708d"
        ]
    );
}

#[test]
fn an_edited_removed_reordered_or_added_line_is_named() {
    let last = clean().records.len();
    with_lines(|lines| lines[3] = lines[3].replace("opus-5", "opus-6")).says(["line 4", "edited"]);
    with_lines(|lines| drop(lines.remove(2))).says(["line 3", "removed"]);
    with_lines(|lines| lines.swap(4, 5)).says(["line 5", "reordered"]);
    with_lines(|lines| lines.truncate(6)).says(["line 7 and any after it were removed"]);
    with_lines(Vec::clear).says(["line 1 and any after it were removed"]);
    with_lines(|lines| lines.push("{}".into())).says([&format!("line {}", last + 1), "added"]);
    with_lines(|lines| lines[last - 1] = lines[last - 1].replace("9c11", "0000"))
        .says([&format!("line {last}, the last, was edited")]);
}

#[test]
fn a_ledger_that_git_or_an_editor_converted_is_diagnosed_as_such() {
    with_lines(|lines| lines.iter_mut().for_each(|line| *line = line.replace('\n', "\r\n")))
        .says(["CRLF", ".gitattributes"]);
    with_lines(|lines| _ = lines.last_mut().unwrap().pop()).says(["lost its line feed"]);
    with_lines(|lines| lines[0].insert(0, '\u{feff}')).says(["byte order mark"]);
}

#[test]
fn any_changed_byte_of_the_ledger_or_the_payload_fails() {
    let sandbox = signer();
    let run = clean().publish(&sandbox);
    let is_authentic = || authenticate(&run, &[key().public()], |_, _| {}).is_ok();
    let (ledger, (signed, payload)) = (fs::read(run.join("ledger.jsonl")).unwrap(), envelope(&run));
    let write = |ledger: &[u8], payload: &[u8]| {
        let mut envelope = signed.clone();
        envelope["payload"] = json!(STANDARD.encode(payload));
        fs::write(run.join("ledger.jsonl"), ledger).unwrap();
        fs::write(run.join("receipt.json"), envelope.to_string()).unwrap();
    };
    let config = Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let changes = (any::<bool>(), any::<Index>(), 1..=255_u8, 0..3);
    let property = |(in_ledger, at, mask, how): (bool, Index, u8, i32)| {
        let (mut ledger, mut payload) = (ledger.clone(), payload.clone());
        let bytes = if in_ledger { &mut ledger } else { &mut payload };
        let at = at.index(bytes.len());
        match how {
            0 => bytes[at] ^= mask,
            1 => bytes.insert(at, mask),
            _ => drop(bytes.remove(at)),
        }
        write(&ledger, &payload);
        prop_assert!(!is_authentic());
        Ok(())
    };
    TestRunner::new(config).run(&changes, property).unwrap();
    write(&ledger, &payload);
    assert!(is_authentic());
}

#[test]
fn a_signed_ledger_whose_conclusions_do_not_follow_fails() {
    let forge = |mut run: Scribe, change: fn(&mut Event)| {
        run.records.iter_mut().for_each(|(_, event)| change(event));
        verify_after(&run, |_| {}).says(["is as it was signed, but cannot be true", "line "]);
    };
    forge(Scribe::short("r", OPUS, None), |event| {
        if let Event::CallEnded(call) = event {
            call.verdict = Some(Verdict::Match);
        }
    });
    forge(clean(), |event| {
        if let Event::Halted(halt) = event {
            halt.totals.spend.cost = Amount::exactly(1);
        }
    });
    forge(clean(), |event| {
        if let Event::Checked(check) = event {
            check.exit = 1;
        }
    });
    let mut hushed = Scribe::short("r", OPUS, Some("claude-opus-4"));
    hushed.records.retain(|(_, event)| !matches!(event, Event::Fault(_)));
    forge(hushed, |_| {});
}

#[test]
fn a_signed_statement_that_the_ledger_does_not_bear_out_fails() {
    for (pointer, value, named) in [
        ("/predicate/totals/usd/known", json!("0.01"), "`totals`"),
        ("/predicate/roles/0/evidence", json!("wire"), "`roles`"),
        ("/subject/1/digest/gitTree", json!("0".repeat(40)), "`subject`"),
        ("/predicateType", json!("urn:modelgov:run:v2"), "a later modelgov"),
    ] {
        let resign = |run: &Utf8Path| {
            let mut statement: Value = serde_json::from_slice(&envelope(run).1).unwrap();
            *statement.pointer_mut(pointer).unwrap() = value;
            fs::write(run.join("receipt.json"), key().envelope(statement.to_string().as_bytes()))
                .unwrap();
        };
        verify_after(&clean(), resign).says([named]);
    }
}

#[test]
fn a_key_that_lies_beside_the_receipt_earns_no_trust() {
    let stranger = SigningKey::generate().unwrap();
    let output = verify_after(&clean(), |run| {
        fs::write(run.join("receipt.json"), stranger.envelope(&envelope(run).1)).unwrap();
        fs::write(run.join("key.pub.pem"), stranger.public().to_pem()).unwrap();
    });
    output.says(["no trusted key signed it", &stranger.public().id()]);
}

#[test]
fn a_receipt_from_another_run_does_not_fit() {
    let swap = |run: &Utf8Path| {
        let ledger = fs::read(run.join("ledger.jsonl")).unwrap();
        Scribe::short("other", OPUS, Some(OPUS)).publish_at(run);
        fs::write(run.join("ledger.jsonl"), ledger).unwrap();
    };
    verify_after(&clean(), swap).says(["another run's"]);
}

#[test]
fn endless_and_odd_files_are_refused_and_never_quoted() {
    let sparse = |name: &'static str| {
        move |run: &Utf8Path| fs::File::create(run.join(name)).unwrap().set_len(50 << 30).unwrap()
    };
    verify_after(&clean(), sparse("receipt.json")).says(["larger than 4 MiB"]);
    verify_after(&clean(), sparse("ledger.jsonl")).says(["longer than the 16 MiB"]);
    for name in ["receipt.json", "ledger.jsonl"] {
        let fifo = |run: &Utf8Path| {
            fs::remove_file(run.join(name)).unwrap();
            std::process::Command::new("mkfifo").arg(run.join(name)).finish().expect(0);
        };
        verify_after(&clean(), fifo).says([name, "not a regular file"]);
        let deep = format!("{}\"secret\x1b[2J\"\n", "[".repeat(100_000));
        let output = verify_after(&clean(), |run| fs::write(run.join(name), deep).unwrap());
        assert!(!output.stdout.contains("secret"), "{}", output.stdout);
    }
}
