//! From files and flags to a plan.

use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::{
    Command, Declared, Diagnostic, Diagnostics, Flags, Plan, RulePaths, Rules, Work, WorkKind,
    parts::CONFIG_HASH,
};
use crate::{
    model::{Digest, Name, WireFormat},
    workflow::{Opened, Reader, file::Workflow},
};

/// Everything that a plan depends on besides the files themselves.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The absolute path of the workdir.
    pub workdir: Utf8PathBuf,
    /// The workflow; a relative path is joined to the workdir. `None` plans `--check` and `--exec`.
    pub workflow: Option<Utf8PathBuf>,
    /// The command line.
    pub flags: Flags,
    /// Where the user's own agent files are. `None` reads none.
    pub home: Option<Utf8PathBuf>,
    /// `$XDG_CONFIG_HOME`, where the user's own aliases are. `None` reads none.
    pub config_home: Option<Utf8PathBuf>,
    /// Where the organisation's rules are.
    pub rules: RulePaths,
    /// What the plan is for.
    pub purpose: Purpose,
}

/// What a plan is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// To be shown. What a flag can still supply may be missing.
    #[default]
    Preview,
    /// To be run.
    Run,
    /// To be compared with a run that has begun, as a resume and `verify` do. The rules that only
    /// keep a run from starting do not apply.
    Compare,
}

impl Plan {
    /// Reads, validates and resolves everything, and reports every problem. Writes nothing.
    pub fn load(request: &Request) -> Result<Self, Diagnostics> {
        let reader = Reader::new(&request.workdir);
        let mut planner = Planner { request, reader, plan: Self::default() };
        planner.plan.policy.rules = Rules::load(&request.workdir, &request.rules)?;
        match &request.workflow {
            Some(path) => planner.open(path).into_iter().for_each(|file| planner.workflow(&file)),
            None => planner.flags_alone(),
        }
        let Planner { reader, mut plan, .. } = planner;
        let findings = reader.finish()?;
        plan.policy.work = match plan.work {
            Work::None => WorkKind::None,
            Work::Adapter(_) => WorkKind::Adapter,
            Work::Steps(_) => WorkKind::Steps,
        };
        plan.policy.checked = plan.hooks.check.is_some();
        let sources = [findings.sources, request.rules.sources(&request.workdir)].concat();
        Ok(Self { warnings: findings.warnings, sources, ..plan })
    }
}

/// Builds a plan. It goes on past a problem, with what is valid, so that one pass finds them all.
pub(super) struct Planner<'a> {
    pub request: &'a Request,
    pub reader: Reader,
    pub plan: Plan,
}

impl Planner<'_> {
    fn open(&mut self, path: &Utf8Path) -> Option<Workflow> {
        match self.reader.open(path) {
            Opened::Found(document) => self.reader.parse(&document),
            Opened::Unreadable => None,
            Opened::Missing => {
                let remedy = "name one with --workflow, or write one with `modelgov init`";
                let problem = self.reader.place(path).problem("there is no such workflow");
                let nearest = self.reader.similar_file(path);
                self.reader.refuse(Diagnostic { nearest, ..problem.remedy(remedy) })
            }
        }
    }

    fn flags_alone(&mut self) {
        let flags = &self.request.flags;
        if flags.check.is_none() {
            self.reader.report(Diagnostic::flag("--check", "is needed without a workflow"));
        }
        self.plan.hooks.check = self.shell("--check", "check", &flags.check);
        self.plan.work =
            self.shell("--exec", "exec", &flags.exec).map_or(Work::None, Work::Adapter);
        if flags.budget_usd.is_some_and(|cap| cap.0 > 0) {
            let problem =
                Diagnostic::flag("--budget-usd", "nothing counts spend without a workflow");
            self.reader.report(problem.remedy("give one that has `steps` or `metering`"));
        }
        self.refuse_tools();
        self.limits(None);
        self.hold_limits(None);
        self.guard_flags(None);
        self.hold_the_rest(None);
        self.isolation_under_rules(None);
    }

    fn workflow(&mut self, file: &Workflow) {
        let config_hash = file.config_hash();
        self.plan.config_hash = Some(config_hash);
        self.plan.policy.parts.insert(CONFIG_HASH.into(), config_hash);
        self.versions(file);
        if self.request.flags.check.is_some() {
            let problem = Diagnostic::flag("--check", "a workflow names its own check");
            self.reader.report(problem.remedy("drop the flag, and set `check` in the file"));
        }
        self.declarations(file);
        self.limits(Some(file));
        self.hold_limits(Some(file));
        self.policy(file);
        self.metering(file);
        if file.steps.is_given() {
            self.steps(file);
        } else {
            self.adapter(file);
        }
        self.call_scope(file);
        self.guards(file);
        self.guard_flags(Some(file));
        self.required_evidence(file);
        self.hold_the_rest(Some(file));
        self.isolation_under_rules(Some(file));
    }

    pub fn versions(&mut self, file: &Workflow) {
        if file.schema_version.get().is_some_and(|&version| version != 1) {
            self.reader.report(file.schema_version.place.problem("must be 1"));
        }
        if file.teamai_version.text().is_some_and(|version| version != "v1alpha1") {
            self.reader.report(file.teamai_version.place.problem("must be v1alpha1"));
        }
    }

    /// What the operator states, and nothing else bears on.
    fn declarations(&mut self, file: &Workflow) {
        self.prices(file);
        let policy = &mut self.plan.policy;
        for (served, planned, _) in file.identities.entries() {
            policy.identities.push(Declared { served: served.into(), planned: Name::new(planned) });
        }
        policy.identities.sort_by(|a, b| a.served.cmp(&b.served));
        if let Some((witness, place)) = file.witness.located() {
            let upstreams = [
                (WireFormat::Anthropic, &witness.anthropic),
                (WireFormat::OpenAi, &witness.openai),
                (WireFormat::Gemini, &witness.gemini),
                (WireFormat::Bedrock, &witness.bedrock),
                (WireFormat::Vertex, &witness.vertex),
                (WireFormat::Azure, &witness.azure),
                (WireFormat::CodeAssist, &witness.code_assist),
            ];
            if !upstreams.iter().any(|(_, upstream)| upstream.is_given()) {
                let remedy = "give a URL for anthropic, openai, gemini, bedrock, vertex, azure or code_assist";
                self.reader.report(place.problem("names no upstream").remedy(remedy));
            }
            for (format, upstream) in upstreams.iter().filter(|(_, upstream)| upstream.is_given()) {
                let url = upstream.get().map(|upstream| upstream.0.clone());
                policy.witness.insert(*format, url.unwrap_or_default());
            }
        }
        self.plan.unset_env = file.unset_env.strings();
        if !file.unset_env.is_empty() {
            self.part("unset_env", &file.unset_env.strings());
        }
    }

    /// Puts the digest of something that is not published in the policy.
    pub fn part(&mut self, name: impl Into<String>, content: &impl Serialize) {
        self.plan.policy.parts.insert(name.into(), Digest::of_json(content));
    }

    /// The shell command that `flag` gives, as the policy's `part`.
    pub fn shell(&mut self, flag: &str, part: &str, script: &Option<String>) -> Option<Command> {
        let script = script.as_ref()?;
        if script.trim().is_empty() {
            let problem = Diagnostic::flag(flag, "is blank, so it would always succeed");
            self.reader.report(problem.remedy("give it a command"));
        }
        let command = Command::Shell(script.clone());
        self.part(part, &command);
        Some(command)
    }
}
