//! Effects that happen exactly once, although messages arrive at least once.
//!
//! The [`Outbox`] stores a message in the transaction that gives rise to it, so that neither can happen without the
//! other. The [`Inbox`] stores a message's id in the transaction that acts on it, so that a second copy does nothing.
//! Both make their own tables, `leveret_outbox` and `leveret_inbox`.
//!
//! ```no_run
//! use leveret_client::exactly_once::{Inbox, Outbox, sqlx::Sqlite, sqlx::SqlitePool};
//! use leveret_client::{Delivery, Failure, Message};
//!
//! async fn on_paid(pool: &SqlitePool, inbox: &Inbox<Sqlite>, outbox: &Outbox<Sqlite>, delivery: Delivery) -> Result<(), Failure> {
//!     let order: i64 = delivery.json()?;
//!     let mut transaction = pool.begin().await?;
//!     if inbox.is_new(&mut transaction, &delivery).await? {
//!         sqlx::query("UPDATE orders SET paid = 1 WHERE id = $1").bind(order).execute(&mut *transaction).await?;
//!         outbox.add(&mut transaction, &Message::json("shop", "order.ship", &order)?).await?;
//!     }
//!     Ok(transaction.commit().await?)
//! }
//! ```

mod database;
mod inbox;
mod outbox;

pub use database::Database;
pub use inbox::Inbox;
pub use outbox::Outbox;
pub use sqlx;

use crate::values::milliseconds;
use std::time::{Duration, SystemTime};

/// How often old rows are deleted, and how many one statement deletes, which bounds the time that it holds its locks.
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);
const PRUNE_ROWS_MAX: u64 = 5_000;

/// Times are stored as milliseconds since the Unix epoch.
fn now_ms() -> i64 {
    milliseconds(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}
