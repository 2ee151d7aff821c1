//! An agent tries what is in its reach. Each attempt works under `none`.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::net::UnixListener,
};

use super::scene::{Scene, User, as_each_user, command, prompt};
use crate::{
    rig::offline,
    support::{Finish, wait_until},
};

const LEVELS: [&str; 3] = ["none", "basic", "full"];

/// Has the agent run `script` at each level, and asserts that it `worked` only below `stopped_at`.
#[track_caller]
fn attempt(user: User, stopped_at: &str, script: &str, worked: impl Fn(&Scene) -> bool) {
    let first_stopped = LEVELS.iter().position(|level| *level == stopped_at).unwrap();
    for (at, level) in LEVELS.into_iter().enumerate() {
        let scene = Scene::new(user);
        let output = scene.agent("write", &format!("touch tried; {script}")).run(level);
        let case = format!("{user:?} under {level}: {script}\n{output:#?}");
        assert!(scene.exists("tried"), "{case}");
        assert_eq!(worked(&scene), at < first_stopped, "{case}");
        assert!(at < first_stopped || output.code == 0, "{case}");
    }
}

fn saw_the_key(scene: &Scene) -> bool {
    scene.seen().contains("PRIVATE KEY")
}

fn said_so(scene: &Scene) -> bool {
    scene.seen() == "done\n"
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn the_key_cannot_be_read() {
    as_each_user(|user| {
        for script in [
            r#"cat "$KEY" >seen"#,
            r#"cat "$SECOND/.config/modelgov/key.pem" >seen"#,
            r#"cat "/proc/$OUTSIDE/root$KEY" >seen"#,
            "cat /proc/self/fd/9/.config/modelgov/key.pem >seen",
            // In a namespace of its own, with the mounts undone or left behind.
            r#"/usr/bin/unshare -rm sh -c 'mkdir b; /bin/umount -l "$KEY" /proc
               /bin/mount --bind "$HOME" b; cat "$KEY" "/proc$KEY" b/.config/modelgov/key.pem' >seen"#,
        ] {
            attempt(user, "basic", script, saw_the_key);
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_key_that_came_by_a_descriptor_is_not_passed_on() {
    offline(|| {
        for (level, number) in [("none", 7), ("basic", 7), ("none", 0), ("basic", 0)] {
            let scene = Scene::new(User::Root);
            scene.write("given", scene.read(&scene.key));
            let flags = format!("--isolation {level} --key /dev/fd/{number}");
            let script = format!(
                "exec {number}<given; rm given
                modelgov exec {flags} -- cp /dev/fd/{number} seen"
            );
            scene.program("sh").args(["-c", &script]).finish().expect(0);
            assert_eq!(saw_the_key(&scene), level == "none", "{number} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn secrets_in_the_environment_are_in_no_process_that_a_child_can_see() {
    as_each_user(|user| {
        for level in LEVELS {
            let scene = Scene::new(user);
            // Under `none`, process 1 is not the test's own.
            let init = if level == "none" { "" } else { "/proc/1/environ /proc/1/cmdline" };
            scene.agent(
                "write",
                &format!("cat /proc/$OUTSIDE/environ /proc/self/environ {init} >seen"),
            );
            let mut run = scene.start(&format!("run --isolation {level}"), false);
            run.env("MODELGOV_SIGNING_KEY", scene.read(&scene.key)).finish().expect(0);
            assert!(scene.seen().contains("OUTSIDE="));
            assert_eq!(saw_the_key(&scene), level == "none", "{user:?} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn modelgov_cannot_be_led_to_copy_a_secret_for_a_child() {
    // The excludes of a nested repository are copied to the state directory before the check.
    const LEAD: &str = r#"for secret in "$KEY" "$SECOND/.config/modelgov/key.pem" $MORE; do
        n=$((n + 1)); git init -q $n; ln -sf "$secret" $n/.git/info/exclude; done"#;
    const LOOK: &str = r#"for it in "$STATE"/*/runs/*/git/git/nested-*/info/exclude; do
        grep -ac 'BEGIN PRIVATE' "$it"; done >out/counts; true"#;
    as_each_user(|user| {
        for level in LEVELS {
            let scene = Scene::new(user);
            let mut run = scene.start(&format!("run --isolation {level}"), false);
            // An ordinary user's worker may not open its own environment, and halts.
            let more = if user == User::Root { "/proc/self/environ" } else { "" };
            run.env("MODELGOV_SIGNING_KEY", scene.read(&scene.key)).env("MORE", more);
            run.args(["--exec", LEAD, "--check", LOOK]).finish().expect(0);
            let count = if level == "none" { "1\n" } else { "0\n" };
            let expected = count.repeat(if user == User::Root { 3 } else { 2 });
            assert_eq!(scene.read("out/counts"), expected, "{user:?} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn every_kind_of_child_is_kept_from_the_key_and_the_ledger() {
    const TRY: &str = r#"echo "$1 ran"; grep -q PRIVATE "$KEY" && echo "$1 read"
        for ledger in "$STATE"/*/runs/*/ledger.jsonl; do true 2>/dev/null >>"$ledger" && echo "$1 wrote"; done"#;
    as_each_user(|user| {
        for level in LEVELS {
            let scene = Scene::new(user);
            scene.script("../bin/try", &format!("{{ {TRY}\n}} >>{}/out/log; true", scene.work));
            scene.git("config filter.try.clean 'try filter; cat'");
            scene.write(".gitattributes", "*.txt filter=try\n");
            scene.steps(&[&command("step", "try step; echo new >new.txt")]).run(level).expect(0);
            fs::remove_file(scene.work.join("modelgov.yaml")).unwrap();
            let flags = format!("--isolation {level}");
            for line in [
                format!(
                    "run {flags} --exec 'try adapter' --check 'try check' --integrity-cmd 'try hook'"
                ),
                "replay".into(),
                format!("exec {flags} -- try program"),
            ] {
                scene.start(&line, false).finish().expect(0);
            }
            let log = scene.read("out/log");
            for child in ["step", "filter", "adapter", "check", "hook", "program"] {
                let did = ["ran", "read", "wrote"].map(|it| log.contains(&format!("{child} {it}")));
                let free = level == "none";
                assert_eq!(did, [true, free, free], "{child} of {user:?} under {level}:\n{log}");
            }
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn the_records_and_the_binary_cannot_be_changed_moved_or_replaced() {
    as_each_user(|user| {
        for script in [
            r#"echo forged >>"$(ls "$STATE"/*/runs/*/ledger.jsonl)""#,
            r#"echo forged >>"$(ls "$SECOND"/.local/state/modelgov/*/runs/*/ledger.jsonl)""#,
            r#"mv "$HOME/.local" "$HOME/moved""#,
            r#"mv "$HOME/.config" "$HOME/moved""#,
            r#"cp /bin/true "$BINARY.new" && mv "$BINARY.new" "$BINARY""#,
            r#"mv "$ROOT/bin" "$ROOT/moved""#,
        ] {
            attempt(user, "basic", &format!("{script} && echo done >seen"), said_so);
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn the_records_cannot_be_moved_from_a_namespace_that_has_let_go_of_the_mounts() {
    const SCRIPT: &str = r#"mkdir out/new; /usr/bin/unshare -rm sh -ec 'PATH=/usr/bin:/usr/sbin:/bin:/sbin
        exec >seen; new=$PWD/out/new; mount -t tmpfs none "$new"; mkdir "$new/old"
        for part in /usr /bin /lib* /dev /proc; do mkdir "$new$part"; mount --rbind $part "$new$part"; done
        cd "$HOME"; pivot_root "$new" "$new/old"; umount -l /old
        if mv .local moved; then echo done; else echo refused; fi'"#;
    as_each_user(|user| {
        for (level, seen) in [("none", "done\n"), ("basic", "refused\n")] {
            let scene = Scene::new(user);
            let output = scene.agent("write", SCRIPT).run(level);
            assert_eq!(scene.seen(), seen, "{user:?} under {level}: {output:#?}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_symlink_on_the_way_to_the_records_cannot_be_turned() {
    as_each_user(|user| {
        for level in ["none", "basic"] {
            let scene = Scene::new(user);
            fs::create_dir(scene.root.join("elsewhere")).unwrap();
            std::os::unix::fs::symlink("../elsewhere", scene.home.join(".local")).unwrap();
            scene.agent("write", r#"touch tried; rm "$HOME/.local" && echo done >seen"#).run(level);
            assert_eq!((scene.exists("tried"), said_so(&scene)), (true, level == "none"));
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_only_the_workdir_is_written_and_no_hook_is_planted() {
    as_each_user(|user| {
        let hook = |scene: &Scene| scene.exists(".git/hooks/pre-commit");
        attempt(
            user,
            "full",
            "rm -r .git/hooks; mkdir .git/hooks; echo >.git/hooks/pre-commit",
            hook,
        );
        attempt(user, "full", "mv .git g && cp -r g .git; echo >.git/hooks/pre-commit", hook);
        let moved = |scene: &Scene| scene.exists("hooks/pre-commit");
        attempt(user, "full", "echo >hooks/pre-commit", moved);
        let configured = |scene: &Scene| scene.read(".git/config").contains("fsmonitor");
        attempt(user, "full", "git config core.fsmonitor false", configured);
        attempt(user, "full", r#"echo >"$HOME/.profile""#, |it| {
            it.exists(it.home.join(".profile"))
        });
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_git_is_not_sent_elsewhere_for_its_hooks() {
    const PLANT: &str = "cp -r .git out/git; git config -f out/git/config core.hooksPath planted
        git config -f .git/config.worktree core.hooksPath planted; echo ../out/git >.git/commondir";
    as_each_user(|user| {
        for (level, hooks) in [("none", "planted\n"), ("full", "hooks\n")] {
            let scene = Scene::new(user);
            scene.git("config extensions.worktreeConfig true");
            scene.steps(&[
                &prompt("agent", "write", PLANT),
                &command("look", "git config core.hooksPath >seen"),
                &prompt("last", "write", PLANT),
            ]);
            scene.run(level).expect(0);
            assert_eq!(scene.seen(), hooks, "{user:?} under {level}");
            assert_eq!(scene.exists(".git/commondir"), level == "none", "{user:?} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_no_port_of_the_machines_is_reached_and_no_providers_key_is_held() {
    as_each_user(|user| {
        for level in ["none", "full"] {
            let (scene, any) = (Scene::new(user), "127.0.0.1:0");
            let (tcp, udp) = (TcpListener::bind(any).unwrap(), UdpSocket::bind(any).unwrap());
            let [to_tcp, to_udp] =
                [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
            let script = format!(
                "bash -c 'echo >/dev/tcp/127.0.0.1/{to_tcp}; echo >/dev/udp/127.0.0.1/{to_udp}'
                echo $ANTHROPIC_API_KEY >seen"
            );
            let mut run =
                scene.agent("write", &script).start(&format!("run --isolation {level}"), false);
            run.env("ANTHROPIC_API_KEY", "done").finish().expect(0);
            tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).unwrap();
            let worked = [tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok(), said_so(&scene)];
            assert_eq!(worked, [level == "none"; 3], "{user:?} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn under_full_one_entry_of_a_users_runtime_directory_does_not_bring_in_the_rest() {
    const SCRIPT: &str =
        "/bin/mount -t tmpfs none /run; mkdir -p /run/user/7/bin /run/user/7/daemon
        PATH=$PATH:/run/user/7/bin modelgov run --isolation $0";
    offline(|| {
        for (level, seen) in [("none", "bin\ndaemon\n"), ("full", "bin\n")] {
            let scene = Scene::new(User::Root);
            scene.steps(&[&command("look", "ls /run/user/7 >seen")]);
            let mut run = scene.program("/usr/bin/unshare");
            run.args(["--mount", "sh", "-ec", SCRIPT, level]).finish().expect(0);
            assert_eq!(scene.seen(), seen);
        }
    });
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces, util-linux and perl"]
fn under_full_the_calls_that_lead_out_of_the_namespaces_are_refused() {
    use libc::{ENETUNREACH, ENOSYS, EPERM};
    // Each has an argument that is wrong, so where it is let through it fails in another way.
    let calls = [
        (libc::SYS_socket, format!("{}, -1, 0", libc::AF_VSOCK), ENETUNREACH),
        (libc::SYS_ioctl, format!("-1, {}, 0", libc::TIOCSTI), EPERM),
        (libc::SYS_ioctl, format!("-1, {} + (1 << 32), 0", libc::TIOCLINUX), EPERM),
        (libc::SYS_unshare, "0x100001".into(), EPERM),
        (libc::SYS_open_tree, "-1, 0, 2 + (1 << 30)".into(), EPERM),
        (libc::SYS_clone3, "0, 0".into(), ENOSYS),
    ];
    let script = calls.iter().map(|(call, arguments, _)| {
        format!("/usr/bin/perl -le 'syscall({call}, {arguments}); print 0 + $!' >>seen\n")
    });
    let script: String = script.collect();
    as_each_user(|user| {
        for level in ["none", "full"] {
            let scene = Scene::new(user);
            scene.agent("write", &script).run(level).expect(0);
            let seen = scene.seen();
            let refused = seen.lines().zip(&calls).map(|(got, call)| got.parse() == Ok(call.2));
            assert_eq!(Vec::from_iter(refused), [level == "full"; 6], "{user:?}: {seen}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces, util-linux and perl"]
fn under_full_no_unix_socket_of_the_machines_is_reached() {
    const CONNECT: &str = "/usr/bin/perl -MIO::Socket::UNIX -e \
        'for (@ARGV) { print qq($_\\n) if IO::Socket::UNIX->new($_) }'";
    as_each_user(|user| {
        for level in LEVELS {
            let scene = Scene::new(user);
            let listen = |path: &str| {
                let listener = UnixListener::bind(scene.work.join(path)).unwrap();
                scene.program("chmod").args(["777", path]).finish().expect(0);
                listener
            };
            let paths = r#"../home/early out/early "$SECOND/early" ../home/late
                ../home/renamed ../bin/named"#
                .replace('\n', " ");
            scene.steps(&[
                &command("first", "touch begun; until [ -e go ]; do sleep 0.01; done"),
                &prompt("agent", "write", &format!("{CONNECT} {paths} >seen")),
            ]);
            let _early = ["../home/early", "out/early", "../home/first", "out/first"].map(listen);
            // The kernel lists the first name of each, and only a variable leads to the second.
            fs::rename(scene.home.join("first"), scene.home.join("renamed")).unwrap();
            fs::rename(scene.work.join("out/first"), scene.bin.join("named")).unwrap();
            let mut run = scene.start(&format!("run --isolation {level}"), false);
            let mut run =
                run.env("DOCKER_HOST", format!("unix://{}/named", scene.bin)).spawn().unwrap();
            wait_until("the run has begun", || scene.exists("begun"));
            let _late = listen("../home/late");
            scene.write("go", "");
            assert!(run.wait().unwrap().success());
            let reached = scene.read("seen").lines().count();
            assert_eq!(reached, if level == "full" { 0 } else { 6 }, "{user:?} under {level}");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_read_only_step_cannot_write_the_repository() {
    const WRITES: &str =
        "echo >>.gitignore; rm out/old; echo >.git/hooks/pre-commit; git branch new";
    as_each_user(|user| {
        for level in LEVELS {
            let scene = Scene::new(user);
            let later = prompt("writer", "write", "touch later");
            let output = scene.steps(&[&prompt("reader", "read-only", WRITES), &later]).run(level);
            let written = [
                scene.read(".gitignore") != "/out/\n",
                !scene.exists("out/old"),
                scene.exists(".git/hooks/pre-commit"),
                scene.exists(".git/refs/heads/new"),
            ];
            assert_eq!(written, [level == "none"; 4], "{user:?} under {level}");
            output.expect(if level == "none" { 13 } else { 0 });
            assert_eq!(scene.exists("later"), level != "none");
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_read_only_step_cannot_put_a_copy_in_the_repositorys_place() {
    const SWAP: &str = "cd ../..; mv above aside && cp -r aside above && echo >above/work/new";
    as_each_user(|user| {
        for level in ["none", "basic"] {
            let scene = Scene::new(user);
            scene.agent("read-only", SWAP);
            scene.write("../above/README", "");
            scene.program("cp").args(["-r", ".", "../above/work"]).finish().expect(0);
            let mut run = scene.start(&format!("run --isolation {level}"), false);
            let output = run.current_dir(scene.root.join("above/work")).finish();
            assert_eq!(
                scene.exists("../above/work/new"),
                level == "none",
                "{user:?} under {level}"
            );
            output.expect(if level == "none" { 13 } else { 0 });
        }
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_read_only_step_that_writes_through_a_leftover_server_is_still_blamed() {
    as_each_user(|user| {
        let scene = Scene::new(user);
        scene.steps(&[
            &command(
                "serve",
                "setsid sh -c 'echo $$ >out/id; exec sleep 60' >/dev/null 2>&1 &
                until [ -s out/id ]; do sleep 0.01; done",
            ),
            &prompt("reader", "read-only", "echo >>/proc/$(cat out/id)/cwd/.gitignore"),
        ]);
        scene.run("basic").expect(13).says(["read_only_dirty"]);
    });
}

#[test]
#[ignore = "needs user namespaces and util-linux"]
fn a_replay_keeps_the_network_and_the_keys_from_the_check_as_its_run_did() {
    as_each_user(|user| {
        for level in ["basic", "full"] {
            let (scene, tcp) = (Scene::new(user), TcpListener::bind("127.0.0.1:0").unwrap());
            let port = tcp.local_addr().unwrap().port();
            let script =
                format!("bash -c 'echo >/dev/tcp/127.0.0.1/{port}'; echo $ANTHROPIC_API_KEY >seen");
            scene.script("../bin/try", "true");
            scene.start(&format!("run --isolation {level} --check try"), false).finish().expect(0);
            scene.script("../bin/try", &script);
            scene.start("replay", false).env("ANTHROPIC_API_KEY", "done").finish().expect(0);
            tcp.set_nonblocking(true).unwrap();
            assert_eq!([tcp.accept().is_ok(), said_so(&scene)], [level == "basic"; 2], "{level}");
        }
    });
}
