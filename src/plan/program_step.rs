//! A command step with a `model`: a program behind the witness.

use super::{
    Helpers, Role, Source,
    steps::{Inherited, Resolver},
};
use crate::{
    model::{Cause, Name},
    vendors::{
        self, CLOUD_CLIENTS, COPILOT_PROVIDER, FOUNDRY_RESOURCE, LITELLM_GEMINI_URL,
        PREFERRED_BASE_URLS, PROGRAM_FORMATS,
    },
    workflow::{
        Place,
        step::{Step, StepModel},
    },
};

const MOST_HELPERS: usize = 16;

impl Resolver<'_, '_> {
    /// Gives a command step its role, if it has a `model`.
    pub(super) fn program_role(&mut self, step: &Step, path: &str, inherited: Inherited) {
        if !step.model.is_given() {
            const WHY: &str = "a command step takes it only with `model`";
            step.helpers.forbid(self.reader(), WHY);
            return step.limits.forbid(self.reader(), WHY);
        }
        if self.root.is_explicit() {
            let why = "under an explicit model policy, only a role's profile gives a model";
            return step.model.forbid(self.reader(), why);
        }
        self.refuse_base_urls(step);
        let listed = step.helpers.given().or(inherited.helpers);
        if let Some(listed) = listed.filter(|it| it.items().nth(MOST_HELPERS).is_some()) {
            self.reader().report(listed.place.problem("lists more than 16 models"));
        }
        let listed = listed.into_iter().flat_map(|it| it.items()).take(MOST_HELPERS);
        let models: Vec<_> = listed.filter_map(|(name, at)| self.own_name(name, at)).collect();
        let (model, effort) = match step.model.located() {
            Some((StepModel::Short(name), place)) => (self.own_name(name, place), None),
            Some((StepModel::Long(exact), _)) => {
                (exact.name.text().map(vendors::name), exact.effort.text())
            }
            None => (None, None),
        };
        if model.as_ref().is_some_and(vendors::leaves_choice_to_tool) {
            let problem = step.model.place.problem("leaves the choice to the program");
            self.reader().report(problem.remedy("name the model that it must use"));
        }
        let role = Role {
            name: path.into(),
            model,
            effort: effort.map(Into::into),
            helpers: Helpers { declared: !models.is_empty(), models },
            source: Source::Step,
            usd: self.planner.step_cap(step),
            ..Role::of_program()
        };
        let listed = step.helpers.given().or(inherited.helpers);
        self.planner.hold_role(&role, &step.model.place, listed);
        self.planner.check_priced(self.root, &role, &step.model.place);
        self.planner.plan.policy.roles.push(role);
    }

    /// A model's own name. An alias has an entry for each tool, and a command has no tool.
    fn own_name(&mut self, name: &str, place: &Place) -> Option<Name> {
        if self.aliases.names().any(|alias| alias == name) {
            let problem =
                place.problem(format_args!("the alias `{name}` gives no model for a command"));
            let problem = problem.remedy("write the model's own name");
            return self.reader().refuse(problem.cause(Cause::ModelUnavailable));
        }
        self.check_spelling(name, place).ok().map(|()| vendors::name(name))
    }

    /// The witness's address goes in these variables, so the step's own value would be lost.
    fn refuse_base_urls(&mut self, step: &Step) {
        let official = PROGRAM_FORMATS.map(|format| format.base_url_variable());
        let others = PREFERRED_BASE_URLS.map(|(_, name)| name);
        let clouds = CLOUD_CLIENTS.map(|client| client.url_variable);
        let taken = [
            &official[..],
            &others,
            &clouds,
            &[LITELLM_GEMINI_URL.0, COPILOT_PROVIDER.0, FOUNDRY_RESOURCE],
        ]
        .concat();
        for (_, _, place) in step.env.entries().filter(|(name, ..)| taken.contains(name)) {
            let problem = place.problem("a step with a `model` gets the witness's address here");
            self.reader().report(problem.remedy("name that base URL in `witness`"));
        }
    }
}
