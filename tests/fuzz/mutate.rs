//! The mutations, and the loop that applies them.

use std::{
    cell::Cell,
    ops::Range,
    time::{Duration, Instant},
};

use proptest::{
    prelude::*,
    sample::Index,
    test_runner::{RngSeed, TestError, TestRunner},
};

const CASES: u32 = 300;

/// Values at the edges of what parsers take, and the punctuation of their grammars.
const WORDS: &str = "0 1 -1 00 0.5 1e400 1e-400 4294967296 9223372036854775807 18446744073709551615 \
    18446744073709551616 20250230 null true false [] {} \"\" \"\\ud800\" \"\\u0000\" {{ }} { } [ ] \
    ${{ \\{{ \" ' \\ : , . - / @ # & * ! | <<: ~ \n \r \n\n \t \0 \u{1b}[2J \u{202e} \u{feff} é İ 🙂";

#[derive(Clone, Debug)]
struct Edit {
    kind: u8,
    at: Index,
    other: Index,
}

impl Edit {
    /// `vocabulary` is made of the words of every seed, so that an edit often stays valid.
    fn apply(&self, input: &mut Vec<u8>, vocabulary: &[&[u8]]) {
        let edge = || self.other.get(&WORDS.split(' ').collect::<Vec<_>>()).as_bytes().to_vec();
        let at = self.at.index(input.len() + 1);
        let (word, line) = (around(input, at, ends_word), line_at(input, at));
        let (range, replacement) = match self.kind {
            0..3 => (word, self.other.get(vocabulary).to_vec()),
            3 => (word, edge()),
            4 | 5 => (number_after(input, at), edge()),
            6 => (at..at, edge()),
            7 => (at..input.len().min(at + 1 + self.other.index(8)), Vec::new()),
            8 => (at..input.len().min(at + 1), vec![self.other.index(256) as u8]),
            9 => (line, Vec::new()),
            10 => (
                line.start..line.start,
                input[line_at(input, self.other.index(input.len() + 1))].into(),
            ),
            _ => (at..input.len(), Vec::new()),
        };
        input.splice(range, replacement);
    }
}

fn ends_word(byte: &u8) -> bool {
    !byte.is_ascii_alphanumeric() && *byte != b'_'
}

/// The run of bytes around `at` up to an `ends` on either side.
fn around(input: &[u8], at: usize, ends: fn(&u8) -> bool) -> Range<usize> {
    let start = input[..at].iter().rposition(ends).map_or(0, |before| before + 1);
    start..input[at..].iter().position(ends).map_or(input.len(), |after| at + after)
}

fn line_at(input: &[u8], at: usize) -> Range<usize> {
    let line = around(input, at, |byte| *byte == b'\n');
    line.start..input.len().min(line.end + 1)
}

fn number_after(input: &[u8], at: usize) -> Range<usize> {
    let opens = |pair: &[u8]| matches!(pair, [b':' | b' ' | b'-', b'0'..=b'9']);
    around(
        input,
        input[at..].windows(2).position(opens).map_or(at, |next| at + next + 1),
        ends_word,
    )
}

/// Calls `check` with a seed's label and a mutation of its bytes. It must not panic.
#[track_caller]
pub fn fuzz<L: std::fmt::Debug>(seeds: &[(L, Vec<u8>)], check: impl Fn(&L, &[u8])) {
    let words = seeds.iter().flat_map(|(_, bytes)| bytes.split(ends_word));
    let mut vocabulary: Vec<&[u8]> = words.collect();
    vocabulary.sort_unstable();
    vocabulary.dedup();
    let mutated = |(seed, edits): (Index, Vec<Edit>)| {
        let (label, mut input) = (&seed.get(seeds).0, seed.get(seeds).1.clone());
        edits.iter().for_each(|edit| edit.apply(&mut input, &vocabulary));
        (label, input)
    };
    let edit = (0..12_u8, any::<(Index, Index)>()).prop_map(|(kind, (at, other))| Edit {
        kind,
        at,
        other,
    });
    let cases = (any::<Index>(), prop::collection::vec(edit, 1..5));

    let seconds =
        std::env::var("FUZZ_SECONDS").ok().map(|text| text.parse().expect("whole seconds"));
    let rng_seed = if seconds.is_some() { RngSeed::Random } else { RngSeed::Fixed(1) };
    let config =
        ProptestConfig { cases: CASES, rng_seed, failure_persistence: None, ..Default::default() };
    let (end, count) = (Instant::now() + Duration::from_secs(seconds.unwrap_or(0)), Cell::new(0));
    while count.get() == 0 || Instant::now() < end {
        let outcome = TestRunner::new(config.clone()).run(&cases, |case| {
            let (label, input) = mutated(case);
            count.set(count.get() + 1);
            check(label, &input);
            Ok(())
        });
        match outcome {
            Ok(()) => {}
            Err(TestError::Abort(why)) => panic!("{why}"),
            Err(TestError::Fail(why, case)) => {
                let (label, input) = mutated(case);
                panic!("{why}\nfrom {label:?}, on:\n{:?}", String::from_utf8_lossy(&input));
            }
        }
    }
    println!("{} cases", count.get());
}

/// Like [`fuzz`], for a parser of text.
#[track_caller]
pub fn fuzz_text(seeds: &[&str], check: impl Fn(&str)) {
    let seeds: Vec<_> = seeds.iter().map(|seed| (seed, seed.as_bytes().to_vec())).collect();
    fuzz(&seeds, |_, input| check(&String::from_utf8_lossy(input)));
}
