//! Runs that have no workflow, and the flags of any run.

use crate::support::{Finish, Sandbox};

#[test]
fn the_loop_goes_on_until_the_check_passes() {
    let sandbox = Sandbox::new();
    let run = sandbox.modelgov("run --json --exec 'echo x >>n' --check 'test $(wc -l <n) = 3'");
    let result = run.expect(0).json();
    assert_eq!(result["iteration"], 3);
    assert_eq!(result["halt_reason"], "success_condition_met");
    assert!(sandbox.exists(result["receipt"].as_str().unwrap()));
    sandbox.modelgov("verify").expect(0);
}

#[test]
fn success_is_10_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.modelgov("run --check true --detailed-exitcode").expect(10);
    for (value, code) in [("1", 10), ("0", 0), ("", 0)] {
        let mut run = sandbox.command("run --check true");
        run.env("MODELGOV_DETAILED_EXITCODE", value).finish().expect(code);
    }
}

#[test]
fn a_mistyped_check_is_refused_before_the_work_or_halts_it_at_once() {
    let sandbox = Sandbox::new();
    for (check, says) in
        [("pytset -x", "`pytset`"), ("./chek.sh", "`./chek.sh`"), ("test (", "yntax")]
    {
        let run = sandbox.command("run --exec 'echo x >>paid' --check").arg(check).finish();
        run.expect(30).says(["the check cannot run", says]);
        assert!(!sandbox.exists("paid"));
    }
    let run = sandbox.modelgov("run --exec 'echo x >>paid' --check 'cd . && pytset'");
    run.expect(40).says(["check_start_failed", "pytset"]);
    assert_eq!(sandbox.read("paid"), "x\n");
}

#[test]
fn a_check_that_the_work_makes_runs_behind_env() {
    let work = "--exec 'echo true >made; chmod +x made'";
    Sandbox::new().modelgov(&format!("run {work} --check 'env ./made'")).expect(0);
}

#[test]
fn model_flags_are_recorded_and_never_dropped() {
    let sandbox = Sandbox::new();
    sandbox.write("brief.md", "hi\n");
    let flags = "--model-id m-1 --seed -4 --context-file brief.md --context-file gone.md";
    sandbox.modelgov(&format!("run --run-id r --once --check false {flags}")).expect(12);
    let ledger = sandbox.read(".modelgov/runs/r/ledger.jsonl");
    for fact in [r#""model_id":"m-1""#, r#""seed":-4"#, "98ea6e4f216f2fb4", r#""sha256":"missing""#]
    {
        assert!(ledger.contains(fact), "{fact} is not in {ledger}");
    }
    sandbox.modelgov("run --resume --model-id m-2").expect(30).says(["model_id"]);
    sandbox.modelgov("run --check true --seed 1").expect(30).says(["--model-id"]);
}

#[test]
fn a_resume_remembers_its_flags_and_takes_no_others() {
    let sandbox = Sandbox::new();
    let work = "--exec 'echo x >>n; test -e mended'";
    sandbox.modelgov(&format!("run {work} --check true --max-iterations 2")).expect(40);
    for other in ["--max-iterations 3", "--max-iterations 1", "--check false", "--timeout 1h"] {
        sandbox.modelgov(&format!("run --resume {other}")).expect(30).says(["other settings"]);
    }
    sandbox.write("mended", "");
    assert_eq!(sandbox.modelgov("run --resume --json").expect(0).json()["iteration"], 2);
    sandbox.modelgov(&format!("run --resume {work}")).expect(0);
    assert_eq!(sandbox.read("n"), "x\nx\n");
}

#[test]
fn a_run_is_named_safely_or_not_at_all() {
    let sandbox = Sandbox::new();
    for id in ["..", "a/b", "''"] {
        sandbox.modelgov(&format!("run --check true --run-id {id}")).expect(30).says(["--run-id"]);
    }
    sandbox.modelgov("run --resume").expect(30).says(["there is no run"]);
    assert!(!sandbox.exists(".modelgov"));
}

#[test]
fn an_interrupted_step_is_promised_a_resume_under_a_cap_only_if_its_cost_can_be_estimated() {
    for (model, advice, resumed) in
        [("opus", "`modelgov run --resume` goes on", 40), ("in-house-1", "Start a new run", 18)]
    {
        let sandbox = Sandbox::new();
        sandbox.script(sandbox.bin.join("claude"), "kill -INT $PPID; sleep 9");
        let workflow = format!(
            "isolation: none\ntool: claude\nsteps: [{{id: a, model: {model}, prompt: Go}}]"
        );
        sandbox.write("modelgov.yaml", workflow);
        sandbox.modelgov("run").expect(40).says(["`modelgov run --resume` goes on"]);
        sandbox.modelgov("run --budget-usd 5").expect(40).says([advice]);
        sandbox.modelgov("run --resume").expect(resumed);
    }
}

#[test]
fn labels_are_recorded_outside_the_plan_and_last_through_a_resume() {
    let sandbox = Sandbox::new();
    let report =
        |id: &str| sandbox.modelgov(&format!("report --json {id}")).json()["report"].take();
    let red = "--max-iterations 3 --check false --failures-cmd 'test -e go'";
    sandbox.modelgov(&format!("run --run-id plain {red}")).expect(13);
    sandbox
        .modelgov(&format!("run --run-id a --label team=pay --label 'why=a = b' {red}"))
        .expect(13);
    sandbox.modelgov("run --resume --label team=web").expect(30).says(["`team` was `pay`"]);
    sandbox.modelgov("run --resume --label new=x").expect(30).says(["no label `new`"]);
    sandbox.modelgov("run --resume --label team=pay").expect(13);
    assert_eq!(report("a")["labels"], serde_json::json!({"team": "pay", "why": "a = b"}));
    assert_eq!(report("a")["plan_hash"], report("plain")["plan_hash"]);
    sandbox.modelgov("report a").says(["Labels: team=pay, why=a = b"]);
}

#[test]
fn a_malformed_label_is_refused_before_any_work() {
    let sandbox = Sandbox::new();
    for (label, says) in [
        ("team", "KEY=VALUE"),
        ("team=", "KEY=VALUE"),
        ("'a b=c'", "label's key"),
        ("'a=\x1b[2J'", "one line"),
        ("a=1 --label a=2", "given twice"),
    ] {
        let run = sandbox.modelgov(&format!("run --check 'touch ran' --label {label}"));
        assert!(run.says([says]).code != 0 && !sandbox.exists("ran"));
    }
}
