//! Tells from a child's output that the sandbox is the likely cause of its trouble.

use crate::model::IsolationLevel::{self, Basic, Full};

/// Something that a sandbox forbids.
struct Symptom {
    /// A program that runs into it prints one of these.
    words: &'static [&'static str],
    /// The least level that forbids it.
    least: IsolationLevel,
    cause: &'static str,
}

/// The first that fits counts.
const SYMPTOMS: [Symptom; 13] = [
    basic(
        &["must be owned by uid 0", "is owned by uid 65534", "sudo: effective uid is not 0"],
        "sudo does not work",
    ),
    basic(&["Bad owner or permissions on /"], "ssh refuses root's files, which look unowned"),
    basic(&["newuidmap: "], "a container cannot map other users"),
    basic(
        &["as the signing key: it is empty"],
        "a child cannot use the signing key, so a command that only reads needs `--trust FILE`",
    ),
    basic(&["snap-confine"], "a snap cannot start"),
    basic(&["fusermount"], "nothing can be mounted"),
    full(
        &["could not write config file"],
        "git's configuration cannot be changed, so set up hooks and submodules before the run",
    ),
    full(
        &["Read-only file system", "EROFS"],
        "only the workdir, /tmp and `isolation.write` can be written, and a step that edits needs \
         `workspace: write`",
    ),
    basic(
        &["Read-only file system", "EROFS"],
        "modelgov's state and binary cannot be written, nor the repository by a step without \
         `workspace: write`",
    ),
    basic(
        &["Device or resource busy", "EBUSY"],
        "modelgov's binary, key and state cannot be moved or removed, nor the directories above them",
    ),
    basic(&["No such process", "kill ESRCH"], "no process outside the run can be signalled"),
    basic(
        &["changing group of", "changing ownership of", "invalid argument, chown"],
        "only root can give a file to a group other than the user's main one",
    ),
    full(
        &["etwork is unreachable", "ENETUNREACH", "failure in name resolution", "EAI_AGAIN"],
        "the only ways out are `isolation.ports`, and `isolation.hosts` through `HTTPS_PROXY`",
    ),
];

/// Root is seldom refused for any other reason.
const OF_ROOT: Symptom = basic(
    &["Operation not permitted", ": permission denied", "[Errno 13]", "listen EACCES"],
    "root cannot mount, make devices, change the machine's settings or take its ports below 1024",
);

const fn basic(words: &'static [&'static str], cause: &'static str) -> Symptom {
    Symptom { words, least: Basic, cause }
}

const fn full(words: &'static [&'static str], cause: &'static str) -> Symptom {
    Symptom { words, least: Full, cause }
}

/// What `level` forbids and how to lift it, if `output` shows that a child ran into it.
pub(crate) fn symptom(level: IsolationLevel, output: &str) -> Option<String> {
    symptom_for(rustix::process::geteuid().is_root(), level, output)
}

fn symptom_for(is_root: bool, level: IsolationLevel, output: &str) -> Option<String> {
    let mut known = SYMPTOMS.iter().chain(is_root.then_some(&OF_ROOT));
    let Symptom { least, cause, .. } = known
        .find(|it| level >= it.least && it.words.iter().any(|words| output.contains(words)))?;
    let lower = if *least == Full { Basic } else { IsolationLevel::None };
    Some(format!(
        "under `isolation: {level}`, {cause}; if that is the cause, the work needs `isolation: {lower}`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_programs_print_leads_to_the_level_that_they_need() {
        let config = "error: could not write config file .git/config: Device or resource busy";
        let denied = "PermissionError: [Errno 13] Permission denied";
        for (is_root, level, said, needed) in [
            (false, Basic, "rm: cannot remove 'modelgov': Device or resource busy", Some("none")),
            (false, Basic, "/bin/sh: 1: kill: No such process", Some("none")),
            (false, Basic, "chgrp: changing group of 'a': Invalid argument", Some("none")),
            (false, Full, config, Some("basic")),
            (false, Full, "OSError: [Errno 101] Network is unreachable", Some("basic")),
            (false, Basic, "OSError: [Errno 101] Network is unreachable", None),
            (true, Basic, "unshare: unshare failed: Operation not permitted", Some("none")),
            (true, Basic, denied, Some("none")),
            (false, Basic, denied, None),
            (true, IsolationLevel::None, denied, None),
        ] {
            let shown = symptom_for(is_root, level, said);
            let named = shown.as_ref().and_then(|it| it.rsplit_once("needs `isolation: "));
            assert_eq!(named.map(|(_, level)| level.trim_end_matches('`')), needed, "{said}");
        }
    }
}
