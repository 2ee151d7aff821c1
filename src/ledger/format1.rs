//! Carries the events of format 1 over to today's. That format had one launch open at a time, so
//! its records did not say which one they were about.

use serde_json::{Map, Value, json};

use crate::governor::{Event, LaunchId};

#[derive(Default)]
pub(super) struct CarryOver {
    launch: LaunchId,
}

impl CarryOver {
    pub fn event(&mut self, json: &str) -> serde_json::Result<Event> {
        let mut event: Map<String, Value> = serde_json::from_str(json)?;
        for (name, body) in &mut event {
            self.launch += LaunchId::from(name == "launch_started");
            let launch = self.launch;
            match (name.as_str(), &mut *body) {
                ("run_started", Value::Object(fields)) => {
                    let policy = fields.remove("charter");
                    fields.extend(policy.map(|policy| ("policy".into(), policy)));
                    // It was booked by the first rules, whatever else it may say.
                    fields.remove("booking");
                }
                ("launch_started", kind) => *body = json!({ "launch": launch, "kind": kind }),
                ("observed", seen) => *body = json!({ "launch": launch, "sighting": seen }),
                ("tallied", tally) => *body = json!({ "launch": launch, "tally": tally }),
                (
                    "requested" | "settled" | "launch_ended" | "usage_reported",
                    Value::Object(fields),
                ) => _ = fields.insert("launch".into(), launch.into()),
                _ => {}
            }
        }
        serde_json::from_value(event.into())
    }
}
