//! Measures, and prints each figure beside its target as a row of a Markdown table.

use std::cell::Cell;
use std::ffi::OsString;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use crate::support::Finish;

/// As the first argument, makes this program a meter for the command that follows.
pub const METER: &str = "--meter";

pub const MEGABYTE: u64 = 1_000_000;

pub struct Bench {
    /// Tiny sizes, to show that each row works. Its figures mean nothing.
    pub small: bool,
    missed: Cell<bool>,
}

/// What a ratio compares.
pub struct Row<'a> {
    pub work: &'a str,
    pub baseline: &'a str,
    /// The target, if there is one.
    pub at_most: Option<f64>,
}

impl Bench {
    pub fn new(small: bool) -> Self {
        Self { small, missed: Cell::new(false) }
    }

    pub fn size(&self, full: usize, small: usize) -> usize {
        if self.small { small } else { full }
    }

    /// Waits until fixtures are on disk, so that a timed sync does not pay for them.
    pub fn settle(&self) {
        if !self.small {
            rustix::fs::sync();
        }
    }

    /// Warms both sides up, then times them in pairs, each side going first in turn.
    pub fn compare(
        &self,
        row: Row,
        pairs: usize,
        mut work: impl FnMut() -> Duration,
        mut baseline: impl FnMut() -> Duration,
    ) {
        self.settle();
        let pair = |number: usize| {
            if number.is_multiple_of(2) {
                (work(), baseline())
            } else {
                let baseline = baseline();
                (work(), baseline)
            }
        };
        let timings: Vec<_> = (0..=self.size(pairs, 1)).map(pair).collect();
        self.ratio(row, &timings[1..]);
    }

    /// Prints the median ratio of pairs of (work, baseline), and the range of their middle half.
    pub fn ratio(&self, row: Row, pairs: &[(Duration, Duration)]) {
        let [low, ratio, high] = quartiles(pairs.iter().map(|&(a, b)| a.div_duration_f64(b)));
        let [_, work, _] = quartiles(pairs.iter().map(|pair| pair.0));
        let [_, baseline, _] = quartiles(pairs.iter().map(|pair| pair.1));
        self.print(
            &format!("{}: {work:.1?}", row.work),
            &format!("{}: {baseline:.1?}", row.baseline),
            &format!("**{ratio:.2}x** ({low:.2} to {high:.2})"),
            row.at_most.map(|most| (format!("at most {most}x"), ratio <= most)),
        );
    }

    /// Prints the median of what the first of each pair takes beyond the second.
    pub fn excess(
        &self,
        work: &str,
        baseline: &str,
        pairs: &[(Duration, Duration)],
        most: Duration,
    ) {
        let [low, excess, high] = quartiles(pairs.iter().map(|&(a, b)| a.saturating_sub(b)));
        let figure = format!("**+{excess:.1?}** ({low:.1?} to {high:.1?})");
        self.print(work, baseline, &figure, Some((format!("at most {most:?}"), excess <= most)));
    }

    /// Prints a peak of memory, in bytes, against its limit.
    pub fn memory(&self, work: &str, peak: u64, under: Option<u64>) {
        self.size_of(&format!("{work}, peak memory"), peak, under);
    }

    /// Prints a number of bytes against its limit.
    pub fn size_of(&self, what: &str, bytes: u64, under: Option<u64>) {
        let target = under.map(|limit| (format!("under {}", megabytes(limit)), bytes < limit));
        self.print(what, "", &format!("**{}**", megabytes(bytes)), target);
    }

    pub fn skip(&self, work: &str, needs: &str) {
        self.print(work, "", &format!("skipped: needs {needs}"), None);
    }

    fn print(&self, work: &str, baseline: &str, figure: &str, target: Option<(String, bool)>) {
        let (target, met) = target.unzip();
        let met = met.filter(|_| !self.small);
        self.missed.set(self.missed.get() || met == Some(false));
        let verdict = met.map_or("", |met| if met { "met" } else { "MISSED" });
        println!("| {work} | {baseline} | {figure} | {} | {verdict} |", target.unwrap_or_default());
    }

    /// Counts a failure that was reported elsewhere.
    pub fn fail(&self) {
        self.missed.set(true);
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(self.missed.get()).into()
    }
}

pub fn print_heading() {
    println!("| Work | Baseline | Figure | Target | |\n|---|---|---|---|---|");
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    std::hint::black_box(work());
    started.elapsed()
}

/// The time from start to exit. A fast failure must not pass for speed, so the code is checked.
#[track_caller]
pub fn time(command: &mut Command, code: i32) -> Duration {
    let started = Instant::now();
    let output = command.output().expect("the program starts");
    let elapsed = started.elapsed();
    crate::support::Output::from(output).expect(code);
    elapsed
}

/// The most resident memory, in bytes, of any one process of `command`, which comes from a sandbox.
///
/// A child's peak starts from its parent's, so a fresh copy of this program does the starting.
#[track_caller]
pub fn peak(command: &Command, code: i32) -> u64 {
    let mut meter = Command::new(std::env::current_exe().unwrap());
    meter.arg(METER).arg(command.get_program()).args(command.get_args());
    meter.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    meter.current_dir(command.get_current_dir().unwrap()).stdin(Stdio::null());
    meter.finish().expect(code).stdout.trim().parse().unwrap()
}

/// The other end of [`peak`]: runs `argv`, prints its peak and passes its exit code on.
#[allow(unsafe_code, reason = "getrusage has no safe wrapper among the dependencies")]
pub fn meter(argv: &[OsString]) -> ExitCode {
    let status = Command::new(&argv[0]).args(&argv[1..]).stdout(std::io::stderr()).status();
    // SAFETY: all zeroes is a valid `rusage`, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), 0);
        usage
    };
    println!("{}", usage.ru_maxrss * if cfg!(target_os = "macos") { 1 } else { 1024 });
    (status.unwrap().code().unwrap_or(-1) as u8).into()
}

/// `1000000` as `1,000,000`.
pub fn grouped(number: usize) -> String {
    modelgov::report::words::grouped(number as u64)
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / MEGABYTE as f64).replace(".0 ", " ")
}

fn quartiles<T: Copy + PartialOrd>(values: impl Iterator<Item = T>) -> [T; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(|a, b| a.partial_cmp(b).expect("no timing is zero"));
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}
