//! Whether, and for how long, a run waits for a provider's usage limit to reset.

use jiff::{SignedDuration, Timestamp};

use super::{
    error::{Checked, ensure},
    event::Wait,
};
use crate::plan::RunPolicy;

/// The first wait for a limit whose end is not known, in milliseconds. Each further one doubles.
const FIRST_GUESS: u64 = 60_000;
/// The least first wait, for a limit that should have ended already. It doubles too.
const FIRST_PAUSE: u64 = 1000;
const LONGEST_GUESS: u64 = 30 * 60_000;

#[derive(Clone, Debug, Default)]
pub(super) struct Waits {
    /// The wait that has begun and not ended. It outlasts a halt.
    pub open: Option<Wait>,
    /// The length of all waits so far. Each counts in full from its start.
    pub total_ms: u64,
    /// The waits since a step last ended.
    pub in_a_row: u32,
}

impl Waits {
    /// When to try again after a limit that was met `now`. `None` if the run may not wait that long.
    pub fn until(
        &self,
        policy: &RunPolicy,
        now: Timestamp,
        resets: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let left = self.left(policy);
        let doubled = |first: u64| (first << self.in_a_row.min(16)).min(LONGEST_GUESS).min(left);
        let ms = match resets {
            Some(resets) => millis_between(now, resets).max(doubled(FIRST_PAUSE)),
            None => doubled(FIRST_GUESS),
        };
        let ms = Some(ms).filter(|ms| (1..=left).contains(ms))?;
        now.checked_add(SignedDuration::from_millis(ms.try_into().ok()?)).ok()
    }

    pub fn start(&mut self, policy: &RunPolicy, wait: &Wait) -> Checked {
        ensure(self.open.is_none(), "a wait starts inside another")?;
        ensure(wait.ms() <= self.left(policy), "a wait is longer than `limits.wait` allows")?;
        self.total_ms += wait.ms();
        self.in_a_row = self.in_a_row.saturating_add(1);
        self.open = Some(wait.clone());
        Ok(())
    }

    fn left(&self, policy: &RunPolicy) -> u64 {
        policy.limits.wait_ms.saturating_sub(self.total_ms)
    }
}

impl Wait {
    /// Its length in milliseconds.
    pub fn ms(&self) -> u64 {
        millis_between(self.from, self.until)
    }
}

/// Rounded up, and 0 if `to` is the earlier.
fn millis_between(from: Timestamp, to: Timestamp) -> u64 {
    let nanos = u128::try_from(to.duration_since(from).as_nanos()).unwrap_or(0);
    nanos.div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    /// The seconds of each wait that `allowed` seconds grant, while each limit resets in `resets`.
    fn granted(allowed: u64, resets: Option<i64>) -> Vec<u64> {
        let (mut policy, mut waits) = (RunPolicy::default(), Waits::default());
        policy.limits.wait_ms = allowed * 1000;
        let resets = resets.map(|seconds| NOW + SignedDuration::from_secs(seconds));
        let next = || {
            let wait =
                Wait { step: "a".into(), from: NOW, until: waits.until(&policy, NOW, resets)? };
            waits.start(&policy, &wait).unwrap();
            waits.open.take().map(|wait| wait.ms() / 1000)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn a_known_reset_is_waited_for_only_if_all_of_the_wait_fits() {
        assert_eq!(granted(0, Some(10)), [0; 0]);
        assert_eq!(granted(99, Some(100)), [0; 0]);
        assert_eq!(granted(250, Some(100)), [100, 100]);
    }

    #[test]
    fn an_unknown_or_overdue_reset_is_tried_ever_more_slowly_until_the_time_is_used() {
        assert_eq!(granted(0, None), [0; 0]);
        assert_eq!(granted(6000, None), [60, 120, 240, 480, 960, 1800, 1800, 540]);
        assert_eq!(granted(10, Some(-5)), [1, 2, 4, 3]);
    }

    #[test]
    fn a_recorded_wait_past_the_limit_is_inconsistent() {
        let wait = Wait { step: "a".into(), from: NOW, until: NOW + SignedDuration::from_secs(1) };
        assert!(Waits::default().start(&RunPolicy::default(), &wait).is_err());
    }
}
