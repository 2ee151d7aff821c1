//! What each halt means, and what to do next.

use Advice::{Other, Resume};

use crate::{
    model::{Cause, Reason, text::printable},
    plan::Declared,
};

/// What to do next.
#[derive(Clone, Copy, Debug)]
pub(super) enum Advice {
    /// It ends in a resume, so it is of use only while the run has an iteration left.
    Resume(&'static str),
    Other(&'static str),
}

/// What a kind of halt means, as a sentence without its full stop.
pub(crate) fn meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::SuccessConditionMet => "The run succeeded",
        Reason::MaxIterationsReached => "The last allowed iteration was still red",
        Reason::StepFailed => "A step failed",
        Reason::MetricIntegrityViolation => "Something changed that must not",
        Reason::ObjectiveUnverified => "The result could not be measured",
        Reason::NoProgressDetected => "The iterations stopped making progress",
        Reason::OscillationDetected => "An earlier set of failures came back",
        Reason::SameTestRegressed => "Something that was fixed broke again",
        Reason::BudgetExceeded => "The run reached a cap",
        Reason::CostAnomaly => "The spend could not be accounted for",
        Reason::ModelDriftDetected => "The work did not stay on the planned model",
        Reason::ComprehensionDebtExceeded => "A person is due to review the work",
        Reason::InvariantFailed => "A limit makes no sense",
        Reason::WorkspaceInvalid => "The workflow, the rules or this machine did not allow the run",
        Reason::ExecutionFailure => "A command could not do its job",
        Reason::InternalError => "modelgov could not keep its records",
    }
}

/// What to do after a halt. The cause decides where it says more than the reason.
pub(super) fn next_step(reason: Reason, cause: Option<Cause>) -> Advice {
    match (reason, cause) {
        // These causes come with more than one reason, and a cap is not a broken report.
        (Reason::BudgetExceeded, Some(Cause::ReservationDenied | Cause::UsageInvalidOrLimit))
        | (_, None) => after_reason(reason),
        (_, Some(cause)) => after_cause(cause),
    }
}

/// How to say that the name at fault is the planned model.
pub(super) fn vouching(Declared { served, planned }: &Declared) -> String {
    let [served, planned] = [served, &planned.raw].map(|name| serde_json::Value::from(&**name));
    let line = format!("identities: {{ {served}: {planned} }}");
    format!("If you know the two names to be one model, add `{}` for a new run.", printable(&line))
}

const RAISE_CAP: Advice = Other(
    "Look at where the spend went, then raise the cap and start a new run. A resumed run keeps its limits.",
);

fn after_reason(reason: Reason) -> Advice {
    match reason {
        Reason::SuccessConditionMet => Other(
            "Review the change and commit it. `modelgov verify --commit HEAD` ties that commit to this receipt.",
        ),
        Reason::MaxIterationsReached => Other(
            "See why the last iteration was red, then change the prompt, the model or the limit on iterations and start a new run.",
        ),
        Reason::StepFailed => Other(
            "Fix what the step reports and run again. With a `check`, the loop would retry by itself.",
        ),
        Reason::MetricIntegrityViolation => {
            Other("Put back what was changed, and start a new run.")
        }
        Reason::ObjectiveUnverified => {
            Other("Fix the command that measures the result, and run again.")
        }
        Reason::NoProgressDetected => Other(
            "Make sure that the agent may edit the files, then change the prompt or the model. The same plan would stall again.",
        ),
        Reason::OscillationDetected => Other(
            "The fixes undo each other. Name both requirements in the prompt, or split the task.",
        ),
        Reason::SameTestRegressed => {
            Other("Look at the last iteration's change, and undo it before you start a new run.")
        }
        Reason::BudgetExceeded => RAISE_CAP,
        Reason::CostAnomaly => {
            Other("Compare the spend above with the provider's bill before you go on.")
        }
        Reason::ModelDriftDetected => Other(
            "The files may hold another model's edits. Review or revert them, then run `modelgov ack --reason TEXT`.",
        ),
        Reason::ComprehensionDebtExceeded => Resume(
            "Read the changes so far, run `modelgov ack --reason TEXT`, then `modelgov run --resume`.",
        ),
        Reason::InvariantFailed => Other("Correct the limit, and run again."),
        Reason::WorkspaceInvalid => {
            Other("`modelgov doctor` lists what is missing, and spends nothing.")
        }
        Reason::ExecutionFailure => {
            Resume("Fix what the command reports, then `modelgov run --resume`.")
        }
        Reason::InternalError => Resume(
            "Make the state directory writable, with free space, then `modelgov run --resume`.",
        ),
    }
}

fn after_cause(cause: Cause) -> Advice {
    use Cause::*;
    match cause {
        ModelReservationMismatch => Other(
            "No work was started. Make the reserve hook declare the planned models, then run `modelgov ack --reason TEXT`.",
        ),
        ModelUsageMismatch | DriftUnacknowledged => after_reason(Reason::ModelDriftDetected),
        ModelRequestMismatch => Other(
            "The request was not sent. Remove the setting that overrides the plan, or list the model under `helpers`, then run `modelgov ack --reason TEXT`.",
        ),
        WitnessBypassed => Other(
            "Make the agent or adapter use the base URL that it is given. Review its edits, then run `modelgov ack --reason TEXT`.",
        ),
        EvidenceMissing => Other(
            "Add a `witness`, declare the served name under `identities`, or lower `require_evidence`. LiteLLM hides the provider's own name for the model, so behind it write `require_evidence: gateway`, or point `witness` at the provider. Review the edits, then run `modelgov ack --reason TEXT`.",
        ),
        ReservationUnavailable => Resume(
            "Make the reserve hook exit 0 with one JSON reply, then `modelgov run --resume`.",
        ),
        ReservationDenied => {
            Other("No work was started. Correct the reserve hook's reply, and run again.")
        }
        ObservedAllowanceExhausted => RAISE_CAP,
        SharedCallAllowanceExhausted => Resume(
            "`modelgov budget status` shows what is left. Dollars and tokens come back as other runs settle; then `modelgov run --resume`. Calls never do, and need a new scope.",
        ),
        SharedCallAllowanceInvalid => Resume(
            "Make sure that the store can be reached, that `call_scope` is as it was first used, and that each call has a listed phase and the maxima that its caps need. Then `modelgov run --resume`.",
        ),
        UsageUnavailable => Resume(
            "Make the usage hook exit 0 with one JSON reply. `modelgov run --resume` then settles the spend without repeating the work.",
        ),
        UsageObservationConflict => Resume(
            "The usage hook took back part of an earlier report. Make it report at least as much, then `modelgov run --resume`.",
        ),
        UsageInvalidOrLimit => Other(
            "Compare the reported usage with its reservation and the provider's bill before you go on.",
        ),
        UsageLimited => {
            Resume("Wait until the provider's limit resets, then `modelgov run --resume`.")
        }
        CostUnknown => Other(
            "Declare the model under `prices`, or have an adapter reserve a `max_microusd` for each call, and start a new run. A strict cap also needs each rate and bound that is named above.",
        ),
        ProtectedPolicyDrift => Other(
            "Put the protected files back, and start a new run. If the change is wanted, make it yourself first.",
        ),
        ReadOnlyDirty => Other(
            "Revert those files. If the step is meant to edit them, give it `workspace: write`.",
        ),
        LedgerChanged => Other(
            "Something else wrote to the working ledger. Keep the state directory from the agent, and start a new run.",
        ),
        IntegrityCollectorFailed => {
            Other("Make --integrity-cmd exit 0 and print one id per line, and run again.")
        }
        IntegrityMembersRemoved | IntegrityBaselineDrift => {
            Other("Put back what --integrity-cmd listed at the start, and start a new run.")
        }
        ScoreEvidenceInvalid => {
            Resume("Correct the score command's reply, then `modelgov run --resume`.")
        }
        FailuresCollectorFailed => {
            Other("Make --failures-cmd exit 0 and print one id per line, and run again.")
        }
        BaselineInvalid => {
            Other("Make the check and the score work on the starting files, and run again.")
        }
        CandidateInitializationFailed | CandidateSnapshotFailed => Other(
            "Keep the candidate to regular files within its limits, with room for a snapshot, and run again.",
        ),
        CandidateChangedDuringVerification => Other(
            "Stop the check and the score command from writing to the candidate, or exclude what they write.",
        ),
        CheckNoLongerPasses => Resume(
            "Put back the files that passed, then `modelgov run --resume`; or start a new run.",
        ),
        BestSnapshotInvalid => Other(
            "The best snapshot is damaged. Take the files that you want from the workdir, and start a new run.",
        ),
        RestorationFailed => Resume(
            "The workdir may hold a mix of attempts. Mend what kept the files from being put back, then `modelgov run --resume`.",
        ),
        WorkspaceUnreadable => Other("Make the workdir readable to you and to git, and run again."),
        ToolUnconfigured => Other("Set `tool` in the workflow, or give --tools."),
        ToolUnsupported => Other("Use claude, codex, opencode or gemini, or write an adapter."),
        ToolUnavailable => Other("Install the agent CLI on PATH. `modelgov doctor` checks it."),
        AgentUnavailable => Other("Add the agent's definition, or correct its name."),
        ModelUnavailable => {
            Other("Choose a model that the tool can use. `modelgov models plan` shows each.")
        }
        WitnessUnavailable => {
            Other("Correct the `witness` upstreams. `modelgov doctor` checks them.")
        }
        IsolationUnavailable => {
            Other("`modelgov doctor` tells which level this machine allows, and how to raise it.")
        }
        RulesViolated => Other(
            "Make the tool keep to the rules that `modelgov models plan` shows. If another model answered, review its edits, then run `modelgov ack --reason TEXT`.",
        ),
        InvalidInputs => Other("Give each of the workflow's inputs with --input NAME=VALUE."),
        WorkCommandFailed | CommandFailed => after_reason(Reason::ExecutionFailure),
        StartFailed | CheckStartFailed => {
            Other("Make sure that the program exists and is executable, and run again.")
        }
        DeadlineExceeded | CheckDeadlineExceeded | Timeout => {
            Other("Find out what took so long, or allow more time and start a new run.")
        }
        Cancelled | CheckCancelled | Interrupted => {
            Resume("`modelgov run --resume` goes on from here, and repeats no finished work.")
        }
        PipeTimeout | CheckPipeTimeout => Other(
            "The command left a process holding its output. Make it wait for that process, or redirect it.",
        ),
        RequestWriteFailed => Resume(
            "Make `.modelgov` in the workdir writable, with free space, then `modelgov run --resume`.",
        ),
        ToolFailed => Resume("Fix what the agent CLI reports, then `modelgov run --resume`."),
        InvalidOutput => Other(
            "The step's final message was not the result that it must give. Make its prompt or `output` clearer.",
        ),
        Rejected => Other("Read the gate's reason, address it, and run again."),
        StateWriteFailed => after_reason(Reason::InternalError),
    }
}
