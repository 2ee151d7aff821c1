//! The one line that says how a launch is going.

use std::time::{Duration, Instant};

use modelgov::{
    agents::{Activity, LiveActivity},
    gate::Settlement,
    model::{Amount, Micros, Spend},
    report::words,
};

/// A pause that is shorter than this is not worth a word.
const QUIET: Duration = Duration::from_secs(10);

/// How often a log, which has no live line, gets a plain one.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// A launch that is at work.
pub struct Status {
    /// The step, and its model if it has one.
    what: String,
    /// Whether it calls a model, so that spend and silence are worth showing.
    calls_models: bool,
    started: Instant,
    last_logged: Instant,
    /// When a request or a reply last passed the witness.
    last_traffic: Instant,
    /// The status of the last request, if the provider turned it away for now.
    turned_away: Option<u16>,
    pub tool: LiveActivity,
}

impl Status {
    pub fn new(what: String, calls_models: bool, now: Instant) -> Self {
        let (started, last_logged, last_traffic) = (now, now, now);
        let tool = LiveActivity::default();
        Self { what, calls_models, started, last_logged, last_traffic, turned_away: None, tool }
    }

    /// Notes traffic on the wire, and how a request ended if one did.
    pub fn saw_traffic(&mut self, settlement: Option<&Settlement>, now: Instant) {
        self.last_traffic = now;
        self.turned_away = match settlement {
            Some(&Settlement::Rejected(status @ (408 | 429 | 500..))) => Some(status),
            _ => None,
        };
    }

    /// Whether a log is owed a line, which then counts as given.
    pub fn is_due_in_log(&mut self, now: Instant) -> bool {
        let is_due = now - self.last_logged >= LOG_EVERY;
        if is_due {
            self.last_logged = now;
        }
        is_due
    }

    /// `spend` and `cap` are the whole run's.
    pub fn line(&self, spend: Spend, cap: Option<Micros>, now: Instant) -> String {
        self.line_with(self.tool.now(), spend, cap, now)
    }

    /// The same for a log. It names only the tool in use, since its arguments may hold a secret.
    pub fn log_line(&self, spend: Spend, cap: Option<Micros>, now: Instant) -> String {
        let tool =
            self.tool.now().map(|(activity, silence)| (without_arguments(activity), silence));
        self.line_with(tool, spend, cap, now)
    }

    fn line_with(
        &self,
        tool: Option<(Activity, Duration)>,
        spend: Spend,
        cap: Option<Micros>,
        now: Instant,
    ) -> String {
        let mut parts = vec![self.what.clone(), time(now - self.started)];
        if self.calls_models {
            let cap = cap.map_or(String::new(), |cap| format!(" of {cap}"));
            // Before the first reply nothing is known, which needs no saying.
            if spend.tokens.booked() > 0 || spend.cost.booked() > 0 {
                parts.push(format!("{} tokens", brief(spend.tokens, thousands)));
                parts.push(format!("{}{cap}", brief(spend.cost, cents)));
            }
            parts.extend(self.doing(tool, now));
        }
        format!("  {}", parts.join("  "))
    }

    fn doing(&self, tool: Option<(Activity, Duration)>, now: Instant) -> Option<String> {
        let (activity, tool_silence) = tool.unwrap_or((Activity::Unknown, Duration::MAX));
        let silence = tool_silence.min(now - self.last_traffic);
        let retrying = |after: &dyn std::fmt::Display, delay: Option<Duration>| {
            let left = delay.and_then(|delay| delay.checked_sub(tool_silence));
            let left = left.map_or(String::new(), |left| format!(", in {}", time(left)));
            format!("retrying after {after}{left}")
        };
        match (activity, self.turned_away) {
            (Activity::Retrying { delay, .. }, Some(status)) => Some(retrying(&status, delay)),
            // Once its wait is long over, the tool is waiting for a reply like any other.
            (Activity::Retrying { after, delay }, None)
                if tool_silence < delay.unwrap_or_default().saturating_add(QUIET) =>
            {
                Some(retrying(&after, delay))
            }
            (_, Some(status)) => Some(retrying(&status, None)),
            (Activity::Using(tool), None) => Some(tool),
            _ => (silence >= QUIET).then(|| format!("nothing for {}", time(silence))),
        }
    }
}

fn without_arguments(activity: Activity) -> Activity {
    match activity {
        Activity::Using(action) => Activity::Using(action.split(": ").take(1).collect()),
        other => other,
    }
}

/// An amount in few columns, so that the end of the line fits: `~` marks an estimate, and `+` a
/// part that is not known.
fn brief(amount: Amount, show: fn(u64) -> String) -> String {
    let about = if amount.estimated > 0 { "~" } else { "" };
    match (amount.booked(), amount.has_unknown_part()) {
        (0, true) => "unknown".into(),
        (booked, more) => format!("{about}{}{}", show(booked), if more { "+" } else { "" }),
    }
}

fn thousands(count: u64) -> String {
    if count < 10_000 { words::grouped(count) } else { words::grouped(count / 1000) + "k" }
}

fn cents(micros: u64) -> String {
    const CENT: u64 = 10_000;
    Micros(if micros < CENT { micros } else { micros / CENT * CENT }).to_string()
}

/// In whole seconds, so that the line does not flicker.
fn time(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds => words::duration(seconds.saturating_mul(1000)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_line_has_the_time_the_spend_against_the_cap_and_any_long_silence() {
        let start = Instant::now();
        let mut status = Status::new("build  sonnet".into(), true, start);
        let spend = Spend { tokens: Amount::exactly(12_000), cost: Amount::exactly(420_000) };
        let line =
            |status: &Status, at| status.line(spend, Some(Micros(5_000_000)), start + at * SECOND);
        assert_eq!(line(&status, 3), "  build  sonnet  3s  12k tokens  $0.42 of $5.00");
        assert!(
            line(&status, 300).ends_with("5m 00s  12k tokens  $0.42 of $5.00  nothing for 5m 00s")
        );
        status.saw_traffic(Some(&Settlement::Rejected(429)), start + 300 * SECOND);
        assert!(line(&status, 330).ends_with("$5.00  retrying after 429"));
        status.saw_traffic(None, start + 331 * SECOND);
        assert!(line(&status, 332).ends_with("$5.00"));
    }

    #[test]
    fn a_brief_amount_still_says_how_well_it_is_known() {
        let amounts = [Amount::about(0, 423_456, None), Amount::at_least(4321), Amount::UNKNOWN];
        assert_eq!(amounts.map(|it| brief(it, cents)), ["~$0.42", "$0.004321+", "unknown"]);
    }

    #[test]
    fn a_retry_counts_down_and_then_gives_way_to_the_silence() {
        let start = Instant::now();
        let status = Status::new(String::new(), true, start);
        let retrying = Activity::Retrying { after: "529".into(), delay: Some(30 * SECOND) };
        let doing = |at| status.doing(Some((retrying.clone(), at * SECOND)), start + at * SECOND);
        assert_eq!(doing(10).unwrap(), "retrying after 529, in 20s");
        assert_eq!(doing(50).unwrap(), "nothing for 50s");
    }

    #[test]
    fn a_log_is_told_the_tool_and_not_its_command() {
        let using = |action: &str| Activity::Using(action.into());
        assert_eq!(without_arguments(using("Bash: curl -H 'Key: hunter2'")), using("Bash"));
    }

    #[test]
    fn a_log_gets_one_line_a_minute() {
        let start = Instant::now();
        let mut status = Status::new(String::new(), false, start);
        let due = (0..150).filter(|&at| status.is_due_in_log(start + at * SECOND));
        assert_eq!(due.collect::<Vec<_>>(), [60, 120]);
    }
}
