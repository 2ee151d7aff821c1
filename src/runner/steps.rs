//! One iteration of steps: their order, what each can read, and how each ends.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Error, Run, RunResult};
use crate::{
    governor::{Event, Fault, StepEnd, StepOutcome},
    model::{Cause, Reason},
    plan::{Action, Sequence, Step},
    workflow::{Binding, ValueType},
};

/// What a step gave. The state directory keeps it, and the ledger only its digest.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Product {
    /// The final message, or stdout.
    pub text: String,
    pub outputs: Value,
    /// Why it failed.
    pub message: String,
}

/// A step that has run to its end.
#[derive(Default)]
pub(super) struct Finished {
    pub product: Product,
    pub failure: Option<Cause>,
    pub changed: bool,
}

impl Finished {
    /// A step that passes unless its outputs are not of the `declared` type.
    pub fn with(text: String, outputs: Value, declared: Option<&ValueType>) -> Self {
        let mismatch = declared.and_then(|declared| declared.check(&outputs).err());
        let passed =
            Self { product: Product { text, outputs, message: String::new() }, ..Self::default() };
        match mismatch {
            Some(mismatch) => {
                passed.failing(Cause::InvalidOutput, format!("Its output is invalid: {mismatch}"))
            }
            None => passed,
        }
    }

    pub fn failing(mut self, cause: Cause, message: String) -> Self {
        (self.failure, self.product.message) = (Some(cause), message);
        self
    }
}

impl Run<'_> {
    pub(super) fn run_steps(&mut self, sequence: &Sequence) -> RunResult {
        let mut scope = json!({ "inputs": self.inputs, "steps": {}, "feedback": self.feedback()? });
        self.run_sequence(sequence, &mut scope).map(drop)
    }

    /// Why the last iteration was red.
    fn feedback(&self) -> Result<String, Error> {
        let (directory, Some(last)) = (&self.journal.directory, self.governor().previous()) else {
            return Ok(String::new());
        };
        if let Some(step) = last.failed_step() {
            return Ok(format!("Step {} failed. {}", step.step, self.product_of(step)?.message));
        }
        match last.check.and_then(|check| check.note) {
            Some(note) => directory.note(note),
            None if last.number > 0 => Ok("The check passed, but the score fell short.".into()),
            None => Ok(String::new()),
        }
    }

    fn product_of(&self, end: &StepEnd) -> Result<Product, Error> {
        end.note.map_or(Ok(Product::default()), |note| self.journal.directory.note(note))
    }

    /// Runs each step that has not ended yet, and gives the first that failed.
    fn run_sequence(
        &mut self,
        sequence: &Sequence,
        scope: &mut Value,
    ) -> RunResult<Option<StepEnd>> {
        let mut failed = None;
        for step in &sequence.steps {
            // Only a step that must wait out a usage limit comes back with no end and no halt.
            while self.end_of(step).is_none() {
                self.finish_wait()?;
                self.run_step(step, scope)?;
            }
            let end = self.end_of(step).expect("the step has ended");
            let Product { text, outputs, .. } = self.product_of(&end)?;
            scope["steps"][&step.id] =
                json!({ "outcome": end.outcome, "text": text, "outputs": outputs });
            failed = failed.or(Some(end).filter(|end| end.outcome == StepOutcome::Failed));
        }
        Ok(failed)
    }

    fn end_of(&self, step: &Step) -> Option<StepEnd> {
        self.governor().current()?.steps.iter().find(|end| end.step == step.path).cloned()
    }

    fn run_step(&mut self, step: &Step, scope: &mut Value) -> RunResult {
        if step.needs.iter().any(|need| scope["steps"][need]["outcome"] != "success") {
            return self.skip(step);
        }
        self.guard_protected()?;
        if step.action.templates().iter().any(|template| template.reads("diff")) {
            scope["diff"] = self.diff()?.into();
        }
        match &step.action {
            Action::Command { script, env } => self.run_command(step, script, env, scope),
            Action::Exec(exec) => self.run_exec(step, exec),
            Action::Prompt(prompt) => self.run_prompt(step, prompt, scope),
            Action::Workflow { sequence, inputs } => {
                let finished = match inputs.as_ref().map(|inputs| bind(inputs, scope)) {
                    None => self.run_workflow(sequence, scope.clone())?,
                    Some(Ok(inputs)) => {
                        let own =
                            json!({ "inputs": inputs, "steps": {}, "feedback": scope["feedback"] });
                        self.run_workflow(sequence, own)?
                    }
                    Some(Err(why)) => Finished::default().failing(Cause::InvalidInputs, why),
                };
                let end = self.end(step, &finished)?;
                Ok(self.journal.record(Event::StepEnded(end))?)
            }
        }
    }

    fn skip(&mut self, step: &Step) -> RunResult {
        let (step, outcome) = (step.path.clone(), StepOutcome::Skipped);
        let end = StepEnd { step, outcome, failure: None, changed: false, note: None };
        Ok(self.journal.record(Event::StepEnded(end.into()))?)
    }

    fn run_workflow(&mut self, sequence: &Sequence, mut scope: Value) -> RunResult<Finished> {
        let failed = self.run_sequence(sequence, &mut scope)?;
        if sequence.outputs.values().any(|path| path.reads("diff")) {
            scope["diff"] = self.diff()?.into();
        }
        let outputs =
            sequence.outputs.iter().map(|(name, path)| (name.clone(), path.value(&scope)));
        let finished = Finished::with(String::new(), Value::Object(outputs.collect()), None);
        Ok(match failed.and_then(|end| Some((end.failure?, end.step))) {
            Some((cause, step)) => finished.failing(cause, format!("Step {step} failed.")),
            None => finished,
        })
    }

    /// The run's change so far.
    fn diff(&mut self) -> RunResult<String> {
        let base = self.repository().zip(self.governor().start().base.as_ref());
        let Some(diff) = base.map(|(repository, base)| repository.diff(&base.tree)) else {
            let (reason, cause) = (Reason::ObjectiveUnverified, Cause::WorkspaceUnreadable);
            return self.fail(Fault::new(reason, cause, "`diff` needs a git repository"), "");
        };
        self.measured(diff, Cause::WorkspaceUnreadable, "git cannot show the change so far")
    }

    /// Keeps what a step gave, and makes the record of its end.
    pub(super) fn end(&self, step: &Step, finished: &Finished) -> Result<Box<StepEnd>, Error> {
        let &Finished { ref product, failure, changed } = finished;
        let note = (*product != Product::default()).then(|| self.journal.directory.keep(product));
        let outcome = if failure.is_some() { StepOutcome::Failed } else { StepOutcome::Success };
        Ok(Box::new(StepEnd {
            step: step.path.clone(),
            outcome,
            failure,
            changed,
            note: note.transpose()?,
        }))
    }
}

/// A named workflow's inputs, if each is of its type.
fn bind<'a>(
    inputs: impl IntoIterator<Item = (&'a String, &'a (ValueType, Binding))>,
    scope: &Value,
) -> Result<Map<String, Value>, String> {
    let bound = inputs.into_iter().map(|(name, (declared, binding))| {
        let value = binding.value(scope);
        declared
            .check(&value)
            .map_err(|mismatch| format!("Its input `{name}` is invalid: {mismatch}"))?;
        Ok((name.clone(), value))
    });
    bound.collect()
}
