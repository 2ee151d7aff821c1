//! The claim that a run kept to an organisation's rules, whether or not it knew them.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::{Audit, NamedTree, Topic, audit::UNMET, isolation::ON_TRUST};
use crate::{
    governor::Governor,
    model::{Isolation, Micros},
    plan::{Fact, LimitKind, Limits, RuleKey, Rules, WorkKind},
    report::words::{list, list_some},
    workspace::{self, Difference},
};

/// How many breaches of one key, and how many protected files, are named.
const MOST_NAMED: usize = 10;

impl Audit {
    /// Judges each key but `protected`, which only git's diff can settle.
    pub(super) fn rules(&mut self, run: &Governor, rules: &Rules) {
        if rules.is_empty() {
            let own = list(run.policy().rules.0.iter().map(|file| &file.file));
            if !own.is_empty() {
                self.unchecked(Topic::Rules, format!("the run was under {own}; give --rules FILE"));
            }
            return;
        }
        let keys = rules.0.iter().flat_map(|file| file.lines.keys().copied());
        let keys: BTreeSet<_> = keys.collect();
        if keys.is_empty() {
            self.unchecked(Topic::Rules, "the files that were given hold no rule");
        }
        for key in keys.into_iter().filter(|&key| key != RuleKey::Protected) {
            let breaches = match key {
                RuleKey::Limits => limit_breaches(run, rules),
                _ => breaches(run, rules, key),
            };
            self.rule(rules, key, breaches);
        }
        let unlisted = Vec::from_iter(run.used().unlisted());
        if !unlisted.is_empty() && rules.0.iter().any(|file| file.limits.microusd.is_some()) {
            let models = list_some(&unlisted, MOST_NAMED);
            let detail = format!("limits: the run's own price for {models}, which the list lacks");
            self.unchecked(Topic::Rules, detail);
        }
    }

    /// Judges `protected` on what differs between the commits that the auditor names.
    pub(super) fn protected_between(
        &mut self,
        rules: &Rules,
        base: Option<&NamedTree>,
        results: &[NamedTree],
    ) {
        if rules.giving(RuleKey::Protected).next().is_none() {
            return;
        }
        let commit = results.iter().find(|result| !result.on_disk);
        let why = match base.zip(commit).map(|(base, commit)| commit.differences_from(base)) {
            Some(Ok(files)) => return self.protected(rules, &files),
            Some(Err(error)) => error.to_string(),
            None => "there is no diff without --range, or --base with --commit".into(),
        };
        let breach = describe(rules, Fact::Unshown(RuleKey::Protected, &why));
        self.rule(rules, RuleKey::Protected, Vec::from_iter(breach));
    }

    /// Judges `protected` on the `files` of a diff.
    pub(super) fn protected(&mut self, rules: &Rules, files: &[Difference]) {
        let key = RuleKey::Protected;
        let breaches = rules.giving(key).filter_map(|file| {
            let what = match workspace::protected_among(&file.protected, files) {
                Ok(changed) if changed.is_empty() => return None,
                Ok(changed) => format!("{} changed", list_some(&changed, MOST_NAMED)),
                Err(error) => format!("not shown: {error}"),
            };
            Some(format!("{what}, but {} {}", file.place(key), file.demand(key)))
        });
        self.rule(rules, key, breaches.collect());
    }

    fn rule(&mut self, rules: &Rules, key: RuleKey, breaches: Vec<String>) {
        for file in rules.giving(key).filter(|_| breaches.is_empty()) {
            let scope = match key {
                RuleKey::Protected => "no such file differs",
                RuleKey::Limits => "the run set no higher limit, nor used more where it set none",
                RuleKey::Isolation | RuleKey::Labels => "the run kept to that",
                _ => "the calls that modelgov saw kept to that",
            };
            let rule = format!("{} {}", file.place(key), file.demand(key));
            self.proved(Topic::Rules, format!("{key}: {rule}, and {scope}"));
        }
        for breach in breaches.into_iter().take(MOST_NAMED) {
            self.failed(Topic::Rules, UNMET, format!("{key}: {breach}"));
        }
    }
}

fn describe(rules: &Rules, fact: Fact<'_>) -> Option<String> {
    let is_unshown = matches!(fact, Fact::Unshown(..) | Fact::Underpriced { .. });
    let kind = if is_unshown { "not shown: " } else { "" };
    rules.judge(fact).map(|breach| format!("{kind}{breach}"))
}

fn breaches(run: &Governor, rules: &Rules, key: RuleKey) -> Vec<String> {
    let of_calls = !matches!(key, RuleKey::Isolation | RuleKey::Labels);
    let unbooked = Fact::Unshown(key, "the last launch was never booked");
    let needs_isolation = rules.judge(Fact::Isolation(&Isolation::default())).is_some();
    let recorded = format!("the isolation is {}, and {ON_TRUST}", run.isolation().level);
    let on_trust = Fact::Unshown(RuleKey::Isolation, &recorded);
    let facts = (run.used().facts())
        .chain((needs_isolation && run.conduct().recovered).then_some(on_trust))
        .chain(run.conduct().matched_on.map(Fact::Evidence))
        .chain([Fact::Isolation(run.isolation()), Fact::Labels(&run.start().labels)])
        .chain((of_calls && run.totals().pending).then_some(unbooked));
    facts.filter(|fact| fact.key() == key).filter_map(|fact| describe(rules, fact)).collect()
}

/// A limit that the run set must be within its ceiling. One that it left unset would have been
/// filled in, so what it used must be.
fn limit_breaches(run: &Governor, rules: &Rules) -> Vec<String> {
    let policy = run.policy();
    let is_idle = policy.work == WorkKind::None;
    let most_used = Limits {
        iterations: run.iteration(),
        microusd: if is_idle { Some(0) } else { run.proven_ceiling().cost.ceiling }.map(Micros),
        timeout_ms: Some(run.ms()),
        // No child outlasts its run. The program of `exec` is the run, and no command in it.
        command_timeout_ms: Some(if policy.is_exec() { 0 } else { run.ms() }),
        ..policy.limits
    };
    let breaches = LimitKind::VARIANTS.iter().filter_map(|&kind| {
        let breach = rules.judge(Fact::Limit(kind, policy.limits))?;
        if policy.sets_limit(kind) {
            return Some(breach.to_string());
        }
        rules.judge(Fact::Limit(kind, most_used))?;
        Some(match most_used.get(kind) {
            Some(most) => format!("{breach}, and the run may have used {}", kind.show(most)),
            None => format!("not shown: {breach}, and no fact bounds what the run spent"),
        })
    });
    let prices = run.used().facts().filter(|fact| fact.key() == RuleKey::Limits);
    breaches.chain(prices.filter_map(|fact| describe(rules, fact))).collect()
}
