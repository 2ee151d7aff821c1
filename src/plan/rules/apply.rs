//! What the rules make of a plan: they fill in what it leaves unset, and refuse what breaks them.

use camino::Utf8Path;
use strum::VariantArray;

use super::{
    file::{RuleKey, Rules, RulesFile},
    judge::{Breach, Fact},
    prices::OwnPrice,
    read::RulePaths,
};
use crate::{
    model::{Cause, Evidence, IsolationLevel, Micros, Name, Tool},
    plan::{
        Diagnostic, Diagnostics, ExecRequest, LimitKind, Limits, Mode, Plan, PlannedIsolation,
        Role, RunPolicy, Untightened, Work, load::Planner,
    },
    vendors,
    workflow::{Field, List, Place, file::Workflow, scalars::ModelName},
};

const ADD_WITNESS: &str = "add `witness`";
const REPRICE: &str = "declare no less than the list price, or leave this out";

/// A breach, and what to do about it.
type Objection = (Breach, &'static str);

impl Breach {
    /// The refusal of a plan at `place`, or else of `flag`.
    fn refusal(&self, place: Result<&Place, &str>, remedy: &str) -> Diagnostic {
        let problem = place.map_or_else(|flag| Diagnostic::flag(flag, self), |it| it.problem(self));
        problem.cause(Cause::RulesViolated).remedy(remedy)
    }
}

impl Rules {
    /// A model for `tool` to start on: its usual one if these rules allow that, and otherwise the
    /// first that they list of the same maker.
    pub fn first_model(&self, tool: Tool) -> Option<String> {
        let usual = tool.first_model().map(vendors::name);
        let maker = |name: &Name| vendors::list_price(name).map(|listed| listed.maker);
        let suits_tool = |name: &&Name| match &usual {
            Some(usual) => !name.raw.contains('/') && maker(name) == maker(usual),
            None => name.raw.contains('/') && !name.is_opaque(),
        };
        let listed = self.0.iter().flat_map(|file| &file.models).filter(suits_tool);
        let mut all = usual.iter().chain(listed);
        all.find(|name| self.judge(Fact::Model(name)).is_none()).map(|name| name.raw.clone())
    }

    /// The strictest value that any file gives by `rank`, with the file's index.
    fn strictest<T: Ord>(&self, rank: impl Fn(&RulesFile) -> Option<T>) -> Option<(T, usize)> {
        self.0.iter().enumerate().filter_map(|(at, file)| Some((rank(file)?, at))).min()
    }

    /// The level that the rules require, for a plan that names none.
    fn fill_isolation(&mut self) -> Option<IsolationLevel> {
        let file = self.0.iter_mut().rev().max_by_key(|file| file.isolation.level)?;
        let level = Some(file.isolation.level).filter(|&level| level > IsolationLevel::None)?;
        file.tightened.push(format!("isolation: {level}"));
        Some(level)
    }
}

impl RunPolicy {
    /// Gives a limit the lowest ceiling of the rules, where that is tighter.
    fn fill_limit(&mut self, kind: LimitKind) {
        let lowest = self.rules.strictest(|file| Limits::from(file.limits).get(kind));
        let own = self.limits.get(kind).unwrap_or(u64::MAX);
        let Some((most, at)) = lowest.filter(|&(most, _)| most < own) else { return };
        let limits = &mut self.keep_written().limits;
        match kind {
            LimitKind::Iterations => limits.iterations = most,
            LimitKind::Dollars => limits.microusd = Some(Micros(most)),
            LimitKind::Timeout => limits.timeout_ms = Some(most),
            LimitKind::CommandTimeout => limits.command_timeout_ms = Some(most),
            LimitKind::Calls | LimitKind::Tokens => {}
        }
        self.rules.0[at].tightened.push(format!("{}: {}", kind.key(), kind.show(most)));
    }

    /// Notes what the user wrote, before the rules first change it.
    fn keep_written(&mut self) -> &mut Self {
        let (limits, require_evidence) = (self.limits, self.require_evidence);
        self.written.get_or_insert(Untightened { limits, require_evidence });
        self
    }

    /// Raises the evidence that each call needs to what the rules require.
    fn fill_evidence(&mut self) {
        let highest = self.rules.strictest(|file| file.require_evidence.map(std::cmp::Reverse));
        let Some((level, at)) = highest.map(|(level, at)| (level.0, at)) else { return };
        if Some(level) > self.require_evidence {
            self.keep_written().require_evidence = Some(level);
            self.rules.0[at].tightened.push(format!("require_evidence: {level}"));
        }
    }

    /// What the rules have against the model, the effort and the evidence of `role`.
    fn objections(&self, role: &Role) -> impl Iterator<Item = Objection> {
        let judge = |fact, remedy| Some((self.rules.judge(fact)?, remedy));
        let on_the_wire = role.program || !self.witness.is_empty();
        let named = role.model.as_ref().filter(|name| !vendors::leaves_choice_to_tool(name));
        let models = named.into_iter().chain(&role.further_models);
        let remedy = if role.alias.is_some() { "change the alias" } else { "name one of those" };
        let mut found: Vec<_> = models.map(|name| judge(Fact::Model(name), remedy)).collect();
        if named.is_none() && !role.program {
            let fact = Fact::Unshown(RuleKey::Models, "the model is left to the tool");
            found.push(judge(fact, "name one of those"));
        }
        found.push(match &role.effort {
            Some(effort) => judge(Fact::Effort(effort), "name one of those"),
            None if on_the_wire || role.tool.is_none() => None,
            None => judge(
                Fact::Unshown(RuleKey::Efforts, "the effort is left to the tool"),
                "add `witness`, which sees the effort of each request",
            ),
        });
        let best =
            if role.takes_any_model() { Some(Evidence::Wire) } else { self.best_evidence(role) };
        let remedy = match best {
            None => "name a model that binds",
            _ if on_the_wire => "say in `identities` which model that address serves",
            _ => ADD_WITNESS,
        };
        found.push(judge(Fact::Evidence(best.unwrap_or(Evidence::Requested)), remedy));
        found.into_iter().flatten()
    }
}

impl Planner<'_> {
    fn hold(&mut self, fact: Fact<'_>, place: Result<&Place, &str>, remedy: &str) {
        if let Some(breach) = self.plan.policy.rules.judge(fact) {
            self.reader.report(breach.refusal(place, remedy));
        }
    }

    /// Fills in the limits that neither `file` nor a flag sets, and holds the rest to the ceilings.
    pub(in crate::plan) fn hold_limits(&mut self, file: Option<&Workflow>) {
        let flags = &self.request.flags;
        let mode = file.and_then(|file| file.metering.get()?.mode.copied());
        let counts_spend = file.is_some() && mode != Some(Mode::Unmetered);
        for &kind in LimitKind::VARIANTS {
            let is_dollars = kind == LimitKind::Dollars;
            match kind.flag_in(flags).map(Err).or(kind.place_in(file).map(Ok)) {
                // With only a check, nothing does any work.
                None if is_dollars && file.is_none() && flags.exec.is_none() => {}
                None if is_dollars && !counts_spend => {
                    let place = file.and_then(|file| Some(&file.metering.get()?.mode.place));
                    let remedy = "count spend: use a workflow with `steps`, or observed `metering`";
                    self.hold(
                        Fact::Limit(kind, self.plan.policy.limits),
                        place.ok_or("--exec"),
                        remedy,
                    );
                }
                None => self.plan.policy.fill_limit(kind),
                Some(place) => {
                    let fact = Fact::Limit(kind, self.plan.policy.limits);
                    self.hold(fact, place, "lower it, or leave it out");
                }
            }
        }
    }

    /// Holds a role to the rules. Its model is named at `place`, and its `helpers` if it lists any.
    pub(in crate::plan) fn hold_role(
        &mut self,
        role: &Role,
        place: &Place,
        helpers: Option<&Field<List<ModelName>>>,
    ) {
        if self.plan.policy.rules.is_empty() {
            return;
        }
        for (breach, remedy) in self.plan.policy.objections(role) {
            self.reader.report(breach.refusal(Ok(place), remedy));
        }
        let (place, remedy) = match helpers {
            Some(listed) => (&listed.place, "remove it from `helpers`"),
            // The witness refuses those side calls, and the tool does without them.
            None if !self.plan.policy.witness.is_empty() => return,
            None => {
                (place, "the tool makes side calls to it, so add `witness`, which refuses them")
            }
        };
        role.helpers.models.iter().for_each(|name| self.hold(Fact::Model(name), Ok(place), remedy));
    }

    /// Holds to the rules what belongs to no one role. Must come after the roles and the witness.
    pub(in crate::plan) fn hold_the_rest(&mut self, file: Option<&Workflow>) {
        if self.plan.policy.rules.is_empty() {
            return;
        }
        for (served, planned, place) in file.into_iter().flat_map(|file| file.identities.entries())
        {
            for name in [served, planned].map(Name::new) {
                self.hold(Fact::Model(&name), Ok(place), "the rules must list both names");
            }
        }
        if let Some(Workflow { prices, identities, .. }) = file {
            let place = if prices.is_given() { &prices.place } else { &identities.place };
            for fact in self.plan.policy.own_prices().iter().filter_map(OwnPrice::fact) {
                self.hold(fact, Ok(place), REPRICE);
            }
        }
        let witness = file.map(|file| &file.witness.place);
        for url in self.plan.policy.witness.clone().values().filter(|url| !url.is_empty()) {
            self.hold(Fact::Upstream(url), witness.ok_or("--exec"), "name one of those");
        }
        let policy = &self.plan.policy;
        if let Work::Adapter(_) = self.plan.work {
            let binds = policy.roles.iter().any(|role| role.claimed);
            let (has_roles, on_the_wire) = (!policy.roles.is_empty(), !policy.witness.is_empty());
            let keys = [
                (
                    RuleKey::Models,
                    binds || on_the_wire,
                    "add an explicit `model_policy`, or `witness`",
                ),
                (
                    RuleKey::Efforts,
                    binds || on_the_wire,
                    "add an explicit `model_policy`, or `witness`",
                ),
                (RuleKey::Upstreams, on_the_wire, ADD_WITNESS),
                (RuleKey::RequireEvidence, has_roles, "add an explicit `model_policy`"),
            ];
            for (key, _, remedy) in keys.into_iter().filter(|(_, is_shown, _)| !is_shown) {
                let fact = Fact::Unshown(key, "nothing would show what the work command calls");
                let remedy =
                    if file.is_some() { remedy } else { "use a workflow, or `modelgov exec`" };
                self.hold(fact, file.map(|file| &file.exec.place).ok_or("--exec"), remedy);
            }
        }
        self.plan.policy.fill_evidence();
    }

    /// Plans the isolation, at the level of the rules if neither `file` nor the flag names one.
    pub(in crate::plan) fn isolation_under_rules(&mut self, file: Option<&Workflow>) {
        let key = file.and_then(|file| file.isolation.given());
        let is_flagged = self.request.flags.isolation.is_some();
        let rules = &mut self.plan.policy.rules;
        let floor = (key.is_none() && !is_flagged).then(|| rules.fill_isolation()).flatten();
        self.isolation(file, floor);
        let wanted = self.plan.isolation.wanted.clone();
        let place = key.map(|key| &key.place).ok_or("--isolation");
        self.hold(Fact::Isolation(&wanted), place, "keep within that, or leave it out");
    }
}

impl Plan {
    /// This plan of `exec`, under the rules at `paths`. What it leaves open is judged on each request.
    pub fn under_rules(
        mut self,
        request: &ExecRequest,
        workdir: &Utf8Path,
        paths: &RulePaths,
    ) -> Result<Self, Diagnostics> {
        let policy = &mut self.policy;
        policy.rules = Rules::load(workdir, paths)?;
        if policy.rules.is_empty() {
            return Ok(self);
        }
        self.sources = paths.sources(workdir);
        if request.budget_usd.is_none() {
            policy.fill_limit(LimitKind::Dollars);
        }
        if request.timeout.is_none() {
            policy.fill_limit(LimitKind::Timeout);
        }
        policy.fill_evidence();
        if !self.isolation.required {
            self.isolation =
                PlannedIsolation::new(policy.rules.fill_isolation(), self.isolation.wanted.level);
        }
        let (policy, role) = (&self.policy, &self.policy.roles[0]);
        let limits = [(LimitKind::Dollars, "--budget-usd"), (LimitKind::Timeout, "--timeout")];
        let limits = limits.map(|(kind, flag)| (flag, Fact::Limit(kind, policy.limits)));
        let helpers = role.helpers.models.iter().filter(|_| role.helpers.declared);
        let identities = policy.identities.iter();
        let declared: Vec<_> =
            identities.flat_map(|it| [Name::new(&it.served), it.planned.clone()]).collect();
        let facts = (limits.into_iter())
            .chain(declared.iter().map(|name| ("--identity", Fact::Model(name))))
            .chain(helpers.map(|name| ("--helper", Fact::Model(name))))
            .chain(policy.witness.values().map(|url| ("--upstream", Fact::Upstream(url))))
            .chain([("--isolation", Fact::Isolation(&self.isolation.wanted))]);
        let of_flags = facts.filter_map(|(flag, fact)| {
            Some(policy.rules.judge(fact)?.refusal(Err(flag), "keep within that, or leave it out"))
        });
        let of_role = policy.objections(role).map(|(breach, _)| {
            let flag = if breach.key == RuleKey::Efforts { "--effort" } else { "--model" };
            breach.refusal(Err(flag), "keep within that, or leave it out")
        });
        let flag = if policy.prices.is_empty() { "--identity" } else { "--price" };
        let of_prices = (policy.own_prices().into_iter())
            .filter_map(|own| Some(policy.rules.judge(own.fact()?)?.refusal(Err(flag), REPRICE)));
        Diagnostics::or(of_role.chain(of_flags).chain(of_prices).collect(), ())?;
        Ok(self)
    }
}
