//! `modelgov schema`.

use modelgov::{adapter::protocol, ledger, receipt, workflow};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Console, Outcome};

/// Print the JSON Schema of a file that modelgov reads or writes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  modelgov schema workflow > modelgov.schema.json")]
pub struct Args {
    /// The kind of file
    #[arg(default_value = "workflow")]
    kind: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A workflow, in JSON or YAML
    Workflow,
    /// An organisation's rules
    Rules,
    /// The file that a hook is given
    HookRequest,
    /// What the reserve hook prints
    ReserveReply,
    /// What the usage hook prints
    UsageReply,
    /// What the score hook prints
    ScoreReply,
    /// One line of a ledger
    LedgerRecord,
    /// What a receipt says of a run
    ReceiptPredicate,
}

pub fn run(Args { kind }: Args, console: &Console) -> Outcome {
    let schema = match kind {
        Kind::Workflow => workflow::schema(),
        Kind::Rules => workflow::rules_schema(),
        Kind::HookRequest => written::<protocol::Request>(),
        Kind::ReserveReply => read::<protocol::ReserveReply>(),
        Kind::UsageReply => read::<protocol::UsageReply>(),
        Kind::ScoreReply => read::<protocol::ScoreReply>(),
        Kind::LedgerRecord => written::<ledger::Record>(),
        Kind::ReceiptPredicate => written::<receipt::Predicate>(),
    };
    if console.json {
        console.emit("ok", json!({ "schema": schema }), &[]);
    } else {
        console.document(format!("{schema:#}\n").as_bytes());
    }
    Ok(0)
}

fn read<T: JsonSchema>() -> Value {
    SchemaSettings::draft07().for_deserialize().into_generator().into_root_schema_for::<T>().into()
}

fn written<T: JsonSchema>() -> Value {
    SchemaSettings::draft07().for_serialize().into_generator().into_root_schema_for::<T>().into()
}
