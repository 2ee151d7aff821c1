//! The text of a first workflow.

use std::{
    collections::BTreeSet,
    fmt::{self, Display, Formatter},
};

use modelgov::{
    model::{Name, Tool, WireFormat},
    plan::Rules,
    vendors::list_price,
};

use super::start::FirstLimits;

/// A longer list gets a line for each item.
const WIDEST: usize = 100;

/// Where `init` writes the schema, for editors.
pub const SCHEMA: &str = ".modelgov/workflow.schema.json";

/// What `init` found. Shows as the workflow.
pub struct Draft {
    pub tool: Tool,
    pub model: String,
    pub check: Option<Vec<String>>,
    pub protected: Vec<String>,
    pub upstream: Option<(WireFormat, String)>,
    pub limits: FirstLimits,
    pub rules: Rules,
}

impl Display for Draft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# yaml-language-server: $schema={SCHEMA}")?;
        writeln!(f, "tool: {}", self.tool)?;
        writeln!(f, "\n# The run stops if any other model does the work.")?;
        writeln!(f, "defaults:\n  model: {}", scalar(&self.model))?;
        self.work(f)?;
        if !self.protected.is_empty() {
            writeln!(f, "\n# The run stops if one of these files changes or appears.")?;
            let line = format!("protected: {}", list(&self.protected));
            if line.len() <= WIDEST {
                writeln!(f, "{line}")?;
            } else {
                writeln!(f, "protected:")?;
                self.protected.iter().try_for_each(|glob| writeln!(f, "  - {}", scalar(glob)))?;
            }
        }
        self.limits(f)?;
        writeln!(f, "\n# Checks the model of each request and reply on its way to the provider.")?;
        match &self.upstream {
            Some((format, url)) => writeln!(f, "witness:\n  {format}: {}", scalar(url)),
            None => {
                writeln!(f, "# {}'s settings do not show a host that it can serve.", self.tool)?;
                writeln!(f, "# witness: {{ anthropic: URL, openai: URL, gemini: URL }}")
            }
        }
    }
}

impl Draft {
    fn work(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const STEP: &str = "steps:\n  - id: build\n    workspace: write\n    prompt:";
        if let Some(check) = &self.check {
            writeln!(f, "\n{STEP} |\n      Make the tests pass without changing them.")?;
            writeln!(f, "      {{{{ feedback }}}}")?;
            writeln!(
                f,
                "\n# The steps repeat until this exits 0. Its output is their `feedback`."
            )?;
            writeln!(f, "check: {}", list(check))
        } else {
            writeln!(f, "\ninputs: {{ task: string }}\n{STEP} \"{{{{ inputs.task }}}}\"")?;
            writeln!(
                f,
                "\n# With a check, the steps repeat until it exits 0.\n# check: [make, test]"
            )
        }
    }

    fn limits(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let FirstLimits { iterations, usd, timeout, command_timeout } = &self.limits;
        writeln!(f, "\nlimits:")?;
        if self.check.is_some() {
            writeln!(f, "  iterations: {iterations}")?;
        }
        writeln!(f, "  timeout: {timeout}\n  command_timeout: {command_timeout}")?;
        if self.tool.prices_every_model() || list_price(&Name::new(&self.model)).is_some() {
            return writeln!(f, "  usd: {usd}");
        }
        writeln!(f, "\n# This model has no list price. For `limits.usd`, declare it in `prices`.")?;
        writeln!(f, "metering:\n  max_tokens: 5000000")
    }

    /// What was chosen, and what to do next.
    pub fn summary(&self, installed: &[Tool]) -> String {
        let Self { tool, model, check, protected, upstream, rules, .. } = self;
        let others = installed.iter().filter(|other| *other != tool).map(Tool::to_string);
        let others = match others.collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => names,
            names => format!(" (also installed: {names})"),
        };
        let input = if check.is_some() { "" } else { " --input task='What to do'" };
        let check = check.as_ref().map(|argv| shlex::try_join(argv.iter().map(String::as_str)));
        let check = check.and_then(Result::ok).unwrap_or("none".into());
        let protected = if protected.is_empty() { "none".into() } else { protected.join(", ") };
        let witness =
            upstream.as_ref().map_or("off: no upstream is known that it can serve", |(_, url)| url);
        let keys: BTreeSet<_> = rules.0.iter().flat_map(|file| &file.labels).collect();
        let labels: String = keys.iter().map(|key| format!(" --label {key}=VALUE")).collect();
        let rules: String =
            rules.0.iter().map(|it| format!("\n  rules      {}", it.file)).collect();
        format!(
            "  tool       {tool}{others}
  model      {model}
  check      {check}
  protected  {protected}
  witness    {witness}{rules}

Read it and make the prompt your own. Then:
  modelgov doctor
  modelgov run{input}{labels}"
        )
    }
}

fn list(words: &[String]) -> String {
    format!("[{}]", words.iter().map(|word| scalar(word)).collect::<Vec<_>>().join(", "))
}

/// `text` in YAML: bare where no parser could take it for anything else.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_bare = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
        && !KEYWORDS.contains(&text.to_lowercase().as_str());
    if is_bare { text.into() } else { serde_json::Value::from(text).to_string() }
}
