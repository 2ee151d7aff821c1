//! The model policy: every profile and task is checked, and the chosen task becomes the selection.

use std::collections::BTreeSet;

use super::{
    Assurance, PolicyMode, Role, SelectedRole, Selection, Source, load::Planner, placeholders,
};
use crate::{
    model::Identity,
    vendors,
    workflow::{
        Field, List, Map, Reader,
        file::{ModelPolicy, Task, Workflow},
        scalars::PolicyName,
    },
};

const LONGEST_REASON: usize = 500;

impl Planner<'_> {
    pub(super) fn policy(&mut self, file: &Workflow) {
        let Some(policy) = file.model_policy.get() else { return };
        let (reader, with_steps) = (&mut self.reader, file.steps.is_given());
        check_count(&policy.profiles, 64, reader);
        check_count(&policy.tasks, 64, reader);
        for (_, profile, _) in policy.profiles.entries() {
            check_distinct(&profile.capabilities, reader);
        }
        for (_, task, _) in policy.tasks.entries() {
            check_task(policy, task, reader);
            match (file.is_explicit(), with_steps) {
                (true, true) if !task.command.is_empty() => {
                    task.command.forbid(reader, "the steps do the work, so a task has no command");
                }
                (true, false) => placeholders::check(task, &selected_roles(policy, task), reader),
                _ => {}
            }
        }
        if let Some(name) = policy.task.text().filter(|name| policy.tasks.lacks(name)) {
            let problem = policy.task.place.problem(format_args!("there is no task `{name}`"));
            reader.report(problem.among(name, policy.tasks.names()));
        }
        let (Some(mode), Some(task)) = (policy.mode.copied(), policy.chosen_task()) else { return };
        self.plan.policy.model_selection = Some(Selection {
            mode,
            task: policy.task.text().unwrap_or_default().into(),
            assurance: match (mode, with_steps) {
                (PolicyMode::Advisory, _) => Assurance::GuidanceOnly,
                (PolicyMode::Explicit, false) => Assurance::AdapterReportRequired,
                (PolicyMode::Explicit, true) => Assurance::ToolReportRequired,
            },
            roles: selected_roles(policy, task),
        });
    }
}

fn check_task(policy: &ModelPolicy, task: &Task, reader: &mut Reader) {
    check_count(&task.roles, 16, reader);
    for (_, role, _) in task.roles.entries() {
        check_distinct(&role.requires, reader);
        let (reason, place) = (role.reason.text().unwrap_or_default(), &role.reason.place);
        if reason.len() > LONGEST_REASON {
            let length = reason.len();
            reader.report(place.problem(format_args!("has {length} bytes, and the limit is 500")));
        } else if reason.contains(crate::model::text::is_hidden) {
            let problem =
                place.problem("holds a line break, or a control or bidirectional character");
            reader
                .report(problem.remedy("write one line of plain text; in YAML, `>-` folds lines"));
        }
        let Some(name) = role.profile.text() else { continue };
        if policy.profiles.lacks(name) {
            let problem = role.profile.place.problem(format_args!("there is no profile `{name}`"));
            reader.report(problem.among(name, policy.profiles.names()));
        }
        let Some(profile) = policy.profiles.entry(name).and_then(Field::get) else { continue };
        let declared = profile.capabilities.items().map(|(capability, _)| &**capability);
        let declared: BTreeSet<&str> = declared.collect();
        for (needed, place) in role.requires.items() {
            let needed: &str = needed;
            if !declared.contains(needed) && !reader.has_stopped() {
                let lacking = format_args!("profile `{name}` does not declare `{needed}`");
                reader.report(place.problem(lacking).among(needed, declared.iter().copied()));
            }
        }
    }
}

fn check_count<K, T>(map: &Field<Map<K, T>>, most: usize, reader: &mut Reader) {
    let count = map.names().count();
    if map.get().is_some() && !(1..=most).contains(&count) {
        reader
            .report(map.place.problem(format_args!("has {count} entries, and needs 1 to {most}")));
    }
}

fn check_distinct(list: &Field<List<PolicyName>>, reader: &mut Reader) {
    let mut seen = BTreeSet::<&str>::new();
    for (name, place) in list.items().filter(|(name, _)| !seen.insert(name)) {
        reader.report(place.problem(format_args!("`{}` is listed twice", &**name)));
    }
}

/// The task's roles that have a valid profile, in bytewise order.
fn selected_roles(policy: &ModelPolicy, task: &Task) -> Vec<SelectedRole> {
    let set = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(String::from);
    let roles = task.roles.entries().take(16).filter_map(|(name, role, _)| {
        let profile = policy.profiles.entry(role.profile.text()?)?.get()?;
        Some(SelectedRole {
            provider: profile.provider.text()?.into(),
            model_id: profile.model_id.text()?.into(),
            version: set(profile.version.text()),
            reasoning_effort: set(profile.reasoning_effort.text()),
            role: name.into(),
            profile: role.profile.text()?.into(),
            reason: role.reason.text().unwrap_or_default().into(),
            capabilities: profile.capabilities.strings(),
            requires: role.requires.strings(),
        })
    });
    let mut roles: Vec<_> = roles.collect();
    roles.sort_by(|a, b| a.role.cmp(&b.role));
    roles
}

impl SelectedRole {
    /// Its entry in the policy, when an adapter does the work.
    pub(super) fn for_adapter(&self, mode: PolicyMode) -> Role {
        let Self { provider, model_id, version, reasoning_effort, role, profile, .. } =
            self.clone();
        Role {
            name: role,
            model: Some(vendors::name(&model_id)),
            effort: reasoning_effort.clone(),
            claimed: mode == PolicyMode::Explicit,
            identity: Some(Identity { provider, model_id, version, reasoning_effort }),
            source: Source::Profile,
            profile: Some(profile),
            ..Role::default()
        }
    }
}
