//! A store in PostgreSQL. Each operation is one transaction on a connection of its own, so fifty
//! idle runs hold no connection and a restarted server costs only a retry.

use std::{error::Error as _, io, time::Duration};

use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{Client, error::SqlState, types::Type};

use super::{
    Error, Policy,
    rules::{Backend, Commit, Decide, Stored, Subject, Sums},
    url::Server,
};
use crate::model::Digest;

const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Whatever the server's defaults are: a read must see what the lock's last holder wrote, a commit
/// must be durable, and a client that vanishes must not keep the lock.
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL synchronous_commit = on;
    SET LOCAL statement_timeout = '25s';
    SET LOCAL idle_in_transaction_session_timeout = '15s'";

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS modelgov_scopes (
        scope text PRIMARY KEY,
        policy jsonb NOT NULL,
        totals jsonb NOT NULL
    );
    CREATE TABLE IF NOT EXISTS modelgov_calls (
        scope text NOT NULL REFERENCES modelgov_scopes ON DELETE CASCADE,
        call_id text NOT NULL,
        phase text NOT NULL,
        taken_at timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (scope, call_id)
    );
    CREATE TABLE IF NOT EXISTS modelgov_claims (
        scope text NOT NULL REFERENCES modelgov_scopes ON DELETE CASCADE,
        name text NOT NULL,
        entry jsonb NOT NULL,
        PRIMARY KEY (scope, name)
    )";

pub(super) struct Postgres {
    server: Server,
}

/// Why one attempt failed.
enum Fault {
    /// Worth another attempt. Even a commit whose answer was lost is safe to repeat.
    Passing(String),
    Final(Error),
}

impl Postgres {
    pub fn new(url: &str) -> Result<Self, Error> {
        Ok(Self { server: Server::parse(url).map_err(Error::InvalidStore)? })
    }

    fn transact<T>(
        &self,
        work: impl AsyncFn(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::Unreachable(error.to_string()))?;
        let outcome = runtime.block_on(async {
            let deadline = Instant::now() + self.server.patience;
            loop {
                match self.attempt(&work).await {
                    Ok(value) => return Ok(value),
                    Err(Fault::Final(error)) => return Err(error),
                    Err(Fault::Passing(why)) if Instant::now() >= deadline => {
                        return Err(Error::Unreachable(why));
                    }
                    Err(Fault::Passing(_)) => sleep(RETRY_PAUSE).await,
                }
            }
        });
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        outcome
    }

    async fn attempt<T>(
        &self,
        work: &impl AsyncFn(&Transaction) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let silent = |_| Fault::Passing("PostgreSQL did not answer in time".into());
        let Server { config, tls, patience } = &self.server;
        let connecting = timeout(*patience, config.connect(tls.clone()));
        let (client, connection) = connecting.await.map_err(silent)??;
        let connection = tokio::spawn(connection);
        let transaction = Transaction(client);
        let working = timeout(TRANSACTION_TIMEOUT, async {
            transaction.0.batch_execute(BEGIN).await?;
            let value = work(&transaction).await?;
            transaction.0.batch_execute("COMMIT").await?;
            Ok(value)
        });
        let outcome = working.await;
        // Without its client the connection says goodbye, which rolls back what is unfinished.
        drop(transaction);
        let hang_up = connection.abort_handle();
        if timeout(RETRY_PAUSE, connection).await.is_err() {
            hang_up.abort();
        }
        outcome.map_err(silent)?
    }
}

impl Backend for Postgres {
    fn open(&self, policy: &Policy) -> Result<(), Error> {
        self.transact(async |db| {
            // Asking first lets a role that may not create tables use existing ones.
            if db.text("SELECT to_regclass('modelgov_claims')::text", &[]).await?.is_none() {
                db.lock("the schema").await?;
                db.0.batch_execute(SCHEMA).await?;
            }
            db.totals(policy).await.map(drop)
        })
    }

    fn update(&self, policy: &Policy, subject: Subject, decide: Decide) -> Result<Sums, Error> {
        const ENTRY: &str =
            "SELECT entry::text FROM modelgov_claims WHERE scope = $1 AND name = $2";
        const CALL: &str = "SELECT phase FROM modelgov_calls WHERE scope = $1 AND call_id = $2";
        let scope = policy.scope.as_str();
        self.transact(async |db| {
            db.lock(scope).await?;
            let mut totals = db.totals(policy).await?;
            let entry = db.json(ENTRY, &[scope, &subject.name.to_string()]).await?;
            let call_id_is_taken = match subject.call_id {
                Some(id) => db.text(CALL, &[scope, id]).await?.is_some(),
                None => false,
            };
            if let Some(change) =
                decide(Stored { totals: totals.clone(), entry, call_id_is_taken })?
            {
                change.new_slots.iter().for_each(|slot| totals.count(&slot.phase));
                totals.book(&change);
                db.write(policy, &totals, &change).await?;
            }
            Ok(totals)
        })
    }

    fn audit(&self, policy: &Policy) -> Result<Sums, Error> {
        const PHASES: &str = "
            SELECT json_object_agg(phase, calls)::text
            FROM (SELECT phase, count(*) AS calls FROM modelgov_calls WHERE scope = $1 GROUP BY 1) p";
        self.transact(async |db| {
            db.lock(&policy.scope).await?;
            let totals = db.totals(policy).await?;
            if totals.phases != db.json(PHASES, &[&policy.scope]).await?.unwrap_or_default() {
                return Err(Error::damaged("modelgov_calls", "it disagrees with the totals").into());
            }
            Ok(totals)
        })
    }
}

struct Transaction(Client);

impl Transaction {
    /// Waits for a lock that lasts until the transaction ends.
    async fn lock(&self, name: &str) -> Result<(), Fault> {
        let digest = Digest::of(format!("modelgov {name}"));
        let key = i64::from_be_bytes(std::array::from_fn(|at| digest.as_bytes()[at]));
        self.text("SELECT pg_advisory_xact_lock($1::bigint)::text", &[&key.to_string()]).await?;
        Ok(())
    }

    async fn totals(&self, policy: &Policy) -> Result<Sums, Fault> {
        const SCOPE: &str =
            "SELECT json_build_array(policy, totals)::text FROM modelgov_scopes WHERE scope = $1";
        let Some((pinned, totals)) = self.json(SCOPE, &[&policy.scope]).await? else {
            return Ok(Sums::default());
        };
        policy.check_pinned(&pinned)?;
        Ok(totals)
    }

    async fn write(&self, policy: &Policy, totals: &Sums, change: &Commit) -> Result<(), Fault> {
        const SCOPE: &str = "
            INSERT INTO modelgov_scopes VALUES ($1, $2::jsonb, $3::jsonb)
            ON CONFLICT (scope) DO UPDATE SET totals = excluded.totals";
        const CALLS: &str = "
            INSERT INTO modelgov_calls (scope, call_id, phase)
            SELECT $1, id, phase FROM json_to_recordset($2::json) AS slot (id text, phase text)";
        const CLAIM: &str = "
            INSERT INTO modelgov_claims VALUES ($1, $2, $3::jsonb)
            ON CONFLICT (scope, name) DO UPDATE SET entry = excluded.entry";
        let scope = policy.scope.as_str();
        self.text(SCOPE, &[scope, &json(policy), &json(totals)]).await?;
        self.text(CALLS, &[scope, &json(&change.new_slots)]).await?;
        self.text(CLAIM, &[scope, &change.name.to_string(), &json(&change.entry)]).await?;
        Ok(())
    }

    /// Runs a statement that gives at most one value. It prepares nothing, so poolers can pass it.
    async fn text(&self, sql: &str, values: &[&str]) -> Result<Option<String>, Fault> {
        let values = Vec::from_iter(values.iter().map(|value| (value as _, Type::TEXT)));
        match self.0.query_typed(sql, &values).await?.first() {
            Some(row) => Ok(row.try_get(0)?),
            None => Ok(None),
        }
    }

    async fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        values: &[&str],
    ) -> Result<Option<T>, Fault> {
        let parsed = self.text(sql, values).await?.map(|text| serde_json::from_str(&text));
        Ok(parsed.transpose().map_err(|error| Error::damaged("its modelgov tables", error))?)
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records are plain data")
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<tokio_postgres::Error> for Fault {
    // The server's and rustls's own words would name the URL's user, database or host.
    fn from(error: tokio_postgres::Error) -> Self {
        let refused = |why: &str| Self::Final(Error::InvalidStore(why.into()));
        if let Some(db) = error.as_db_error() {
            let code = db.code().code();
            return match code.get(..2).unwrap_or_default() {
                "28" => refused("PostgreSQL refused the login: check the URL and pg_hba.conf"),
                "3D" => refused("the URL's database does not exist"),
                "08" | "40" | "53" | "57" => {
                    Self::Passing(format!("PostgreSQL is not taking work (SQLSTATE {code})"))
                }
                _ if *db.code() == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT => {
                    Self::Passing("PostgreSQL ended a stalled transaction".into())
                }
                _ if *db.code() == SqlState::INSUFFICIENT_PRIVILEGE => {
                    refused("the URL's user may not connect, or create or use the modelgov tables")
                }
                _ => refused(&format!("PostgreSQL refused a statement (SQLSTATE {code})")),
            };
        }
        let io = error.source().and_then(|source| source.downcast_ref::<io::Error>());
        match io.map(|io| (io, io.get_ref().and_then(|inner| inner.downcast_ref()))) {
            Some((_, Some(tls))) => refused(&super::url::explain(tls)),
            Some((io, None)) => Self::Passing(format!("PostgreSQL: {io}")),
            None if error.is_closed() => Self::Passing("PostgreSQL closed the connection".into()),
            None => {
                refused(&error.source().map_or(error.to_string(), |why| format!("{error}: {why}")))
            }
        }
    }
}
