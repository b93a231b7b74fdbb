//! A failure that lasts long, on queues with no dead-letter exchange. None of these may cost a message.

use crate::support::*;
use leveret_client::lapin::options::BasicRejectOptions;
use leveret_client::{AckMode, Broker, Consumer, Delivery, Failure, Queue, Recoverer, Retry, Topology};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Well past a quorum queue's delivery limit.
const FAILURES: usize = 45;

async fn holding_one(queue: Queue) -> (Server, Broker) {
    let server = Server::started().await;
    let broker = server.broker(Topology::new().queue(queue));
    fill(&broker, [to("orders", 1)]).await;
    (server, broker)
}

fn quick_consumer(broker: &Broker) -> Consumer {
    Consumer::new(broker, "orders").retry(Retry::Stateless(quickly(3)))
}

/// A consumer whose handler fails until the flag is set.
fn start(consumer: Consumer, fail: fn() -> Failure) -> (Running, Arc<AtomicBool>) {
    let is_over = Arc::new(AtomicBool::new(false));
    let own = is_over.clone();
    let handler = move |_| {
        let is_over = own.load(Relaxed);
        async move { if is_over { Ok(()) } else { Err(fail()) } }
    };
    (Running::start(consumer, handler), is_over)
}

fn away() -> Failure {
    Failure::passing("the database is away")
}

async fn is_still_there_after_many_failures(server: &Server, consumer: Consumer, fail: fn() -> Failure) {
    let (mut running, _) = start(consumer, fail);
    running.see(FAILURES).await;
    running.stop().await;
    assert_eq!(numbers(&server.next_in("orders").await), [1]);
}

#[tokio::test]
async fn with_no_setting_a_message_outlasts_its_three_attempts() {
    let (server, broker) = holding_one(Queue::new("orders")).await;
    let mut running = Running::start(Consumer::new(&broker, "orders"), async |delivery| match delivery.attempt() {
        ..=3 => Err(away()),
        _ => Ok(()),
    });
    assert_eq!(running.see(4).await.iter().map(Delivery::attempt).collect::<Vec<_>>(), [1, 2, 3, 4]);
    running.stop().await;
    assert!(server.drain("orders").await.is_empty());
}

#[tokio::test]
async fn messages_are_handled_in_order_once_the_outage_ends() {
    for mode in [AckMode::Auto, AckMode::None] {
        let (server, broker) = holding_one(Queue::new("orders").quorum()).await;
        fill(&broker, [to("orders", 2)]).await;
        let (mut running, is_over) = start(quick_consumer(&broker).ack_mode(mode), away);
        assert!(running.see(FAILURES).await.iter().all(|it| it.body() == b"1" && !it.is_redelivered()));
        is_over.store(true, Relaxed);
        while running.see(1).await[0].body() != b"2" {}
        running.stop().await;
        assert!(server.drain("orders").await.is_empty());
    }
}

#[tokio::test]
async fn handler_that_keeps_panicking_loses_nothing() {
    let (server, broker) = holding_one(Queue::new("orders").quorum()).await;
    is_still_there_after_many_failures(&server, quick_consumer(&broker), || panic!("an unwrap of the outage")).await;
}

#[tokio::test]
async fn no_way_of_requeueing_reaches_the_delivery_limit() {
    let missing = Recoverer::Republish { exchange: "missing".into(), routing_key: None };
    for (retry, recoverer) in [
        (Retry::Stateful(quickly(3)), Recoverer::Hold),
        (Retry::Stateful(quickly(100)), Recoverer::Reject),
        (Retry::Stateless(quickly(1)), Recoverer::Requeue),
        (Retry::Stateless(quickly(1)), missing),
    ] {
        let (server, broker) = holding_one(Queue::new("orders").quorum()).await;
        let consumer = Consumer::new(&broker, "orders").retry(retry).recoverer(recoverer);
        is_still_there_after_many_failures(&server, consumer, away).await;
    }
}

#[tokio::test]
async fn consumer_timeouts_do_not_reach_the_delivery_limit() {
    let (server, broker) = holding_one(Queue::new("orders").quorum().argument("x-consumer-timeout", 100)).await;
    // Two more timeouts would drop it.
    let channel = server.channel().await;
    for _ in 0..19 {
        let got = channel.basic_get("orders".into(), Default::default()).await.unwrap().unwrap();
        got.reject(BasicRejectOptions { requeue: true }).await.unwrap();
    }
    let (mut running, _) = start(quick_consumer(&broker), away);
    let seen = running.see(100).await;
    assert_eq!(seen.last().unwrap().attempt(), 100, "it was delivered again");
    // The consumer still runs, so only the timeout can have put it back.
    assert_eq!(numbers(&server.next_in("orders").await), [1]);
}

#[tokio::test]
async fn fatal_failure_holds_up_no_other_message() {
    let (server, broker) = holding_one(Queue::new("orders")).await;
    fill(&broker, [to("orders", 2)]).await;
    let (mut running, _) = start(Consumer::new(&broker, "orders"), || Failure::fatal("no such order"));
    assert_eq!(running.see(2).await.iter().map(Delivery::body).collect::<Vec<_>>(), [b"1", b"2"]);
    running.stop().await;
    assert!(server.drain("orders").await.is_empty());
}

#[tokio::test]
async fn with_no_acknowledgements_a_shutdown_gets_past_a_message_that_keeps_failing() {
    let (_server, broker) = holding_one(Queue::new("orders")).await;
    let (mut running, _) = start(quick_consumer(&broker).ack_mode(AckMode::None).grace(3_600_000 * MILLISECOND), away);
    assert_eq!(running.see(5).await[4].attempt(), 5);
    running.stop().await;
}
