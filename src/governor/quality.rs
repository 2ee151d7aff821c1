//! Judges each attempt, and notices when attempts stop getting better.

use std::collections::{BTreeSet, HashSet};

use super::{
    event::{Attempt, Check, StepEnd, StepOutcome},
    fault::Fault,
};
use crate::{
    model::{Cause, Digest, Reason, Score},
    plan::{Direction, RunPolicy, ScoreRule},
};

/// What one iteration has shown so far.
#[derive(Clone, Debug, Default)]
pub struct Iteration {
    /// Its number.
    pub number: u64,
    /// The steps that have ended.
    pub steps: Vec<StepEnd>,
    /// Its check.
    pub check: Option<Check>,
    /// The snapshot of its unjudged work, if a halt put the best candidate in its place.
    pub set_aside: Option<Digest>,
    pub(super) launched: bool,
    /// Whether its last launch may write.
    pub(super) writing: bool,
    /// Whether another model, or a read-only step, may have edited its files.
    pub(super) tainted: bool,
    pub(super) score: Option<Score>,
    pub(super) failures: Option<BTreeSet<Digest>>,
}

impl Iteration {
    /// The first step that failed.
    pub fn failed_step(&self) -> Option<&StepEnd> {
        self.steps.iter().find(|step| step.outcome == StepOutcome::Failed)
    }

    fn check_passed(&self) -> bool {
        self.check.is_some_and(|check| check.exit == 0)
    }
}

/// What earlier attempts have shown.
#[derive(Clone, Debug, Default)]
pub(super) struct Quality {
    /// The best candidate's iteration and check.
    pub best: Option<(u64, Check)>,
    pub scores: Scores,
    idle: u64,
    failures: FailureHistory,
}

/// What earlier scores have shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scores {
    /// The best one.
    pub best: Option<f64>,
    /// The one that the next must improve on.
    pub anchor: Option<f64>,
    /// How many attempts were reviewed.
    pub reviewed: u64,
    /// How many of them in a row have used patience.
    pub stale: u64,
}

impl Quality {
    pub fn judge(&self, policy: &RunPolicy, iteration: &Iteration) -> Attempt {
        let steps_passed = iteration.failed_step().is_none();
        let passed = steps_passed && (iteration.check_passed() || !policy.checked);
        let (accepted, on_target, no_worse) = match policy.guards.score {
            None => (passed, true, true),
            Some(rule) => match valued(iteration) {
                None => (false, false, false),
                Some(value) => {
                    let over_best = self.scores.best.map_or(0.0, |best| gain(&rule, value, best));
                    (
                        over_best >= -rule.tolerance,
                        gain(&rule, value, rule.target) >= -rule.tolerance,
                        over_best >= 0.0,
                    )
                }
            },
        };
        let green = passed && accepted && on_target && iteration.number > 0;
        // A run must not succeed on one candidate and then put back a better-scored red one.
        let rescues = green && self.best.is_some_and(|(_, check)| check.exit != 0);
        Attempt {
            green,
            accepted,
            promoted: policy.guards.candidate && accepted && (no_worse || rescues),
        }
    }

    /// Remembers the attempt, and gives a fault if the run is getting nowhere.
    pub fn learn(
        &mut self,
        policy: &RunPolicy,
        iteration: &Iteration,
        attempt: Attempt,
    ) -> Option<Fault> {
        if attempt.promoted {
            self.best = iteration.check.map(|check| (iteration.number, check));
        }
        let scored = policy
            .guards
            .score
            .and_then(|rule| self.scores.learn(policy, &rule, iteration, attempt));
        if iteration.number == 0 {
            self.scores.stale = 0;
            return None;
        }
        if attempt.green {
            return None;
        }
        let listed = iteration.failures.as_ref().zip(policy.guards.no_progress_k);
        let listed =
            listed.and_then(|(failures, patience)| self.failures.learn(failures, patience));
        let writers = policy.roles.iter().any(|role| role.writes);
        self.idle = if writers && !iteration.steps.iter().any(|step| step.changed) {
            self.idle + 1
        } else {
            0
        };
        let idle = (self.idle >= 2).then(|| {
            no_progress("the writing steps changed nothing in two red iterations in a row".into())
        });
        scored.or(listed).or(idle)
    }
}

impl Scores {
    fn learn(
        &mut self,
        policy: &RunPolicy,
        rule: &ScoreRule,
        iteration: &Iteration,
        attempt: Attempt,
    ) -> Option<Fault> {
        let had_best = self.best;
        let reviewed = iteration.score.is_some_and(|score| score.reviewed);
        self.reviewed += u64::from(reviewed);
        let mut on_target = false;
        if let Some(value) = valued(iteration) {
            if had_best.is_none_or(|best| gain(rule, value, best) > 0.0) {
                self.best = Some(value);
            }
            if self.anchor.is_none_or(|anchor| gain(rule, value, anchor) >= rule.min_improvement) {
                (self.anchor, self.stale) = (Some(value), 0);
            } else {
                self.stale += 1;
            }
            on_target = attempt.accepted && gain(rule, value, rule.target) >= -rule.tolerance;
        } else if reviewed {
            self.stale += 1;
        }
        if let Some(best) = had_best.filter(|_| !attempt.accepted && !policy.guards.candidate) {
            let detail = format!(
                "the attempt is worse than the best one, which scored {best}, and there is no `candidate` to go back to"
            );
            return Some(Fault::new(Reason::SameTestRegressed, None, detail));
        }
        (self.stale >= rule.patience && !on_target).then(|| {
            no_progress(format!(
                "the score has not improved by {} in {} attempts",
                rule.min_improvement, self.stale
            ))
        })
    }
}

/// The attempt's score, unless something rejects it whatever the score.
fn valued(iteration: &Iteration) -> Option<f64> {
    iteration.score.filter(|score| !score.veto && iteration.failed_step().is_none())?.value
}

fn gain(rule: &ScoreRule, value: f64, over: f64) -> f64 {
    let gain = match rule.direction {
        Direction::Maximize => value - over,
        Direction::Minimize => over - value,
    };
    (gain * 1e9).round() / 1e9
}

/// A fault if the score hook's reply contradicts itself, the rule or the check.
pub(super) fn invalid_score(
    rule: &ScoreRule,
    score: &Score,
    iteration: &Iteration,
) -> Option<Fault> {
    let problem = match score.value {
        _ if score.technical != score.reviewed => "`technical` and `reviewed` must agree".into(),
        Some(_) if !score.technical => "`technical: false` takes no `value`".into(),
        None if score.technical => "`technical: true` needs a `value`".into(),
        None if iteration.check_passed() => {
            "`technical: false` needs a red check, and the check passed".into()
        }
        Some(value) if !(rule.min..=rule.max).contains(&value) => {
            format!("{value} is outside {} to {}", rule.min, rule.max)
        }
        _ => return None,
    };
    let cause =
        if iteration.number == 0 { Cause::BaselineInvalid } else { Cause::ScoreEvidenceInvalid };
    Some(Fault::new(
        Reason::ObjectiveUnverified,
        cause,
        format!("the score hook's reply is invalid: {problem}"),
    ))
}

fn no_progress(detail: String) -> Fault {
    Fault::new(Reason::NoProgressDetected, None, detail)
}

#[derive(Clone, Debug, Default)]
struct FailureHistory {
    sets: HashSet<Digest>,
    last: BTreeSet<Digest>,
    fixed: HashSet<Digest>,
    fewest: Option<usize>,
    since_fewer: u64,
}

impl FailureHistory {
    fn learn(&mut self, failures: &BTreeSet<Digest>, patience: u64) -> Option<Fault> {
        let repeated = !self.sets.insert(Digest::of_json(failures));
        let returned = failures.iter().filter(|id| self.fixed.remove(id)).count();
        self.fixed.extend(self.last.difference(failures));
        self.last.clone_from(failures);
        if self.fewest.is_none_or(|fewest| failures.len() < fewest) {
            (self.fewest, self.since_fewer) = (Some(failures.len()), 0);
        } else {
            self.since_fewer += 1;
        }
        if repeated {
            Some(Fault::new(
                Reason::OscillationDetected,
                None,
                "an earlier iteration had exactly these failures",
            ))
        } else if returned > 0 {
            Some(Fault::new(
                Reason::SameTestRegressed,
                None,
                format!("{returned} of the failures had been fixed before"),
            ))
        } else {
            (self.since_fewer >= patience).then(|| {
                no_progress(format!("the failures have not become fewer in {patience} iterations"))
            })
        }
    }
}
