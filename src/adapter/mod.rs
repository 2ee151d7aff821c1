//! The operator's hooks.
