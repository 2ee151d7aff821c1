//! A workflow whose work is the operator's own command.

use super::{Command, Diagnostic, Helpers, Work, load::Planner, placeholders};
use crate::{
    model::Name,
    vendors,
    workflow::{
        Field,
        file::{Argv, Workflow},
    },
};

impl Planner<'_> {
    pub(super) fn adapter(&mut self, file: &Workflow) {
        file.schema_version.require(&mut self.reader, "write `schema_version: 1`, or give `steps`");
        for place in file.step_keys() {
            self.reader.report(place.problem("applies only to a workflow with `steps`"));
        }
        if !file.witness.is_given() {
            for place in file.wire_keys() {
                self.reader.warn(place.problem("has no effect on an adapter without `witness`"));
            }
        }
        self.refuse_tools();
        self.require_command(&file.check, "give the command that judges each iteration");
        self.plan.hooks.check = self.argv("check", &file.check).map(Command::Hook);
        self.plan.work = self.work_command(file).map_or(Work::None, Work::Adapter);

        let Some(selection) = &self.plan.policy.model_selection else { return };
        let models: Vec<Name> = file.helpers.items().map(|(name, _)| vendors::name(name)).collect();
        let helpers = Helpers { declared: !models.is_empty(), models };
        let roles = selection.roles.iter().map(|role| role.for_adapter(selection.mode));
        let roles = roles.map(|role| super::Role { helpers: helpers.clone(), ..role });
        let roles: Vec<_> = roles.collect();
        let profiles = file.model_policy.get().map(|policy| &policy.profiles);
        for role in &roles {
            let profile = profiles.zip(role.profile.as_ref()).and_then(|(all, it)| all.entry(it));
            let place = profile.map_or(&file.model_policy.place, |profile| &profile.place);
            self.hold_role(role, place, file.helpers.given());
        }
        self.plan.policy.roles = roles;
    }

    fn work_command(&mut self, file: &Workflow) -> Option<Command> {
        if file.is_explicit() {
            let why = "in explicit mode the task's command does the work";
            self.refuse_exec(file, why);
            let roles = &self.plan.policy.model_selection.as_ref()?.roles;
            let argv = placeholders::expand(file.model_policy.get()?.chosen_task()?, roles);
            self.part("exec", &argv);
            return Some(Command::Hook(argv));
        }
        if file.exec.is_empty() {
            return self.shell("--exec", "exec", &self.request.flags.exec);
        }
        self.refuse_exec_flag("the workflow has its own `exec`");
        self.argv("exec", &file.exec).map(Command::Hook)
    }

    /// Reports `exec` and `--exec`, since something else does the work.
    pub(super) fn refuse_exec(&mut self, file: &Workflow, why: &str) {
        if !file.exec.is_empty() {
            self.reader.report(file.exec.place.problem(why).remedy("remove `exec`"));
        }
        self.refuse_exec_flag(why);
    }

    fn refuse_exec_flag(&mut self, why: &str) {
        if self.request.flags.exec.is_some() {
            self.reader.report(Diagnostic::flag("--exec", why).remedy("drop the flag"));
        }
    }

    pub(super) fn require_command(&mut self, command: &Field<Argv>, remedy: &str) {
        if command.require(&mut self.reader, remedy).is_some() && command.is_empty() {
            self.reader.report(command.place.problem("is empty").remedy(remedy));
        }
    }

    /// A command's arguments, as the policy's `part`, unless it is absent or empty.
    pub(super) fn argv(&mut self, part: &str, command: &Field<Argv>) -> Option<Vec<String>> {
        let program = command.get()?.0.first()?;
        if program.text().is_some_and(|program| program.trim().is_empty()) {
            self.reader.report(program.place.problem("the program's name is blank"));
        }
        let argv = command.strings();
        self.part(part, &argv);
        Some(argv)
    }
}
