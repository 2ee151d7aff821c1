//! Names what sets a recorded policy apart from the one that a workflow gives.

use std::{collections::BTreeSet, fmt::Display};

use strum::VariantArray;

use super::{
    Guards, LimitKind, Role, RunPolicy,
    parts::{CONFIG_HASH, FAILURES, INTEGRITY, ITERATIONS},
};
use crate::model::Name;

impl RunPolicy {
    /// The flags that added a command of their own to the run.
    pub fn added_commands(&self) -> impl Iterator<Item = &'static str> {
        [FAILURES, INTEGRITY].into_iter().filter(|flag| self.parts.contains_key(*flag))
    }

    /// How this run's policy departs from `from_file`, which was resolved with no flags.
    /// A limit or a guard that was tightened is no departure.
    pub fn differences(&self, from_file: &RunPolicy) -> Vec<String> {
        self.as_written().departures(&from_file.as_written())
    }

    /// What the user wrote, in a form that does not depend on the release that read it.
    fn as_written(&self) -> Self {
        self.without_rules().published().with_names(|name| Name::verbatim(&name.raw))
    }

    fn departures(&self, from_file: &RunPolicy) -> Vec<String> {
        let mut found = Differences::default();
        let names = self.roles.iter().chain(&from_file.roles).map(|role| role.name.as_str());
        for name in names.collect::<BTreeSet<_>>() {
            found.roles(name, self.role(name), from_file.role(name));
        }
        let names = self.parts.keys().chain(from_file.parts.keys()).map(String::as_str);
        for name in names.collect::<BTreeSet<_>>() {
            if ![ITERATIONS, CONFIG_HASH, FAILURES, INTEGRITY].contains(&name) {
                found.optional(name, self.parts.get(name), from_file.parts.get(name));
            }
        }
        found.limits(self, from_file);
        found.settings(self, from_file);
        if found.0.is_empty() {
            found.optional(
                CONFIG_HASH,
                self.parts.get(CONFIG_HASH),
                from_file.parts.get(CONFIG_HASH),
            );
        }
        found.0
    }

    /// How `now` departs from this run's policy in any way, as a resume must know.
    pub fn changes(&self, now: &RunPolicy) -> Vec<String> {
        let (then, now) = (self.as_written(), now.as_written());
        let mut found = RunPolicy { limits: now.limits, ..then.clone() }.departures(&now);
        for &kind in LimitKind::VARIANTS {
            let limits = [then.limits.get(kind), now.limits.get(kind)];
            if limits[0] != limits[1] {
                let [was, is] = limits.map(|limit| limit.map_or("none".into(), |it| kind.show(it)));
                found.push(format!("the limit on {} was {was}, and would be {is}", kind.noun()));
            }
        }
        if then.limits.wait_ms != now.limits.wait_ms {
            let [was, is] = [&then, &now].map(|it| LimitKind::Timeout.show(it.limits.wait_ms));
            found.push(format!("`limits.wait` was {was}, and would be {is}"));
        }
        if found.is_empty() && then != now {
            found.push("a guard differs, or where a limit is set".into());
        }
        found
    }
}

#[derive(Default)]
struct Differences(Vec<String>);

impl Differences {
    fn optional<T: PartialEq>(&mut self, name: &str, run: Option<T>, file: Option<T>) {
        match (run, file) {
            (Some(_), None) => self.0.push(format!("{name}: in the run, but not in the workflow")),
            (None, Some(_)) => self.0.push(format!("{name}: in the workflow, but not in the run")),
            (run, file) => self.same(name, run, file),
        }
    }

    fn same<T: PartialEq>(&mut self, name: &str, run: T, file: T) {
        if run != file {
            self.0.push(format!("{name}: differs from the workflow"));
        }
    }

    fn values<T: PartialEq + Display>(&mut self, name: &str, run: Option<T>, file: Option<T>) {
        if run != file {
            let [run, file] =
                [run, file].map(|value| value.map_or("none".into(), |v| v.to_string()));
            self.0.push(format!("{name}: {run} in the run, {file} in the workflow"));
        }
    }

    fn roles(&mut self, name: &str, run: Option<&Role>, file: Option<&Role>) {
        let kind = if run.or(file).is_some_and(Role::is_step) { "step" } else { "role" };
        let name = format!("{kind} {name}");
        let (Some(run), Some(file)) = (run, file) else {
            // A step that only one side has is named once, as a part.
            if kind == "role" {
                self.optional(&name, run, file);
            }
            return;
        };
        let before = self.0.len();
        let field = |field: &str| format!("{name}: {field}");
        self.values(&field("model"), run.model.as_ref(), file.model.as_ref());
        self.values(&field("limits.usd"), run.usd, file.usd);
        self.values(&field("effort"), run.effort.as_ref(), file.effort.as_ref());
        self.values(&field("tool"), run.tool, file.tool);
        self.values(&field("agent"), run.agent.as_ref(), file.agent.as_ref());
        if run.agent == file.agent {
            self.same(&field("agent definition"), run.agent_digest, file.agent_digest);
        }
        self.same(&field("helpers"), &run.helpers, &file.helpers);
        if self.0.len() == before {
            self.same(&name, run, file);
        }
    }

    fn limits(&mut self, run: &RunPolicy, file: &RunPolicy) {
        // The default number of iterations is no limit of the file's.
        let binds = |kind: &LimitKind| {
            *kind != LimitKind::Iterations || file.parts.contains_key(ITERATIONS)
        };
        for kind in run.limits.looser_than(file.limits).filter(binds) {
            let [run, file] = [run, file].map(|it| it.limits.get(kind).map(|it| kind.show(it)));
            self.values(kind.key(), run, file);
        }
        if run.limits.wait_ms > file.limits.wait_ms {
            let [run, file] =
                [run, file].map(|it| Some(LimitKind::Timeout.show(it.limits.wait_ms)));
            self.values("limits.wait", run, file);
        }
    }

    fn settings(&mut self, run: &RunPolicy, file: &RunPolicy) {
        // No `..`: a new field must be compared before this compiles.
        let RunPolicy {
            work,
            checked,
            attended: _,
            model_selection,
            roles: _,
            limits: _,
            metering,
            prices,
            identities,
            require_evidence,
            witness,
            guards,
            call_scope,
            parts: _,
            rules: _,
            written: _,
        } = run;
        let of_file = |guards| Guards { no_progress_k: None, comprehension_every: None, ..guards };
        self.same("the kind of work", (work, checked), (&file.work, &file.checked));
        self.optional("model_policy", model_selection.as_ref(), file.model_selection.as_ref());
        self.optional("metering", *metering, file.metering);
        self.same("prices", prices, &file.prices);
        self.same("identities", identities, &file.identities);
        self.values("require_evidence", *require_evidence, file.require_evidence);
        for format in witness.keys().chain(file.witness.keys()).collect::<BTreeSet<_>>() {
            self.values(
                &format!("witness.{format}"),
                witness.get(format),
                file.witness.get(format),
            );
        }
        self.same("score or candidate rules", of_file(*guards), of_file(file.guards));
        self.values("call_scope.scope", call_scope.as_ref(), file.call_scope.as_ref());
    }
}
