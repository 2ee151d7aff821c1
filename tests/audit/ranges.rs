//! `verify --range`: which files the runs cover, and why not the others.

use crate::{
    scribe::key,
    support::{Finish, PROJECT, Sandbox, snapshot},
    team::{
        self, KEYS, NONE, Team, by_hand, governed, only_uncovered, run_with, uncovered, unfinished,
    },
};

const RANGE: &str = "main..work";

/// Commits `edit` to `main`, and goes back to the branch.
fn on_the_base(sandbox: &Sandbox, edit: &str) {
    sandbox.git("checkout -q main");
    by_hand(sandbox, edit);
    sandbox.git("checkout -q work");
}

#[test]
fn three_runs_travel_to_another_clone_through_a_rebase_and_a_squash() {
    let team = Team::new();
    let (author, reviewer) = (team.author(), team.reviewer(""));
    author.git("checkout -qb work");
    governed(&author, "first", "echo 1 >>a");
    unfinished(&author, "second", "echo 2 >>a; echo 2 >>b");
    governed(&author, "third", "echo 3 >>a; echo 3 >new");
    author.modelgov("push").expect(0).says(["Sent 3 runs to origin"]);

    by_hand(&reviewer, "echo moved >>c");
    reviewer.git("push -q origin main");
    author.git("pull -q --rebase origin main");
    author.git("reset -q --soft origin/main");
    author.git("commit -qm squashed");
    author.git("push -q origin work");

    let range = "origin/main..origin/work --workflow modelgov.yaml --require-evidence tool";
    reviewer.git("fetch -q");
    assert_eq!(uncovered(&reviewer, range).len(), 3);
    reviewer.modelgov("fetch").expect(0).says(["Got 3 new runs from origin"]);
    let line = format!("verify --trust {KEYS} --range {range}");
    reviewer.modelgov(&line).expect(0).says([
        "in 3 files, did so during 3 runs (first, second, third)",
        "no receipt shows that a check saw the head's exact tree",
        "max_iterations_reached",
    ]);
    let files = &reviewer.modelgov(&format!("{line} --json")).json()["range"]["files"];
    assert_eq!(files[0], serde_json::json!({"path": "a", "runs": ["first", "second", "third"]}));
    reviewer.modelgov(&format!("report second --trust {KEYS}")).expect(0).says(["Signed by"]);

    by_hand(&author, "echo 'by hand' >>b");
    author.git("push -q origin work");
    reviewer.git("fetch -q");
    assert_eq!(uncovered(&reviewer, range), ["b: it changed outside the runs, after run second"]);
}

#[test]
fn the_claims_of_a_range_read_as_text_and_as_markdown() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a");
    by_hand(&sandbox, "echo 1 >'<b>@team|#1'");
    let mut all = String::new();
    for flags in ["", "--allow-uncovered --format markdown"] {
        let output = sandbox.modelgov(&format!("verify --range {RANGE} {flags}"));
        all += &format!("{}[exit {}]\n\n", output.stdout, output.code);
    }
    for (revision, name) in [("main", "BASE"), ("work^{tree}", "TREE")] {
        all = all.replace(&sandbox.git(&format!("rev-parse {revision}"))[..12], name);
    }
    let records = sandbox.read(".modelgov/runs/r1/ledger.jsonl").lines().count();
    snapshot::check("audit/range", &all.replace(&format!("{records} records"), "N records"));
}

#[test]
fn renames_deletions_modes_symlinks_and_odd_names_are_covered_only_as_they_were_made() {
    let sandbox = team::branch();
    let edit =
        r#"mv a moved; rm b; chmod +x c; ln -s c link; mkdir b; echo x >"b/$(printf 'odd\n\377')""#;
    governed(&sandbox, "r1", edit);
    sandbox
        .modelgov(&format!("verify --range {RANGE}"))
        .expect(0)
        .says(["in 6 files", "the check of run r1 passed"]);
    for (edit, file) in [
        ("chmod +x moved", "moved:"),
        ("rm link; printf c >link", "link:"),
        ("rm modelgov.yaml", "modelgov.yaml: no run made this change"),
        ("cp moved copy", "copy:"),
    ] {
        by_hand(&sandbox, edit);
        only_uncovered(&sandbox, RANGE, file);
        sandbox.git("reset -q --hard HEAD~");
    }
}

#[test]
fn an_edit_before_a_run_or_between_two_breaks_the_chain() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a");
    sandbox.write("a", "a\n1\nby hand\n");
    governed(&sandbox, "r2", "echo 2 >>a; echo 2 >>b");
    assert_eq!(uncovered(&sandbox, RANGE), ["a: it changed outside the runs, before run r2"]);
    let output = sandbox.modelgov(&format!("verify --range {RANGE} --allow-uncovered")).expect(0);
    output.says(["a: it changed outside", "of 2 files changed", "only 1 did so"]);
}

#[test]
fn an_edit_between_a_halt_and_its_resume_is_not_the_runs() {
    let sandbox = team::branch();
    let flags = "--run-id r1 --comprehension-every 1";
    sandbox.write(
        "modelgov.yaml",
        sandbox.read("modelgov.yaml").replace("iterations: 1", "iterations: 2"),
    );
    sandbox.commit();
    sandbox.git("branch -f main");
    run_with(&sandbox, flags, "echo 1 >>a", &[("RED", "1")]).expect(19);
    sandbox.modelgov("ack --reason read").expect(0);
    sandbox.write("b", "by hand");
    run_with(&sandbox, "--resume", "echo 2 >>a", &[]).expect(0);
    sandbox.commit();
    assert_eq!(uncovered(&sandbox, RANGE), ["b: no run made this change"]);
}

#[test]
fn a_link_that_is_missing_forged_or_anothers_is_named() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a");
    governed(&sandbox, "r2", "echo 2 >>a");
    assert_eq!(uncovered(&sandbox, &format!("{RANGE} r1 r2")), NONE);
    only_uncovered(
        &sandbox,
        &format!("{RANGE} r2"),
        "a: it changed outside the runs, before run r2",
    );

    sandbox.write("../other.pub", sandbox.modelgov("key new --key ../other.pem").expect(0).stdout);
    let untrusting = sandbox.modelgov(&format!("verify --range {RANGE} --trust ../other.pub"));
    untrusting.expect(13).says(["no trusted key signed it"]);

    let genuine = sandbox.git("rev-parse work:a");
    by_hand(&sandbox, "echo 'by hand' >>a");
    let ledger = ".modelgov/runs/r2/ledger.jsonl";
    let forged = sandbox.read(ledger).replace(&genuine, &sandbox.git("rev-parse work:a"));
    assert_ne!(forged, sandbox.read(ledger));
    sandbox.write(ledger, forged);
    let found = uncovered(&sandbox, RANGE);
    assert!(found[0].starts_with("a: ") && found[0].contains("r2 is not authentic"), "{found:?}");
}

#[test]
fn a_run_that_drifted_called_no_model_or_fails_a_requirement_is_no_link() {
    let sandbox = team::branch();
    governed(&sandbox, "honest", "echo 1 >>a");
    only_uncovered(
        &sandbox,
        &format!("{RANGE} --require-evidence wire"),
        "a: run honest fails `evidence`",
    );
    sandbox.write("../other.yaml", sandbox.read("modelgov.yaml").replace("sonnet", "opus"));
    only_uncovered(
        &sandbox,
        &format!("{RANGE} --workflow ../other.yaml"),
        "a: run honest fails `policy`",
    );

    run_with(&sandbox, "--run-id drifted", "echo 1 >>b", &[("SERVED", "claude-opus-5")]).expect(19);
    sandbox.modelgov("ack --reason seen").expect(0);
    governed(&sandbox, "later", "echo 1 >>c");
    only_uncovered(&sandbox, RANGE, "b: run drifted fails `no drift`");

    sandbox.git("checkout -q main -- b");
    sandbox.commit();
    sandbox.git("mv modelgov.yaml aside");
    sandbox.modelgov("run --run-id bare --exec 'echo 1 >d' --check 'test -e d'").expect(0);
    sandbox.git("mv aside modelgov.yaml");
    sandbox.commit();
    only_uncovered(&sandbox, RANGE, "d: no call of run bare shows a planned model");
}

#[test]
fn an_unfinished_run_counts_once_a_later_one_has_succeeded() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a");
    unfinished(&sandbox, "r2", "echo 2 >>b");
    only_uncovered(
        &sandbox,
        RANGE,
        "b: run r2 ended with max_iterations_reached, and no later run",
    );
    governed(&sandbox, "r3", "echo 3 >>c");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
}

#[test]
fn a_run_that_finds_nothing_left_to_do_finishes_the_work() {
    let sandbox = team::branch();
    unfinished(&sandbox, "red", "echo 1 >>a; echo 1 >new");
    run_with(&sandbox, "--run-id elsewhere", "echo 1 >>b", &[]).expect(0);
    sandbox.git("checkout -q b");
    run_with(&sandbox, "--run-id still-red", "true", &[("RED", "1")]).expect(12);
    assert_eq!(uncovered(&sandbox, RANGE).len(), 2);
    run_with(&sandbox, "--run-id green", "true", &[]).expect(0);
    sandbox.modelgov(&format!("verify --trust {KEYS} --range {RANGE}")).expect(0).says([
        "in 2 files, did so during 1 run (red)",
        "the check of run green passed on the head's exact tree",
    ]);
}

#[test]
fn a_file_that_appears_during_the_check_is_in_no_tree_that_it_passed_on() {
    let sandbox = team::repository();
    let workflow = sandbox.read("modelgov.yaml");
    let check = "test ! -e late && touch late";
    sandbox.write("modelgov.yaml", workflow.replace(r#"test -e "$HOME/done""#, check));
    sandbox.commit();
    sandbox.git("checkout -qb work");
    governed(&sandbox, "r1", "echo 1 >>a");
    let verified = sandbox.modelgov(&format!("verify --trust {KEYS} --range {RANGE}"));
    verified.expect(0).says(["no receipt shows that a check saw the head's exact tree"]);
}

#[test]
fn a_run_may_stop_tracking_a_file() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a; echo a >.gitignore; git rm -q --cached a");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
    let verified = sandbox.modelgov(&format!("verify --trust {KEYS} --commit HEAD"));
    verified.expect(0).says(["so no commit holds them: a"]);
}

#[test]
fn a_large_untracked_file_is_not_blamed_on_a_hand_edit() {
    let sandbox = team::branch();
    run_with(&sandbox, "--run-id r1", "head -c 17000000 /dev/zero >big", &[]).expect(0);
    governed(&sandbox, "r2", "echo 1 >>big");
    only_uncovered(&sandbox, RANGE, "big: it was untracked, and unreadable or over 16 MiB");
}

#[test]
fn a_commit_from_a_fast_clock_neither_bars_a_run_that_began_on_it_nor_hides_a_revert() {
    let sandbox = team::repository();
    sandbox.write("a", "ahead\n");
    let commit = "git -c user.name=t -c user.email=t@example.invalid commit -qam ahead";
    let date = ("GIT_COMMITTER_DATE", "2099-01-01T00:00:00Z");
    sandbox.program("sh").args(["-c", commit]).envs([date]).finish().expect(0);
    sandbox.git("checkout -qb work");
    governed(&sandbox, "r1", "echo 1 >>a");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
    on_the_base(&sandbox, "echo 2 >>a");
    on_the_base(&sandbox, "echo ahead >a");
    only_uncovered(&sandbox, RANGE, "a: run r1 started before the base last changed it");
}

#[test]
fn a_clone_without_trees_is_told_how_to_get_them() {
    let team = Team::new();
    let author = team.author();
    author.git(&format!("-C '{}' config uploadpack.allowFilter true", team.remote));
    author.git("checkout -qb work");
    governed(&author, "r1", "echo 1 >>a");
    author.git("push -q origin work");
    author.modelgov("push").expect(0);
    let (reviewer, range) = (team.reviewer("--filter=tree:0 -b work"), "origin/main..HEAD");
    reviewer.modelgov("fetch").expect(0);
    let remedy = "fetch --refetch --filter=blob:none";
    reviewer.modelgov(&format!("verify --trust {KEYS} --range {range}")).expect(30).says([remedy]);
    reviewer.git(remedy);
    assert_eq!(uncovered(&reviewer, range), NONE);
}

#[test]
fn an_old_receipt_does_not_serve_again_after_a_revert() {
    let sandbox = team::branch();
    governed(&sandbox, "old", "echo 1 >>a");
    sandbox.git("checkout -q main");
    sandbox.git("merge -q --squash work");
    sandbox.git("commit -qm squashed");
    sandbox.git("revert --no-edit HEAD");
    // A commit with an old date must not hide the ones behind it.
    let backdate =
        "git -c user.name=t -c user.email=t@example.invalid commit -qm old --allow-empty";
    let date = ("GIT_COMMITTER_DATE", "2001-01-01T00:00:00Z");
    sandbox.program("sh").args(["-c", backdate]).envs([date]).finish().expect(0);
    let stale = "a: run old started before the base last changed it";
    only_uncovered(&sandbox, RANGE, stale);
    sandbox.git("checkout -qB work main");
    by_hand(&sandbox, "echo 1 >>a");
    only_uncovered(&sandbox, RANGE, stale);

    sandbox.git("reset -q --hard main");
    governed(&sandbox, "new", "echo 1 >>a");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
}

#[test]
fn a_merge_from_the_base_is_no_change_but_an_edit_in_the_merge_is() {
    let sandbox = team::branch();
    governed(&sandbox, "r1", "echo 1 >>a");
    on_the_base(&sandbox, "echo base >>b");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
    sandbox.git("merge -q --no-edit main");
    governed(&sandbox, "r2", "echo 2 >>b");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);

    on_the_base(&sandbox, "echo base >d");
    sandbox.git("merge -q --no-commit main");
    by_hand(&sandbox, "echo 'in the merge' >>c");
    only_uncovered(&sandbox, RANGE, "c: no run made this change");
}

#[test]
fn runs_in_two_directories_each_cover_their_own() {
    let sandbox = team::repository();
    for directory in ["x", "y"] {
        sandbox.write(format!("{directory}/modelgov.yaml"), sandbox.read("modelgov.yaml"));
    }
    sandbox.commit();
    sandbox.git("checkout -qb work");
    run_with(&sandbox, "--workdir x --run-id x", "echo 1 >own; echo 1 >../y/beside", &[]).expect(0);
    run_with(&sandbox, "--workdir y --run-id y", "echo 1 >own", &[]).expect(0);
    sandbox.commit();
    assert_eq!(uncovered(&sandbox, RANGE), ["y/beside: no run made this change"]);
}

#[test]
fn a_change_inside_a_submodule_is_covered_file_by_file() {
    let (library, sandbox) = (team::repository(), team::repository());
    sandbox.git(&format!("-c protocol.file.allow=always submodule add -q '{}' lib", library.work));
    sandbox.commit();
    sandbox.git("checkout -qb work");
    run_with(&sandbox, "--run-id r1", "echo 1 >>lib/a", &[]).expect(0);
    sandbox.git("-C lib commit -qam fix");
    sandbox.commit();
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
    sandbox.write("lib/b", "by hand");
    sandbox.git("-C lib commit -qam more");
    sandbox.commit();
    only_uncovered(&sandbox, RANGE, "lib/b: no run made this change");

    sandbox.git("clone -q . ../bare-of-it");
    let line = "verify --workdir ../bare-of-it --range origin/main..origin/work";
    sandbox.modelgov(line).expect(13).says(["lib: ", "git submodule update --init"]);
}

#[test]
fn a_shallow_clone_is_told_what_to_fetch_and_then_verifies() {
    let team = Team::new();
    let author = team.author();
    author.git("checkout -qb work");
    governed(&author, "r1", "echo 1 >>a");
    on_the_base(&author, "echo base >>b");
    author.git("push -q origin main work");
    author.modelgov("push").expect(0);
    let line = format!("verify --trust {KEYS} --range origin/main..origin/work");
    let refused_then_verified = |options, missing| {
        let shallow = team.reviewer(&format!("{options} --no-single-branch"));
        shallow.modelgov("fetch").expect(0);
        shallow.modelgov(&line).expect(30).says([missing, "git fetch --unshallow"]);
        shallow.git("fetch -q --unshallow");
        shallow.modelgov(&line).expect(0);
    };
    refused_then_verified("--depth 1", "where the two ends");
    on_the_base(&author, "echo more >>b");
    author.git("rebase -q main");
    author.git("push -qf origin main work");
    refused_then_verified("--depth 2", "since the runs began");
}

#[test]
fn an_untracked_file_of_the_users_is_not_the_runs_even_if_the_agent_adds_it() {
    let sandbox = team::branch();
    sandbox.write("left-alone", "mine");
    sandbox.write("added", "mine");
    run_with(&sandbox, "--run-id r1", "echo 1 >>a; git add added", &[]).expect(0);
    sandbox.git("commit -qam work");
    only_uncovered(&sandbox, RANGE, "added: no run made this change");
    sandbox.modelgov(&format!("verify --range {RANGE}")).says(["could also see"]);
}

#[test]
fn a_large_change_and_a_sha_256_repository_verify() {
    let sandbox = team::repository();
    std::fs::remove_dir_all(sandbox.work.join(".git")).unwrap();
    sandbox.git("init -qb main --object-format=sha256");
    sandbox.git("add -A");
    sandbox.git("commit -qm base");
    sandbox.git("checkout -qb work");
    run_with(&sandbox, "--run-id r1", "for n in $(seq 120); do echo $n >f$n; done", &[]).expect(0);
    sandbox.git("add -A");
    sandbox.git("commit -qm work");
    assert_eq!(uncovered(&sandbox, RANGE), NONE);
    sandbox.git("clean -qfdx");
    sandbox.modelgov(&format!("verify --range {RANGE}")).expect(13).says(["and 20 more files"]);
}

#[test]
fn a_range_that_cannot_be_read_is_an_error_and_an_empty_one_says_so() {
    let sandbox = team::branch();
    sandbox.modelgov("verify --range main..").expect(0).says(["no file has changed"]);
    for (range, why) in [
        ("main", "BASE..HEAD"),
        ("..", "BASE..HEAD"),
        ("none..work", "`none`"),
        ("--all..work", "`--all`"),
    ] {
        sandbox.modelgov(&format!("verify --range={range}")).expect(30).says([why]);
    }
    sandbox.git("checkout -q --orphan other");
    sandbox.git("commit -qm unrelated");
    sandbox.modelgov("verify --range main..other").expect(30).says(["no commit in common"]);
    sandbox.modelgov("verify --range main..work --commit HEAD").expect(2);
    sandbox.modelgov("verify --allow-uncovered").expect(2);
    sandbox
        .modelgov("verify --range main..work --workdir ..")
        .expect(30)
        .says(["not in a git repository"]);
}

/// `format-1` is a run of the first release. It added a line to `a` and halted; `b` was edited by
/// hand; and it was resumed, and added another line to `a`.
#[test]
fn a_format_1_run_serves_where_its_trees_are() {
    let sandbox = Sandbox::new();
    let long_ago = "GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git -c user.name=t -c user.email=t@example.invalid";
    let start =
        format!("echo a >a; echo b >b; git init -qb main; git add a b; {long_ago} commit -qm base");
    sandbox.program("sh").args(["-ec", &start]).finish().expect(0);
    sandbox.git("checkout -qb work");
    for edit in ["echo 1 >>a", "echo 'by hand' >>b", "echo 2 >>a"] {
        by_hand(&sandbox, edit);
    }
    sandbox.write(KEYS, key().public().to_pem());
    let range = format!("{RANGE} '{PROJECT}/tests/audit/projects/team/format-1'");
    assert_eq!(uncovered(&sandbox, &range), ["b: no run made this change"]);

    sandbox.git("reset -q --soft main");
    sandbox.git("commit -qm squashed");
    sandbox.git("reflog expire --expire=now --all");
    sandbox.git("prune");
    assert_eq!(uncovered(&sandbox, &range).len(), 2);
}
