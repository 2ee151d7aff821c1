//! Holds to the organisation's rules what only this machine or an earlier run can tell.

use super::Error;
use crate::{
    agents::{self, Agents, BaseUrls, Host},
    governor::Governor,
    model::Labels,
    plan::{Action, Fact, Plan, RuleKey, Rules, RulesFile},
};

/// Each way in which the tools' settings and the environment would take a request past the rules.
/// `implied` are the upstreams of programs, where the plan names none.
pub(super) fn upstream_breaches(
    plan: &Plan,
    host: &Host<'_>,
    agents: Option<&Agents>,
    implied: &BaseUrls,
) -> Vec<String> {
    const REPOINT: &str = "change the base URL in its settings or its environment";
    let (policy, mut found) = (&plan.policy, Vec::new());
    if policy.rules.is_empty() {
        return found;
    }
    let mut hold = |who: &str, fact: Fact<'_>, remedy: &str| {
        found.extend(policy.rules.judge(fact).map(|breach| format!("{who}: {breach}; {remedy}")));
    };
    for step in plan.steps().into_iter().filter(|_| policy.witness.is_empty()) {
        let (Action::Prompt(_), Some(agents)) = (&step.action, agents) else { continue };
        let who = format!("step `{}`", step.path);
        let called = agents.launcher(&step.path).describe(host).upstream;
        let remedy = if called.is_some() { REPOINT } else { "add `witness`" };
        hold(&who, Fact::of_host(called.as_deref()), remedy);
    }
    let exec = plan.exec();
    let who = exec.map_or("a command with a `model`".into(), |exec| format!("`{}`", exec.name()));
    let tool = policy.roles.first().and_then(|role| role.tool);
    let own_formats = tool.map(|it| [it.wire_format().as_slice(), it.cloud_formats()].concat());
    let own_formats = own_formats.unwrap_or_default();
    for (&format, url) in if exec.is_some() { &policy.witness } else { implied } {
        // A program may speak one format of several, so a provider's own host, or a cloud that its
        // surroundings happen to name, is refused only when a request is made to it.
        let is_chosen = !format.is_cloud() && url != format.default_upstream();
        if is_chosen || exec.is_some() && own_formats.contains(&format) {
            hold(&who, Fact::Upstream(url), REPOINT);
        }
    }
    if exec.is_some_and(|exec| agents::ignores_base_urls(exec.name(), host)) {
        let why = "it ignores base URLs, so the witness would not see its requests";
        let key =
            RuleKey::OF_CALLS.into_iter().find(|&key| policy.rules.giving(key).next().is_some());
        key.inspect(|&key| hold(&who, Fact::Unshown(key, why), "use another program"));
    }
    found
}

/// Refuses a run that lacks a label which the rules require.
pub(super) fn check_labels(rules: &Rules, labels: &Labels) -> Result<(), Error> {
    rules.judge(Fact::Labels(labels)).map_or(Ok(()), |breach| Err(Error::Rules(breach.to_string())))
}

/// Refuses to resume a run under other rules than those that it records and is held to.
pub(super) fn check_unchanged(then: &Rules, now: &Rules) -> Result<(), Error> {
    fn only_in<'a>(these: &'a Rules, others: &Rules) -> Option<&'a RulesFile> {
        these.0.iter().find(|file| others.0.iter().all(|other| other.sha256 != file.sha256))
    }
    let why = match (only_in(then, now), only_in(now, then)) {
        (None, None) => return Ok(()),
        (Some(old), Some(new)) if old.name() == new.name() => format!("{} has changed", new.file),
        (Some(old), _) => format!("{} no longer applies", old.file),
        (None, Some(new)) => format!("{} did not apply then", new.file),
    };
    Err(Error::Rules(format!(
        "a run is resumed only under the rules that it began with, and {why}; put them back as \
         they were, or start a new run"
    )))
}

/// Refuses to carry on work that broke `rules`, or to carry it on without the rules that it had.
pub(super) fn check_parent(parent: &Governor, rules: &Rules) -> Result<(), Error> {
    let is_dropped = |old: &&RulesFile| rules.0.iter().all(|new| new.name() != old.name());
    let dropped = parent.policy().rules.0.iter().find(is_dropped);
    let dropped = dropped.map(|old| format!("it ran under {}; give that with --rules", old.file));
    let mut known = parent.used().facts().filter(|fact| !matches!(fact, Fact::Unshown(..)));
    let broken = known.find_map(|fact| rules.judge(fact));
    let why = dropped.or(broken.map(|breach| format!("in it {breach}; start a new run")));
    let id = &parent.start().run_id;
    why.map_or(Ok(()), |why| Err(Error::Rules(format!("run {id} cannot be continued: {why}"))))
}
