//! The timeline: one lane for each role, step or command, along the run's running time.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{escape, percent};
use crate::report::{
    Run, Tone,
    timeline::{Iteration, Mark, What},
    words,
};

const MOST_LANES: usize = 24;

/// A lane with more marks than this is cut into this many slots, each showing its worst.
const SLOTS: u64 = 120;

/// At most this many iterations are numbered.
const MOST_LABELS: usize = 12;

/// Each tone's meaning, in the order in which they cover each other.
const LEGEND: [(Tone, &str); 6] = [
    (Tone::Quiet, "command failed"),
    (Tone::Strong, "command passed"),
    (Tone::Plain, "no verdict"),
    (Tone::Good, "match"),
    (Tone::Warn, "unverified"),
    (Tone::Bad, "drift"),
];

fn rank(mark: &Mark) -> Option<usize> {
    LEGEND.iter().position(|(tone, _)| *tone == mark.tone())
}

pub(super) fn timeline(run: &Run) -> Option<String> {
    let (timeline, whole) = (&run.report.timeline, run.governor.ms());
    let mut lanes = IndexMap::<&str, Vec<&Mark>>::new();
    for mark in &timeline.marks {
        let fits = lanes.len() < MOST_LANES || lanes.contains_key(mark.lane());
        lanes.entry(if fits { mark.lane() } else { "(others)" }).or_default().push(mark);
    }
    // The check can run before the first step, but it reads best after the last.
    if let Some(check) = lanes.get_index_of("(check)") {
        lanes.move_index(check, lanes.len() - 1);
    }
    lanes.first()?;
    let crowded = lanes.values().any(|marks| marks.len() as u64 > SLOTS);
    let rows = lanes.iter().map(|(name, marks)| {
        let bars = if crowded { slots(marks, whole) } else { bars(marks, whole) };
        format!("<div class=name>{}</div><div class=lane>{bars}</div>\n", escape(name))
    });
    let used =
        LEGEND.iter().rev().filter(|(tone, _)| timeline.marks.iter().any(|m| m.tone() == *tone));
    let legend = used.map(|(tone, name)| format!("<span><i class='bar {tone}'></i>{name}</span>"));
    Some(format!(
        "<div class=lanes><div class='name quiet'>iteration</div><div class=bands>{bands}</div>\n\
         {rows}<div></div>{axis}</div><p class=legend>{legend}{note}</p>",
        bands = bands(&timeline.iterations, whole, lanes.len()),
        rows = rows.collect::<String>(),
        axis = super::charts::axis("0", &words::duration(whole / 2), &words::duration(whole)),
        legend = legend.collect::<String>(),
        note = if crowded {
            "<span>Each bar shows the worst verdict of its stretch.</span>"
        } else {
            ""
        },
    ))
}

/// A numbered rule down the lanes where an iteration starts, as many as there is room for.
fn bands(iterations: &[Iteration], whole: u64, lanes: usize) -> String {
    let step = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let mut step = step.skip_while(|step| iterations.len() as u64 > step * MOST_LABELS as u64);
    let step = step.next().expect("the steps grow without end");
    let mut free_from = 0.0;
    let band = |iteration: &Iteration| {
        let (left, label) =
            (percent(iteration.started_ms, whole), words::grouped(iteration.number));
        let room = 1.0 + label.len() as f64;
        (left >= free_from && left + room <= 100.0).then(|| {
            free_from = left + room;
            format!("<span style='left:{left:.2}%;--lanes:{lanes}'>{label}</span>")
        })
    };
    iterations.iter().filter(|iteration| iteration.number % step == 0).filter_map(band).collect()
}

fn bars(marks: &[&Mark], whole: u64) -> String {
    let mut marks = marks.to_vec();
    marks.sort_by_key(|mark| rank(mark));
    let bar = |mark: &&Mark| {
        let (left, right) = (percent(mark.from_ms, whole), percent(mark.to_ms, whole));
        bar(mark, left, right - left, &describe(mark))
    };
    marks.iter().map(bar).collect()
}

fn slots(marks: &[&Mark], whole: u64) -> String {
    let width = 100.0 / SLOTS as f64;
    let slot = |ms| ((percent(ms, whole) / width) as u64).min(SLOTS - 1);
    let mut slots = BTreeMap::<u64, (&Mark, u64)>::new();
    for mark in marks {
        for slot in slot(mark.from_ms)..=slot(mark.to_ms) {
            let (worst, count) = slots.entry(slot).or_insert((mark, 0));
            *worst = std::cmp::max_by_key(*worst, mark, |mark| rank(mark));
            *count += 1;
        }
    }
    let bar = |(slot, (worst, count)): (u64, (&Mark, u64))| {
        let title = format!("One of {} here. {}", words::grouped(count), describe(worst));
        bar(worst, slot as f64 * width, width, &title)
    };
    slots.into_iter().map(bar).collect()
}

fn bar(mark: &Mark, left: f64, width: f64, title: &str) -> String {
    // A label is written only where it has room: a character takes about 1% of a lane.
    let label = match &mark.what {
        What::Call(call) => call.spend.cost.exact().map(|_| words::cost(call.spend.cost)),
        _ => None,
    };
    let label = label.filter(|label| label.len() as f64 + 1.0 < width).unwrap_or_default();
    let (tone, title) = (mark.tone(), escape(title));
    format!(
        "<i class='bar {tone}' style='--at:{left:.2}%;width:{width:.2}%' title='{title}'>{label}</i>"
    )
}

fn describe(mark: &Mark) -> String {
    let time = words::duration(mark.to_ms - mark.from_ms);
    let what = match &mark.what {
        What::Call(call) => {
            let served = call.served.as_ref().map_or("model unknown", |served| &served.raw);
            let verdict = call.verdict.map_or("no verdict".into(), |verdict| verdict.to_string());
            format!("{served:.80}, {verdict}, cost {}, {time}", words::cost(call.spend.cost))
        }
        What::Command { exit, .. } => format!("exit {exit}, {time}"),
        What::Drift { detail, .. } => format!("{detail:.200}"),
    };
    format!("Iteration {}: {what}", words::grouped(mark.iteration))
}
