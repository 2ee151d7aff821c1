//! Limits against flags, and flags that would have no effect.

use std::time::Duration;

use modelgov::{
    model::{Micros, Reason},
    plan::{Command, Flags, Limits, Purpose, Work},
};

use crate::{ADAPTER, Project, assert_says, prompt_step};

type SetFlag = fn(&mut Flags);

fn limited() -> Project {
    Project::new(format!(
        "{ADAPTER}limits: {{ iterations: 5, usd: 2.5, timeout: 1h, command_timeout: 1m }}"
    ))
}

fn no_workflow() -> Project {
    let mut project = Project::new("").flags(|flags| flags.check = Some("make test".into()));
    project.request.workflow = None;
    project
}

#[test]
fn a_flag_tightens_a_limit_and_leaves_the_rest() {
    let project = limited().flags(|flags| {
        flags.budget_usd = Some(Micros(1));
        flags.max_iterations = Some(5);
        flags.command_timeout = Some(Duration::from_micros(1));
    });
    let expected = Limits {
        iterations: 5,
        microusd: Some(Micros(1)),
        timeout_ms: Some(3_600_000),
        command_timeout_ms: Some(1),
        ..Limits::default()
    };
    assert_eq!(project.plan().policy.limits, expected);
}

#[test]
fn a_flag_never_loosens_a_limit_not_even_with_zero() {
    let cases: [(SetFlag, _); 5] = [
        (|flags| flags.max_iterations = Some(6), "limits.iterations: --max-iterations 6"),
        (|flags| flags.budget_usd = Some(Micros(2_500_001)), "limits.usd: --budget-usd $2.500001"),
        (|flags| flags.budget_usd = Some(Micros(0)), "limits.usd: --budget-usd $0.00"),
        (|flags| flags.timeout = Some(Duration::ZERO), "limits.timeout: --timeout 0s"),
        (|flags| flags.command_timeout = Some(Duration::from_secs(61)), "--command-timeout 1m1s"),
    ];
    for (set, fact) in cases {
        limited().flags(set).refused(&["modelgov.yaml:5", fact, "would loosen"]);
    }
}

#[test]
fn ten_iterations_is_a_default_and_no_limit() {
    assert_eq!(Project::new(ADAPTER).plan().policy.limits.iterations, 10);
    let more = Project::new(ADAPTER).flags(|flags| flags.max_iterations = Some(50));
    assert_eq!(more.plan().policy.limits.iterations, 50);
}

#[test]
fn a_limit_that_makes_no_sense_is_a_failed_invariant() {
    let flag = no_workflow().flags(|flags| flags.max_iterations = Some(0));
    let files = ["iterations: 0", "usd: -1"]
        .map(|limit| Project::new(format!("{ADAPTER}limits: {{ {limit} }}")));
    for project in files.iter().chain([&flag]) {
        assert_eq!(project.problems().reason(), Reason::InvariantFailed);
    }
}

#[test]
fn flags_alone_make_a_plan() {
    let plan = no_workflow().flags(|flags| flags.exec = Some("agent --token SECRET".into())).plan();
    assert!(matches!(plan.work, Work::Adapter(Command::Shell(_))));
    assert_eq!(plan.hooks.check, Some(Command::Shell("make test".into())));
    assert_eq!((plan.config_hash, plan.policy.metering), (None, None));
    assert!(!serde_json::to_string(&plan.policy).unwrap().contains("SECRET"));
}

#[test]
fn a_flag_that_would_be_ignored_is_an_error() {
    let once = || Project::new(prompt_step(""));
    let cases: [(Project, SetFlag, _); 10] = [
        (Project::new(ADAPTER), |flags| flags.check = Some("true".into()), "--check"),
        (Project::new(ADAPTER), |flags| flags.exec = Some("true".into()), "--exec"),
        (Project::new(ADAPTER), |flags| flags.no_progress_k = Some(2), "--no-progress-k"),
        (
            Project::new(ADAPTER),
            |flags| flags.tools = [("a".into(), "codex".into())].into(),
            "--tools",
        ),
        (no_workflow(), |flags| flags.budget_usd = Some(Micros(1)), "--budget-usd"),
        (no_workflow(), |flags| flags.check = Some(" ".into()), "--check: is blank"),
        (once(), |flags| flags.exec = Some("true".into()), "--exec"),
        (once(), |flags| flags.max_iterations = Some(2), "--max-iterations"),
        (once(), |flags| flags.failures_cmd = Some("true".into()), "--failures-cmd"),
        (once(), |flags| flags.comprehension_every = Some(2), "--comprehension-every"),
    ];
    for (project, set, flag) in cases {
        project.flags(set).refused(&[flag]);
    }
}

#[test]
fn exec_is_the_work_of_a_workflow_that_has_none() {
    let project = Project::new(ADAPTER.replace("exec: [./adapter]\n", ""));
    assert!(matches!(project.plan().work, Work::None));
    let plan = project.flags(|flags| flags.exec = Some("work".into())).plan();
    assert!(matches!(plan.work, Work::Adapter(Command::Shell(script)) if script == "work"));
}

#[test]
fn a_strict_run_needs_a_cap_which_a_preview_may_leave_to_the_flag() {
    let mut project = Project::new(ADAPTER.replace("observed", "strict, reserve: [r]"));
    project.refused(&["metering.mode", "limits.usd", "--budget-usd"]);
    project.request.purpose = Purpose::Preview;
    assert_says(&project.plan().warnings[0], &["needs a dollar cap"]);
}

#[test]
fn an_unmetered_run_takes_no_dollar_cap() {
    let unmetered = ADAPTER.replace("observed", "unmetered");
    Project::new(format!("{unmetered}limits: {{ usd: 1 }}")).refused(&["limits.usd", "unmetered"]);
    let flagged =
        |usd| Project::new(&unmetered).flags(|flags| flags.budget_usd = Some(Micros(usd)));
    flagged(1).refused(&["--budget-usd", "unmetered"]);
    assert_eq!(flagged(0).plan().policy.limits.microusd, None);
}
