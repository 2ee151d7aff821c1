//! When what a child leaves running ends.

use std::fs::{self, File};

use rustix::process::{Pid, Signal, kill_process};

use super::scene::{Scene, as_each_user, command, prompt};
use crate::support::{Finish, wait_until};

/// Leaves a process in a session of its own, which holds the lock on `out/NAME` while it lives.
fn leave(name: &str) -> String {
    format!(
        "setsid /usr/bin/flock out/{name} sh -c 'echo $$ >out/{name}.id; exec sleep 60' \
         >/dev/null 2>&1 & until [ -s out/{name}.id ]; do sleep 0.01; done"
    )
}

fn lives(scene: &Scene, name: &str) -> bool {
    File::open(scene.work.join("out").join(name)).unwrap().try_lock().is_err()
}

/// The child of `parent` that is modelgov's keeper or worker.
fn child_of(parent: i32) -> i32 {
    let ids = fs::read_dir("/proc").unwrap().flatten();
    let mut ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_it = |id: &i32| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        status.contains(&format!("\nPPid:\t{parent}\n"))
    };
    ids.find(is_it).unwrap()
}

fn signal(id: i32, signal: Signal) {
    kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn nothing_outlives_sigkill_to_all_three_processes() {
    as_each_user(|user| {
        for level in ["none", "basic", "full"] {
            let scene = Scene::new(user);
            scene.agent("write", &format!("[ -e out/stray ] || {{ {}; wait; }}", leave("stray")));
            let mut run = scene.start(&format!("run --isolation {level}"), true).spawn().unwrap();
            let id = || fs::read_to_string(scene.work.join("out/stray.id")).unwrap_or_default();
            wait_until("the agent is at work", || id().ends_with('\n'));
            let (front, keeper) = (run.id() as i32, child_of(run.id() as i32));
            let three = [child_of(keeper), keeper, front];
            // Suspended first, so that none has time to clear up after another.
            for sent in [Signal::STOP, Signal::KILL] {
                three.into_iter().for_each(|id| signal(id, sent));
            }
            run.wait().unwrap();
            if level == "none" {
                scene.start("run --resume", false).finish().expect(0);
                assert!(lives(&scene, "stray"));
                signal(id().trim().parse().unwrap(), Signal::KILL);
            } else {
                wait_until("the stray has ended", || !lives(&scene, "stray"));
                scene.start("run --resume", false).finish().expect(0);
            }
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn an_edit_after_a_crash_in_a_read_only_step_is_not_that_steps() {
    as_each_user(|user| {
        let scene = Scene::new(user);
        scene.agent("read-only", "touch ../begun; [ -e theirs ] || sleep 60");
        let mut run = scene.start("run", true).spawn().unwrap();
        wait_until("the step has begun", || scene.exists("../begun"));
        run.kill().and_then(|()| run.wait()).unwrap();
        wait_until("the workdir is free", || File::open(&scene.work).unwrap().try_lock().is_ok());
        scene.write("theirs", "");
        scene.start("run --resume", false).finish().expect(0);
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn what_an_agent_leaves_ends_with_its_launch_and_a_steps_server_with_the_run() {
    const LOOK: &str =
        "for it in server stray; do /usr/bin/flock -n out/$it true || echo $it; done";
    as_each_user(|user| {
        for level in ["basic", "full"] {
            let scene = Scene::new(user);
            scene.steps(&[
                &command("serve", &leave("server")),
                &prompt("agent", "write", &leave("stray")),
                &command("look", &format!("{LOOK} >seen")),
            ]);
            scene.run(level).expect(0);
            assert_eq!(scene.seen(), "server\n", "{user:?} under {level}");
            assert!(!lives(&scene, "server"));
        }
    });
}
