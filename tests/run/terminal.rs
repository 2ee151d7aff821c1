//! What a person sees: on a terminal, in a pipe, and in the demo.

use std::{fs::File, io::Read};

use rustix::pty::{self, OpenptFlags};

use crate::support::{BINARY, Finish, Sandbox};

/// All that `modelgov run` writes to a terminal.
fn on_a_terminal(sandbox: &Sandbox, variables: &[(&str, &str)]) -> String {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, []).unwrap().into_string().unwrap();
    let open = || File::options().write(true).open(&name).unwrap();
    let mut run = sandbox.command("run");
    run.env("TERM", "xterm").envs(variables.iter().copied()).stdout(open()).stderr(open());
    let mut child = run.spawn().unwrap();
    drop(run);
    let mut shown = Vec::new();
    // Linux ends a terminal with an error, and macOS with end of file.
    _ = File::from(screen).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

#[test]
fn a_terminal_gets_a_live_line_and_colour_and_a_pipe_gets_neither() {
    let sandbox = Sandbox::new();
    sandbox.write("modelgov.yaml", "steps: [{id: slow, command: sleep 1}]");
    let shown = on_a_terminal(&sandbox, &[]);
    assert!(shown.contains("\r\x1b[K  slow  ") && shown.contains("\x1b[32m"), "{shown:?}");
    sandbox.write("modelgov.yaml", "steps: [{id: slow, command: sleep 0.3}]");
    assert!(!on_a_terminal(&sandbox, &[("NO_COLOR", "1")]).contains("\x1b[32m"));
    let piped = sandbox.modelgov("run").expect(0).says(["slow: passed"]);
    assert!(!(piped.stdout + &piped.stderr).contains(['\x1b', '\r']));
}

#[test]
fn a_closed_pipe_ends_quietly_and_the_run_is_still_signed() {
    let sandbox = Sandbox::new();
    for line in ["run --check true", "report", "verify", "runs", "demo", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(line).stdout(writer).finish().expect(0);
        assert!(!output.stderr.contains("pipe"), "{line}: {}", output.stderr);
    }
}

#[test]
fn the_demo_needs_only_the_binary_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut demo = sandbox.program(BINARY);
    demo.arg("demo").env("PATH", "").env("TMPDIR", &sandbox.work);
    demo.finish().expect(0).says([
        "The run succeeded",
        "the adapter reported `sparrow-1`",
        "the witness refused a request for `sparrow-1`",
        "The provider was asked for: wren-2.",
        "(exit 13)",
    ]);
    for directory in [&sandbox.work, &sandbox.home] {
        assert_eq!(directory.read_dir().unwrap().count(), 0);
    }
    let played = sandbox.modelgov("demo --json").expect(0).json();
    let exits: Vec<_> =
        played["commands"].as_array().unwrap().iter().map(|one| &one["exit"]).collect();
    assert_eq!(exits, [0, 0, 19, 19, 0, 13]);
}
