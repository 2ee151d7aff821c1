//! The timeline: one lane for each role, step or command, along the run's running time.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::html::{axis, escape, percent};
use crate::report::{
    RecordedRun, Tone,
    launches::OTHERS,
    timeline::{Activity, CHECK, Stretch, TimedIteration},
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

fn rank(stretch: &Stretch) -> Option<usize> {
    LEGEND.iter().position(|(tone, _)| *tone == stretch.tone())
}

pub(super) fn timeline(run: &RecordedRun) -> Option<String> {
    let (timeline, whole) = (&run.report.timeline, run.governor.ms());
    let mut lanes = IndexMap::<&str, Vec<&Stretch>>::new();
    for stretch in &timeline.stretches {
        let fits = lanes.len() < MOST_LANES || lanes.contains_key(stretch.lane());
        lanes.entry(if fits { stretch.lane() } else { OTHERS }).or_default().push(stretch);
    }
    // The check can run before the first step, but it reads best after the last.
    if let Some(check) = lanes.get_index_of(CHECK) {
        lanes.move_index(check, lanes.len() - 1);
    }
    lanes.first()?;
    let crowded = lanes.values().any(|stretches| stretches.len() as u64 > SLOTS);
    let rows = lanes.iter().map(|(name, stretches)| {
        let bars = if crowded { slots(stretches, whole) } else { bars(stretches, whole) };
        format!("<div class=name>{}</div><div class=lane>{bars}</div>\n", escape(name))
    });
    let used = LEGEND
        .iter()
        .rev()
        .filter(|(tone, _)| timeline.stretches.iter().any(|m| m.tone() == *tone));
    let legend = used.map(|(tone, name)| format!("<span><i class='bar {tone}'></i>{name}</span>"));
    Some(format!(
        "<div class=lanes><div class='name quiet'>iteration</div><div class=bands>{bands}</div>\n\
         {rows}<div></div>{axis}</div><p class=legend>{legend}{note}</p>",
        bands = bands(&timeline.iterations, whole, lanes.len()),
        rows = rows.collect::<String>(),
        axis = axis("0", &words::duration(whole / 2), &words::duration(whole)),
        legend = legend.collect::<String>(),
        note = if crowded {
            "<span>Each bar shows the worst verdict of its stretch.</span>"
        } else {
            ""
        },
    ))
}

/// A numbered rule down the lanes where an iteration starts, as many as there is room for.
fn bands(iterations: &[TimedIteration], whole: u64, lanes: usize) -> String {
    let step = (0..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let mut step = step.skip_while(|step| iterations.len() as u64 > step * MOST_LABELS as u64);
    let step = step.next().expect("the steps grow without end");
    let mut free_from = 0.0;
    let band = |iteration: &TimedIteration| {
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

fn bars(stretches: &[&Stretch], whole: u64) -> String {
    let mut stretches = stretches.to_vec();
    stretches.sort_by_key(|stretch| rank(stretch));
    let bar = |stretch: &&Stretch| {
        let (left, right) = (percent(stretch.from_ms, whole), percent(stretch.to_ms, whole));
        bar(stretch, left, right - left, &describe(stretch))
    };
    stretches.iter().map(bar).collect()
}

fn slots(stretches: &[&Stretch], whole: u64) -> String {
    let width = 100.0 / SLOTS as f64;
    let slot = |ms| ((percent(ms, whole) / width) as u64).min(SLOTS - 1);
    let mut slots = BTreeMap::<u64, (&Stretch, u64)>::new();
    for stretch in stretches {
        for slot in slot(stretch.from_ms)..=slot(stretch.to_ms) {
            let (worst, count) = slots.entry(slot).or_insert((stretch, 0));
            *worst = std::cmp::max_by_key(*worst, stretch, |stretch| rank(stretch));
            *count += 1;
        }
    }
    let bar = |(slot, (worst, count)): (u64, (&Stretch, u64))| {
        let title = format!("One of {} here. {}", words::grouped(count), describe(worst));
        bar(worst, slot as f64 * width, width, &title)
    };
    slots.into_iter().map(bar).collect()
}

fn bar(stretch: &Stretch, left: f64, width: f64, title: &str) -> String {
    // A label is written only where it has room: a character takes about 1% of a lane.
    let label = match &stretch.what {
        Activity::Call(call) if !call.spend.cost.has_unknown_part() => {
            Some(words::cost(call.spend.cost))
        }
        _ => None,
    };
    let label = label.filter(|label| label.len() as f64 + 1.0 < width).unwrap_or_default();
    let (tone, title) = (stretch.tone(), escape(title));
    format!(
        "<i class='bar {tone}' style='--at:{left:.2}%;width:{width:.2}%' title='{title}'>{label}</i>"
    )
}

fn describe(stretch: &Stretch) -> String {
    let time = words::duration(stretch.to_ms - stretch.from_ms);
    let what = match &stretch.what {
        Activity::Call(call) => {
            let served = call.served.as_ref().map_or("model unknown", |served| &served.raw);
            let verdict = call.verdict.map_or("no verdict".into(), |verdict| verdict.to_string());
            format!("{served:.80}, {verdict}, cost {}, {time}", words::cost(call.spend.cost))
        }
        Activity::Command { exit, .. } => format!("exit {exit}, {time}"),
        Activity::Drift { detail, .. } => format!("{detail:.200}"),
    };
    format!("Iteration {}: {what}", words::grouped(stretch.iteration))
}
