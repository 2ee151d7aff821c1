//! One task, done either by an adapter or by a prompt step, so that each guard is tested on both.
//!
//! The work writes `draft/state`, such as `7.5 pass`: the score hook gives the number, and the
//! check looks for `pass`. Each launch costs $0.25, and notes itself in a file outside the workdir.

use std::ops::Deref;

use serde_json::Value;

use super::{Output, Sandbox, events::fake_claude};

/// What a launch costs, in micro-dollars.
pub const COST: u64 = 250_000;
pub const CANDIDATE: &str = "candidate: { root: draft, include: [state, files] }\n";

/// Ends the process that keeps the ledger, which is each child's parent, with no warning.
pub const CRASH: &str = "kill -9 $PPID; sleep 30";

/// Has a prompt step's reply come from another model.
pub const DRIFT: &str =
    r#"echo '{"type":"assistant","message":{"id":"x","model":"claude-haiku-4-5","content":[]}}'"#;

const HOOKS: &str = r#"hook=$1 root=${0%/*}
while read -r key value; do
  value=${value%,}; value=${value#\"}; value=${value%\"}
  case $key in '"run_id":') run=$value ;; '"iteration":') n=$value ;; '"candidate_id":') id=$value ;; esac
done <"${2:-$MODELGOV_REQUEST}"
[ $hook = exec ] && echo $n >>"$root/paid"
for script in "$root/on/$hook.$n" "$root/on/$hook"; do
  if [ -e "$script" ]; then . "$script"; break; fi
done
reply() { printf '{"schema_version":1,"run_id":"%s","iteration":%d,%s}' $run $n "$1"; }
call=$(printf '"id":"%s/%06d/exec/a","phase":"builder"' $run $n)
case $hook in
  reserve) reply '"phase":"exec","calls":[{'$call',"max_microusd":500000,"max_tokens":500}]' ;;
  usage) used='"skipped"'
    grep -qx $n "$root/paid" && used='"actual","microusd":250000,"tokens":120'
    reply '"phase":"exec","calls":[{'$call',"status":'$used'}]' ;;
  check) grep -q pass draft/state ;;
  score) read -r value rest <draft/state
    case $value$rest in
      broken) facts='"reviewed":false,"technical":false' ;;
      *veto) facts='"reviewed":true,"technical":true,"veto":true,"value":'$value ;;
      *) facts='"reviewed":true,"technical":true,"value":'$value ;;
    esac
    reply '"candidate_id":"'$id'",'$facts ;;
esac"#;

const STEP: &str = r#"root=${0%/bin/*}
echo "$prompt" | head -n 1 >>"$root/paid"
n=$(grep -c '' "$root/paid")
for script in "$root/on/exec.$n" "$root/on/exec"; do
  if [ -e "$script" ]; then . "$script"; break; fi
done"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Adapter,
    Steps,
}

pub struct Project {
    sandbox: Sandbox,
    pub kind: Work,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// Runs `test` on a project of each kind, with `guards` added to its workflow.
pub fn on_both(guards: &str, test: impl Fn(&Project)) {
    for kind in [Work::Adapter, Work::Steps] {
        println!("with {kind:?}");
        test(&Project::new(kind, guards));
    }
}

/// A score from 0 to 10 with a target of 8.5. `rule` has the other keys.
pub fn score(rule: &str) -> String {
    format!(
        "score: {{ command: [../hooks, score], min: 0, max: 10, target: 8.5, min_improvement: 0.2, {rule} }}\n"
    )
}

impl Project {
    /// For steps, `guards` may begin with further steps.
    pub fn new(kind: Work, guards: &str) -> Self {
        let project = Self { sandbox: Sandbox::new(), kind };
        project.script("../hooks", HOOKS);
        project.script("../bin/claude", &fake_claude("claude-opus-5", STEP));
        project.write("../paid", "");
        project.write("draft/state", "1 red\n");
        project.write("modelgov.yaml", project.workflow(guards));
        project
    }

    pub fn workflow(&self, guards: &str) -> String {
        let work = match self.kind {
            Work::Adapter => {
                "schema_version: 1\nexec: [../hooks, exec]\n\
                metering: { mode: observed, reserve: [../hooks, reserve], usage: [../hooks, usage] }"
            }
            Work::Steps => {
                "tool: claude\nsteps:\n  - { id: build, model: opus, workspace: write, prompt: build }"
            }
        };
        format!("check: [../hooks, check]\n{work}\n{guards}")
    }

    /// Has a hook first run `script`: `check` every time, `check.2` in iteration 2. A prompt step
    /// is `exec`, numbered by launch. `$n` is that number.
    pub fn on(&self, hook: &str, script: &str) {
        self.write(format!("../on/{hook}"), script);
    }

    /// Has the launches write these states, one each.
    pub fn attempts(&self, states: &[&str]) {
        for (number, state) in (1..).zip(states) {
            self.on(&format!("exec.{number}"), &format!("echo {state} >draft/state"));
        }
    }

    /// `modelgov run --json` with `flags`, which must end in `halt`: its exit code, then its cause
    /// or, if it has none, its reason.
    #[track_caller]
    pub fn run(&self, flags: &str, halt: &str) -> Output {
        let (code, name) = halt.split_once(' ').unwrap_or((halt, "success_condition_met"));
        let output = self.modelgov(&format!("run --json {flags}")).expect(code.parse().unwrap());
        let result = output.json();
        let found = result.get("failure_cause").unwrap_or(&result["halt_reason"]);
        assert_eq!(found, name, "{output:#?}");
        output
    }

    /// A run, named `crashed`, that a hook ends with [`CRASH`]. An isolated one could not.
    #[track_caller]
    pub fn run_until_crash(&self, flags: &str) {
        let output = self.modelgov(&format!("run --run-id crashed --isolation none {flags}"));
        assert!(!self.exists(".modelgov/runs/crashed/receipt.json"), "{output:#?}");
    }

    /// What each launch noted: an adapter its iteration, a step its prompt.
    pub fn paid(&self) -> Vec<String> {
        self.read("../paid").lines().map(Into::into).collect()
    }

    pub fn state(&self) -> String {
        self.read("draft/state").trim().into()
    }

    /// A file of the snapshot that a run's result points to under `key`.
    #[track_caller]
    pub fn in_snapshot(&self, result: &Value, key: &str, path: &str) -> String {
        let snapshot = result[key].as_str().unwrap_or_else(|| panic!("no {key} in {result:#}"));
        self.read(format!("{snapshot}/files/{path}")).trim().into()
    }
}
