//! What a directory store does when something happens between two of its writes.

use std::{cell::RefCell, fs, io};

use super::*;
use crate::model::{Amount, Micros};

type Hook = Box<dyn FnMut() -> io::Result<()>>;

thread_local! {
    static BEFORE_WRITE: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

pub(super) fn before_write() -> io::Result<()> {
    BEFORE_WRITE.with_borrow_mut(|hook| hook.as_mut().map_or(Ok(()), |hook| hook()))
}

/// Runs `work`, with `event` before its write number `at`. `None` if it makes fewer writes.
fn interrupted<T>(
    at: usize,
    event: impl FnOnce() -> io::Result<()> + 'static,
    work: impl FnOnce() -> T,
) -> Option<T> {
    let (sender, happened) = std::sync::mpsc::channel();
    let (mut writes, mut event) = (0.., Some(event));
    BEFORE_WRITE.set(Some(Box::new(move || match event.take_if(|_| writes.next() == Some(at)) {
        Some(event) => {
            sender.send(()).unwrap();
            event()
        }
        None => Ok(()),
    })));
    let outcome = work();
    BEFORE_WRITE.set(None);
    happened.try_recv().ok().map(|()| outcome)
}

/// A store does nothing more after a failed write, so this leaves what a crash would.
fn crash() -> io::Result<()> {
    Err(io::Error::other("crash"))
}

fn policy() -> Policy {
    Policy {
        scope: "s".into(),
        max_calls: 3,
        phase_limits: [("builder".into(), 3)].into(),
        max_usd: Some(Micros(1000)),
        max_tokens: None,
    }
}

fn fresh() -> (tempfile::TempDir, Allowance) {
    let store = tempfile::tempdir().unwrap();
    let location = Location::Directory(store.path().to_owned().try_into().unwrap());
    (store, Allowance::open(&location, policy()).unwrap())
}

fn claim(key: &str, calls: usize) -> Claim {
    let calls = (0..calls).map(|n| Call { id: format!("c{n}"), phase: "builder".into() }).collect();
    let worst_case = WorstCase { microusd: Some(300), tokens: None };
    Claim { owner: "run".into(), key: key.into(), calls, worst_case }
}

fn used(allowance: &Allowance) -> (u64, u64) {
    let status = allowance.status().unwrap();
    (status.used, status.microusd.unwrap().used)
}

#[test]
fn a_claim_that_crashes_before_any_write_is_whole_or_absent_and_safe_to_repeat() {
    let mut seen = std::collections::BTreeSet::new();
    for at in 0.. {
        let (_store, allowance) = fresh();
        let Some(outcome) = interrupted(at, crash, || allowance.claim(&claim("1", 2))) else {
            break;
        };
        assert!(outcome.is_err());
        // Whoever recovers may crash too.
        interrupted(at % 7, crash, || allowance.status());
        seen.insert(used(&allowance));
        allowance.claim(&claim("1", 2)).unwrap();
        assert_eq!(used(&allowance), (2, 300), "write {at}");
    }
    assert_eq!(seen, [(0, 0), (2, 300)].into());
}

#[test]
fn a_settlement_that_crashes_before_any_write_gives_back_once() {
    let spend = Spend { cost: Amount::exactly(100), ..Spend::default() };
    let mut seen = std::collections::BTreeSet::new();
    for at in 0.. {
        let (_store, allowance) = fresh();
        allowance.claim(&claim("1", 1)).unwrap();
        allowance.claim(&claim("2", 1)).unwrap();
        if interrupted(at, crash, || allowance.settle("run", "1", spend)).is_none() {
            break;
        }
        seen.insert(used(&allowance));
        allowance.settle("run", "1", spend).unwrap();
        assert_eq!(used(&allowance), (2, 400), "write {at}");
    }
    assert_eq!(seen, [(2, 600), (2, 400)].into());
}

#[test]
fn loopexec_taking_a_slot_before_any_write_never_overdraws() {
    let mut outcomes = std::collections::BTreeSet::new();
    for at in 0.. {
        let (store, allowance) = fresh();
        allowance.claim(&claim("1", 1)).unwrap();
        let calls = store.path().join("s/calls");
        let loopexec = move || {
            let next = fs::read_dir(&calls)?.count() + 1;
            let slot = serde_json::json!({
                "schema_version": 1, "scope": "s", "policy_hash": policy().hash(),
                "call_id": "theirs", "phase": "builder",
            });
            let path = calls.join(format!("call-{next:06}.json"));
            if next <= 3 { fs::write(path, slot.to_string()) } else { Ok(()) }
        };
        let Some(outcome) = interrupted(at, loopexec, || allowance.claim(&claim("2", 2))) else {
            break;
        };
        let status = allowance.status().unwrap();
        let expected = match &outcome {
            Ok(_) => 600,
            Err(error) if error.is_exhausted() => 300,
            Err(error) => panic!("write {at}: {error}"),
        };
        assert_eq!(status.microusd.unwrap().used, expected, "write {at}");
        assert_eq!(status.unmetered_calls > 0, outcome.is_err(), "write {at}");
        outcomes.insert((outcome.is_ok(), status.used));
    }
    assert_eq!(outcomes, [(false, 2), (false, 3), (true, 3)].into());
}
