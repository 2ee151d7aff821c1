//! What a template may read, checked before anything runs.

use std::collections::BTreeMap;

use super::{
    Binding, Diagnostic,
    order::{Ordered, Siblings},
};
use crate::workflow::{
    Field, Map, Place, Reader, Reference, Segment, Template, ValueType, excerpt, scalars::Id,
    stray_references,
};

/// What the steps of one sequence can see.
pub(super) struct Scope<'a> {
    pub inputs: &'a Field<Map<Id, ValueType>>,
    pub siblings: &'a Siblings<'a>,
    /// The `outputs` of each sub-workflow so far, as a type.
    pub exports: BTreeMap<&'a str, ValueType>,
    /// For an inline workflow, what the enclosing step sees.
    pub outer: Option<&'a View<'a>>,
}

/// What one step can see.
pub(super) struct View<'a> {
    pub scope: &'a Scope<'a>,
    /// The step. `None` for the sequence's `outputs`, which come after them all.
    pub step: Option<&'a Ordered<'a>>,
}

/// A prompt's `with`.
pub(super) type With<'a> = Option<&'a Field<Map<Id, Binding>>>;

impl View<'_> {
    pub fn check_bindings(&self, with: &Field<Map<Id, Binding>>, reader: &mut Reader) {
        for (_, binding, place) in with.entries() {
            for template in binding.templates() {
                self.check_template(template, None, place, reader);
            }
        }
    }

    pub fn check_template(
        &self,
        template: &Template,
        with: With,
        place: &Place,
        reader: &mut Reader,
    ) {
        for reference in template.references() {
            self.check_reference(reference, with, place, reader);
        }
        if let Some((typed, root)) = template.misspelt_reference() {
            let literal = place.problem(format_args!("`{{{{ {typed} }}}}` is sent as it is"));
            reader.warn(Diagnostic { nearest: Some(root.into()), ..literal });
        }
        let after_dollar = template.texts().flat_map(|text| text.split("${{").skip(1));
        for rest in after_dollar {
            let braces = format!("{{{{{}", excerpt(rest));
            let name =
                stray_references(&braces).next().and_then(|path| path.strip_prefix("inputs."));
            if let Some(name) = name.filter(|name| self.scope.inputs.entry(name).is_some()) {
                let literal = format!("`${{{{ inputs.{name} }}}}` is sent as it is");
                reader.warn(place.problem(literal).remedy("drop the `$` to put the input in"));
            }
        }
    }

    pub fn check_reference(
        &self,
        reference: &Reference,
        with: With,
        place: &Place,
        reader: &mut Reader,
    ) {
        if reader.has_stopped() {
            return;
        }
        let reading = Reading { reference, place };
        let checked = match (reference.root.as_str(), &reference.segments[..]) {
            ("diff" | "feedback", rest) => reading.descend(&ValueType::String, rest),
            ("inputs", [Segment::Field(name), rest @ ..]) => {
                let inputs = self.scope.inputs;
                match inputs.entry(name).and_then(Field::get) {
                    Some(declared) => reading.descend(declared, rest),
                    None => reading.among("`inputs` declares no", name, inputs),
                }
            }
            ("with", [Segment::Field(name), ..]) => match with {
                Some(with) => reading.among("the step's `with` has no", name, with),
                None => Err(reading.problem("only a prompt can read `with`")),
            },
            ("steps", [Segment::Field(id), rest @ ..]) => {
                self.check_step(&reading, id, rest, reader)
            }
            _ => Err(reading.problem("a path starts with steps.ID, inputs.NAME, diff or feedback")),
        };
        reader.accept(checked);
    }

    fn check_step(
        &self,
        reading: &Reading,
        id: &str,
        rest: &[Segment],
        reader: &mut Reader,
    ) -> Result<(), Diagnostic> {
        let views = || std::iter::successors(Some(self), |view| view.scope.outer);
        let found = views().find_map(|view| Some((view, view.scope.siblings.get(id)?)));
        let Some((view, sibling @ Ordered { step, .. })) = found else {
            let known = views().flat_map(|view| view.scope.siblings.keys().copied());
            return Err(reading.problem("there is no such step").among(id, known));
        };
        if view.step.is_some_and(|reader| !reader.comes_after(sibling)) {
            let remedy = format_args!("add `{id}` to `needs`");
            return Err(reading.problem("this step may not have run yet").remedy(remedy));
        }
        let is_workflow = step.workflow.is_given();
        let parts: &[&str] =
            if is_workflow { &["outcome", "outputs"] } else { &["outcome", "outputs", "text"] };
        let (part, rest) = match rest {
            [Segment::Field(part), rest @ ..] => (part.as_str(), rest),
            _ => ("", rest),
        };
        match (part, step.output.get().or(view.scope.exports.get(id))) {
            _ if !parts.contains(&part) => Err(reading
                .problem("the step gives no such thing")
                .among(part, parts.iter().copied())),
            ("outputs", Some(declared)) => reading.descend(declared, rest),
            ("outputs", None) => {
                let is_prompt = !is_workflow && !step.command.is_given();
                if is_prompt && !step.output.is_given() && step.gate.copied() != Some(true) {
                    let remedy =
                        format_args!("read steps.{id}.text, or declare that step's `output`");
                    reader.warn(reading.problem("will be empty").remedy(remedy));
                }
                Ok(())
            }
            _ => reading.descend(&ValueType::String, rest),
        }
    }
}

/// One reference, and where it stands.
struct Reading<'a> {
    reference: &'a Reference,
    place: &'a Place,
}

impl Reading<'_> {
    fn problem(&self, fault: impl std::fmt::Display) -> Diagnostic {
        self.place.problem(format_args!("`{}`: {fault}", excerpt(&self.reference.to_string())))
    }

    fn among<T>(&self, fault: &str, name: &str, map: &Field<Map<Id, T>>) -> Result<(), Diagnostic> {
        if map.lacks(name) {
            return Err(self
                .problem(format_args!("{fault} `{}`", excerpt(name)))
                .among(name, map.names()));
        }
        Ok(())
    }

    fn descend(&self, declared: &ValueType, path: &[Segment]) -> Result<(), Diagnostic> {
        match (declared, path) {
            (ValueType::Json, _) | (_, []) => Ok(()),
            (ValueType::List(each), [Segment::Index(_), rest @ ..]) => self.descend(each, rest),
            (ValueType::Map(fields), [Segment::Field(name), rest @ ..]) => match fields.get(name) {
                Some(field) => self.descend(field, rest),
                None => Err(self
                    .problem("no such field is declared")
                    .among(name, fields.keys().map(String::as_str))),
            },
            (_, [next, ..]) => {
                let [declared, next] =
                    [declared.to_string(), next.to_string()].map(|text| excerpt(&text));
                Err(self.problem(format_args!("`{declared}` has no `{next}`")))
            }
        }
    }
}
