//! Reading what runs leave behind.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use camino::Utf8Path;
use ed25519_dalek::{Signer, SigningKey};
use modelgov::governor::Event;
use modelgov::ledger;
use modelgov::receipt::{self, Verified};
use sha2::{Digest, Sha256};

use crate::adapter;
use crate::harness::{Bench, MEGABYTE, Row, grouped, peak, time, timed};

/// One SHA-256 pass over every file at or below `path`.
pub fn hash_pass(path: impl AsRef<Path>) -> Duration {
    let mut buffer = vec![0; 256 * 1024];
    timed(|| {
        let entries = walkdir::WalkDir::new(path).into_iter().map(Result::unwrap);
        for entry in entries.filter(|entry| entry.file_type().is_file()) {
            let (mut file, mut hasher) = (File::open(entry.path()).unwrap(), Sha256::new());
            while let length @ 1.. = file.read(&mut buffer).unwrap() {
                hasher.update(&buffer[..length]);
            }
            std::hint::black_box(hasher.finalize());
        }
    })
}

/// The running time at each of a run's events that is `wanted`.
pub fn moments(run: &Utf8Path, wanted: impl Fn(&Event) -> bool) -> Vec<Duration> {
    let mut moments = Vec::new();
    ledger::fold(File::open(run.join(ledger::FILE_NAME)).unwrap(), |record, _| {
        moments.extend(wanted(&record.event).then(|| Duration::from_millis(record.ms)));
    })
    .unwrap();
    moments
}

pub fn verify(bench: &Bench) {
    let sandbox = adapter::workdir();
    let wanted = bench.size(1_000_000, 200) as u64;
    let (directory, records) = adapter::long_run(&sandbox, |_, records| records >= wanted);
    let mut verify = sandbox.command(&format!("verify '{directory}'"));
    let work = &format!("`verify` of {} records", grouped(records as usize));
    let row = Row { work, baseline: "one SHA-256 pass", at_most: Some(4.0) };
    bench.compare(row, 7, || time(&mut verify, 0), || hash_pass(&directory));
    bench.memory(work, peak(&verify, 0), Some(32 * MEGABYTE));
}

pub fn many_runs(bench: &Bench) {
    let sandbox = adapter::workdir();
    let count = bench.size(1000, 3);
    for _ in 0..count {
        time(&mut adapter::run(&sandbox, 1), 0);
    }
    let root = adapter::runs_directory(&sandbox);
    let runs: Vec<_> = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(runs.len(), count);

    let envelope = fs::read(runs[0].join(receipt::FILE_NAME)).unwrap();
    let opened = Verified::open(&envelope, &[adapter::key(&sandbox).public()]).unwrap();
    let key = SigningKey::from_bytes(&[7; 32]);
    let signature = key.sign(opened.payload());
    let check = || key.verify_strict(std::hint::black_box(opened.payload()), &signature).unwrap();

    for (line, arguments) in [("runs", &[][..]), ("runs --by profile", &[]), ("verify", &runs)] {
        bench.compare(
            Row {
                work: &format!("`{line}` over {} runs", grouped(count)),
                baseline: "one SHA-256 pass and the signature checks",
                at_most: Some(4.0),
            },
            15,
            || time(sandbox.command(line).args(arguments), 0),
            || hash_pass(&root) + timed(|| (0..count).for_each(|_| check())),
        );
    }
}
