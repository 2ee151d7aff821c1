//! The patterns that name files to protect or to keep.

use camino::{Utf8Component, Utf8Path};

use crate::workflow::{Diagnostic, Place};

pub(super) const LONGEST_PATH: usize = 4096;

/// Checks a pattern of `protected`, which starts at `base`.
pub(super) fn check_glob(glob: &str, place: &Place, base: &str) -> Result<(), Diagnostic> {
    if glob.trim() == "!" {
        return Err(place.problem("names no file").remedy("write an exception as \"!PATH\""));
    }
    let glob = glob.strip_prefix('!').unwrap_or(glob);
    let leaves = |part| matches!(part, Utf8Component::RootDir | Utf8Component::ParentDir);
    if Utf8Path::new(glob).components().any(leaves) {
        return Err(place
            .problem(format_args!("leaves the {base}"))
            .remedy("write it with no `..` or leading `/`"));
    }
    if glob.len() > LONGEST_PATH {
        return Err(place.problem("is longer than 4096 bytes"));
    }
    let invalid =
        |error: globset::Error| place.problem(format_args!("is not a glob: {}", error.kind()));
    globset::Glob::new(glob).map(drop).map_err(invalid)
}
