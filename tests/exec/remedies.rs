//! `--identity` and `--price`, and each flag that a halt prints, tried as it is printed.

use crate::{
    desk::{COST, Desk, HAIKU, OPUS, SONNET},
    support::{Output, snapshot},
};

/// The `number`th suggestion of flags in `output`.
fn suggested(output: &Output, number: usize) -> String {
    let all = format!("{}{}", output.stdout, output.stderr);
    let flags = all.split('`').filter(|quoted| quoted.starts_with("--")).nth(number);
    flags.unwrap_or_else(|| panic!("no flag in:\n{all}")).into()
}

#[test]
fn the_flag_that_a_halt_prints_lets_the_same_program_finish() {
    let side_call = format!("ask {SONNET}; CLASS=auxiliary ask {OPUS}");
    let effort = format!(r#"MORE=',"output_config":{{"effort":"low"}}' ask {SONNET}"#);
    for (flags, script) in [
        ("", format!("ask prod-chat {SONNET}")),
        ("", format!("ask {SONNET} our-deployment")),
        ("", format!("ask {HAIKU} {SONNET}")),
        ("", format!(r#"ask "it's\$odd" {SONNET}"#)),
        ("--model prod-chat", format!("ask prod-chat {SONNET}")),
        ("--model sonnet", format!("ask {SONNET} our-deployment")),
        ("--model sonnet", format!("ask {SONNET} {OPUS}")),
        ("--model sonnet --model prod-chat", format!("ask {SONNET} && ask prod-chat {OPUS}")),
        ("--model sonnet --helper small", format!("ask {SONNET} && ask small {HAIKU}")),
        ("--model sonnet", format!("ask {OPUS}")),
        ("--model sonnet", side_call),
    ] {
        let desk = Desk::new();
        let remedy = suggested(&desk.exec(flags, &script).expect(19), 0);
        desk.exec(&format!("{flags} {remedy}"), &script).expect(0);
        desk.sandbox.modelgov("verify --require-evidence wire").expect(0);
    }
    let desk = Desk::new();
    desk.exec(&suggested(&desk.exec("--effort high", &effort).expect(19), 0), &effort).expect(0);
}

#[test]
fn a_flag_that_the_rules_would_refuse_says_so() {
    let desk = Desk::new();
    desk.sandbox.write("modelgov.rules.yaml", "models: [sonnet, haiku]");
    for (flags, script, is_refused) in [
        ("", format!("ask {SONNET} {OPUS}"), true),
        ("--model sonnet", format!("ask {OPUS}"), true),
        ("--model sonnet", format!("ask {HAIKU}"), false),
    ] {
        let halted = desk.exec(flags, &script).expect(19);
        assert_eq!(halted.stderr.contains("The rules must change first"), is_refused, "{script}");
        let again = desk.exec(&format!("{flags} {}", suggested(&halted, 0)), &script);
        again.expect(if is_refused { 30 } else { 0 });
    }
}

#[test]
fn an_alias_is_allowed_and_priced_as_the_model_that_it_stands_for() {
    let (desk, script) = (Desk::new(), format!("ask prod-chat {SONNET}"));
    let flags = format!("--model {SONNET} --budget-usd 1");
    let remedy = suggested(&desk.exec(&flags, &script).expect(19), 1);
    desk.exec(&format!("{flags} {remedy}"), &script).expect(0);
    assert_eq!(desk.report()["accounting"]["settled_microusd"], COST);
    desk.exec(&format!("{flags} {remedy}"), &format!("ask prod-chat {OPUS}")).expect(19);
    desk.exec(&format!("{remedy} --price prod-chat=1,2"), &script).expect(0);
    assert_eq!(desk.report()["accounting"]["total_microusd"], 120_000);
}

#[test]
fn an_address_is_unverified_until_it_is_named() {
    let arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/x1";
    for script in [format!("ask {arn} {SONNET}"), format!("ask {SONNET} {arn}")] {
        let desk = Desk::new();
        let remedy = suggested(&desk.exec("", &script).expect(0), 0);
        desk.sandbox.modelgov("verify").expect(13);
        desk.exec(&remedy, &script).expect(0);
        desk.sandbox.modelgov("verify").expect(0);
    }
}

#[test]
fn a_price_lets_an_unlisted_model_be_capped_at_a_terminal_too() {
    let desk = Desk::new();
    let remedy = suggested(&desk.attend("--budget-usd 1", "ask home-made"), 0);
    let flags = format!("--budget-usd 1 {}", remedy.replace("INPUT,OUTPUT", "3,15"));
    desk.exec(&flags, "while :; do ask home-made; done").expect(18);
    assert_eq!(
        (desk.requests_sent(), &desk.report()["accounting"]["total_microusd"]),
        (3, &(3 * COST).into())
    );
}

#[test]
fn what_a_person_reads_when_the_program_has_ended() {
    let (desk, mut seen) = (Desk::new(), Vec::new());
    let mut exec = |flags: &str, script: String| {
        let output = Output { stdout: String::new(), ..desk.exec(flags, &script) };
        seen.push(desk.sandbox.shown(&format!("exec {flags} -- sh -c '{script}'"), &output));
    };
    exec("", format!("ask {HAIKU}; ask {SONNET}"));
    exec("--model sonnet", format!("ask {SONNET}; exit 3"));
    exec("", "true".into());
    exec("--model sonnet", format!("ask {OPUS}"));
    exec("--model sonnet", format!("ask prod-chat {SONNET}"));
    exec("--budget-usd 0.5", format!("ask {SONNET}; ask {SONNET}; ask {SONNET}"));
    exec("--budget-usd 1", "ask home-made".into());
    for flags in
        ["--price m=3", "--price m=$3,$15", "--identity a", "--identity a=b --identity a=c"]
    {
        exec(flags, "true".into());
    }
    exec("--run-id swapped", format!("ask prod-chat {SONNET}"));
    let declared =
        format!("--identity prod-chat={SONNET} --price {SONNET}=2,10,0.2 --budget-usd 1");
    exec(&format!("--run-id declared {declared}"), format!("ask prod-chat {SONNET}"));
    let lines = [
        "report swapped",
        "verify",
        "attest",
        "replay",
        "run --resume",
        "ack --reason seen",
        "ack --reason seen --run-id swapped",
    ];
    seen.extend(lines.map(|line| desk.sandbox.transcript(line)));
    snapshot::check("exec/endings", &snapshot::steady(&seen.join("\n")));
}

#[test]
fn a_timeout_names_its_flag_and_a_lost_repository_does_not_hide_the_programs_status() {
    let desk = Desk::new();
    desk.exec("--timeout 300ms", "sleep 60").expect(40).says(["raise --timeout"]);
    desk.attend("--budget-usd 0.45", &format!("ask {SONNET}; ask {SONNET}"))
        .says(["raise --budget-usd"]);
    desk.commit();
    desk.exec("", &format!("ask {SONNET}; rm -rf .git")).expect(0).says(["the final tree"]);
    desk.modelgov("verify").expect(13);
}

#[test]
fn nothing_else_writes_to_an_exec_that_is_at_work() {
    let desk = Desk::new();
    std::os::unix::fs::symlink(crate::support::BINARY, desk.sandbox.bin.join("modelgov")).unwrap();
    let script = format!("ask {SONNET} {OPUS}; modelgov ack --reason early; modelgov attest");
    let screen = desk.attend("", &script).expect(19).stdout;
    assert_eq!(screen.matches("that has not ended").count(), 2, "{screen}");
    assert_eq!(desk.report()["report"]["attestation_status"], "signed");
}

#[test]
fn an_exec_that_drifted_is_in_one_row_by_model() {
    for flags in ["", "--model sonnet"] {
        let desk = Desk::new();
        desk.exec(flags, &format!("ask {SONNET} {OPUS}")).expect(19);
        let result = desk.sandbox.modelgov("runs --by model --json").expect(0).json();
        let groups = result["groups"].as_array().unwrap().iter();
        let rows: Vec<_> =
            groups.map(|it| format!("{} {} {}", it["model"], it["calls"], it["drifted"])).collect();
        assert_eq!(rows, [format!("\"{OPUS}\" 1 1")]);
    }
}

#[test]
fn each_model_of_an_exec_has_its_own_spend_and_no_exec_is_an_accepted_result() {
    let desk = Desk::new();
    desk.exec("--label team=pay", &format!("ask {HAIKU}; ask {SONNET}; ask {SONNET}")).expect(0);
    let result = desk.sandbox.modelgov("runs --by label:team,model --json").expect(0).json();
    let groups = result["groups"].as_array().unwrap().iter();
    let rows: Vec<_> =
        groups.map(|it| [&it["label:team"], &it["model"], &it["cost_usd_estimated"]]).collect();
    assert_eq!(rows, [["pay", HAIKU, "0.15"], ["pay", SONNET, "0.90"]]);
    desk.exec(
        "--run-id helped --model sonnet --helper haiku",
        &format!("ask {SONNET}; ask {HAIKU}"),
    )
    .expect(0);
    assert_eq!(desk.modelgov("runs helped --by model --json").json()["groups"][0]["model"], HAIKU);
    assert_eq!((&result["total"]["accepted"], result["total"].get("rate")), (&0.into(), None));
}
