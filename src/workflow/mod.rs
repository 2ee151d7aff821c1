//! The workflow file as typed data, with diagnostics; aliases and agent files.

/// Text with `{{ path }}` references.
#[derive(Clone, Debug)]
pub struct Template;

/// The declared shape of an input or an output.
#[derive(Clone, Debug)]
pub struct ValueType;
