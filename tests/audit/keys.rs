//! Keys, as people make, save and mix them up.

use std::os::unix::fs::PermissionsExt;

use modelgov::receipt::SigningKey;

use crate::{
    scribe::{Scribe, TEST_KEY, TEST_KEY_ID, key},
    support::{Finish, Sandbox},
};

#[test]
fn a_new_key_is_private_and_is_never_replaced() {
    let sandbox = Sandbox::new();
    let public = sandbox.modelgov("key new").expect(0).stdout;
    let path = sandbox.home.join(".config/modelgov/key.pem");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.modelgov("key new").expect(30).says(["never replaced"]);
    assert_eq!(sandbox.modelgov("key show").expect(0).stdout, public);
}

#[test]
fn the_flag_comes_before_the_variable_and_the_variable_before_the_file() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("key new").expect(0);
    let flagged = sandbox.modelgov("key new --key other.pem --json").expect(0).json();
    let show =
        |line| sandbox.command(line).env("MODELGOV_SIGNING_KEY", TEST_KEY).finish().expect(0);
    assert_eq!(show("key show --json").json()["keyid"], TEST_KEY_ID);
    assert_eq!(show("key show --json --key other.pem").json()["keyid"], flagged["keyid"]);
}

#[test]
fn a_trusted_key_may_be_one_of_many_and_saved_by_powershell() {
    let sandbox = Sandbox::new();
    Scribe::short("r", "opus", Some("claude-opus-5")).publish(&sandbox);
    sandbox.write("other.pub", SigningKey::generate().unwrap().public().to_openssh());
    let text = format!("\u{feff}{}", key().public().to_pem().replace('\n', "\r\n"));
    sandbox.write("signer.pem", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.modelgov("verify --trust other.pub").expect(13).says([TEST_KEY_ID]);
    sandbox.modelgov("verify --trust other.pub --trust signer.pem").expect(0);
}

#[test]
fn with_trust_given_this_machines_own_key_is_not_trusted() {
    let sandbox = crate::scribe::signer();
    Scribe::short("r", "opus", Some("claude-opus-5")).publish(&sandbox);
    sandbox.write("other.pem", SigningKey::generate().unwrap().public().to_pem());
    sandbox.modelgov("verify --trust other.pem").expect(13);
}

#[test]
fn a_private_key_in_the_wrong_place_is_refused_and_not_echoed() {
    let sandbox = Sandbox::new();
    Scribe::short("r", "opus", Some("claude-opus-5")).publish(&sandbox);
    sandbox.write("private.pem", TEST_KEY);
    let body = TEST_KEY.lines().nth(1).unwrap();
    for output in [
        sandbox.modelgov("verify --trust private.pem"),
        sandbox.command("verify --trust").arg(TEST_KEY).finish(),
        sandbox.command("key show --key").arg(TEST_KEY).finish(),
        sandbox.command("key show").env("MODELGOV_SIGNING_KEY", body).finish(),
    ] {
        let output = output.expect(30);
        assert!(!output.stderr.contains(&body[20..40]), "{}", output.stderr);
    }
}

/// The recipe in docs/receipts.md. Root may read any process, so it hands the run to `nobody`.
#[cfg(target_os = "linux")]
#[test]
fn a_child_cannot_read_the_key_out_of_the_processes_that_run_it() {
    use std::os::unix::process::CommandExt;

    let sandbox = Sandbox::new();
    sandbox.program("cp").arg(crate::support::BINARY).arg(&sandbox.bin).finish().expect(0);
    sandbox.write(
        "look.sh",
        r#"pid=$$
        for _ in itself worker keeper front; do
            if (: </proc/$pid/environ) || (: </proc/$pid/mem); then echo open; else echo closed; fi
            pid=$(sed -n 's/^PPid:\t//p' /proc/$pid/status)
        done >seen
        env >variables"#,
    );
    let recipe = r#"export MODELGOV_SIGNING_KEY="$(cat)"; exec modelgov run"#;
    let manual = sandbox.read(format!("{}/docs/receipts.md", crate::support::PROJECT));
    assert!(manual.contains(recipe));
    let mut run = sandbox.program("sh");
    run.args(["-c", &format!("{recipe} --isolation none --exec '. ./look.sh' --check true")]);
    run.stdin(std::fs::File::open(sandbox.write("../key.pem", TEST_KEY)).unwrap());
    if rustix::process::geteuid().is_root() {
        sandbox.program("chmod").args(["a+rwx", "..", ".", "../home"]).finish().expect(0);
        run.uid(65534).gid(65534);
    }
    run.finish().expect(0);
    assert_eq!(sandbox.read("seen"), "open\nclosed\nclosed\nclosed\n");
    assert!(!sandbox.read("variables").contains("KEY"));
    sandbox.write("signer.pem", key().public().to_pem());
    sandbox.modelgov("verify --trust signer.pem").expect(0);
}
