//! What other people's programs make of modelgov's receipts, keys and Markdown.

use crate::{
    project::{self, RUN},
    samples,
    scribe::signer,
    support::{Finish, Output, Sandbox},
};

/// Runs a script in the workdir, with the tools that CI installs on its PATH.
fn shell(sandbox: &Sandbox, script: &str) -> Output {
    sandbox
        .program("sh")
        .env("PATH", std::env::var_os("PATH").unwrap())
        .args(["-c", script])
        .finish()
}

/// The shell block of docs/verifying.md that runs `program`.
fn recipe(program: &str) -> String {
    let blocks = crate::support::markdown::blocks("docs/verifying.md", "sh");
    blocks.into_iter().find(|block| block.contains(program)).unwrap()
}

fn accepts_only_the_real_receipt(program: &str) {
    let sandbox = project::clean_run();
    let check = || shell(&sandbox, &format!("cd {RUN}\n{}", recipe(program)));
    let (key, ledger) = (format!("{RUN}/key.pub.pem"), format!("{RUN}/ledger.jsonl"));
    sandbox.write(&key, sandbox.modelgov("key new --key ../other.pem").expect(0).stdout);
    assert_ne!(check().code, 0, "another key passes");
    sandbox.write(&key, sandbox.modelgov("key show").expect(0).stdout);
    check().expect(0);
    sandbox.write(&ledger, sandbox.read(&ledger).replace("250000", "150000"));
    assert_ne!(check().code, 0, "an edited ledger passes");
}

#[test]
#[ignore = "needs OpenSSL 3 and jq; .ci/run runs it"]
fn openssl_checks_a_real_receipt_as_the_manual_says() {
    accepts_only_the_real_receipt("openssl pkeyutl");
}

#[test]
#[ignore = "needs cosign; .ci/run runs it"]
fn cosign_checks_a_real_receipt_as_the_manual_says() {
    accepts_only_the_real_receipt("cosign verify-blob-attestation");
}

#[test]
#[ignore = "needs OpenSSL 3 and ssh-keygen; .ci/run runs it"]
fn keys_pass_between_modelgov_openssl_and_openssh() {
    let sandbox = Sandbox::new();
    let public = sandbox.modelgov("key new --key ours.pem").expect(0).stdout;
    assert_eq!(shell(&sandbox, "openssl pkey -in ours.pem -pubout").expect(0).stdout, public);

    let made = shell(
        &sandbox,
        "openssl genpkey -algorithm ed25519 | tee theirs.pem | openssl pkey -pubout",
    );
    assert_eq!(sandbox.modelgov("key show --key theirs.pem").stdout, made.expect(0).stdout);

    let listed = shell(&sandbox, "ssh-keygen -q -t ed25519 -N '' -f id && ssh-keygen -l -f id.pub");
    let fingerprint = listed.expect(0).stdout.split(' ').nth(1).unwrap().to_owned();
    sandbox.modelgov("run --key id --exec true --check true").expect(0);
    sandbox.modelgov("verify --trust id.pub").expect(0).says([&fingerprint]);

    shell(&sandbox, "ssh-keygen -q -t ed25519 -N passphrase -f locked").expect(0);
    sandbox.modelgov("key show --key locked").expect(30).says(["passphrase"]);
}

#[test]
#[ignore = "needs cmark-gfm; .ci/run runs it"]
fn githubs_markdown_parser_finds_no_markup_in_a_name() {
    let sandbox = signer();
    samples::hostile().publish_at(&sandbox.work.join("run"));
    sandbox.write("report.md", sandbox.modelgov("report run --format markdown").expect(0).stdout);
    let render = "cmark-gfm --unsafe -e table -e autolink -e strikethrough report.md";
    let html = shell(&sandbox, render)
        .expect(0)
        .says(["&lt;script&gt;alert(1)&lt;/script&gt; | *x*"])
        .stdout;
    let ours = "h3 p code strong table thead tbody tr th td ul li";
    for tag in html.split('<').skip(1) {
        let name = tag.trim_start_matches('/').split([' ', '>']).next().unwrap();
        assert!(ours.split(' ').any(|known| known == name), "<{name}> in {html}");
        assert!(
            name == "code" && !tag.starts_with('/') || !tag.contains('@'),
            "a mention in {html}"
        );
    }
}
