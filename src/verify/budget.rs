//! The claim that a run kept to its caps.

use super::{Audit, Finding, Topic};
use crate::{
    model::{Amount, Micros, Reason},
    plan::Priced,
    report::{RecordedRun, words},
};

/// One kind of spend, beside its cap.
struct CappedSpend {
    unit: String,
    booked: Amount,
    /// The most that the recorded facts allow.
    ceiling: Option<u64>,
    cap: Option<u64>,
    show: fn(u64) -> String,
}

impl Audit {
    pub(super) fn budget(&mut self, run: &RecordedRun) {
        let governor = &run.governor;
        let (totals, most) = (governor.totals(), governor.proven_ceiling());
        let limits = governor.policy().limits;
        let by_the_tool = run.report.rows.values().any(|row| row.estimated);
        let dollars = |micros| Micros(micros).to_string();
        let mut all = vec![
            CappedSpend {
                unit: if by_the_tool { "cost, by the tool's own estimate" } else { "cost" }.into(),
                booked: totals.spend.cost,
                ceiling: most.cost.ceiling,
                cap: limits.microusd.map(|cap| cap.0),
                show: dollars,
            },
            CappedSpend {
                unit: "tokens".into(),
                booked: totals.spend.tokens,
                ceiling: most.tokens.ceiling,
                cap: limits.tokens,
                show: words::grouped,
            },
            CappedSpend {
                unit: "calls".into(),
                booked: Amount::exactly(totals.calls),
                ceiling: Some(totals.calls).filter(|_| !totals.pending),
                cap: limits.calls,
                show: words::grouped,
            },
        ];
        if all.iter().all(|usage| usage.cap.is_none()) {
            let has_step_cap = governor.policy().roles.iter().any(|role| role.usd.is_some());
            let scope = if has_step_cap { " on the whole run" } else { "" };
            self.unchecked(Topic::Budget, format!("{}, with no cap{scope}", all[0].describe()));
        }
        all.extend(governor.policy().roles.iter().filter_map(|role| {
            let (cap, booked) = (role.usd?, governor.dearest_launch(&role.name));
            Some(CappedSpend {
                unit: format!("cost of the dearest launch of {}", role.name),
                booked,
                ceiling: booked.ceiling.filter(|_| !totals.pending),
                cap: Some(cap.0),
                show: dollars,
            })
        }));
        for (finding, detail) in all.iter().filter_map(CappedSpend::judge) {
            match finding {
                Finding::Proved => self.proved(Topic::Budget, detail),
                Finding::Failed => self.failed(Topic::Budget, Reason::BudgetExceeded, detail),
                Finding::NotChecked => self.unchecked(Topic::Budget, detail),
            }
        }
        let policy = governor.policy();
        for Priced { model, price } in policy.prices.iter().filter(|_| policy.is_exec()) {
            let rates = price.rates;
            let kinds = [
                (Some(rates.input), "in"),
                (Some(rates.output), "out"),
                (rates.cached_input, "from a cache"),
                (rates.cache_write, "into a cache"),
            ];
            let rates = words::list(
                kinds.iter().filter_map(|&(rate, kind)| Some(format!("{} {kind}", rate?))),
            );
            let detail = format!("that a million tokens of {model} cost {rates}, as --price said");
            self.unchecked(Topic::Budget, detail);
        }
    }
}

impl CappedSpend {
    fn describe(&self) -> String {
        let (amount, show) = (self.booked, self.show);
        let kind = match (amount.estimated, amount.known) {
            (0, _) => String::new(),
            (_, 0) => " (an estimate)".into(),
            (_, known) => format!(" ({} counted, the rest an estimate)", show(known)),
        };
        format!("{}: {}{kind}", self.unit, words::qualified(amount, show))
    }

    fn judge(&self) -> Option<(Finding, String)> {
        let (cap, used, show) = (self.cap?, self.describe(), self.show);
        let the_cap = format!("the cap of {}", show(cap));
        let seen = "for the calls that modelgov saw";
        Some(match self.ceiling {
            _ if self.booked.booked() > cap => (Finding::Failed, format!("{used}, over {the_cap}")),
            Some(most) if most <= cap && self.booked.exact() == Some(most) => {
                (Finding::Proved, format!("{used}, within {the_cap}, {seen}"))
            }
            Some(most) if most <= cap => {
                let most = show(most);
                (Finding::Proved, format!("{used} and at most {most}, within {the_cap}, {seen}"))
            }
            Some(most) => (
                Finding::NotChecked,
                format!("{used}, but at worst {}, over {the_cap}", show(most)),
            ),
            None => (Finding::NotChecked, format!("{used}; no fact bounds it by {the_cap}")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_ceiling_proves_and_only_what_is_booked_fails() {
        let about = |known, total| Amount::about(known, total, None);
        for (booked, ceiling, finding, detail) in [
            (
                Amount::exactly(10),
                Some(10),
                Finding::Proved,
                "10, within the cap of 10, for the calls that modelgov saw",
            ),
            (
                about(2, 5),
                Some(9),
                Finding::Proved,
                "about 5 (2 counted, the rest an estimate) and at most 9, within the cap of 10, for the calls that modelgov saw",
            ),
            (
                about(0, 5),
                Some(11),
                Finding::NotChecked,
                "about 5 (an estimate), but at worst 11, over the cap of 10",
            ),
            (
                about(0, 5),
                None,
                Finding::NotChecked,
                "about 5 (an estimate); no fact bounds it by the cap of 10",
            ),
            (
                Amount::exactly(0),
                None,
                Finding::NotChecked,
                "0; no fact bounds it by the cap of 10",
            ),
            (about(0, 11), None, Finding::Failed, "about 11 (an estimate), over the cap of 10"),
        ] {
            let usage = CappedSpend {
                unit: "tokens".into(),
                booked,
                ceiling,
                cap: Some(10),
                show: words::grouped,
            };
            assert_eq!(usage.judge(), Some((finding, format!("tokens: {detail}"))));
        }
    }
}
