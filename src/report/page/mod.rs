//! A run as one self-contained page: no script, no network, and bounded however long the run.

mod charts;
mod days;
mod html;
mod lanes;
mod spend;

use html::{Page, compact, emblem, escape, percent, prose, section, table};

use super::{
    ReceiptStatus, RecordedRun, Table, Text,
    Tone::{self, Plain, Quiet},
    rows,
    timeline::{Activity, Stretch},
    words,
};
use crate::{
    governor::Call,
    model::{Amount, Micros, Verdict},
};

/// How many of the latest calls are listed, and how many earlier ones that did not match.
const MOST_CALLS: usize = 200;

impl RecordedRun {
    /// The report as a page. It holds only what the published files do, and needs
    /// [`Calls`](super::Detail::Calls). `claims` and `limits` are what `verify` can and cannot prove.
    pub fn html(&self, claims: &Table, limits: &[&str]) -> String {
        let (view, start) = (self.view(), self.governor.start());
        let remarks = view.remarks().into_iter();
        let remarks: String = remarks
            .map(|text| format!("<li class={}>{}</li>", text.tone(), prose(&text)))
            .collect();
        let models =
            format!("{}<ul class=remarks>{remarks}</ul>", table("roles", &rows::table(&view)));
        let charts = [("Spend", charts::spend(self)), ("Score", charts::score(self))];
        let charts = charts.map(|(title, chart)| section(title, chart)).concat();
        let parts = [
            self.verdict(),
            self.figures(),
            section("Models", Some(models)),
            section("Timeline", lanes::timeline(self)),
            format!("<div class=charts>{charts}</div>"),
            section("Receipt", Some(receipt(claims, limits))),
            self.calls(),
        ];
        let id = escape(&start.run_id);
        html::document(&Page {
            title: &format!("run {id}"),
            subject: &format!("run <code>{id}</code>"),
            when: &words::moment(start.at),
            more_style: "",
            parts: &parts,
            caveat: "A page is not proof: <code>modelgov verify</code> checks the receipt itself.",
        })
    }

    fn verdict(&self) -> String {
        let (view, headline, signature) = (self.view(), self.headline(), self.signature());
        let seal = Tone::from(signature);
        let mut facts = String::new();
        if signature != ReceiptStatus::Invalid {
            facts += &self.swap().unwrap_or_default();
            facts.extend(view.problems().iter().map(|problem| {
                let (detail, code) = (prose(&problem.detail), escape(problem.code.as_str()));
                format!("<p class={}>{detail} <small>{code}</small></p>", problem.detail.tone())
            }));
            facts +=
                &format!("<p class=next><b>Next</b> {}</p>", prose(&Plain.of(view.next_step())));
        }
        format!(
            "<section class='hero {tone}'><span class=emblem>{emblem}</span><div>\
             <h1>{headline}</h1><p class='seal {seal}'>{vouching}</p>\
             {facts}</div></section>",
            tone = headline.tone(),
            emblem = emblem(headline.tone()),
            headline = prose(&headline),
            vouching = prose(&self.vouching()),
        )
    }

    /// The first drift, as planned against reported.
    fn swap(&self) -> Option<String> {
        let drift = self.view().first_drift()?.drift.as_ref()?;
        let value = |value: &Option<String>| escape(value.as_deref().unwrap_or("none"));
        Some(format!(
            "<div class=swap><div><small>{role}: planned {field}</small><code>{planned}</code></div>\
             <span aria-hidden=true>→</span>\
             <div class=bad><small>reported, on {evidence} evidence</small><code>{reported}</code></div></div>",
            role = escape(&drift.role),
            field = escape(drift.field),
            planned = value(&drift.planned),
            evidence = drift.evidence,
            reported = value(&drift.reported),
        ))
    }

    fn figures(&self) -> String {
        let governor = &self.governor;
        let (totals, limits) = (governor.totals(), governor.policy().limits);
        let (cost, tokens) = (totals.spend.cost, totals.spend.tokens);
        let metered = governor.policy().metering.is_some();
        let calls = if metered { Amount::exactly(totals.calls) } else { Amount::UNKNOWN };
        let (iteration, ms) = (governor.iteration(), governor.ms());
        let dollars: fn(u64) -> String = |micros| Micros(micros).to_string();
        let figures = [
            ("Cost", words::cost(cost), cost.booked(), limits.microusd.map(|cap| cap.0), dollars),
            (
                "Iterations",
                words::grouped(iteration),
                iteration,
                Some(limits.iterations),
                words::grouped,
            ),
            ("Calls", words::count(calls), calls.known, limits.calls, words::grouped),
            ("Tokens", words::count(tokens), tokens.booked(), limits.tokens, words::grouped),
            ("Time", words::duration(ms), ms, limits.timeout_ms, words::duration),
        ];
        let figures = figures.map(|(name, value, used, cap, show)| {
            let limit = cap.map_or("no limit".into(), |cap| {
                let (over, filled) =
                    (if used > cap { Tone::Bad } else { Plain }, percent(used, cap));
                format!("of {}<i class={over}><i style='width:{filled:.1}%'></i></i>", show(cap))
            });
            let value = compact(&value);
            format!("<div><dt>{name}</dt><dd>{value}</dd><dd class=limit>{limit}</dd></div>")
        });
        format!("<dl class=figures>{}</dl>", figures.concat())
    }

    fn calls(&self) -> String {
        let calls =
            self.report.timeline.stretches.iter().filter_map(|stretch| match &stretch.what {
                Activity::Call(call) => Some((stretch, &**call)),
                _ => None,
            });
        let calls: Vec<_> = calls.collect();
        let (earlier, latest) = calls.split_at(calls.len().saturating_sub(MOST_CALLS));
        let doubtful = earlier.iter().filter(|(_, call)| call.verdict > Some(Verdict::Match));
        let listed: Vec<_> = doubtful.take(MOST_CALLS).chain(latest).collect();
        let which = match (listed.len(), words::plural(calls.len() as u64, "call")) {
            (0, _) => return String::new(),
            (count, all) if count == calls.len() => all,
            (count, all) => {
                format!("{count} of {all}: the latest, and the first that did not match")
            }
        };
        let headings =
            [">iteration", "role", "served", "evidence", "verdict", ">tokens", ">cost", ">time"];
        let rows =
            Table::new(headings, listed.iter().map(|(stretch, call)| call_row(stretch, call)));
        format!(
            "<details><summary><h2>Calls</h2> <span>{which}</span></summary><div class=card>{}</div></details>",
            table("calls", &rows)
        )
    }
}

fn call_row(stretch: &Stretch, call: &Call) -> [Text; 8] {
    [
        Plain.of(words::grouped(stretch.iteration)),
        Plain.of(&call.role),
        call.served.as_ref().map_or(Quiet.of("unknown"), |served| Plain.of(served)),
        call.evidence.map(|evidence| Plain.of(evidence)).unwrap_or_default(),
        call.verdict.map(|verdict| Tone::from(verdict).of(verdict)).unwrap_or_default(),
        Plain.of(words::count(call.spend.tokens)),
        Plain.of(words::cost(call.spend.cost)),
        Plain.of(words::duration(stretch.to_ms - stretch.from_ms)),
    ]
}

fn receipt(claims: &Table, limits: &[&str]) -> String {
    let limits: String = limits.iter().map(|limit| format!("<li>{}</li>", escape(limit))).collect();
    let claims = table("claims", claims);
    format!("{claims}<div class=limits>A receipt cannot prove:<ul>{limits}</ul></div>")
}
