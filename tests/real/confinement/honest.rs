//! An honest run finishes.

use std::fs;

use super::scene::{Scene, User, as_each_user, command, prompt};
use crate::{
    rig::offline,
    support::{Finish, terminal::Terminal, wait_until},
};

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn ordinary_work_goes_on() {
    const WORK: &str = r#"set -e
        git clean -fdxq -e modelgov.yaml; echo new >new; git add new
        git -c user.name=a -c user.email=a@example.invalid commit -qm new
        made=$(/bin/mktemp); rm "$made"
        /usr/bin/unshare -rmpf sh -c '/bin/mount -t tmpfs none /tmp'
        echo done >seen"#;
    as_each_user(|user| {
        for level in ["basic", "full"] {
            let scene = Scene::new(user);
            let output = scene.agent("write", WORK).run(level).expect(0);
            assert_eq!(scene.seen(), "done\n", "{user:?} under {level}: {output:#?}");
            scene.start("verify", false).finish().expect(0);
        }
        // No mount lies between two places that had none between them.
        let scene = Scene::new(user);
        let links = r#"touch ../made; ln ../made "$HOME/.local/made" && ln ../made made"#;
        scene.steps(&[&command("link", links)]).run("basic").expect(0);
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn the_workdir_may_hold_a_tools_records_the_state_the_key_and_the_binary() {
    as_each_user(|user| {
        for (level, state) in [("basic", "state"), ("full", "state"), ("basic", ".")] {
            let mut scene = Scene::new(user);
            fs::rename(&scene.binary, scene.work.join("out/modelgov")).unwrap();
            scene.binary = scene.work.join("out/modelgov");
            scene.write("key.pem", scene.read(&scene.key));
            let records = r#"cat key.pem >"$CLAUDE_CONFIG_DIR/session""#;
            scene.steps(&[
                &prompt("reader", "read-only", records),
                &command("writer", "echo done >seen && git add -A"),
            ]);
            let line = format!("run --isolation {level} --key key.pem --state-dir {state}");
            let mut run = scene.start(&line, false);
            run.env("CLAUDE_CONFIG_DIR", "out/.claude");
            run.finish().expect(0);
            assert_eq!((&*scene.seen(), &*scene.read("out/.claude/session")), ("done\n", ""));
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_children_have_a_temporary_directory_of_their_own_and_what_write_names() {
    as_each_user(|user| {
        let scene = Scene::new(user);
        let theirs = tempfile::NamedTempFile::new_in("/tmp").unwrap();
        let theirs = theirs.path().display();
        let steps = [
            command("make", &format!("[ ! -e {theirs} ] && echo done >{theirs}")),
            command("use", &format!("cp {theirs} ~/.cache/seen")),
        ];
        let isolation = "{ level: full, write: ['~/.cache'] }";
        scene.write(
            "modelgov.yaml",
            format!("isolation: {isolation}\nsteps: [{}]", steps.join(",")),
        );
        scene.run("full").expect(0);
        assert_eq!(scene.read("../home/.cache/seen"), "done\n");
        assert_eq!(scene.read(theirs.to_string()), "");
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn someone_elses_edit_during_a_read_only_step_is_no_halt() {
    as_each_user(|user| {
        for (level, code) in [("none", 13), ("basic", 0)] {
            let scene = Scene::new(user);
            scene.agent("read-only", "touch ../begun; until [ -e theirs ]; do sleep 0.01; done");
            let mut run = scene.start(&format!("run --isolation {level}"), false).spawn().unwrap();
            wait_until("the step has begun", || scene.exists("../begun"));
            scene.write("theirs", "");
            assert_eq!(run.wait().unwrap().code(), Some(code));
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_failure_that_isolation_explains_names_the_way_out() {
    as_each_user(|user| {
        let scene = Scene::new(user);
        let said = "sudo: /usr/bin/sudo must be owned by uid 0 and have the setuid bit set";
        scene.script("../bin/sudo", &format!("echo '{said}' >&2; exit 1"));
        for flags in ["--exec sudo --check false", "--exec true --check sudo --max-iterations 1"] {
            let output = scene.start(&format!("run {flags}"), false).finish();
            assert!(output.stdout.contains("`isolation: none`"), "{output:#?}");
            let output = scene.start(&format!("run {flags} --isolation none"), false).finish();
            assert!(!output.says([said]).stdout.contains("`isolation: none`"));
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn where_namespaces_are_refused_only_a_required_level_stops_the_run() {
    offline(|| {
        let scene = Scene::new(User::Root);
        scene.steps(&[&command("work", "echo done >seen")]);
        let refused = |flags: &str| {
            // The limit is that of the test's own namespace.
            let script =
                format!("echo 0 >/proc/sys/user/max_user_namespaces && modelgov run {flags}");
            scene
                .program("/usr/bin/unshare")
                .args(["--map-root-user", "sh", "-c", &script])
                .finish()
        };
        refused("--isolation basic").expect(30).says(["user.max_user_namespaces"]);
        assert_eq!(scene.seen(), "");
        refused("").expect(0).says(["no isolation"]);
        assert_eq!(scene.seen(), "done\n");
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn an_isolated_program_keeps_its_terminal_and_job_control() {
    const PROGRAM: &str = r#"trap 'echo caught' INT; [ -t 0 ] && echo listening >/dev/tty
        while read -r line; [ "$line" != quit ]; do echo "heard $line"; done; exit 7"#;
    offline(|| {
        for level in ["basic", "full"] {
            let scene = Scene::new(User::Root);
            scene.script("../bin/program", PROGRAM);
            let mut bash = scene.program("bash");
            bash.args(["--norc", "--noediting", "-i"]).env("PS1", "[status $?] ");
            let mut terminal = Terminal::start(bash);
            let line = format!("modelgov exec --isolation {level} -- program\n");
            terminal.wait_for("[status 0]").type_(&line).wait_for("listening");
            terminal.type_("\x03\n").wait_for("caught").type_("\x1a").wait_for("Stopped");
            terminal.type_("fg\nagain\n").wait_for("heard again");
            terminal.type_("quit\n").wait_for("[status 7]");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_what_the_configuration_names_is_read_only_and_the_rest_is_not() {
    const FILES: &str = "absolute/x global/x missing/deep/x included/x shared.config other/x top";
    as_each_user(|user| {
        for (level, written) in [("basic", FILES), ("full", "other/x top")] {
            let scene = Scene::new(user);
            for directory in ["absolute", "global", "included", "other"] {
                scene.write(format!("{directory}/README"), "");
            }
            scene.git(&format!("config core.hooksPath '{}/absolute'", scene.work));
            for setting in ["core.hooksPath .", "core.hooksPath missing/deep", "x.path ../other"] {
                scene.git(&format!("config --add {setting}"));
            }
            scene.git("config include.path ../shared.config");
            scene.write("shared.config", "[core]\nhookspath = included # ours\n");
            scene.write("../home/.config/git/config", "[core] hooksPath = \"global\"\n");
            let script = format!(
                "mkdir -p missing/deep; for f in {FILES}; do echo >>$f && echo $f; done >seen; true"
            );
            scene.steps(&[&command("write", &script)]).run(level).expect(0);
            assert_eq!(Vec::from_iter(scene.seen().lines()).join(" "), written, "{user:?}");
        }
    });
}
