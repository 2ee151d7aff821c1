//! Where a run stops. A limit in the file binds; a flag may tighten it and never loosen it.

use std::time::Duration;

use super::{Diagnostic, Flags, Limits, RunPolicy, load::Planner, parts::ITERATIONS};
use crate::{
    model::Micros,
    workflow::{Field, Place, file::Workflow, millis, scalars::Limit, show_duration},
};

const DEFAULT_ITERATIONS: u64 = 10;
const ITERATIONS_FLAG: &str = "--max-iterations";

/// One of a run's [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
#[expect(missing_docs, reason = "each variant is its field")]
pub enum LimitKind {
    Iterations,
    Dollars,
    Timeout,
    CommandTimeout,
    Calls,
    Tokens,
}

impl LimitKind {
    /// Its key in a workflow.
    pub fn key(self) -> &'static str {
        match self {
            Self::Iterations => ITERATIONS,
            Self::Dollars => "limits.usd",
            Self::Timeout => "limits.timeout",
            Self::CommandTimeout => "limits.command_timeout",
            Self::Calls => "metering.max_calls",
            Self::Tokens => "metering.max_tokens",
        }
    }

    /// What it limits, as in "the limit on dollars".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Iterations => "iterations",
            Self::Dollars => "dollars",
            Self::Timeout => "time",
            Self::CommandTimeout => "a command's time",
            Self::Calls => "calls",
            Self::Tokens => "tokens",
        }
    }

    /// The flag that sets it, if `flags` has that.
    pub(super) fn flag_in(self, flags: &Flags) -> Option<&'static str> {
        match self {
            Self::Iterations => flags.max_iterations.and(Some(ITERATIONS_FLAG)),
            Self::Dollars => flags.budget_usd.and(Some("--budget-usd")),
            Self::Timeout => flags.timeout.and(Some("--timeout")),
            Self::CommandTimeout => flags.command_timeout.and(Some("--command-timeout")),
            Self::Calls | Self::Tokens => None,
        }
    }

    /// Where `file` sets it under `limits`.
    pub(super) fn place_in(self, file: Option<&Workflow>) -> Option<&Place> {
        let keys = file?.limits.get()?;
        match self {
            Self::Iterations => keys.iterations.given().map(|key| &key.place),
            Self::Dollars => keys.usd.given().map(|key| &key.place),
            Self::Timeout => keys.timeout.given().map(|key| &key.place),
            Self::CommandTimeout => keys.command_timeout.given().map(|key| &key.place),
            Self::Calls | Self::Tokens => None,
        }
    }

    /// A value from [`Limits::get`], with its unit.
    pub fn show(self, value: u64) -> String {
        match self {
            Self::Dollars => Micros(value).to_string(),
            Self::Timeout | Self::CommandTimeout => show_duration(Duration::from_millis(value)),
            Self::Iterations | Self::Calls | Self::Tokens => value.to_string(),
        }
    }
}

impl Limits {
    /// The limit of this kind, if it binds.
    pub fn get(&self, kind: LimitKind) -> Option<u64> {
        match kind {
            LimitKind::Iterations => Some(self.iterations),
            LimitKind::Dollars => self.microusd.map(|usd| usd.0),
            LimitKind::Timeout => self.timeout_ms,
            LimitKind::CommandTimeout => self.command_timeout_ms,
            LimitKind::Calls => self.calls,
            LimitKind::Tokens => self.tokens,
        }
    }

    /// Each limit of `ceiling` that these raise or drop.
    pub fn looser_than(self, ceiling: Limits) -> impl Iterator<Item = LimitKind> {
        let kinds = <LimitKind as strum::VariantArray>::VARIANTS.iter().copied();
        kinds.filter(move |&kind| {
            ceiling.get(kind).is_some_and(|most| self.get(kind).is_none_or(|own| own > most))
        })
    }
}

impl RunPolicy {
    /// Whether the user set this limit, and did not leave it to a default or to the rules.
    pub fn sets_limit(&self, kind: LimitKind) -> bool {
        let written = self.written.map_or(self.limits, |written| written.limits).get(kind);
        let is_default = kind == LimitKind::Iterations
            && written == Some(DEFAULT_ITERATIONS)
            && !self.parts.contains_key(ITERATIONS);
        written.is_some() && !is_default
    }
}

impl Planner<'_> {
    pub(super) fn limits(&mut self, file: Option<&Workflow>) {
        let flags = &self.request.flags;
        let written = file.map_or(Limits { iterations: u64::MAX, ..Limits::default() }, written);
        let iterations = flags.max_iterations.filter(|&count| count > 0);
        if flags.max_iterations == Some(0) {
            self.reader.report(Diagnostic::flag(ITERATIONS_FLAG, "must be at least 1").senseless());
        }
        let mut limits = Limits {
            iterations: iterations.unwrap_or(written.iterations),
            microusd: overridden(written.microusd, flags.budget_usd),
            timeout_ms: overridden(written.timeout_ms, flags.timeout.map(millis)),
            command_timeout_ms: overridden(
                written.command_timeout_ms,
                flags.command_timeout.map(millis),
            ),
            ..written
        };
        let keys = file.and_then(|file| file.limits.get());
        for kind in limits.looser_than(written) {
            let Some((flag, place)) = kind.flag_in(flags).zip(kind.place_in(file)) else {
                continue;
            };
            let [given, most] = [limits, written].map(|it| kind.show(it.get(kind).unwrap_or(0)));
            let problem =
                place.problem(format_args!("{flag} {given} would loosen this limit of {most}"));
            self.reader
                .report(problem.remedy("a flag may only tighten it, so raise it in the file"));
        }
        if let Some(keys) = keys.filter(|_| file.is_some_and(|file| !file.steps.is_given())) {
            keys.wait.forbid(&mut self.reader, "only a prompt step can report a usage limit");
        }
        // A dropped cap is reported once, and not again as missing.
        limits.microusd = limits.microusd.or(written.microusd);
        limits.iterations = self.iterations(file, iterations);
        self.plan.policy.limits = limits;
    }

    fn iterations(&mut self, file: Option<&Workflow>, given: Option<u64>) -> u64 {
        let stated = file.and_then(|file| file.limits.get()?.iterations.located());
        if let Some((Limit(count), _)) = stated {
            self.part(ITERATIONS, count);
        }
        let count = given.or(stated.map(|(limit, _)| limit.0));
        if !file.is_some_and(Workflow::runs_once) {
            return count.unwrap_or(DEFAULT_ITERATIONS);
        }
        if count.is_some_and(|count| count > 1) {
            let why = "without a check, the steps run once";
            let problem = stated
                .map_or_else(|| Diagnostic::flag(ITERATIONS_FLAG, why), |(_, at)| at.problem(why));
            self.reader.report(problem.remedy("add `check`, or remove this limit"));
        }
        1
    }
}

/// The file's own limits. Iterations that it leaves out are unlimited here, so a flag may set any.
fn written(file: &Workflow) -> Limits {
    let (limits, metering) = (file.limits.get(), file.metering.get());
    let time = |field: &Field<Limit<Duration>>| field.get().map(|limit| millis(limit.0));
    let cap = |field: &Field<u64>| field.copied().filter(|&cap| cap > 0);
    Limits {
        iterations: limits.and_then(|it| it.iterations.get()).map_or(u64::MAX, |limit| limit.0),
        microusd: limits.and_then(|it| it.usd.get()).map(|limit| limit.0),
        calls: metering.and_then(|it| cap(&it.max_calls)),
        tokens: metering.and_then(|it| cap(&it.max_tokens)),
        timeout_ms: limits.and_then(|it| time(&it.timeout)),
        command_timeout_ms: limits.and_then(|it| time(&it.command_timeout)),
        wait_ms: limits.and_then(|it| it.wait.copied()).map_or(0, millis),
    }
}

/// A flag's value in place of the file's. Its zero asks for no limit.
fn overridden<T: Default + PartialEq>(written: Option<T>, flag: Option<T>) -> Option<T> {
    flag.or(written).filter(|limit| *limit != T::default())
}
