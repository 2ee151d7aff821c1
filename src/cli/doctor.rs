//! `modelgov doctor`.

use std::{collections::BTreeMap, fmt::Display};

use camino::{Utf8Path, Utf8PathBuf};
use jiff::Timestamp;
use modelgov::{
    agents::{self, Host},
    model::{IsolationLevel, Reason, Tool},
    plan::{Action, Plan, Purpose},
    process::Sandbox,
    runner::{self, GRACE, Preparation, Resources, RunId, Site, Store, store_url, withheld},
    workspace::{Lock, OWN_DIRECTORY, Protected, Repository},
};
use rustix::fs::{Access, access};
use serde::Serialize;
use serde_json::json;

use super::{
    Console, Failure, Outcome,
    console::{BAD, BOLD, GOOD, PLAIN, WARN},
    init, isolation,
    key::Key,
    models::PlanArgs,
    places::{Scratch, StateDir},
    run,
};

/// Check everything that a run needs, without spending or changing anything
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov doctor --workflow review.yaml")]
pub struct Args {
    #[command(flatten)]
    key: Key,
    #[command(flatten)]
    state_dir: StateDir,
    #[command(flatten)]
    plan: PlanArgs,
}

pub fn run(args: Args, console: &Console) -> Outcome {
    let request = args.plan.request(Purpose::Run)?;
    let (workdir, scratch) = (&request.workdir, Scratch::new()?);
    let mut findings = Findings::default();

    // In the order in which `run` would refuse, so that the exit codes agree.
    let plan = findings.unless_failed("workflow", Plan::load(&request));
    plan.iter().for_each(|plan| findings.workflow(plan, request.workflow.as_deref()));
    findings.key(&args.key);
    // While this process has one thread.
    findings.isolation(plan.as_ref());
    let withheld = withheld(plan.as_ref().unwrap_or(&Plan::default()));
    let supervisor = &run::supervisor(workdir, GRACE, &withheld)?;
    let host = Host { supervisor, workdir, home: request.home.as_deref(), scratch: &scratch.path };
    let store = findings.records(&args.state_dir, &host);
    match &plan {
        Some(plan) => {
            let store_url = store_url(plan);
            let (store, host, store_url) = (&store, &host, store_url.as_deref());
            findings.rehearse(Site { plan, store, host, store_url });
        }
        None => findings.installed_tools(&host),
    }
    Ok(findings.show(console))
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Level {
    Ok,
    Note,
    Warning,
    /// `run` would refuse.
    Problem,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    topic: &'static str,
    message: String,
}

#[derive(Default)]
struct Findings {
    all: Vec<Finding>,
    /// The first problem's.
    reason: Option<Reason>,
}

impl Findings {
    fn workflow(&mut self, plan: &Plan, file: Option<&Utf8Path>) {
        let name = file.map_or("the command line", Utf8Path::as_str);
        self.add(Level::Ok, "workflow", format_args!("{name} is valid"));
        plan.warnings.iter().for_each(|warning| self.add(Level::Warning, "workflow", warning));
        for file in &plan.policy.rules.0 {
            self.add(Level::Ok, "rules", format_args!("the plan keeps to {}", file.file));
            for key in &file.labels {
                self.add(Level::Note, "rules", format_args!("`run` needs --label {key}=VALUE"));
            }
        }
        for input in plan.inputs.keys() {
            self.add(Level::Note, "workflow", format_args!("`run` needs --input {input}=VALUE"));
        }
    }

    fn key(&mut self, key: &Key) {
        match self.unless_failed("key", key.find()) {
            Some(Some(key)) => {
                self.add(Level::Ok, "key", format_args!("signs as {}", key.public().id()));
            }
            Some(None) => {
                if let Some(path) = self.writable("key", super::key::default_path()) {
                    self.add(Level::Note, "key", format_args!("`run` will make one at {path}"));
                }
            }
            None => {}
        }
    }

    /// The highest level that this machine allows, against the one that `plan` asks for.
    fn isolation(&mut self, plan: Option<&Plan>) {
        let refused = [IsolationLevel::Basic, IsolationLevel::Full]
            .into_iter()
            .find_map(|level| Some((level, Sandbox::probe(level).err()?)));
        let wanted = plan.map(|plan| (plan.isolation.wanted.level, plan.isolation.required));
        let Some((level, refusal)) = refused else {
            let gets = wanted.map_or(String::new(), |(level, _)| format!("; a run gets {level}"));
            return self.add(Level::Ok, "isolation", format_args!("full is possible here{gets}"));
        };
        let possible = if level == IsolationLevel::Full { "basic" } else { "`none`" };
        let message = format!("only {possible} is possible here: {refusal}; {}", refusal.remedy());
        match wanted.filter(|&(wanted, _)| wanted >= level) {
            Some((wanted, true)) => {
                self.unless_failed::<()>(
                    "isolation",
                    Err(isolation::unavailable(wanted, &refusal)),
                );
            }
            Some((_, false)) => self.add(Level::Warning, "isolation", message),
            None => self.add(Level::Note, "isolation", message),
        }
    }

    /// Where the workdir's runs are kept; if that cannot be told, an empty place.
    fn records(&mut self, state_dir: &StateDir, host: &Host) -> Store {
        let workdir = host.workdir;
        let lock = Lock::take(workdir, "modelgov doctor", &host.scratch.join("holder"));
        self.unless_failed("records", lock.map(drop).map_err(Failure::invalid));
        self.writable("records", Ok(workdir.join(OWN_DIRECTORY)));
        let state = self.writable("records", state_dir.resolve());
        let store = Store::new(state.as_deref().unwrap_or(host.scratch), workdir);
        if let Some(((), state)) =
            self.unless_failed("records", store.ensure_acknowledged()).zip(state)
        {
            self.add(Level::Ok, "records", format_args!("kept in {state}"));
        }
        store
    }

    /// Prepares a run as `run` would, and says what came of each part.
    fn rehearse(&mut self, site: Site) {
        let (id, scratch) = (RunId::fresh(Timestamp::now()), site.host.scratch);
        self.unless_failed("isolation", site.check_openings());
        let Preparation { resources, files, parent } = site.prepare(&id, scratch);
        self.machine(site.plan, site.host, resources);
        if let Some((repository, protected)) = self.unless_failed("files", files) {
            self.files(repository.as_ref(), &protected);
        }
        if let Some(Some(_)) = self.unless_failed("parent", parent) {
            self.add(Level::Ok, "parent", "the run that it continues is as it was signed");
        }
        self.unless_failed("files", site.read_candidate(scratch));
    }

    fn machine(&mut self, plan: &Plan, host: &Host, resources: Result<Resources, runner::Error>) {
        let resources = self.unless_failed("needs", resources);
        let notices = resources.as_ref().map_or(&[][..], Resources::notices);
        if resources.is_some() {
            self.add(Level::Ok, "needs", "everything that the plan starts or opens is here");
        }
        for (program, tool) in programs(plan) {
            self.version(program, host);
            for found in agents::survey(tool, host).overrides.iter().map(ToString::to_string) {
                // The notice says more: that the plan wins.
                if !notices.iter().any(|notice| notice.starts_with(&found)) {
                    self.add(Level::Note, "settings", found);
                }
            }
        }
        notices.iter().for_each(|notice| self.add(Level::Note, "settings", notice));
    }

    fn version(&mut self, program: &str, host: &Host) {
        let Some(path) = host.supervisor.find(program) else { return };
        match agents::version(&path, host.supervisor) {
            Ok(it) => self.add(Level::Ok, "tools", format!("{program} {it} at {}", path.display())),
            Err(why) => self.add(Level::Warning, "tools", why),
        }
    }

    fn installed_tools(&mut self, host: &Host) {
        let names: Vec<_> =
            init::installed_tools(host.supervisor).iter().map(Tool::to_string).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        self.add(Level::Note, "tools", format_args!("agent CLIs on PATH: {names}"));
    }

    fn files(&mut self, repository: Option<&Repository>, protected: &Protected) {
        match repository.map(Repository::ignores_workdir) {
            Some(false) => self.add(Level::Ok, "files", "in git, so receipts bind the code"),
            Some(true) => self.add(Level::Warning, "files", unbound("git ignores the workdir")),
            None => self.add(Level::Warning, "files", unbound("this is not a git repository")),
        }
        for glob in protected.unmatched() {
            self.add(Level::Warning, "files", format_args!("protected `{glob}` matches no file"));
        }
    }

    /// `path`, if it is known and can be made or written in.
    fn writable(
        &mut self,
        topic: &'static str,
        path: Result<Utf8PathBuf, Failure>,
    ) -> Option<Utf8PathBuf> {
        self.unless_failed(topic, path.and_then(|path| can_write_in(&path).map(|()| path)))
    }

    /// The value, or else `None` and a problem for each message.
    fn unless_failed<T>(
        &mut self,
        topic: &'static str,
        result: Result<T, impl Into<Failure>>,
    ) -> Option<T> {
        let Failure { reason, messages, hint, .. } = match result {
            Ok(value) => return Some(value),
            Err(error) => error.into(),
        };
        self.reason.get_or_insert(reason.unwrap_or(Reason::WorkspaceInvalid));
        let hint = hint.map_or(String::new(), |hint| format!("; {hint}"));
        messages.iter().for_each(|it| self.add(Level::Problem, topic, format_args!("{it}{hint}")));
        None
    }

    fn add(&mut self, level: Level, topic: &'static str, message: impl Display) {
        self.all.push(Finding { level, topic, message: message.to_string() });
    }

    /// Prints them all, and gives the code with which `run` would refuse.
    fn show(&self, console: &Console) -> u8 {
        let problems = self.all.iter().filter(|finding| finding.level == Level::Problem);
        let problems: Vec<_> = problems.map(|finding| finding.message.clone()).collect();
        if console.json {
            let status = if problems.is_empty() { "ready" } else { "error" };
            let body = json!({ "halt_reason": self.reason, "findings": self.all });
            console.emit(status, body, &problems);
        } else {
            self.all.iter().for_each(|finding| finding.show(console));
            console.say(match problems.len() {
                0 => "\nReady to run. No model was called, so logins and model names are untested."
                    .into(),
                1 => "\n1 problem would stop a run.".into(),
                count => format!("\n{count} problems would stop a run."),
            });
        }
        self.reason.map_or(0, Reason::exit_code)
    }
}

impl Finding {
    fn show(&self, console: &Console) {
        let style = match self.level {
            Level::Ok => GOOD,
            Level::Note => PLAIN,
            Level::Warning => WARN,
            Level::Problem => BAD,
        };
        let (level, topic) = (format!("{:9}", self.level), format!("{:10}", self.topic));
        let message = self.message.replace('\n', &format!("\n{:19}", ""));
        console.say_styled(&[(style, &level), (BOLD, &topic), (PLAIN, &message)]);
    }
}

/// The programs that prompt steps start, and which tool each is.
fn programs(plan: &Plan) -> BTreeMap<&str, Tool> {
    let programs = plan.steps().into_iter().filter_map(|step| match &step.action {
        Action::Prompt(prompt) => Some((&*prompt.invocation.program, prompt.invocation.tool)),
        _ => None,
    });
    programs.collect()
}

fn unbound(why: &str) -> String {
    format!("{why}, so receipts will not say which code was made")
}

fn can_write_in(path: &Utf8Path) -> Result<(), Failure> {
    let nearest = path.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(path);
    let why = match access(nearest.as_std_path(), Access::WRITE_OK | Access::EXEC_OK) {
        _ if !nearest.is_dir() => "is not a directory",
        Err(_) => "is not writable",
        Ok(()) => return Ok(()),
    };
    Err(Failure::invalid(format!("cannot write {path}: {nearest} {why}"))
        .hint("mend that, or choose another place"))
}
