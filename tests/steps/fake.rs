//! Stand-ins for the four agent CLIs, which keep what they are given and say what they are told to.

use std::{collections::BTreeMap, ops::Deref};

use serde_json::Value;

use crate::{
    events::{self, print},
    support::{Output, Sandbox},
};

/// What `opencode models --verbose` prints.
const MODELS: &str = r#"acme/big\n{ "variants": { "low": {}, "high": {} } }\nacme/small\n{}\n"#;

/// A git repository with the fake tools on its PATH.
pub struct Project(Sandbox);

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Project {
    pub fn new(workflow: &str) -> Self {
        let project = Self(Sandbox::new());
        project.write("modelgov.yaml", workflow);
        project.write(project.root.join("launches/order"), "");
        project.commit();
        for tool in ["claude", "codex", "opencode", "gemini"] {
            project.install(&format!("bin/{tool}"), "echo 1.2.3");
        }
        project
    }

    /// Puts a fake at `path` under the root. `version` is its answer to `--version`.
    pub fn install(&self, path: &str, version: &str) {
        let usual = match path.rsplit('/').next() {
            Some("codex") => events::codex("done"),
            Some("opencode") => events::opencode("done"),
            Some("gemini") => events::gemini("done", "@", &["@"]),
            _ => events::claude("done", "@"),
        };
        let (kept, usual) = (self.root.join("launches"), print(&usual));
        let body = format!(
            r#"case $1 in
  --version) echo "$0" >>{kept}/probes; {version}; exit ;;
  models) printf '{MODELS}'; exit ;;
  login) cat "$HOME/login" >&2; exit ;;
esac
echo "$0" >>{kept}/order
this={kept}/$(grep -c '' {kept}/order)
printf '%s\0' "$@" >"$this.arguments"
env >"$this.environment"
cat >"$this.prompt"
model=unplanned-1
for argument; do
  case $flag in
    --model) model=$argument ;;
    --settings | --agents | --policy) cat "$argument" >>"$this.$flag" ;;
    --agent) model=$(sed -n 's/^model: //p' ".claude/agents/$argument.md" 2>/dev/null | grep . || echo "$model") ;;
  esac
  flag=$argument
done
if [ -e "$this.script" ]; then . "$this.script"; else {{ {usual}
}} | sed "s|@|$model|g"; fi"#
        );
        self.script(self.root.join(path), &body);
    }

    /// Has the launch with this number, counted from 1, run `script` in place of its usual reply.
    pub fn on_launch(&self, number: usize, script: &str) {
        self.write(self.root.join(format!("launches/{number}.script")), script);
    }

    /// Has that launch print `events`.
    pub fn replies(&self, number: usize, events: &[Value]) {
        self.on_launch(number, &print(events));
    }

    /// Runs the workflow, which must exit with `code`, and gives its `--json` result.
    #[track_caller]
    pub fn run(&self, code: i32) -> Value {
        self.run_aloud(code).json()
    }

    #[track_caller]
    pub fn run_aloud(&self, code: i32) -> Output {
        self.modelgov("run --json").expect(code)
    }

    /// Asserts that a run is refused with each of `facts`, and that no tool was given a prompt.
    #[track_caller]
    pub fn refuses<const N: usize>(&self, facts: [&str; N]) {
        self.run_aloud(30).says(facts);
        assert_eq!(self.launches().len(), 0);
    }

    pub fn launches(&self) -> Vec<Launch> {
        let order = self.read(self.root.join("launches/order"));
        let launch = |(at, program): (usize, &str)| {
            let kept = |part: &str| {
                let path = self.root.join(format!("launches/{}.{part}", at + 1));
                std::fs::read_to_string(path).unwrap_or_default()
            };
            let pair = |line: &str| line.split_once('=').map(|(a, b)| (a.into(), b.into()));
            Launch {
                program: program.into(),
                arguments: kept("arguments").split_terminator('\0').map(Into::into).collect(),
                environment: kept("environment").lines().filter_map(pair).collect(),
                prompt: kept("prompt"),
                settings: serde_json::from_str(&kept("--settings")).unwrap_or_default(),
                agents: serde_json::from_str(&kept("--agents")).unwrap_or_default(),
            }
        };
        order.lines().enumerate().map(launch).collect()
    }

    /// The only launch so far.
    #[track_caller]
    pub fn launch(&self) -> Launch {
        let [launch] = self.launches().try_into().expect("there was one launch");
        launch
    }

    /// Each launch's [`choice`](Launch::choice).
    pub fn choices(&self) -> Vec<String> {
        self.launches().iter().map(Launch::choice).collect()
    }
}

#[derive(Debug)]
pub struct Launch {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    pub prompt: String,
    /// The file behind `--settings`.
    pub settings: Value,
    /// The file behind `--agents`.
    pub agents: Value,
}

impl Launch {
    /// The arguments that choose the agent, the model and the effort.
    pub fn choice(&self) -> String {
        let chooses = |pair: &&[String]| {
            ["--agent", "--model", "--effort", "--variant"].contains(&&*pair[0])
                || pair[1].starts_with("model_reasoning_effort")
        };
        Vec::from_iter(self.arguments.windows(2).filter(chooses).map(|it| it.join(" "))).join(" ")
    }

    pub fn has(&self, arguments: &str) -> bool {
        format!(" {} ", self.arguments.join(" ")).contains(&format!(" {arguments} "))
    }

    /// What OpenCode is given as its strongest settings.
    pub fn opencode_settings(&self) -> Value {
        serde_json::from_str(&self.environment["OPENCODE_CONFIG_CONTENT"]).unwrap()
    }
}

/// Each step's record as `step:outcome`.
pub fn outcomes(result: &Value) -> Vec<String> {
    let show = |record: &Value| {
        let (step, outcome) = (record["step"].as_str(), record["outcome"].as_str());
        format!("{}:{}", step.unwrap(), outcome.unwrap_or("skipped"))
    };
    result["steps"].as_array().unwrap().iter().map(show).collect()
}

/// A workflow of one prompt step, `ask`.
pub fn one_step(tool: &str, fields: &str) -> String {
    format!("tool: {tool}\nsteps:\n  - {{ id: ask, prompt: Hello, {fields} }}\n")
}
