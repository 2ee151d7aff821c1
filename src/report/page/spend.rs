//! Many runs as one page, for whoever answers for their spend. Its size does not grow with them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    days,
    html::{self, Page, compact, escape, percent, section, table},
};
use crate::{
    model::{Label, Verdict},
    plan::WorkKind,
    report::{
        Dimension, History, Table,
        Tone::{self, Bad, Good, Plain, Quiet, Strong, Warn},
        compare::Group,
        sheet::counted_and_estimated,
        words::{self, grouped, plural},
    },
};

const MOST_ROWS: usize = 20;
const MOST_LABELS: usize = 3;
const MOST_DOUBTS: usize = 200;

/// How the runs of one tool through one upstream went.
#[derive(Default)]
struct Route<'a> {
    runs: u64,
    drifted: u64,
    unverified: u64,
    last_drift: Option<&'a str>,
}

impl History {
    /// The page. It gives the cost per accepted result `by` these, or by repository and by label.
    pub fn html(&self, by: &[Dimension]) -> String {
        let whole = self.whole();
        let day = |at: jiff::Timestamp| at.strftime("%F").to_string();
        let from = self.since.or(self.counted().next().map(|run| run.started)).map(day);
        let when = match (from, self.counted().next_back().map(|run| day(run.started))) {
            (Some(from), Some(to)) if from != to => format!("{from} to {to}, UTC"),
            (from, _) => from.map(|day| format!("{day}, UTC")).unwrap_or_default(),
        };
        let groupings = if by.is_empty() { self.usual_groupings() } else { vec![by.to_vec()] };
        let results: String = groupings.iter().map(|by| self.results(by)).collect();
        let mut parts = vec![figures(&whole), self.notice()];
        if let Some((title, chart)) = days::chart(self) {
            parts.extend([
                section(&title, Some(chart)),
                section("Drift by tool and upstream", self.routes()),
                section(
                    "Cost per accepted result",
                    Some(format!("{results}<p class=remarks>{ACCEPTED}</p>")),
                ),
            ]);
        }
        parts.push(self.doubts_in_full());
        let repositories: BTreeSet<_> = self.counted().map(|run| &run.repository).collect();
        let subject = match (repositories.first(), repositories.len()) {
            (Some(only), 1) => format!("spend in <code>{}</code>", escape(only)),
            (_, count) => format!("spend in {} repositories", grouped(count as u64)),
        };
        html::document(&Page {
            title: "spend",
            subject: &subject,
            when: &when,
            more_style: include_str!("spend.css"),
            parts: &parts,
            caveat: "A run counts on the day that it started. These are the runs that modelgov recorded, and no bill.",
        })
    }

    /// The repository, and the labels that the most runs have.
    fn usual_groupings(&self) -> Vec<Vec<Dimension>> {
        let mut uses = BTreeMap::<&str, u64>::new();
        let keys = self.counted().flat_map(|run| run.labels.keys());
        keys.for_each(|key| *uses.entry(key).or_default() += 1);
        let mut keys: Vec<_> =
            uses.into_iter().filter(|(key, _)| Label::check_key(key).is_ok()).collect();
        keys.sort_by_key(|(_, runs)| Reverse(*runs));
        let labels =
            keys.into_iter().take(MOST_LABELS).map(|(key, _)| Dimension::Label(key.into()));
        [Dimension::Repository].into_iter().chain(labels).map(|by| vec![by]).collect()
    }

    fn results(&self, by: &[Dimension]) -> String {
        let mut groups: Vec<_> = self.groups(by).into_iter().collect();
        groups.sort_by_key(|(_, group)| Reverse(group.cost.booked()));
        let rows = groups.iter().take(MOST_ROWS).map(|(key, group)| {
            let [counted, estimated] = counted_and_estimated(group.cost);
            let none = || Quiet.of("-");
            let accepted =
                |_| Plain.of(format!("{} of {}", grouped(group.accepted), grouped(group.judged)));
            [
                Plain.of(key.join(" · ")),
                group.cost_per_accepted().map_or_else(none, |cost| Strong.of(words::cost(cost))),
                group.rate().map_or_else(none, accepted),
                Plain.of(grouped(group.runs)),
                counted,
                estimated,
                Plain.of(words::cost(group.cost)),
            ]
        });
        let headings =
            ["name", ">per accepted", ">accepted", ">runs", ">counted", ">estimated", ">cost"];
        let mut rows = Table::new(headings, rows);
        if let Some(first) = rows.columns.first_mut() {
            first.heading = by.iter().map(ToString::to_string).collect::<Vec<_>>().join(",").into();
        }
        table("results", &rows) + &beyond(groups.len(), MOST_ROWS, "cheaper group")
    }

    fn routes(&self) -> Option<String> {
        let mut routes = BTreeMap::<(String, &str), Route>::new();
        for run in self.counted() {
            let mut worst = BTreeMap::new();
            for part in run.parts.iter().filter(|part| part.verdict.is_some()) {
                let other = if run.work == WorkKind::Adapter { "adapter" } else { "other program" };
                let tool = part.assignment.tool.map_or(other.into(), |tool| tool.to_string());
                let verdict = worst.entry((tool, part.assignment.hosts.as_str())).or_insert(None);
                *verdict = part.verdict.max(*verdict);
            }
            for (key, verdict) in worst {
                let route = routes.entry(key).or_default();
                route.runs += 1;
                route.unverified += u64::from(verdict == Some(Verdict::Unverified));
                if verdict == Some(Verdict::Drift) {
                    (route.drifted, route.last_drift) = (route.drifted + 1, Some(&*run.id));
                }
            }
        }
        let mut routes: Vec<_> = routes.into_iter().collect();
        routes.sort_by_key(|(_, route)| Reverse((route.drifted, route.unverified, route.runs)));
        let rows = routes.iter().take(MOST_ROWS).map(|((tool, hosts), route)| {
            let share = |count: u64, tone: Tone| match count {
                0 => Quiet.of("none"),
                _ => tone.of(format!(
                    "{} ({})",
                    grouped(count),
                    words::percent(count as f64 / route.runs as f64)
                )),
            };
            [
                Plain.of(tool),
                if hosts.is_empty() { Quiet.of("not recorded") } else { Plain.of(hosts) },
                share(route.drifted, Bad),
                share(route.unverified, Warn),
                Plain.of(grouped(route.runs)),
                Quiet.of(route.last_drift.unwrap_or_default()),
            ]
        });
        let headings =
            ["tool", "upstream", ">drifted", ">unverified", ">runs", "last run to drift"];
        let rows = table("routes", &Table::new(headings, rows));
        (!routes.is_empty()).then(|| rows + &beyond(routes.len(), MOST_ROWS, "route"))
    }

    /// Says at the top how far the figures rest on runs that do not authenticate.
    fn notice(&self) -> String {
        let left_out = self.doubts().take_while(|doubt| !doubt.counted).count() as u64;
        let unsigned = self.counted().filter(|run| run.flaw.is_some());
        let (count, cost) =
            (unsigned.clone().count() as u64, unsigned.map(|run| run.spend.cost).sum());
        let notices = [
            (left_out > 0).then(|| {
                (Bad, format!("Left out: {}, altered or unreadable.", plural(left_out, "run")))
            }),
            (count > 0).then(|| {
                let (runs, cost) = (plural(count, "run"), words::cost(cost));
                (Warn, format!("Counted with no trusted signature: {runs}, at a cost of {cost}."))
            }),
        ];
        let shown = |(tone, text)| {
            format!("<p class='notice {tone}'>{text} <small>See the end of the page.</small></p>")
        };
        notices.into_iter().flatten().map(shown).collect()
    }

    fn doubts_in_full(&self) -> String {
        let count = self.doubts().count();
        let rows = self.doubts().take(MOST_DOUBTS).map(|doubt| {
            let tone = if doubt.counted { Warn } else { Bad };
            let name = doubt.run.as_deref().or(doubt.place.rsplit('/').next()).unwrap_or_default();
            let fate = if doubt.counted { "counted" } else { "left out" };
            [Plain.of(name), tone.of(&doubt.receipt), Plain.of(fate), Quiet.of(&doubt.why)]
        });
        let rows = table("doubts", &Table::new(["run", "verdict", "totals", "why"], rows));
        let body = (count > 0).then(|| rows + &beyond(count, MOST_DOUBTS, "run"));
        section("Runs that do not authenticate", body)
    }
}

const ACCEPTED: &str = "A run is accepted if it succeeded and never drifted, and the accepted runs bear \
    the cost of those that failed. An <code>exec</code> or an unfinished run has no result: it is in the \
    cost, but not in the cost per accepted result.";

/// Says how many of `count` rows are past the `most` that a table shows.
fn beyond(count: usize, most: usize, noun: &str) -> String {
    match count.saturating_sub(most) as u64 {
        0 => String::new(),
        rest => format!("<p class=remarks>Not shown: {}.</p>", plural(rest, noun)),
    }
}

fn figures(whole: &Group) -> String {
    let Group { runs, drifted, cost, unpriced, judged, accepted, .. } = *whole;
    let parts = [(cost.known, "counted"), (cost.estimated, "estimated")].into_iter();
    let parts = parts.filter(|(part, _)| *part > 0);
    let parts = parts.map(|(part, kind)| format!("{} {kind}", words::dollars(part)));
    let unknown = (unpriced > 0).then(|| format!("unknown in {}", plural(unpriced, "run")));
    let parts: Vec<_> = parts.chain(unknown).map(|part| format!("<span>{part}</span>")).collect();
    let meter = |part, of, tone| {
        format!(
            "of {}<i class={tone}><i style='width:{:.1}%'></i></i>",
            plural(of, "run"),
            percent(part, of)
        )
    };
    let each = whole.cost_per_accepted();
    let figures = [
        ("Spend", words::cost(cost), parts.join(" · ")),
        (
            "Per accepted result",
            each.map_or("-".into(), words::cost),
            if each.is_some() { "failed runs included" } else { "no run was accepted" }.into(),
        ),
        ("Accepted", grouped(accepted), meter(accepted, judged, Good)),
        ("Drifted", grouped(drifted), meter(drifted, runs, Bad)),
    ];
    let figures = figures.map(|(name, value, detail)| {
        format!(
            "<div><dt>{name}</dt><dd>{}</dd><dd class=limit>{detail}</dd></div>",
            compact(&value)
        )
    });
    format!("<dl class=figures>{}</dl>", figures.concat())
}
