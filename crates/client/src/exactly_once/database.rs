//! The little that the inbox and the outbox ask of a database. They use the SQL that SQLite and PostgreSQL share.

use super::{PRUNE_ROWS_MAX, now_ms};
use crate::values::milliseconds;
use sqlx::{AssertSqlSafe, Pool, Result};
use std::time::Duration;

/// SQLite, PostgreSQL (with the `postgres` feature), or `Any` in front of one of those.
pub trait Database: sqlx::Database + Statements {}

#[derive(Clone, Copy)]
pub enum SqlParameter<'a> {
    Integer(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

/// An unsent message, with its columns in the order in which they are selected.
pub struct OutboxRow {
    pub id: i64,
    pub failures: i64,
    pub exchange: String,
    pub routing_key: String,
    /// 0 or 1, since the databases share no boolean type.
    pub mandatory: i64,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

/// This trait cannot be named outside the crate, which seals [`Database`].
pub trait Statements: sqlx::Database {
    fn is_postgres(connection: &Self::Connection) -> bool;

    /// Returns how many rows it changed.
    fn execute(
        connection: &mut Self::Connection,
        sql: &str,
        parameters: &[SqlParameter],
    ) -> impl Future<Output = Result<u64>> + Send;

    fn fetch(
        connection: &mut Self::Connection,
        sql: &str,
        parameter: i64,
    ) -> impl Future<Output = Result<Vec<OutboxRow>>> + Send;
}

macro_rules! database {
    ($database:ty, $is_postgres:expr) => {
        impl Database for $database {}

        impl Statements for $database {
            fn is_postgres(connection: &Self::Connection) -> bool {
                let is_postgres: fn(&Self::Connection) -> bool = $is_postgres;
                is_postgres(connection)
            }

            async fn execute(
                connection: &mut Self::Connection,
                sql: &str,
                parameters: &[SqlParameter<'_>],
            ) -> Result<u64> {
                // A statement with no parameters is not used twice, and would only push others out of the cache.
                let query = sqlx::query(AssertSqlSafe(sql)).persistent(!parameters.is_empty());
                let query = parameters.iter().fold(query, |query, parameter| match *parameter {
                    SqlParameter::Integer(number) => query.bind(number),
                    SqlParameter::Text(text) => query.bind(text),
                    SqlParameter::Bytes(bytes) => query.bind(bytes),
                });
                Ok(query.execute(connection).await?.rows_affected())
            }

            async fn fetch(connection: &mut Self::Connection, sql: &str, parameter: i64) -> Result<Vec<OutboxRow>> {
                let rows = sqlx::query_as(AssertSqlSafe(sql)).bind(parameter).fetch_all(connection).await?;
                let name_columns = |(id, failures, exchange, routing_key, mandatory, properties, body)| OutboxRow {
                    id,
                    failures,
                    exchange,
                    routing_key,
                    mandatory,
                    properties,
                    body,
                };
                Ok(rows.into_iter().map(name_columns).collect())
            }
        }
    };
}

database!(sqlx::Sqlite, |_| false);
#[cfg(feature = "postgres")]
database!(sqlx::Postgres, |_| true);
database!(sqlx::Any, |connection| connection.backend_name() == "PostgreSQL");

/// Runs the `statements` that create a table. In them `{id}` and `{bytes}` stand for the two column types that differ.
pub(super) async fn create<DB: Database>(pool: &Pool<DB>, statements: &[&str]) -> Result<()> {
    let mut connection = pool.acquire().await?;
    let is_postgres = DB::is_postgres(&connection);
    let (id, bytes) = if is_postgres { ("BIGSERIAL", "BYTEA") } else { ("INTEGER", "BLOB") };
    for statement in statements {
        let mut statement = statement.replace("{id}", id).replace("{bytes}", bytes);
        if is_postgres {
            // On PostgreSQL, `IF NOT EXISTS` fails when two processes start at once.
            statement = format!("DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('leveret')); {statement}; END $$");
        }
        DB::execute(&mut connection, &statement, &[]).await?;
    }
    Ok(())
}

/// Deletes the rows whose `time` is more than `age` ago, and returns how many. `key` lists the primary key's columns.
pub(super) async fn prune<DB: Database>(
    pool: &Pool<DB>,
    table: &str,
    key: &str,
    time: &str,
    age: Duration,
) -> Result<u64> {
    let sql = format!(
        "DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {time} <= $1 LIMIT {PRUNE_ROWS_MAX})"
    );
    let (before, mut total) = ([SqlParameter::Integer(now_ms().saturating_sub(milliseconds(age)))], 0);
    loop {
        let deleted = DB::execute(&mut *pool.acquire().await?, &sql, &before).await?;
        total += deleted;
        if deleted < PRUNE_ROWS_MAX {
            return Ok(total);
        }
    }
}
