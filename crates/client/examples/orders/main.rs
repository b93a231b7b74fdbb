//! An order service that keeps its books straight through duplicates, lost notices, failing handlers and crashes.
//!
//!     cargo run --release -p leveret-client --all-features --example orders
//!
//! Placing an order takes stock and sets a delayed check. A payment notice marks it paid. The check asks the payment
//! service, and either marks it paid or cancels it and restores the stock. The run exits with 0 only if the books
//! balance. Each role can also be a process of its own, and be killed at any moment.

mod books;
mod customers;
mod handlers;
mod shop;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use leveret_client::Publisher;
use shop::Shop;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

#[derive(Parser)]
#[command(about = "Runs orders through a broker, with injected faults, and checks the books")]
struct Options {
    #[arg(long, default_value = "amqp://guest:guest@127.0.0.1:5672")]
    amqp: String,
    /// A sqlite: or postgres: URL of a database that has seen no other run; a temporary SQLite file by default
    #[arg(long)]
    database: Option<String>,
    /// The prefix of the exchanges and queues; a fresh one by default, which is deleted after a run that balances
    #[arg(long)]
    name: Option<String>,
    #[arg(long, default_value_t = 2000)]
    orders: i64,
    /// How long a customer has to pay. A real shop would allow 30 minutes
    #[arg(long, default_value_t = 2000)]
    check_after_ms: u64,
    /// Plays only this part
    #[arg(long, requires_all = ["database", "name"])]
    role: Option<Role>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    /// Creates the tables and the topology
    Setup,
    /// Places the orders that are not placed yet
    Customers,
    Relay,
    Consumers,
    /// Waits for the work to end, and prints the books
    Books,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let (options, scratch) = (Options::parse(), tempfile::tempdir()?);
    let database = options.database.unwrap_or(format!("sqlite://{}/orders.db?mode=rwc", scratch.path().display()));
    let name = options.name.clone().unwrap_or(format!("orders-{:08x}", fastrand::u32(..)));
    let shop =
        Arc::new(Shop::open(&options.amqp, &database, name, Duration::from_millis(options.check_after_ms)).await?);
    let relay = async {
        shop.outbox.relay(&Publisher::builder(&shop.broker).start()).await;
        Ok(())
    };

    let mut is_balanced = true;
    match options.role {
        Some(Role::Setup) => shop.set_up().await?,
        Some(Role::Customers) => customers::place_orders(&shop, options.orders).await?,
        Some(Role::Relay) => relay.await?,
        Some(Role::Consumers) => handlers::consume(&shop).await?,
        Some(Role::Books) => is_balanced = books::audit(&shop, options.orders).await?,
        None => {
            shop.set_up().await?;
            let day = async {
                customers::place_orders(&shop, options.orders).await?;
                books::audit(&shop, options.orders).await
            };
            tokio::select! {
                verdict = day => is_balanced = verdict?,
                ended = futures_util::future::try_join(relay, handlers::consume(&shop)) => return ended.map(|_| ExitCode::FAILURE),
            }
            if is_balanced && options.name.is_none() {
                shop.tear_down(&options.amqp).await?;
            }
        }
    }
    Ok(if is_balanced { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
