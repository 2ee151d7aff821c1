//! Ledgers and the replies of hooks.

use modelgov::{
    adapter::{
        self,
        protocol::{ReserveReply, ScoreReply, UsageReply},
    },
    ledger,
    model::Digest,
    report::{Detail, Report},
};

use crate::mutate::{fuzz, fuzz_text};

const LEDGERS: [(&str, &str); 4] = [
    ("adapter", include_str!("../audit/stored/format-1/adapter/ledger.jsonl")),
    ("steps", include_str!("../audit/stored/format-1/steps/ledger.jsonl")),
    ("scored", include_str!("ledgers/scored.jsonl")),
    ("witnessed", include_str!("ledgers/witnessed.jsonl")),
];

/// Reads a ledger and shows it, as `report` does.
fn read(bytes: &[u8]) -> Result<Digest, ledger::ReadError> {
    let mut report = Report::new(Detail::Calls);
    let folded = ledger::fold(bytes, |record, governor| report.push(record, governor))?;
    if folded.governor.halt().is_some() {
        let view = report.view(&folded.governor);
        serde_json::to_vec(&view.json()).unwrap();
        view.text(|_| None);
    }
    Ok(folded.scan.seal().sha256)
}

#[test]
fn a_changed_ledger_never_keeps_its_seal() {
    let seeds = LEDGERS.map(|(_, text)| (read(text.as_bytes()).unwrap(), text.into()));
    fuzz(&seeds, |seal, input| {
        // A torn last line is set aside, and is no part of the seal.
        let whole = &input[..input.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1)];
        assert!(read(input).ok() != Some(*seal) || Digest::of(whole) == *seal);
    });
}

/// Makes a chain of lines that each hold a record's `ms` and `event`.
fn chained(lines: &[u8]) -> Vec<u8> {
    let (mut ledger, mut prev) = (Vec::new(), Digest::default());
    for (seq, rest) in
        lines.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).enumerate()
    {
        let line = [format!(r#"{{"seq":{seq},"prev":"{prev}","ms":"#).as_bytes(), rest].concat();
        prev = Digest::of(&line);
        ledger.extend(line.into_iter().chain([b'\n']));
    }
    ledger
}

#[test]
fn a_forged_ledger_with_a_sound_chain_is_read_or_refused() {
    let seeds = LEDGERS.map(|(name, text)| {
        let unchained =
            text.split_inclusive('\n').map(|line| line.split_once(r#""ms":"#).unwrap().1);
        let unchained = unchained.collect::<String>().into_bytes();
        assert_eq!(chained(&unchained), text.as_bytes());
        (name, unchained)
    });
    fuzz(&seeds, |_, input| _ = read(&chained(input)));
}

#[test]
fn a_hooks_reply_is_read_or_refused_in_few_words() {
    let seeds = [
        r#"{"schema_version":1,"run_id":"r","iteration":1,"phase":"exec","enforced":true,"calls":[{"id":"r/000001/exec/a","phase":"a","max_microusd":5,"model":{"provider":"p","model_id":"m"}}]}"#,
        r#"{"schema_version":1,"run_id":"r","iteration":1,"phase":"exec","calls":[{"id":"a","phase":"a","status":"actual","microusd":5,"tokens":9}]}"#,
        r#"{"schema_version":1,"run_id":"r","iteration":1,"candidate_id":"c","reviewed":true,"technical":true,"value":8.5}"#,
        r#"{"ids":["a","b"]}"#,
    ];
    fuzz_text(&seeds, |text| {
        let bytes = text.as_bytes();
        let faults = [
            adapter::reply::<ReserveReply>(bytes).err(),
            adapter::reply::<UsageReply>(bytes).err(),
            adapter::reply::<ScoreReply>(bytes).err(),
            adapter::ids(bytes).err(),
        ];
        assert!(faults.iter().flatten().all(|fault| fault.chars().count() <= 300));
    });
}
