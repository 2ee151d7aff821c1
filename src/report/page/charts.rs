//! Spend against the cap, and the score curve. Shapes stretch with the page; their labels do not.

use super::html::{axis, percent};
use crate::{
    model::{Amount, Spend},
    report::{RecordedRun, words},
};

/// A curve with more points than this is thinned, and one with more dots loses them.
const MOST_POINTS: usize = 400;
const MOST_DOTS: usize = 40;

/// Across and up, each from 0 to 100.
type Point = (f64, f64);

pub(super) fn spend(run: &RecordedRun) -> Option<String> {
    let (governor, series) = (&run.governor, &run.report.timeline.spend);
    let (total, limits, whole) = (governor.totals().spend, governor.policy().limits, governor.ms());
    // Where money is unknown, tokens still show how the spend grew.
    let in_dollars = total.cost.booked() > 0;
    let of = |spend: &Spend| if in_dollars { spend.cost } else { spend.tokens };
    let cap = if in_dollars { limits.microusd.map(|cap| cap.0) } else { limits.tokens };
    let show =
        |amount| if in_dollars { words::cost(amount) } else { words::count(amount) + " tokens" };
    let used = Some(of(&total)).filter(|used| used.booked() > 0)?;
    // The start and one booking make no curve.
    series.get(2)?;
    let top = used.booked().max(cap.unwrap_or(0));
    let (mut points, mut height) = (Vec::new(), 0.0);
    for (ms, spend) in series.iter().chain([&(whole, total)]) {
        points.push((percent(*ms, whole), height));
        height = percent(of(spend).booked(), top);
        points.push((percent(*ms, whole), height));
    }
    let curve = path(&points);
    let spent = show(used);
    // Just under the cap's rule, the label would be struck through.
    let label = if height > 80.0 { 100.0 } else { height };
    let cap =
        cap.map(|cap| rule(percent(cap, top), &format!("cap {}", show(Amount::exactly(cap)))));
    Some(chart(
        &format!("The run spent {spent}"),
        &format!("<path class=area d='{curve}V100H0Z'/><path class=curve d='{curve}'/>"),
        &format!("{}<b class=end style='bottom:{label:.1}%'>{spent}</b>", cap.unwrap_or_default()),
        &axis("0", "running time", &words::duration(whole)),
    ))
}

pub(super) fn score(run: &RecordedRun) -> Option<String> {
    let target = run.governor.policy().guards.score?.target;
    let scored = run.report.timeline.iterations.iter();
    let scored: Vec<_> = scored.filter_map(|it| Some((it, it.score?))).collect();
    let (first, last) = (scored.first()?.0.number, scored.last()?.0.number);
    let values = || scored.iter().map(|(_, value)| *value);
    let (low, high) = (values().fold(target, f64::min), values().fold(target, f64::max));
    let height =
        |value: f64| if high > low { 10.0 + 90.0 * (value - low) / (high - low) } else { 50.0 };
    let across = |number: u64| percent(number.saturating_sub(first), last.saturating_sub(first));
    let points: Vec<_> =
        scored.iter().map(|(it, value)| (across(it.number), height(*value))).collect();
    let dots = scored.iter().zip(&points).map(|((iteration, value), (x, y))| {
        let kept = iteration.attempt.is_some_and(|attempt| attempt.accepted);
        let (class, number) = (if kept { "accepted" } else { "rejected" }, iteration.number);
        format!(
            "<i class='dot {class}' style='left:{x:.1}%;bottom:{y:.1}%' \
             title='Iteration {number}: {value}, {class}'></i>"
        )
    });
    let dots: String = if scored.len() <= MOST_DOTS { dots.collect() } else { String::new() };
    let best = run
        .governor
        .scores()
        .best
        .map_or("no accepted score".into(), |best| format!("best {best}"));
    Some(chart(
        &format!("The score by iteration: {best}, target {target}"),
        &format!("<path class=curve d='{}'/>", path(&points)),
        &format!(
            "{}{dots}<b class=best>{best}</b><span class=low>from {low} to {high}</span>",
            rule(height(target), &format!("target {target}"))
        ),
        &axis(&words::grouped(first), "iteration", &words::grouped(last)),
    ))
}

fn chart(summary: &str, shapes: &str, labels: &str, axis: &str) -> String {
    format!(
        "<div class=plot role=img aria-label='{summary}'>\
         <svg viewBox='0 0 100 100' preserveAspectRatio=none>{shapes}</svg>{labels}</div>{axis}"
    )
}

fn rule(height: f64, label: &str) -> String {
    format!("<span class=rule style='bottom:{height:.1}%'>{label}</span>")
}

/// A line through `points`. Of a long one, each stretch keeps its lowest and highest point.
fn path(points: &[Point]) -> String {
    let by_height = |a: &&Point, b: &&Point| a.1.total_cmp(&b.1);
    let kept = points.chunks(points.len().div_ceil(MOST_POINTS).max(1)).flat_map(|stretch| {
        let mut ends: Vec<_> = stretch
            .iter()
            .min_by(by_height)
            .into_iter()
            .chain(stretch.iter().max_by(by_height))
            .collect();
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        ends.dedup();
        ends
    });
    let steps: Vec<_> = kept.map(|(x, y)| format!("{x:.2} {:.2}", 100.0 - y)).collect();
    format!("M{}", steps.join("L"))
}
