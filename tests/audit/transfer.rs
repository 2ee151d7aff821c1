//! `push` and `fetch`: nothing is lost, nothing else is sent, and a stranger's ref does no harm.

use std::{io::Write, process::Stdio};

use crate::{
    scribe::Scribe,
    support::{Finish, Output, Sandbox},
    team::{KEYS, NONE, Team, governed, uncovered},
};

const OPUS: &str = "claude-opus-5";
const RUNS: &str = "refs/modelgov/runs";

fn publish(sandbox: &Sandbox, id: &str) {
    Scribe::short(id, OPUS, Some(OPUS)).publish(sandbox);
}

fn on_the_remote(team: &Team, sandbox: &Sandbox) -> Vec<String> {
    let listing = sandbox.git(&format!("-C '{}' ls-tree -r --name-only {RUNS}", team.remote));
    listing.lines().map(String::from).collect()
}

/// Runs git with `input`, and gives the line that it prints.
fn git_with(sandbox: &Sandbox, line: &str, input: &[u8]) -> String {
    let mut git = sandbox.program("git");
    let mut git =
        git.args(line.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    Output::from(git.wait_with_output().unwrap()).expect(0).stdout.trim().into()
}

#[test]
fn many_writers_at_once_lose_no_receipt() {
    let team = Team::new();
    let clones: Vec<_> = (0..6).map(|_| team.author()).collect();
    for (number, clone) in clones.iter().enumerate() {
        publish(clone, &format!("own-{number}"));
        // Runs of one name from different machines are different runs.
        Scribe::short("same", &format!("model-{number}"), None).publish(clone);
    }
    // Each clone also races with itself.
    std::thread::scope(|scope| {
        for clone in clones.iter().chain(&clones) {
            scope.spawn(|| clone.modelgov("push").expect(0));
        }
    });
    assert_eq!(on_the_remote(&team, &clones[0]).len(), 2 * 12);
    let fetched = team.reviewer("").modelgov("fetch --json").expect(0).json();
    assert_eq!([&fetched["new"], &fetched["total"]], [12, 12]);
    let reader = team.reviewer("");
    reader.modelgov("fetch").expect(0);
    let ambiguous =
        reader.modelgov("report same").expect(30).says(["more than one receipt"]).stderr;
    let name = ambiguous.split_whitespace().last().unwrap();
    reader.modelgov(&format!("report {name} --trust {KEYS}")).expect(0).says(["Signed by"]);
}

#[test]
fn only_the_two_files_of_a_whole_run_are_sent_and_byte_for_byte() {
    let team = Team::new();
    let author = team.author();
    for id in ["whole", "edited", "linked", "unsigned"] {
        publish(&author, id);
    }
    let ledger = |id| author.work.join(format!(".modelgov/runs/{id}/ledger.jsonl"));
    author.write(".modelgov/runs/whole/notes.txt", "private");
    author.write(ledger("edited"), author.read(ledger("whole")));
    std::fs::rename(ledger("linked"), author.root.join("elsewhere")).unwrap();
    std::os::unix::fs::symlink(author.root.join("elsewhere"), ledger("linked")).unwrap();
    std::fs::remove_file(ledger("unsigned").with_file_name("receipt.json")).unwrap();
    author.write(".git/info/attributes", "* filter=spoil\n");
    author.git("config filter.spoil.clean 'echo spoilt'");
    author.script(".git/hooks/pre-push", "exit 1");
    let before = (author.git("for-each-ref refs/heads refs/remotes"), author.git("ls-files -s"));

    let sent = author.modelgov("push").expect(0);
    sent.says(["Sent 1 run", "edited is left out", "linked is left out", "unsigned is left out"]);
    let files = on_the_remote(&team, &author);
    assert!(
        matches!(&files[..], [one, other] if one.ends_with("/ledger.jsonl") && other.ends_with("/receipt.json"))
    );
    assert_eq!(
        (author.git("for-each-ref refs/heads refs/remotes"), author.git("ls-files -s")),
        before
    );
    author.modelgov("push").expect(0).says(["Sent 0 runs"]);

    let reviewer = team.reviewer("");
    reviewer.modelgov("fetch").expect(0);
    reviewer.modelgov(&format!("verify whole --trust {KEYS}")).expect(0);
}

#[test]
fn a_shortened_copy_from_a_machine_without_the_key_replaces_nothing() {
    let team = Team::new();
    let (author, courier) = (team.author(), team.reviewer(""));
    author.git("checkout -qb work");
    governed(&author, "r1", "echo 1 >>a");
    author.modelgov("push").expect(0);
    let read = |name| author.read(format!(".modelgov/runs/r1/{name}"));
    for (copy, lines) in [("r1", 1), ("r1-again", 2)] {
        let start: String = read("ledger.jsonl").split_inclusive('\n').take(lines).collect();
        courier.write(format!(".modelgov/runs/{copy}/ledger.jsonl"), start);
        courier.write(format!(".modelgov/runs/{copy}/receipt.json"), read("receipt.json"));
    }
    courier.modelgov("push").expect(0);

    author.git("push -q origin work");
    let reviewer = team.reviewer("");
    reviewer.modelgov("fetch").expect(0);
    assert_eq!(uncovered(&reviewer, "origin/main..origin/work"), NONE);
}

#[test]
fn a_refused_push_keeps_its_runs_and_sends_them_next_time() {
    let team = Team::new();
    let author = team.author();
    author.modelgov("fetch").expect(0).says(["holds 0 runs"]);
    author.modelgov("push").expect(0).says(["Sent nothing"]);
    publish(&author, "r1");
    author.modelgov("push nowhere").expect(30).says(["git ls-remote nowhere"]);
    let hook = author.script(team.remote.join("hooks/pre-receive"), "echo 'not today'; exit 1");
    author.modelgov("push").expect(30).says(["not today", "push again"]);
    std::fs::remove_file(hook).unwrap();
    author.git("clean -qfdx");
    author.modelgov("push").expect(0).says(["Sent 1 run"]);

    // Whoever deletes the remote's ref loses nothing that a writer still has.
    author.git(&format!("push -q origin :{RUNS}"));
    author.modelgov(&format!("push 'file://{}'", team.remote)).expect(0).says(["Sent 1 run"]);
}

#[test]
fn a_partial_clone_and_a_remote_with_a_push_url_of_its_own_both_work() {
    let (upstream, fork) = (Team::new(), Team::new());
    let author = upstream.author();
    author.git(&format!("remote set-url --push origin '{}'", fork.remote));
    for id in ["r1", "r2"] {
        publish(&author, id);
        author.modelgov("push").expect(0).says(["Sent 1 run"]);
    }
    author.git(&format!("-C '{}' config uploadpack.allowFilter true", fork.remote));
    let partial = fork.reviewer("--filter=blob:none");
    partial.modelgov("fetch").expect(0);
    partial.modelgov(&format!("verify r1 r2 --trust {KEYS}")).expect(0);
}

/// Only a process of the terminal's foreground group may read a passphrase from it.
#[test]
#[cfg(target_os = "linux")]
fn the_users_own_ssh_is_used_and_could_ask_for_a_passphrase() {
    let team = Team::new();
    let author = team.author();
    publish(&author, "r1");
    // It runs the remote's command here, and opens no connection.
    let script = "cut -d' ' -f5 /proc/$$/stat >>../groups; exec sh -c \"git ${2#git-}\"";
    let ssh = author.script("../ssh", script);
    let mut push = author.command(&format!("push 'example.invalid:{}'", team.remote));
    push.env("GIT_SSH", ssh)
        .env("GIT_SSH_VARIANT", "simple")
        .finish()
        .expect(0)
        .says(["Sent 1 run"]);
    let ours = rustix::process::getpgrp().as_raw_nonzero().to_string();
    assert_eq!(author.read("../groups").lines().collect::<Vec<_>>(), [&ours, &ours]);
}

#[test]
fn what_a_stranger_put_in_the_ref_is_passed_over_and_then_dropped() {
    let team = Team::new();
    let (author, stranger) = (team.author(), team.reviewer(""));
    let junk = git_with(
        &stranger,
        "hash-object -w --stdin",
        b"\xff\x1b[2J{\"path\":\"\n{\"tree\":\"--all\"",
    );
    let mut entries = format!(
        "120000 {junk}\t2027-01-01/link-0/ledger.jsonl\n100755 {junk}\thooks/post-checkout\n"
    );
    for name in ["ledger.jsonl", "receipt.json"] {
        entries += &format!("100644 {junk}\t2027-01-01/junk-0/{name}\n");
    }
    git_with(&stranger, "update-index --add --index-info", entries.as_bytes());
    let commit = stranger.git(&format!("commit-tree -m junk {}", stranger.git("write-tree")));
    stranger.git(&format!("push -q origin {commit}:{RUNS}"));

    author.git("checkout -qb work");
    governed(&author, "r1", "echo 1 >>a");
    author.modelgov("push").expect(0);
    assert_eq!(on_the_remote(&team, &author).len(), 4);
    author.git("clean -qfdx");
    assert_eq!(uncovered(&author, "main..work"), NONE);
    author.modelgov("verify junk").expect(13).says(["not a DSSE envelope"]);
}

#[test]
fn a_tree_that_repeats_itself_is_refused() {
    let team = Team::new();
    let stranger = team.reviewer("");
    let mut tree = git_with(&stranger, "mktree", b"");
    for _ in 0..12 {
        let entries: String =
            (0..10).map(|name| format!("040000 tree {tree}\t{name:0200}\n")).collect();
        tree = git_with(&stranger, "mktree", entries.as_bytes());
    }
    let commit = stranger.git(&format!("commit-tree -m endless {tree}"));
    stranger.git(&format!("push -q origin {commit}:{RUNS}"));
    let reader = team.author();
    reader.modelgov("fetch").expect(30).says(["more than the 64 MiB"]);
    reader.modelgov("verify --range main..main").expect(30).says(["refs/modelgov/remotes/origin"]);
    stranger.git(&format!("push -q origin :{RUNS}"));
    reader.modelgov("fetch").expect(0);
    reader.command("verify --range main..main").finish().expect(0);
}
