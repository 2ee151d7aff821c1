//! Waits out a provider's usage limit, for as long as the governor grants.

use std::{
    thread,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Error, Run, RunResult};
use crate::governor::{Event, Wait};

/// How soon an interrupt is noticed.
const NAP: Duration = Duration::from_millis(100);

impl Run<'_> {
    /// Records that `step` is to wait for a limit that `resets` then, and says whether it may.
    pub(super) fn start_wait(
        &mut self,
        step: &str,
        resets: Option<Timestamp>,
    ) -> Result<bool, Error> {
        let from = Timestamp::now();
        let Some(until) = self.governor().retry_time(from, resets) else { return Ok(false) };
        self.journal.record(Event::WaitStarted(Wait { step: step.into(), from, until }.into()))?;
        Ok(true)
    }

    /// Sleeps until the open wait, if there is one, is over. An interrupt leaves it open.
    pub(super) fn finish_wait(&mut self) -> RunResult {
        let Some(wait) = self.governor().wait().cloned() else { return Ok(()) };
        self.ensure_may_go_on()?;
        self.journal.sync()?;
        let (supervisor, started) = (self.options.supervisor, Instant::now());
        // The wall clock counts a time asleep, and the other one cannot be set back.
        let is_over =
            || Timestamp::now() >= wait.until || started.elapsed().as_millis() >= wait.ms().into();
        self.journal.with_clock_stopped(|journal| {
            while !is_over() && !supervisor.interrupted() {
                journal.tick();
                thread::sleep(NAP);
            }
        });
        self.ensure_may_go_on()?;
        Ok(self.journal.record(Event::WaitEnded { at: Timestamp::now() })?)
    }
}
