//! The names of those parts of a policy that are compared in a way of their own.

/// The part that is there when the file, and not a flag or the default, limits iterations.
pub(super) const ITERATIONS: &str = "limits.iterations";

/// The part that covers all of LoopExec's keys, most of which are also compared one by one.
pub(super) const CONFIG_HASH: &str = "config_hash";

/// The parts that flags add. They are guards, which stop a run sooner.
pub(super) const FAILURES: &str = "--failures-cmd";

pub(super) const INTEGRITY: &str = "--integrity-cmd";
