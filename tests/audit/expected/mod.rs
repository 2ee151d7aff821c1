//! Whole outputs, as a person sees them. `MODELGOV_BLESS=1` rewrites them, to be read as a diff.

use std::fs;

use crate::support::PROJECT;

#[track_caller]
pub fn check(name: &str, found: &str) {
    let path = format!("{PROJECT}/tests/audit/expected/{name}");
    if std::env::var_os("MODELGOV_BLESS").is_some() {
        fs::write(&path, found).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == found, "{name} is now:\n{found}");
}
