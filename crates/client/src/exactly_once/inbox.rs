use super::database::{self, Database, SqlParameter};
use super::{PRUNE_INTERVAL, now_ms};
use crate::{Delivery, Error, Failure};
use sqlx::{Pool, Transaction};
use std::time::Duration;

const SCHEMA: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS leveret_inbox (consumer TEXT NOT NULL, message_id {bytes} NOT NULL, \
     handled_at BIGINT NOT NULL, PRIMARY KEY (consumer, message_id))",
    "CREATE INDEX IF NOT EXISTS leveret_inbox_by_age ON leveret_inbox (handled_at)",
];
const RECORD: &str = "INSERT INTO leveret_inbox VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";

/// The ids of the messages that one kind of consumer has acted on.
#[derive(Debug)]
pub struct Inbox<DB: Database> {
    pool: Pool<DB>,
    consumer: String,
}

impl<DB: Database> Inbox<DB> {
    /// Creates the table if need be. Consumers with different names each act on a message once.
    pub async fn open(pool: &Pool<DB>, consumer: impl Into<String>) -> Result<Self, Error> {
        database::create(pool, &SCHEMA).await?;
        Ok(Self { pool: pool.clone(), consumer: consumer.into() })
    }

    /// Records the message's id in `transaction`, and returns whether it was not there yet. Call it first, and act
    /// only on `true`. A copy that comes meanwhile waits for this transaction to end.
    ///
    /// A message with no id is a fatal failure.
    pub async fn is_new(&self, transaction: &mut Transaction<'_, DB>, delivery: &Delivery) -> Result<bool, Failure> {
        let id = delivery.message_id().filter(|id| !id.is_empty());
        let id = id.ok_or_else(|| Failure::fatal("the message has no message_id, so a duplicate cannot be told"))?;
        let row =
            [SqlParameter::Text(&self.consumer), SqlParameter::Bytes(id.as_bytes()), SqlParameter::Integer(now_ms())];
        Ok(DB::execute(transaction, RECORD, &row).await? == 1)
    }

    /// Forgets the ids, of every consumer, that are older than `age`, and returns how many. A copy that comes later
    /// than that is acted on again, so choose more than any outage or replay could take.
    pub async fn prune(&self, age: Duration) -> Result<u64, Error> {
        Ok(database::prune(&self.pool, "leveret_inbox", "consumer, message_id", "handled_at", age).await?)
    }

    /// Prunes once a minute, and never returns.
    pub async fn keep_pruned(&self, age: Duration) {
        loop {
            if let Err(error) = self.prune(age).await {
                tracing::warn!("cannot prune the inbox: {error}");
            }
            tokio::time::sleep(PRUNE_INTERVAL).await;
        }
    }
}
