//! The program keeps its input, its output, its exit code and its upstream.

use std::{fs::File, os::unix::process::ExitStatusExt};

use crate::{
    desk::{Desk, SONNET, provider},
    support::Finish,
};

#[test]
fn stdin_stdout_and_the_exit_code_are_the_programs() {
    let desk = Desk::new();
    let input = File::open(desk.sandbox.write("input", "typed\n")).unwrap();
    let output = desk.exec_command("", "cat; exit 42").stdin(input).finish().expect(42);
    assert_eq!(output.stdout, "typed\n");
    desk.sandbox.modelgov("report").says(["The program exited with 42"]);
    assert_eq!(desk.exec_command("", "kill -KILL $$").output().unwrap().status.signal(), Some(9));
}

#[test]
fn flags_after_the_programs_name_are_its_own() {
    let output = Desk::new().command("exec echo --json --model x").finish().expect(0);
    assert_eq!(output.stdout, "--json --model x\n");
}

#[test]
fn bad_flags_are_refused_before_the_program_starts() {
    let desk = Desk::new();
    for (flags, code, words) in [
        ("--json", 2, "report --json"),
        ("--helper haiku", 30, "add --model"),
        ("--model ''", 30, "no model's name"),
        ("--model a,b", 30, "repeat the flag"),
        ("--model auto", 30, "leaves the choice"),
        ("--effort 'very high'", 30, "one word"),
        ("--upstream acme=https://a.test", 30, "anthropic"),
        ("--upstream openai=https://me:secret@a.test", 30, "password"),
        ("--budget-usd lots", 2, "--budget-usd"),
    ] {
        let output = desk.exec(flags, "echo started").expect(code).says([words]);
        assert!(output.stdout.is_empty() && !output.stderr.contains("secret"), "{output:?}");
    }
    desk.command("exec -- absent").finish().expect(127).says(["not a program on PATH"]);
    desk.sandbox.script("moved", "");
    desk.sandbox.write("moved", "#!/absent/python\n");
    desk.command("exec -- ./moved").finish().expect(126).says(["could not start", "`#!`"]);
}

#[test]
fn the_upstream_is_the_programs_own_unless_one_is_given() {
    let (desk, other, ask) = (Desk::new(), provider(), format!("ask {SONNET}"));
    desk.exec(&format!("--upstream anthropic={}", other.url()), &ask).expect(0);
    let mut preferred = desk.exec_command("", &ask);
    preferred.env("ANTHROPIC_API_BASE", other.url());
    preferred.finish().expect(30).says(["name different base URLs"]);
    preferred.env_remove("ANTHROPIC_BASE_URL").finish().expect(0);
    assert_eq!((desk.requests_sent(), other.requests().len()), (0, 2));
}

#[test]
fn every_clients_variable_leads_to_the_witness() {
    let desk = Desk::new();
    let mut command = desk.command("exec -- env");
    let names = ["OPENAI_API_BASE", "ANTHROPIC_API_URL", "COPILOT_PROVIDER_BASE_URL"];
    command.envs(names.map(|name| (name, desk.provider.url()))).env("MODELGOV_MODEL", "stale");
    let environment = command.finish().expect(0).stdout;
    assert!(!environment.contains(&desk.provider.url()) && !environment.contains("stale"));
    let ends =
        |name: &str, end| environment.lines().any(|it| it.starts_with(name) && it.ends_with(end));
    assert!(
        ends("GEMINI_API_BASE", "/gemini/v1beta") && ends(names[2], "/openai"),
        "{environment}"
    );
}
