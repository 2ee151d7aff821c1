//! The isolation that a plan asks for, and whether its work could be done under it.

use camino::Utf8PathBuf;
use hyper::Uri;

use super::{Diagnostic, Plan, load::Planner};
use crate::{
    model::{Cause, HostPattern, Isolation, IsolationLevel, WireFormat},
    workflow::{Place, file::Workflow},
};

/// The isolation that a plan asks for. What was enforced is a fact in the ledger.
#[derive(Clone, Debug, Default)]
pub struct PlannedIsolation {
    /// The level, with the hosts and ports, which are empty below `full`.
    pub wanted: Isolation,
    /// Whether the file, the rules or the flag named a level. If not, a machine that refuses it
    /// gives `none`.
    pub required: bool,
    /// The absolute paths that children may write under `full`, besides the workdir.
    pub write: Vec<Utf8PathBuf>,
}

impl PlannedIsolation {
    /// A level that may be required, or else `default`.
    pub(super) fn new(required: Option<IsolationLevel>, default: IsolationLevel) -> Self {
        let wanted = required.unwrap_or(default).into();
        Self { wanted, required: required.is_some(), write: Vec::new() }
    }

    /// The host or port by which children could go around the witness to the upstream at `url`.
    pub(crate) fn way_around(&self, format: WireFormat, url: &str) -> Option<String> {
        let uri: Uri = url.parse().ok()?;
        let host: HostPattern = uri.host()?.parse().ok()?;
        let port = uri.port_u16().unwrap_or(if url.starts_with("https") { 443 } else { 80 });
        let opening = match self.wanted.hosts.iter().find(|it| it.covers(host.as_str())) {
            Some(pattern) => format!("`{pattern}`"),
            None if host.is_localhost() && self.wanted.ports.contains(&port) => {
                format!("port {port}")
            }
            None => return None,
        };
        Some(format!("{opening} leads to the upstream for {format}, around the witness"))
    }
}

impl Planner<'_> {
    /// Must come after the roles and the witness. `floor` is the least level that the rules ask for.
    pub(super) fn isolation(&mut self, file: Option<&Workflow>, floor: Option<IsolationLevel>) {
        let key = file.and_then(|file| file.isolation.located());
        let written = key.and_then(|(key, _)| key.0.level.copied());
        let flag = self.request.flags.isolation;
        if let Some((flag, written)) = flag.zip(written).filter(|(flag, written)| flag < written) {
            let problem = format_args!("`{flag}` is below the workflow's `{written}`");
            let remedy = "the flag may only raise the level, so lower it in the file";
            self.reader.report(Diagnostic::flag("--isolation", problem).remedy(remedy));
        }
        let required = written.max(flag).max(floor);
        self.plan.isolation = PlannedIsolation::new(required, IsolationLevel::Basic);
        let is_full = required == Some(IsolationLevel::Full);
        if let Some((key, place)) = key {
            let (listed, write) = (key.isolation(), &key.0.write);
            self.part("isolation", &(&listed, write.strings()));
            let paths = write.items().filter_map(|(path, place)| self.writable(path, place));
            let paths: Vec<_> = paths.collect();
            if is_full {
                self.plan.isolation.wanted = Isolation { level: IsolationLevel::Full, ..listed };
                self.plan.isolation.write = paths;
            } else if listed != listed.level.into() || !paths.is_empty() {
                let problem = place.problem("only `full` confines to `hosts`, `ports` and `write`");
                self.reader.warn(problem.remedy("write `level: full`, or give --isolation full"));
            }
        }
        let problem = |message: String| match key {
            Some((_, place)) => place.problem(message),
            None => Diagnostic::flag("isolation", message),
        };
        let Plan { isolation, policy, .. } = &self.plan;
        for (&format, url) in &policy.witness {
            if let Some(way) = isolation.way_around(format, url) {
                self.reader.report(problem(way).remedy("remove it; the witness relays requests"));
            }
        }
        // A program is behind the witness whether or not the plan names upstreams.
        let unwitnessed = policy.roles.iter().find(|it| !it.program && policy.witness.is_empty());
        if let Some(role) = unwitnessed.filter(|_| is_full) {
            let format = role.tool.and_then(|it| it.wire_format()).unwrap_or(WireFormat::Anthropic);
            let url = format.default_upstream();
            let problem = problem(format!("under `full`, {} could reach no model", role.title()))
                .remedy(format_args!("add a witness, such as `witness: {{ {format}: {url} }}`"));
            self.reader.report(problem.cause(Cause::WitnessUnavailable));
        }
    }

    fn writable(&mut self, path: &str, place: &Place) -> Option<Utf8PathBuf> {
        let Some(rest) = path.strip_prefix('~') else {
            return Some(self.request.workdir.join(path));
        };
        if !rest.is_empty() && !rest.starts_with('/') {
            let problem = place.problem("`~` stands only for your own home");
            return self.reader.refuse(problem.remedy("write `~/`, or the whole path"));
        }
        Some(self.request.home.as_ref()?.join(rest.trim_start_matches('/')))
    }
}
