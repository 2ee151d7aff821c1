//! Reading what runs leave behind.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use camino::Utf8Path;
use ed25519_dalek::{Signer, SigningKey};
use modelgov::governor::{Event, Governor};
use modelgov::ledger::{self, Ledger};
use modelgov::receipt::{self, Verified};
use sha2::{Digest, Sha256};

use crate::adapter;
use crate::harness::{Bench, MEGABYTE, Row, grouped, peak, time, timed};
use crate::support::Sandbox;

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

/// One check of a signature over as many bytes as the receipt of `run` signs.
fn signature_check(sandbox: &Sandbox, run: &Path) -> impl Fn() + use<> {
    let envelope = fs::read(run.join(receipt::FILE_NAME)).unwrap();
    let opened = Verified::open(&envelope, &[adapter::key(sandbox).public()]).unwrap();
    let (key, payload) = (SigningKey::from_bytes(&[7; 32]), opened.payload().to_vec());
    let signature = key.sign(&payload);
    move || key.verify_strict(std::hint::black_box(&payload), &signature).unwrap()
}

/// A real run, to make signed copies of.
pub struct Pattern {
    records: String,
    key: receipt::SigningKey,
}

impl Pattern {
    /// Takes the published run called `pattern` away.
    pub fn take(sandbox: &Sandbox) -> Self {
        let (directory, mut records) =
            (adapter::runs_directory(sandbox).join("pattern"), Vec::new());
        let file = File::open(directory.join(ledger::FILE_NAME)).unwrap();
        ledger::fold(file, |record, _| records.push((record.ms, record.event.clone()))).unwrap();
        fs::remove_dir_all(directory).unwrap();
        Self { records: serde_json::to_string(&records).unwrap(), key: adapter::key(sandbox) }
    }

    /// Writes the copy `run-NUMBER` under `root`, with `edit` made to each event.
    pub fn copy(&self, root: &Utf8Path, number: usize, edit: impl Fn(&mut Event)) {
        let id = format!("run-{number}");
        let directory = root.join(&id);
        fs::create_dir_all(&directory).unwrap();
        let file = File::create(directory.join(ledger::FILE_NAME)).unwrap();
        let (mut ledger, mut governor) = (Ledger::create(file).unwrap(), Governor::default());
        let records: Vec<(u64, Event)> =
            serde_json::from_str(&self.records.replace("pattern", &id)).unwrap();
        for (ms, mut event) in records {
            edit(&mut event);
            governor.apply(ms, &event).unwrap();
            ledger.append(ms, &event);
        }
        ledger.flush().unwrap();
        let signed = receipt::issue(&governor, &ledger.seal(), &self.key);
        fs::write(directory.join(receipt::FILE_NAME), signed).unwrap();
    }
}

/// A year of runs from twenty workdirs, each as its run left it in the state directory.
pub fn spend(bench: &Bench) {
    let (sandbox, count) = (adapter::workdir(), bench.size(10_000, 3));
    time(adapter::run(&sandbox, 1).args(["--run-id", "pattern"]), 0);
    let (pattern, state) = (Pattern::take(&sandbox), sandbox.root.join("state"));
    for number in 0..count {
        let runs = state.join(format!("{}/runs", number % 20));
        pattern.copy(&runs, number, |event| {
            if let Event::RunStarted(start) = event {
                start.at -= jiff::SignedDuration::from_hours(24 * (number % 365) as i64);
                start.labels.insert("team".into(), (number % 7).to_string());
            }
        });
    }
    let run = |number| state.join(format!("{}/runs/run-{number}", number % 20));
    // The baseline reads only what is signed, so it goes over a copy without the notes.
    let signed = sandbox.root.join("signed");
    for number in 0..count {
        fs::create_dir_all(signed.join(number.to_string())).unwrap();
        for file in [ledger::FILE_NAME, receipt::FILE_NAME] {
            fs::hard_link(run(number).join(file), signed.join(format!("{number}/{file}"))).unwrap();
        }
        let note = format!(r#"{{"workdir":"/gone","repository":"example.com/{}"}}"#, number % 20);
        fs::write(run(number).join("whereabouts.json"), note).unwrap();
    }
    let check = signature_check(&sandbox, run(0).as_std_path());
    let all = |flags| sandbox.command(&format!("runs --all --state-dir '{state}' {flags}"));
    let counted = crate::support::Finish::finish(&mut all("--by repo --json")).expect(0).json();
    assert_eq!(
        (&counted["total"]["runs"], counted["unauthenticated"].get(0)),
        (&count.into(), None)
    );
    for flags in ["", " --by day --html page.html"] {
        let work = &format!("`runs --all{flags}` over {} runs", grouped(count));
        bench.compare(
            Row { work, baseline: "one SHA-256 pass and the signature checks", at_most: Some(4.0) },
            7,
            || time(&mut all(flags), 0),
            || hash_pass(&signed) + timed(|| (0..count).for_each(|_| check())),
        );
        bench.memory(work, peak(&all(flags), 0), Some(32 * MEGABYTE));
    }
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

    let check = signature_check(&sandbox, &runs[0]);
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
