//! The `config_hash` that hooks see: LoopExec's keys, encoded byte for byte as Go encodes them.
//! Adapters recompute it, so keys that LoopExec lacks are not covered.

use std::ops::Deref;

use super::{
    Field, List, Map,
    allowance::WrittenCallScope,
    file::{
        ModelPolicy, Profile, Task, Workflow, WrittenCandidate, WrittenContinuation,
        WrittenMetering, WrittenRole, WrittenScore,
    },
};
use crate::model::Digest;

impl Workflow {
    pub fn config_hash(&self) -> Digest {
        let absent_metering = || r#"{"mode":""}"#.into();
        Digest::of(object([
            ("continuation?", record(&self.continuation, continuation)),
            ("model_policy?", record(&self.model_policy, model_policy)),
            ("schema_version", count(&self.schema_version)),
            ("exec", strings(&self.exec)),
            ("check", strings(&self.check)),
            ("metering", self.metering.get().map_or_else(absent_metering, metering)),
            ("candidate?", record(&self.candidate, candidate)),
            ("score?", record(&self.score, score)),
        ]))
    }
}

fn continuation(link: &WrittenContinuation) -> String {
    object([
        ("workdir", string(&link.workdir)),
        ("run_id", string(&link.run_id)),
        ("state_sha256", shown(&link.state_sha256)),
        ("receipt_sha256", shown(&link.receipt_sha256)),
    ])
}

fn model_policy(policy: &ModelPolicy) -> String {
    object([
        ("mode", shown(&policy.mode)),
        ("task", string(&policy.task)),
        ("profiles", map(&policy.profiles, profile)),
        ("tasks", map(&policy.tasks, task)),
    ])
}

fn profile(profile: &Profile) -> String {
    object([
        ("provider", string(&profile.provider)),
        ("model_id", string(&profile.model_id)),
        ("version?", string(&profile.version)),
        ("reasoning_effort?", string(&profile.reasoning_effort)),
        ("capabilities?", strings(&profile.capabilities)),
    ])
}

fn task(task: &Task) -> String {
    object([("roles", map(&task.roles, role)), ("command?", strings(&task.command))])
}

fn role(role: &WrittenRole) -> String {
    object([
        ("profile", string(&role.profile)),
        ("reason", string(&role.reason)),
        ("requires?", strings(&role.requires)),
    ])
}

fn metering(metering: &WrittenMetering) -> String {
    object([
        ("call_scope?", record(&metering.call_scope, call_scope)),
        ("mode", shown(&metering.mode)),
        ("reserve?", strings(&metering.reserve)),
        ("usage?", strings(&metering.usage)),
        ("max_calls?", count(&metering.max_calls)),
        ("max_tokens?", count(&metering.max_tokens)),
        ("sigma?", float(&metering.sigma)),
    ])
}

fn call_scope(scope: &WrittenCallScope) -> String {
    object([
        ("store_dir", string(&scope.store_dir)),
        ("scope", string(&scope.scope)),
        ("max_calls", count(&scope.max_calls)),
        ("phase_limits", map(&scope.phase_limits, u64::to_string)),
    ])
}

fn candidate(candidate: &WrittenCandidate) -> String {
    object([
        ("root", string(&candidate.root)),
        ("include", strings(&candidate.include)),
        ("exclude", strings(&candidate.exclude)),
        ("protected", strings(&candidate.protected)),
        ("baseline", candidate.baseline.copied().unwrap_or_default().to_string()),
    ])
}

fn score(score: &WrittenScore) -> String {
    object([
        ("command", strings(&score.command)),
        ("direction", shown(&score.direction)),
        ("min", float(&score.min)),
        ("max", float(&score.max)),
        ("target", float(&score.target)),
        ("min_improvement", float(&score.min_improvement)),
        ("tolerance", float(&score.tolerance)),
        ("patience", count(&score.patience)),
    ])
}

/// An object of encoded values. A key that ends in `?` is left out when its value is empty.
fn object<const N: usize>(fields: [(&str, String); N]) -> String {
    let members = fields.iter().filter_map(|(key, value)| match key.strip_suffix('?') {
        Some(_) if matches!(value.as_str(), "null" | "[]" | "\"\"" | "0" | "-0") => None,
        optional => Some(format!("\"{}\":{value}", optional.unwrap_or(key))),
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn record<T>(field: &Field<T>, encode: fn(&T) -> String) -> String {
    field.get().map_or_else(|| "null".into(), encode)
}

fn map<K, T>(field: &Field<Map<K, T>>, encode: fn(&T) -> String) -> String {
    let mut entries: Vec<_> = field.entries().collect();
    entries.sort_by_key(|(name, ..)| *name);
    let members =
        entries.iter().map(|(name, value, _)| format!("{}:{}", quoted(name), encode(value)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn strings<T: Deref<Target = str>>(field: &Field<List<T>>) -> String {
    let items: Vec<_> = field.items().map(|(item, _)| quoted(item)).collect();
    if field.is_given() { format!("[{}]", items.join(",")) } else { "null".into() }
}

fn string<T: Deref<Target = str>>(field: &Field<T>) -> String {
    quoted(field.text().unwrap_or_default())
}

fn shown<T: ToString>(field: &Field<T>) -> String {
    quoted(&field.get().map(T::to_string).unwrap_or_default())
}

fn count(field: &Field<u64>) -> String {
    field.copied().unwrap_or_default().to_string()
}

fn float(field: &Field<f64>) -> String {
    match field.copied().unwrap_or_default() {
        large if large.abs() >= 1e21 => format!("{large:e}").replace('e', "e+"),
        small if small != 0.0 && small.abs() < 1e-6 => format!("{small:e}"),
        plain => plain.to_string(),
    }
}

fn quoted(text: &str) -> String {
    crate::model::text::go_json(&text)
}
