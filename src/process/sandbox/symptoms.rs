//! Tells from a child's output that the sandbox is the likely cause of its trouble.

use crate::model::IsolationLevel::{self, Basic, Full};

/// What a program prints, the least level that causes it, and what is behind it.
const SYMPTOMS: [(&str, IsolationLevel, &str); 10] = [
    ("must be owned by uid 0", Basic, NO_SUDO),
    ("is owned by uid 65534, should be 0", Basic, NO_SUDO),
    ("sudo: effective uid is not 0", Basic, NO_SUDO),
    ("Bad owner or permissions on /", Basic, "ssh refuses root's files, which look unowned"),
    ("newuidmap: ", Basic, "a container cannot map other users"),
    ("as the signing key: it is empty", Basic, "a child cannot use the signing key"),
    ("snap-confine", Basic, "a snap cannot start"),
    ("fusermount", Basic, "nothing can be mounted"),
    ("Read-only file system", Full, "only the workdir, /tmp and `isolation.write` can be written"),
    (
        "Read-only file system",
        Basic,
        "modelgov's state and binary cannot be written, nor the repository by a read-only step",
    ),
];

const NO_SUDO: &str = "sudo does not work";

/// What `level` forbids and how to lift it, if `output` shows that a child ran into it.
pub(crate) fn symptom(level: IsolationLevel, output: &str) -> Option<String> {
    let shown = SYMPTOMS.iter().find(|(words, least, _)| level >= *least && output.contains(words));
    shown.map(|(_, least, cause)| {
        let lower = if *least == Full { Basic } else { IsolationLevel::None };
        format!(
            "under `isolation: {level}`, {cause}; `isolation: {lower}` in the workflow lifts that"
        )
    })
}
