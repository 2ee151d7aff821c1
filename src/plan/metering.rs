//! How spend is counted, and the allowance that is shared with other runs.

use camino::Utf8Path;

use super::{CallScope, Command, Diagnostic, Metering, Mode, Purpose, Role, Store, load::Planner};
use crate::{
    model::Micros,
    workflow::{
        allowance::WrittenCallScope,
        file::{Workflow, WrittenMetering},
        scalars::Slug,
        step::Step,
    },
};

const DEFAULT_SIGMA: f64 = 3.0;
const SET_CAP: &str = "set limits.usd, or give --budget-usd";
const UNMETERED: &str = "an unmetered run does not know what it spends, so it cannot keep this cap";
const METER_IT: &str = "use observed or strict, or drop the cap";

impl Planner<'_> {
    pub(super) fn metering(&mut self, file: &Workflow) {
        let with_steps = file.steps.is_given();
        if !with_steps {
            file.metering
                .require(&mut self.reader, "an adapter needs its `mode` and its `usage` hook");
        }
        let written = file.metering.get();
        let sigma = written.and_then(|metering| metering.sigma.located());
        if let Some((_, place)) = sigma.filter(|(sigma, _)| **sigma < 0.0) {
            self.reader.report(place.problem("cannot be negative"));
        }
        let sigma = sigma.map(|(&sigma, _)| if sigma == 0.0 { DEFAULT_SIGMA } else { sigma });
        match written {
            Some(metering) if with_steps => self.step_metering(file, metering),
            Some(metering) => self.adapter_metering(file, metering),
            None => {}
        }
        self.plan.policy.metering = Some(Metering {
            mode: written.and_then(|metering| metering.mode.copied()).unwrap_or(Mode::Observed),
            reserves: self.plan.hooks.reserve.is_some(),
            sigma: sigma.or((!with_steps).then_some(DEFAULT_SIGMA)),
        });
        if let Some(metering) = written {
            self.cap_against_mode(file, metering);
        }
    }

    fn step_metering(&mut self, file: &Workflow, metering: &WrittenMetering) {
        for hook in [&metering.reserve, &metering.usage].into_iter().filter(|hook| !hook.is_empty())
        {
            hook.forbid(
                &mut self.reader,
                "only an adapter has this hook: steps report their own usage",
            );
        }
        if metering.mode.copied() == Some(Mode::Strict) && !file.witness.is_given() {
            let problem =
                metering.mode.place.problem("only the witness can hold steps to a strict cap");
            self.reader.report(problem.remedy("add `witness`, or use observed"));
        }
    }

    fn adapter_metering(&mut self, file: &Workflow, metering: &WrittenMetering) {
        metering.mode.require(&mut self.reader, "choose strict, observed or unmetered");
        self.require_command(&metering.usage, "give the hook that reports the adapter's calls");
        let limits = self.plan.policy.limits;
        let needs = [
            (metering.mode.copied() == Some(Mode::Strict), "strict mode"),
            (limits.calls.is_some(), "max_calls"),
            (limits.tokens.is_some(), "max_tokens"),
            (metering.call_scope.is_given(), "call_scope"),
            (file.is_explicit(), "an explicit model policy"),
        ];
        if let Some((_, what)) = needs.iter().find(|(applies, _)| *applies) {
            let remedy = format!("{what} needs the hook that declares calls before they are made");
            self.require_command(&metering.reserve, &remedy);
        }
        self.plan.hooks.reserve =
            self.argv("metering.reserve", &metering.reserve).map(Command::Hook);
        self.plan.hooks.usage = self.argv("metering.usage", &metering.usage).map(Command::Hook);
    }

    fn cap_against_mode(&mut self, file: &Workflow, metering: &WrittenMetering) {
        let written = file.limits.get().map(|limits| &limits.usd).filter(|usd| usd.is_given());
        let capped = written.is_some() || self.plan.policy.limits.microusd.is_some();
        match metering.mode.copied() {
            Some(Mode::Strict) if !capped => {
                let problem = metering.mode.place.problem("a strict run needs a dollar cap");
                self.wanting_flag(problem.remedy(SET_CAP));
            }
            Some(Mode::Unmetered) => {
                let why = UNMETERED;
                let own = written.map_or_else(
                    || Diagnostic::flag("--budget-usd", why),
                    |usd| usd.place.problem(why),
                );
                let shared = metering.call_scope.get().and_then(|scope| scope.max_usd.located());
                let shared = shared.map(|(_, place)| place.problem(why));
                for problem in capped.then_some(own).into_iter().chain(shared) {
                    self.reader.report(problem.remedy(METER_IT));
                }
            }
            _ => {}
        }
    }

    /// A prompt step's own dollar cap.
    pub(super) fn step_cap(&mut self, step: &Step) -> Option<Micros> {
        let (cap, place) = step.limits.get()?.usd.located()?;
        if self.plan.policy.mode() == Some(Mode::Unmetered) {
            self.reader.report(place.problem(UNMETERED).remedy(METER_IT));
        }
        Some(cap.0)
    }

    pub(super) fn call_scope(&mut self, file: &Workflow) {
        let written = file.metering.get().and_then(|metering| metering.call_scope.located());
        let Some((scope, place)) = written else { return };
        let limits = scope.limits(&mut self.reader);
        self.check_phases(scope);
        self.step_claims(scope);
        if scope.store_dir.is_given() == scope.store_url_env.is_given() {
            self.reader.report(place.problem("needs exactly one of store_dir and store_url_env"));
        }
        let store = match (scope.store_dir.text(), scope.store_url_env.text()) {
            (Some(path), _) if Utf8Path::new(path).is_absolute() => Store::Directory(path.into()),
            (Some(_), _) => {
                let problem = scope.store_dir.place.problem("must be an absolute path");
                return self
                    .reader
                    .report(problem.remedy("spell it out: `~` and `$` are not expanded"));
            }
            (None, Some(variable)) => {
                self.plan.unset_env.push(variable.into());
                Store::UrlVariable(variable.into())
            }
            (None, None) => return,
        };
        let crate::model::AllowanceLimits { scope, max_calls, phase_limits, max_usd, max_tokens } =
            limits;
        let scope = CallScope { store, scope, max_calls, phase_limits, max_usd, max_tokens };
        self.part("metering.call_scope", &scope);
        self.plan.policy.call_scope = Some(scope.scope.clone());
        self.plan.call_scope = Some(scope);
    }

    /// A prompt step claims all that its own cap and the run's leave, so that must fit.
    fn step_claims(&mut self, scope: &WrittenCallScope) {
        const WHY: &str =
            "a step claims all that its run may spend, so the run needs a cap of at most this";
        let policy = &self.plan.policy;
        if !policy.roles.iter().any(Role::is_step) {
            return;
        }
        let (limits, metered) = (policy.limits, policy.mode() != Some(Mode::Unmetered));
        let most = scope.max_usd.copied().filter(|_| metered);
        let too_large = |role: &&Role| {
            let fits = |cap| Some(cap) <= most;
            most.is_some() && !limits.microusd.into_iter().chain(role.usd).any(fits)
        };
        if let Some(role) = policy.roles.iter().find(too_large) {
            let remedy = format!("{SET_CAP}, or give step `{}` its own limits.usd", role.name);
            self.wanting_flag(scope.max_usd.place.problem(WHY).remedy(remedy));
        }
        if scope.max_tokens.get().is_some_and(|&most| limits.tokens.is_none_or(|cap| cap > most)) {
            self.reader
                .report(scope.max_tokens.place.problem(WHY).remedy("set metering.max_tokens"));
        }
    }

    /// A problem that a flag of `run` could still mend, so a preview only warns of it.
    fn wanting_flag(&mut self, problem: Diagnostic) {
        match self.request.purpose {
            Purpose::Run => self.reader.report(problem),
            Purpose::Preview | Purpose::Compare => self.reader.warn(problem),
        }
    }

    /// Checks that the allowance lists each role and step.
    fn check_phases(&mut self, scope: &WrittenCallScope) {
        let (phases, reader) = (&scope.phase_limits, &mut self.reader);
        if phases.names().next().is_none() {
            return;
        }
        for role in self.plan.policy.roles.iter().filter(|role| phases.lacks(&role.name)) {
            let name = &role.name;
            let problem = phases.place.problem(format_args!("allows `{name}` no call"));
            let problem = problem.remedy(if Slug::SPELLING.allows(name) {
                "list it"
            } else {
                "list it under a name of lowercase letters, digits and hyphens, at the top level"
            });
            // An advisory role need not be one of the adapter's phases.
            if role.claimed || role.is_step() {
                reader.report(problem)
            } else {
                reader.warn(problem)
            }
        }
    }
}
