//! Where a run stops. A limit in the file binds; a flag may tighten it and never loosen it.

use std::time::Duration;

use super::{Diagnostic, Limits, differences::ITERATIONS, load::Planner};
use crate::workflow::{Field, file::Workflow, scalars::Limit, show_duration};

const DEFAULT_ITERATIONS: u64 = 10;

impl Planner<'_> {
    pub(super) fn limits(&mut self, file: Option<&Workflow>) {
        let flags = &self.request.flags;
        let written = file.and_then(|file| file.limits.get());
        let iterations = self.iterations(file);
        let usd = written.map(|limits| &limits.usd);
        let microusd = self.tightened(usd, "--budget-usd", flags.budget_usd, |usd| usd.to_string());
        let mut time = |written, flag, given| {
            let time: Duration = self.tightened(written, flag, given, show_duration)?;
            Some(u64::try_from(time.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX))
        };
        let timeout_ms = time(written.map(|limits| &limits.timeout), "--timeout", flags.timeout);
        let command_timeout = written.map(|limits| &limits.command_timeout);
        let command_timeout_ms = time(command_timeout, "--command-timeout", flags.command_timeout);
        let metering = file.and_then(|file| file.metering.get());
        let cap = |field: &Field<u64>| field.copied().filter(|&cap| cap > 0);
        self.plan.policy.limits = Limits {
            iterations,
            microusd,
            calls: metering.and_then(|metering| cap(&metering.max_calls)),
            tokens: metering.and_then(|metering| cap(&metering.max_tokens)),
            timeout_ms,
            command_timeout_ms,
        };
    }

    fn iterations(&mut self, file: Option<&Workflow>) -> u64 {
        const FLAG: &str = "--max-iterations";
        let mut given = self.request.flags.max_iterations;
        if given.take_if(|given| *given == 0).is_some() {
            self.reader.report(Diagnostic::flag(FLAG, "must be at least 1").senseless());
        }
        let written = file.and_then(|file| file.limits.get()).map(|limits| &limits.iterations);
        let stated = written.and_then(Field::located);
        if let Some((Limit(count), _)) = stated {
            self.part(ITERATIONS, count);
        }
        let count = self.tightened(written, FLAG, given, |count| count.to_string());
        if !file.is_some_and(Workflow::runs_once) {
            return count.unwrap_or(DEFAULT_ITERATIONS);
        }
        if count.is_some_and(|count| count > 1) {
            let why = "without a check, the steps run once";
            let problem =
                stated.map_or_else(|| Diagnostic::flag(FLAG, why), |(_, at)| at.problem(why));
            self.reader.report(problem.remedy("add `check`, or remove this limit"));
        }
        1
    }

    /// The limit in force. A flag's zero asks for none.
    fn tightened<T: Copy + Default + Ord>(
        &mut self,
        written: Option<&Field<Limit<T>>>,
        flag: &str,
        given: Option<T>,
        show: fn(T) -> String,
    ) -> Option<T> {
        let wanted = given.filter(|given| *given != T::default());
        let Some((&Limit(most), place)) = written.and_then(Field::located) else { return wanted };
        if let Some(given) = given.filter(|&given| wanted.is_none() || given > most) {
            let (given, most) = (show(given), show(most));
            let problem =
                place.problem(format_args!("{flag} {given} would loosen this limit of {most}"));
            self.reader
                .report(problem.remedy("a flag may only tighten it, so raise it in the file"));
        }
        wanted.or(Some(most))
    }
}
