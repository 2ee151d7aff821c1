//! A run as JSON, with LoopExec's field names.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ReceiptStatus, RecordedRun, Tone, View,
    launches::TimedLaunch,
    sparse::without_nulls,
    timeline::{Activity, TimedIteration},
};
use crate::{
    governor::Fault,
    model::{Cause, Digest, FileNotes, Isolation, Reason, Spend, is_default},
    plan::{Selection, WorkKind},
};

/// The fields of `run --json` that follow from the ledger.
#[derive(Debug, Serialize)]
pub struct RunJson<'a> {
    /// The result's `status`.
    #[serde(skip)]
    pub status: &'static str,
    /// The result's `errors`.
    #[serde(skip)]
    pub errors: Vec<String>,
    run_id: &'a str,
    iteration: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    halt_reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_cause: Option<Cause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_exit: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_selection: Option<&'a Selection>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accounting: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<&'a FileNotes>,
    isolation: &'a Isolation,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    roles: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Value>>,
}

impl<'a> View<'a> {
    /// The result of `run --json`. It lists steps if the report kept [`Steps`](super::Detail::Steps).
    pub fn json(&self) -> RunJson<'a> {
        let governor = self.governor;
        let (halt, policy) = (governor.halt(), governor.policy());
        let broke = halt.is_some_and(|halt| {
            matches!(halt.reason, Reason::ExecutionFailure | Reason::InternalError)
        });
        let error = |fault: &Fault| match fault.cause {
            Some(cause) => format!("{}: {cause}", fault.reason),
            None => format!("{}: {fault}", fault.reason),
        };
        RunJson {
            status: if broke { "error" } else { "halted" },
            errors: governor.faults().iter().filter(|_| broke).map(error).collect(),
            run_id: &governor.start().run_id,
            iteration: governor.iteration(),
            halt_reason: halt.map(|halt| halt.reason),
            failure_cause: halt.and_then(|halt| halt.cause),
            failures: self.failures(),
            check_exit: governor.last_check().map(|(_, check)| check.exit),
            model_selection: policy.model_selection.as_ref(),
            accounting: policy.metering.map(|_| self.accounting()),
            files: Some(&governor.change().notes).filter(|notes| !is_default(*notes)),
            isolation: governor.isolation(),
            duration_ms: governor.ms(),
            hint: halt.map(|_| self.next_step()),
            roles: self.roles_json(),
            steps: matches!(policy.work, WorkKind::Steps | WorkKind::Exec)
                .then(|| self.report.steps.json(governor.start())),
        }
    }

    /// Running out of iterations or of progress is an outcome, not a failure.
    fn failures(&self) -> Vec<Value> {
        self.governor.faults().iter().filter(|fault| fault.cause.is_some()).map(failure).collect()
    }

    /// What is booked, call by call.
    fn budget(&self) -> Value {
        let (governor, settled) = (self.governor, self.governor.settled());
        let entries = self.report.timeline.stretches.iter().filter_map(|stretch| {
            let Activity::Call(call) = &stretch.what else { return None };
            let cost = call.spend.cost.exact();
            let entry = json!({
                "id": call.id,
                "phase": call.role,
                "status": if cost.is_some() { "actual" } else { "unknown" },
                "microusd": cost,
                "tokens": call.spend.tokens.exact(),
                "counted_microusd": Some(call.spend.cost).filter(|it| it.estimated > 0).map(|it| it.known),
                "counted_tokens": Some(call.spend.tokens).filter(|it| it.estimated > 0).map(|it| it.known),
            });
            Some((call.id.clone(), with_estimates(without_nulls(entry), call.spend)))
        });
        let mut budget = json!({
            "mode": governor.policy().mode(),
            "microusd": settled.spend.cost.booked(),
            "monetary_known": governor.pending().is_none() && settled.spend.cost.exact().is_some(),
            "calls": settled.calls,
            "tokens": settled.spend.tokens.booked(),
            "entries": serde_json::Map::from_iter(entries),
        });
        if let Some(pending) = governor.pending() {
            (budget["pending"], budget["dispatch_pending"]) =
                (json!(pending.reserved), json!(true));
        }
        with_estimates(budget, settled.spend)
    }

    fn accounting(&self) -> Value {
        let (settled, pending) = (self.governor.settled(), self.governor.pending());
        let whole = !self.governor.totals().pending;
        let calls = whole.then_some(settled.calls);
        let tokens = settled.spend.tokens.exact().filter(|_| whole);
        let cost = settled.spend.cost;
        // With every token counted, only the price can be an estimate, as a tool's own figure is.
        let priced = tokens.is_some() && !cost.has_unknown_part();
        let money_known = whole && cost.exact().is_some();
        let accounting = json!({
            "total_calls": calls,
            "total_tokens": tokens,
            "total_microusd": (money_known || priced).then(|| cost.booked()),
            "settled_calls": settled.calls,
            "settled_tokens": settled.spend.tokens.booked(),
            "settled_microusd": settled.spend.cost.booked(),
            "unresolved_reservations": pending.map_or(0, |pending| pending.reserved.len()),
            "dispatch_awaiting_usage": !whole,
            "reported_executed_unsettled": pending.map_or(0, |pending| pending.reported),
            "calls_known": calls.is_some(),
            "tokens_known": tokens.is_some(),
            "money_known": money_known,
        });
        with_estimates(accounting, settled.spend)
    }

    fn roles_json(&self) -> Vec<Value> {
        let roles =
            self.entries().filter(|entry| entry.role.is_some() || entry.row.judged.calls > 0);
        let roles = roles.map(|entry| {
            let (role, row) = (entry.role, &entry.row);
            json!({
                "role": entry.name,
                "profile": role.and_then(|role| role.profile.as_ref()),
                "planned": role.and_then(|role| Some(&role.model.as_ref()?.raw)),
                "served": row.served,
                "versions": row.versions,
                "effort": role.and_then(|role| role.effort.as_ref()),
                "effort_verdict": row.effort_verdict,
                "evidence": row.judged.evidence,
                "verdict": row.judged.verdict,
                "calls": row.judged.calls,
                "spend": row.spend,
                "estimated": row.estimated || row.spend.cost.estimated > 0,
                "underreported": row.underreported,
                "helpers": row.helpers,
                "duration_ms": row.ms,
            })
        });
        roles.collect()
    }
}

impl RecordedRun {
    /// The `report` object of `report --json`. Its timeline needs [`Calls`](super::Detail::Calls).
    pub fn json(&self) -> Value {
        let (governor, view, signature) = (&self.governor, self.view(), self.signature());
        let (start, halt) = (governor.start(), governor.halt());
        let iteration = |iteration: &TimedIteration| {
            without_nulls(json!({
                "iteration": iteration.number,
                "started_ms": iteration.started_ms,
                "duration_ms": iteration.ended_ms - iteration.started_ms,
                "check_exit": iteration.check_exit,
                "score": iteration.score,
                "green": iteration.attempt.map(|attempt| attempt.green),
                "accepted": iteration.attempt.map(|attempt| attempt.accepted),
                "drifted": iteration.drifted,
            }))
        };
        let remarks = view.remarks().into_iter().filter(|remark| remark.tone() == Tone::Warn);
        let doubt = (signature != ReceiptStatus::Signed).then(|| self.vouching());
        let warnings = doubt.into_iter().chain(remarks).map(|text| text.as_str().to_owned());
        let (scores, rule, pins) = (governor.scores(), start.policy.guards.score, &start.recorded);
        let mut report = without_nulls(json!({
            "phase": if halt.is_some() { "halted" } else { "running" },
            "exit_code": halt.map(|halt| halt.reason.exit_code()),
            "started_at": start.at,
            "halted_at": halt.map(|halt| halt.at),
            "iterations": governor.iteration(),
            "events": self.report.records,
            "timeline": self.report.timeline.iterations.iter().map(iteration).collect::<Vec<_>>(),
            "receipt_status": if halt.is_some() { "complete" } else { "partial" },
            "failures": Some(view.failures()).filter(|failures| !failures.is_empty()),
            "drifted": governor.ever_drifted(),
            "running": Some(view.running().map(running).collect::<Vec<_>>()).filter(|all| !all.is_empty()),
            "gateways": Some(view.gateways().collect::<Vec<_>>()).filter(|hosts| !hosts.is_empty()),
            "warnings": warnings.collect::<Vec<_>>(),
            "attestation_status": signature.to_string(),
            "attested": signature == ReceiptStatus::Signed,
            "signer": self.receipt.as_ref().ok().map(|receipt| receipt.signer.id()),
            "plan_hash": start.plan_hash,
            "model_selection": start.policy.model_selection,
            "limits": start.policy.limits,
            "numeric": rule.map(|_| json!({
                "best_accepted": scores.best,
                "patience_anchor": scores.anchor,
                "reviewed": scores.reviewed,
                "reviews_since_improvement": scores.stale,
            })),
            "score_target": rule.map(|rule| rule.target),
            "candidate": {
                "initial": governor.prepared().and_then(|prepared| prepared.candidate),
                "best": governor.best_candidate(),
                "replaced": governor.replaced_candidate(),
            },
            "fingerprint": governor.kept_check().map(|(_, check)| json!({
                "exit_code": check.exit,
                "output_sha256": check.output.unwrap_or_else(|| Digest::of("")),
            })),
            "runtime_version": start.version,
            "model": {
                "provider": pins.get("model_provider"),
                "id": pins.get("model_id"),
                "version": pins.get("model_version"),
            },
            "sampling": {
                "temperature": pins.get("temperature"),
                "seed": pins.get("seed"),
                "max_tokens": pins.get("max_tokens"),
            },
            "cost_usd": pins.get("cost_usd"),
            "context_files": pins.get("context_files").and_then(Value::as_array).map(Vec::len),
            "recorded": pins,
            "labels": Some(&start.labels).filter(|labels| !labels.is_empty()),
        }));
        if start.policy.metering.is_some() {
            (report["accounting"], report["budget"]) = (view.accounting(), view.budget());
        }
        report
    }
}

/// Adds the part of `spend` that is an estimate, where any is.
fn with_estimates(mut figures: Value, spend: Spend) -> Value {
    for (name, amount) in [("estimated_microusd", spend.cost), ("estimated_tokens", spend.tokens)] {
        if amount.estimated > 0 {
            figures[name] = amount.estimated.into();
        }
    }
    figures
}

fn running(launch: &TimedLaunch) -> Value {
    without_nulls(json!({
        "step": launch.step(),
        "started_ms": launch.started_ms,
        "requests": launch.requests,
        "requests_ended": launch.settled,
        "served": launch.served,
    }))
}

fn failure(fault: &Fault) -> Value {
    without_nulls(json!({
        "halt_reason": fault.reason,
        "cause": fault.cause,
        "detail": fault.detail,
        "drift": fault.drift,
    }))
}
