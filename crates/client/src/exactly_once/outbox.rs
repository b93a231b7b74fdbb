use super::database::{self, Database, OutboxRow, SqlParameter};
use super::{PRUNE_INTERVAL, now_ms};
use crate::values::{milliseconds, short};
use crate::{Backoff, Error, Message, Outcome, Publisher};
use lapin::protocol::basic::{gen_properties, parse_properties};
use sqlx::{Pool, Transaction};
use std::time::{Duration, Instant};

/// The properties are stored as in a content header, which no new version of a library changes.
const SCHEMA: [&str; 3] = [
    "CREATE TABLE IF NOT EXISTS leveret_outbox (id {id} PRIMARY KEY, exchange TEXT NOT NULL, routing_key TEXT NOT NULL, \
     mandatory BIGINT NOT NULL, properties {bytes} NOT NULL, body {bytes} NOT NULL, failures BIGINT NOT NULL DEFAULT 0, \
     last_failure TEXT, retry_at BIGINT NOT NULL DEFAULT 0, sent_at BIGINT)",
    "CREATE INDEX IF NOT EXISTS leveret_outbox_unsent ON leveret_outbox (id) WHERE sent_at IS NULL",
    "CREATE INDEX IF NOT EXISTS leveret_outbox_by_age ON leveret_outbox (sent_at) WHERE sent_at IS NOT NULL",
];
const ADD: &str =
    "INSERT INTO leveret_outbox (exchange, routing_key, mandatory, properties, body) VALUES ($1, $2, $3, $4, $5)";
const UNSENT: &str = "SELECT id, failures, exchange, routing_key, mandatory, properties, body FROM leveret_outbox \
                      WHERE sent_at IS NULL AND retry_at <= $1 ORDER BY id LIMIT 500";
const FAILED: &str =
    "UPDATE leveret_outbox SET failures = failures + 1, last_failure = $1, retry_at = $2 WHERE id = $3";

/// Messages that are to be published because a transaction committed.
#[derive(Debug)]
pub struct Outbox<DB: Database> {
    pool: Pool<DB>,
    poll_interval: Duration,
    retention: Duration,
    backoff: Backoff,
}

impl<DB: Database> Outbox<DB> {
    /// Creates the table if need be.
    pub async fn open(pool: &Pool<DB>) -> Result<Self, Error> {
        database::create(pool, &SCHEMA).await?;
        Ok(Self {
            pool: pool.clone(),
            poll_interval: Duration::from_millis(50),
            retention: Duration::from_secs(24 * 3600),
            backoff: Backoff::new(Duration::from_secs(1)).longest(Duration::from_secs(60)),
        })
    }

    /// How long an idle relay waits before it looks again. The default is 50 ms.
    #[must_use]
    pub fn poll_interval(self, poll_interval: Duration) -> Self {
        Self { poll_interval, ..self }
    }

    /// How long a row stays after its message was confirmed. The default is a day.
    #[must_use]
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Stores a message in `transaction`. Its delay, if it has one, starts when the relay sends it.
    pub async fn add(&self, transaction: &mut Transaction<'_, DB>, message: &Message) -> Result<(), Error> {
        let properties = gen_properties(&message.properties)(Vec::new().into());
        let properties = properties.map_err(|error| sqlx::Error::Encode(error.into()))?.write;
        let row = [
            SqlParameter::Text(message.exchange()),
            SqlParameter::Text(message.routing_key()),
            SqlParameter::Integer(message.is_mandatory.into()),
            SqlParameter::Bytes(&properties),
            SqlParameter::Bytes(message.body()),
        ];
        DB::execute(transaction, ADD, &row).await?;
        Ok(())
    }

    /// Publishes what has been committed and prunes what was sent, and never returns. Drop it at any moment: a row
    /// counts as sent only once its message is confirmed. Two relays are safe, but send many messages twice.
    ///
    /// A message that is returned or nacked holds up no other. It is tried again for ever, up to a minute apart, with
    /// the cause in the column `last_failure`. `publisher` must use confirms.
    pub async fn relay(&self, publisher: &Publisher) {
        let mut pruned_at = None::<Instant>;
        loop {
            let mut outcome = self.relay_once(publisher).await;
            if pruned_at.is_none_or(|at| at.elapsed() >= PRUNE_INTERVAL) {
                pruned_at = Some(Instant::now());
                outcome = self.prune().await.and(outcome);
            }
            match outcome {
                Ok(0) => tokio::time::sleep(self.poll_interval).await,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot relay the outbox: {error}");
                    tokio::time::sleep(self.backoff.wait(1)).await;
                }
            }
        }
    }

    /// Publishes up to 500 messages that are ready, and returns how many it tried.
    pub async fn relay_once(&self, publisher: &Publisher) -> Result<usize, Error> {
        let rows = DB::fetch(&mut *self.pool.acquire().await?, UNSENT, now_ms()).await?;
        let mut receipts = Vec::new();
        for row @ OutboxRow { id, failures, .. } in rows {
            let receipt = match decode(row) {
                Ok(message) => Ok(publisher.send(message).await),
                Err(error) => Err(Outcome::Nacked { cause: error.to_string() }),
            };
            receipts.push((id, failures, receipt));
        }
        let (tried, mut sent) = (receipts.len(), Vec::new());
        for (id, failures, receipt) in receipts {
            match async { Ok(receipt?.await) }.await.unwrap_or_else(|outcome: Outcome| outcome) {
                Outcome::Confirmed => sent.push(id.to_string()),
                outcome => self.put_off(id, failures, &outcome).await?,
            }
        }
        if !sent.is_empty() {
            let sql = format!("UPDATE leveret_outbox SET sent_at = {} WHERE id IN ({})", now_ms(), sent.join(", "));
            DB::execute(&mut *self.pool.acquire().await?, &sql, &[]).await?;
        }
        Ok(tried)
    }

    /// Deletes the rows that were sent longer ago than the retention, and returns how many.
    pub async fn prune(&self) -> Result<u64, Error> {
        Ok(database::prune(&self.pool, "leveret_outbox", "id", "sent_at", self.retention).await?)
    }

    async fn put_off(&self, id: i64, failures: i64, outcome: &Outcome) -> Result<(), Error> {
        tracing::warn!("message {id} of the outbox was {outcome}");
        let wait = self.backoff.wait(u32::try_from(failures + 1).unwrap_or(u32::MAX));
        let cause = outcome.to_string();
        let row = [
            SqlParameter::Text(&cause),
            SqlParameter::Integer(now_ms() + milliseconds(wait)),
            SqlParameter::Integer(id),
        ];
        DB::execute(&mut *self.pool.acquire().await?, FAILED, &row).await?;
        Ok(())
    }
}

fn decode(OutboxRow { exchange, routing_key, mandatory, properties, body, .. }: OutboxRow) -> Result<Message, Error> {
    let malformed = |_| sqlx::Error::Decode("the stored properties are malformed".into());
    let (_, properties) = parse_properties(properties.as_slice()).map_err(malformed)?;
    Ok(Message {
        exchange: short(&exchange)?,
        routing_key: short(&routing_key)?,
        is_mandatory: mandatory != 0,
        properties,
        body,
    })
}
