//! Reads `--input NAME=VALUE` against the inputs that a workflow declares.

use serde_json::{Map, Value};

use super::{Diagnostic, Diagnostics, Plan};
use crate::{model::Cause, workflow::ValueType};

impl Plan {
    /// The run's inputs. A string or an enum is taken as it is, and any other type as JSON.
    pub fn read_inputs(
        &self,
        given: &[(String, String)],
    ) -> Result<Map<String, Value>, Diagnostics> {
        let problem = |name: &str, message: &dyn std::fmt::Display| {
            Diagnostic::flag(format_args!("--input {name}"), message).cause(Cause::InvalidInputs)
        };
        let (mut inputs, mut problems) = (Map::new(), Vec::new());
        for (name, text) in given {
            let Some(declared) = self.inputs.get(name) else {
                let unknown = problem(name, &"the workflow declares no such input");
                problems.push(unknown.among(name, self.inputs.keys().map(String::as_str)));
                continue;
            };
            let value = match declared {
                ValueType::String | ValueType::Enum(_) => Ok(text.as_str().into()),
                _ => serde_json::from_str(text),
            };
            match &value {
                Ok(value) => {
                    problems.extend(declared.check(value).err().map(|wrong| problem(name, &wrong)));
                }
                Err(error) => problems
                    .push(problem(name, &format_args!("must be `{declared}` as JSON: {error}"))),
            }
            if inputs.insert(name.clone(), value.unwrap_or_default()).is_some() {
                problems.push(problem(name, &"is given twice"));
            }
        }
        for (name, declared) in self.inputs.iter().filter(|(name, _)| !inputs.contains_key(*name)) {
            let remedy = format_args!("give --input {name}=VALUE, where VALUE is `{declared}`");
            problems.push(problem(name, &"is missing").remedy(remedy));
        }
        Diagnostics::or(problems, inputs)
    }
}
