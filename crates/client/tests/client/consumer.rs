use crate::support::*;
use leveret_client::lapin::types::AMQPValue;
use leveret_client::{
    AckMode, Broker, Consumer, Delivery, Exchange, Failure, Message, Queue, Recoverer, Retry, Topology,
};
use std::sync::Arc;
use tokio::sync::{Barrier, Semaphore};

/// A broker whose queue `orders` holds these numbers, and dead-letters to `dead`.
async fn shop(numbers: impl IntoIterator<Item = u32>) -> (Server, Broker, Consumer) {
    let server = Server::started().await;
    let queues = Topology::new().queue(Queue::new("orders").dead_letter("", "dead")).queue(Queue::new("dead"));
    let broker =
        server.broker(queues.exchange(Exchange::topic("errors")).queue(Queue::new("errors").bind("errors", "error.#")));
    fill(&broker, numbers.into_iter().map(|number| to("orders", number))).await;
    let consumer = Consumer::new(&broker, "orders").retry(Retry::Stateless(quickly(3)));
    (server, broker, consumer)
}

fn attempts(seen: &[Delivery]) -> Vec<(u32, bool)> {
    seen.iter().map(|delivery| (delivery.attempt(), delivery.is_redelivered())).collect()
}

async fn fail(_: Delivery) -> Result<(), Failure> {
    Err(Failure::passing("the database is away"))
}

#[tokio::test]
async fn success_acknowledges_and_a_passing_failure_or_a_panic_is_retried() {
    let (server, _, consumer) = shop([1]).await;
    let mut running = Running::start(consumer, async |delivery| match delivery.attempt() {
        1 => fail(delivery).await,
        2 => panic!("a bug"),
        _ => Ok(()),
    });
    assert_eq!(attempts(&running.see(3).await), [(1, false), (2, false), (3, false)]);
    assert_eq!(running.stop().await, 0);
    assert!(server.drain("orders").await.is_empty() && server.drain("dead").await.is_empty());
}

#[tokio::test]
async fn rejecting_recoverer_rejects_when_the_attempts_run_out() {
    for (retry, is_redelivered) in [(Retry::Stateless(quickly(3)), false), (Retry::Stateful(quickly(3)), true)] {
        let (server, _, consumer) = shop([1]).await;
        let mut running = Running::start(consumer.retry(retry).recoverer(Recoverer::Reject), fail);
        assert_eq!(attempts(&running.see(3).await), [(1, false), (2, is_redelivered), (3, is_redelivered)]);
        assert_eq!(numbers(&server.next_in("dead").await), [1]);
        assert_eq!(running.stop().await, 0);
    }
}

#[tokio::test]
async fn stateful_retry_goes_on_from_the_brokers_count() {
    let server = Server::started().await;
    let broker = server.broker(Topology::new().queue(Queue::new("orders").quorum()));
    fill(&broker, [to("orders", 1)]).await;
    let channel = server.channel().await;
    let got = channel.basic_get("orders".into(), Default::default()).await.unwrap().unwrap();
    got.reject(leveret_client::lapin::options::BasicRejectOptions { requeue: true }).await.unwrap();
    let mut running = Running::start(Consumer::new(&broker, "orders").retry(Retry::Stateful(quickly(3))), fail);
    assert_eq!(attempts(&running.see(2).await), [(2, true), (3, true)]);
}

#[tokio::test]
async fn undecodable_message_is_not_retried_even_by_the_requeueing_recoverer() {
    let (server, broker, consumer) = shop([]).await;
    fill(&broker, [Message::new("", "orders", "<html>").unwrap()]).await;
    let running =
        Running::start(consumer.recoverer(Recoverer::Requeue), async |delivery| delivery.json::<u32>().map(drop));
    assert_eq!(server.next_in("dead").await[0].data, b"<html>");
    assert_eq!(running.stop().await, 1);
}

#[tokio::test]
async fn requeueing_recoverer_starts_the_attempts_over() {
    let (_server, _, consumer) = shop([1]).await;
    let mut running = Running::start(consumer.retry(Retry::Stateless(quickly(2))).recoverer(Recoverer::Requeue), fail);
    assert_eq!(attempts(&running.see(4).await), [(1, false), (2, false), (1, true), (2, true)]);
}

#[tokio::test]
async fn republished_message_has_springs_headers_and_does_not_expire() {
    let (server, broker, consumer) = shop([]).await;
    let message = to("orders", 1).id("order-1").unwrap().with(|it| it.with_expiration("3600000".into()));
    fill(&broker, [message.header("shop", 7).unwrap()]).await;
    let consumer = consumer.recoverer(Recoverer::Republish { exchange: "errors".into(), routing_key: None });
    let running =
        Running::start(consumer, async |_| Err(Failure::fatal(anyhow::anyhow!("库存不足").context("cannot ship"))));
    let failed = server.next_in("errors").await.remove(0);
    let headers = failed.properties.headers().as_ref().unwrap().inner();
    let names = ["x-exception-message", "x-exception-stacktrace", "x-original-exchange", "x-original-routingKey"];
    let texts = ["cannot ship", "cannot ship\nCaused by: 库存不足", "", "orders"];
    assert_eq!(names.map(|name| headers[name].clone()), texts.map(|text| AMQPValue::LongString(text.into())));
    assert_eq!((failed.routing_key.as_str(), &headers["shop"]), ("error.orders", &AMQPValue::from(7)));
    assert_eq!((failed.properties.message_id(), failed.properties.expiration()), (&Some("order-1".into()), &None));
    assert_eq!(running.stop().await, 1);
    assert!(server.drain("orders").await.is_empty());
}

#[tokio::test]
async fn original_stays_if_its_republishing_is_not_confirmed() {
    for (exchange, key) in [("errors", "unbound"), ("missing", "error.orders")] {
        let (server, _, consumer) = shop([1]).await;
        let recoverer = Recoverer::Republish { exchange: exchange.into(), routing_key: Some(key.into()) };
        let mut running = Running::start(consumer.recoverer(recoverer), async |_| Err(Failure::fatal("no")));
        assert_eq!(attempts(&running.see(2).await), [(1, false), (1, true)]);
        running.stop().await;
        assert_eq!(numbers(&server.next_in("orders").await), [1]);
    }
}

#[tokio::test]
async fn in_manual_mode_only_the_handler_answers() {
    let (server, _, consumer) = shop([1, 2, 3]).await;
    let mut running = Running::start(consumer.ack_mode(AckMode::Manual), async |delivery| match delivery.json()? {
        1 => Ok(delivery.ack().await?),
        2 => delivery.reject().await.map_err(Failure::from).and(Err(Failure::passing("answered already"))),
        _ => Ok(()),
    });
    running.see(3).await;
    assert_eq!(running.stop().await, 0);
    assert_eq!([numbers(&server.next_in("orders").await), numbers(&server.next_in("dead").await)], [[3], [2]]);
}

#[tokio::test]
async fn with_no_acknowledgements_a_shutdown_handles_all_that_was_sent() {
    let (server, _, consumer) = shop(0..20).await;
    let mut running = Running::start(consumer.ack_mode(AckMode::None), async |_| {
        tokio::time::sleep(5 * MILLISECOND).await;
        Err(Failure::fatal("no"))
    });
    running.see(1).await;
    assert_eq!(running.stop().await + server.drain("orders").await.len(), 19);
    assert!(server.drain("dead").await.is_empty());
}

#[tokio::test]
async fn handlers_run_side_by_side_and_a_shutdown_lets_just_those_finish() {
    let (server, _, consumer) = shop(0..10).await;
    let (together, gate) = (Arc::new(Barrier::new(4)), Arc::new(Semaphore::new(0)));
    let waiting = (together.clone(), gate.clone());
    let running = Running::start(consumer.concurrency(3).prefetch(5), move |_| {
        let (together, gate) = waiting.clone();
        async move {
            together.wait().await;
            gate.acquire().await.map(drop).map_err(Failure::from)
        }
    });
    soon(together.wait()).await;
    assert_eq!(numbers(&server.drain("orders").await), [5, 6, 7, 8, 9]);
    let open = async {
        tokio::time::sleep(50 * MILLISECOND).await;
        gate.add_permits(3);
    };
    assert_eq!(tokio::join!(running.stop(), open).0, 3);
    assert_eq!(numbers(&server.next_in("orders").await), [3, 4]);
}

#[tokio::test]
async fn handler_that_outlasts_the_grace_leaves_its_message_in_the_queue() {
    let (server, _, consumer) = shop([1]).await;
    let mut running = Running::start(consumer.grace(20 * MILLISECOND), |_| std::future::pending());
    running.see(1).await;
    running.stop().await;
    assert_eq!(numbers(&server.next_in("orders").await), [1]);
}

#[tokio::test]
async fn topology_is_declared_again_on_a_broker_that_has_lost_it() {
    let (mut server, _, consumer) = shop([1]).await;
    let mut running = Running::start(consumer, async |_| Ok(()));
    running.see(1).await;
    server.kill();
    server.folder = tempfile::tempdir().unwrap();
    server.start().await;
    for number in [2, 3] {
        // This publisher declares nothing, so it is returned until the consumer has.
        let publisher = leveret_client::Publisher::builder(&server.broker(Topology::new())).start();
        soon(async { while !publisher.publish(to("orders", number)).await.is_confirmed() {} }).await;
        assert_eq!(running.see(1).await[0].json::<u32>().unwrap(), number);
        server.channel().await.queue_delete("orders".into(), Default::default()).await.unwrap();
    }
}

#[tokio::test]
async fn queue_that_does_not_exist_is_an_error() {
    let server = Server::started().await;
    let run = Consumer::new(&server.broker(Topology::new()), "missing").run(fail, std::future::pending());
    assert!(soon(run).await.unwrap_err().to_string().contains("no queue 'missing'"));
}

#[tokio::test]
async fn queue_in_order_of_keys_gives_a_consumer_one_message_of_a_key_at_a_time() {
    let server = Server::started().await;
    let broker = server.broker(Topology::new().queue(Queue::new("orders").order_by("routing_key")));
    fill(&broker, (0..3).map(|number| to("orders", number))).await;
    let consumer = Consumer::new(&broker, "orders").concurrency(3).grace(MILLISECOND);
    let mut running = Running::start(consumer, |_| std::future::pending());
    running.see(1).await;
    assert!(server.drain("orders").await.is_empty());
    assert_eq!(running.stop().await, 0);
    assert_eq!(numbers(&server.next_in("orders").await)[0], 0);
}
