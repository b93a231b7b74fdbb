//! Measures correlated confirms beside bare lapin, in turns, on a broker that it is given.
//!
//!     cargo run --release -p leveret-client --all-features --example confirm_rate -- amqp://127.0.0.1:5672
//!
//! Both send persistent, mandatory messages of 1 KiB with an id of their own, 1,000 in flight, and await every confirm.

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use leveret_client::lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use leveret_client::lapin::{BasicProperties, Channel, Confirmation, Connection};
use leveret_client::{Broker, Message, Publisher};
use std::time::Instant;

const QUEUE: &str = "confirm-rate";
const BODY: [u8; 1024] = [7; 1024];
const MESSAGES: usize = 200_000;
const IN_FLIGHT: usize = 1000;
const ROUNDS: usize = 7;

async fn bare(channel: &Channel) -> Result<()> {
    let options = BasicPublishOptions { mandatory: true, immediate: false };
    let publish = async |_| {
        let id = uuid::Uuid::new_v4().to_string();
        let properties = BasicProperties::default().with_delivery_mode(2).with_message_id(id.into());
        let confirmation = channel.basic_publish("".into(), QUEUE.into(), options, &BODY, properties).await?.await?;
        ensure!(confirmation == Confirmation::Ack(None), "{confirmation:?}");
        Ok(())
    };
    stream::iter(0..MESSAGES).map(publish).buffer_unordered(IN_FLIGHT).try_collect().await
}

async fn client(publisher: &Publisher) -> Result<()> {
    let publish = async |_| {
        let outcome = publisher.publish(Message::new("", QUEUE, BODY)?).await;
        ensure!(outcome.is_confirmed(), "{outcome}");
        Ok(())
    };
    stream::iter(0..MESSAGES).map(publish).buffer_unordered(IN_FLIGHT).try_collect().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).context("give the broker's address")?;
    let connection = Connection::connect(&address, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    channel.queue_declare(QUEUE.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    let publisher = Publisher::builder(&Broker::new([address])?).start();

    let mut rates = [Vec::new(), Vec::new()];
    for turn in 0..2 * ROUNDS {
        let started = Instant::now();
        if turn % 2 == 0 {
            bare(&channel).await?
        } else {
            client(&publisher).await?
        }
        rates[turn % 2].push(MESSAGES as f64 / started.elapsed().as_secs_f64());
        let stored = channel.queue_purge(QUEUE.into(), Default::default()).await?;
        ensure!(stored as usize == MESSAGES, "{stored} messages arrived");
    }
    channel.queue_delete(QUEUE.into(), Default::default()).await?;
    let [bare, client] = rates.map(|mut rates| *rates.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    println!("median confirms a second: lapin {bare:.0}, leveret-client {client:.0} ({:.0}%)", 100.0 * client / bare);
    Ok(())
}
