use crate::support::*;
use futures_util::future::join_all;
use leveret_client::lapin::types::AMQPValue;
use leveret_client::{Broker, ConfirmMode, Error, Exchange, Message, Outcome, Publisher, Queue, Topology};
use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

fn orders() -> Topology {
    Topology::new().queue(Queue::new("orders"))
}

async fn outcomes(publisher: &Publisher, messages: impl IntoIterator<Item = Message>) -> Vec<Outcome> {
    let receipts = messages.into_iter().map(|message| publisher.try_send(message).unwrap());
    soon(join_all(receipts)).await
}

#[tokio::test]
async fn message_is_persistent_has_its_own_id_and_is_json_as_spring_writes_it() {
    let server = Server::started().await;
    fill(&server.broker(orders()), [to("orders", 1).type_id("order"), to("orders", 2)]).await;
    let [first, second] = &server.drain("orders").await[..] else { panic!() };
    assert_eq!(first.properties.delivery_mode(), &Some(2));
    assert_eq!(first.properties.content_type().as_ref().unwrap().as_str(), "application/json");
    assert_eq!(
        first.properties.headers().as_ref().unwrap().inner()["__TypeId__"],
        AMQPValue::LongString("order".into())
    );
    assert!(first.properties.message_id().is_some() && first.properties.message_id() != second.properties.message_id());
}

#[tokio::test]
async fn every_return_goes_to_its_own_publish_even_among_equal_ids() {
    let server = Server::started().await;
    let publisher = Publisher::builder(&server.broker(orders())).start();
    let mut random = fastrand::Rng::with_seed(1);
    let keys = Vec::from_iter((0..3000).map(|_| if random.u8(..4) == 0 { "nowhere" } else { "orders" }));
    let messages = Vec::from_iter(
        keys.iter().zip(0..).map(|(key, number)| to(key, number).id(&random.u16(..2000).to_string()).unwrap()),
    );
    for (message, outcome) in messages.iter().zip(outcomes(&publisher, messages.clone()).await) {
        match outcome {
            Outcome::Returned(it) if message.routing_key() == "nowhere" => {
                assert_eq!((it.code, it.text.as_str(), &it.message), (312, "NO_ROUTE", message));
            }
            outcome => assert_eq!((message.routing_key(), outcome), ("orders", Outcome::Confirmed)),
        }
    }
}

#[tokio::test]
async fn alternate_exchange_takes_what_would_be_returned() {
    let server = Server::started().await;
    let exchanges = Topology::new()
        .exchange(Exchange::direct("shop").alternate("rest"))
        .exchange(Exchange::fanout("rest").internal());
    fill(
        &server.broker(exchanges.queue(Queue::new("rest").bind("rest", ""))),
        [Message::json("shop", "typo", &1).unwrap()],
    )
    .await;
    assert_eq!(numbers(&server.drain("rest").await), [1]);
}

#[tokio::test]
async fn full_queue_nacks_and_callbacks_get_the_correlation_data() {
    let (server, (tell, told)) = (Server::started().await, mpsc::channel());
    let tell_return = tell.clone();
    let publisher = Publisher::builder(&server.broker(Topology::new().queue(Queue::new("orders").max_length(1))))
        .on_confirm(move |message, outcome| tell.send(format!("{} {outcome}", message.correlation().unwrap())).unwrap())
        .on_return(move |returned| {
            tell_return.send(format!("{} back", returned.message.correlation().unwrap())).unwrap()
        })
        .start();
    let messages = [("orders", "a"), ("orders", "b"), ("nowhere", "c")].map(|(key, data)| to(key, 0).correlated(data));
    outcomes(&publisher, messages).await;
    let expected = ["a confirmed", "b nacked: the broker sent basic.nack", "c back", "c returned: 312 NO_ROUTE"];
    assert_eq!(Vec::from_iter(told.try_iter()), expected);
}

#[tokio::test]
async fn message_that_cannot_be_published_is_nacked_alone() {
    let server = Server::started().await;
    let publisher =
        Publisher::builder(&server.broker(orders())).on_confirm(|_, _| panic!("a careless callback")).start();
    let mut messages = Vec::from_iter((0..40).map(|number| to("orders", number)));
    messages[10] = Message::new("missing", "", []).unwrap();
    messages[30] = to("orders", 30).header("trace", AMQPValue::LongString(vec![b'x'; 200_000].into())).unwrap();
    let outcomes = outcomes(&publisher, messages).await;
    assert!(
        matches!(&outcomes[10], Outcome::Nacked { cause } if cause.contains("no exchange 'missing'")),
        "{}",
        outcomes[10]
    );
    assert!(matches!(&outcomes[30], Outcome::Nacked { .. }), "{}", outcomes[30]);
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_confirmed()).count(), 38);
}

#[tokio::test]
async fn simple_mode_confirms_each_in_turn_and_none_only_sends() {
    let (server, (tell, mut told)) = (Server::started().await, tokio::sync::mpsc::unbounded_channel());
    let simple = Publisher::builder(&server.broker(orders())).confirms(ConfirmMode::Simple).start();
    let answered = outcomes(&simple, [to("orders", 0), to("nowhere", 1), to("orders", 2)]).await;
    assert!(matches!(answered[..], [Outcome::Confirmed, Outcome::Returned(_), Outcome::Confirmed]));

    let none = Publisher::builder(&server.broker(orders())).confirms(ConfirmMode::None);
    let none = none.on_return(move |returned| tell.send(returned.message.body().to_vec()).unwrap()).start();
    assert_eq!(outcomes(&none, [to("orders", 3), to("nowhere", 4)]).await, [Outcome::Sent, Outcome::Sent]);
    assert_eq!(soon(told.recv()).await.unwrap(), b"4");
    assert_eq!(numbers(&server.drain("orders").await), [0, 2, 3]);
}

#[tokio::test]
async fn outage_fills_a_bounded_buffer_that_is_sent_in_order_later() {
    let mut server = Server::stopped();
    let publisher = Publisher::builder(&server.broker(orders())).buffer(3).start();
    let receipts = [0, 1, 2].map(|number| publisher.try_send(to("orders", number)).unwrap());
    assert_eq!(publisher.try_send(to("orders", 3)).unwrap_err().0.body(), b"3");
    server.start().await;
    soon(publisher.flush()).await;
    assert_eq!(numbers(&server.drain("orders").await), [0, 1, 2]);
    assert!(join_all(receipts).await.iter().all(Outcome::is_confirmed));
}

#[tokio::test]
async fn outcome_is_unknown_when_the_attempts_run_out_and_the_next_message_starts_over() {
    let mut server = Server::stopped();
    let publisher = Publisher::builder(&server.broker(orders()).reconnect(quickly(3))).start();
    assert!(matches!(soon(publisher.publish(to("orders", 0))).await, Outcome::Unknown { .. }));
    server.start().await;
    assert!(soon(publisher.publish(to("orders", 1))).await.is_confirmed());
}

#[tokio::test]
async fn address_that_is_dead_or_silent_is_passed_over() {
    let (server, silent) = (Server::started().await, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses =
        [free_port(), silent.local_addr().unwrap().port(), server.port].map(|port| format!("amqp://127.0.0.1:{port}/"));
    let broker = Broker::new(addresses).unwrap().timeout(500 * MILLISECOND).reconnect(quickly(20)).topology(orders());
    fill(&broker, [to("orders", 1)]).await;
    assert_eq!(numbers(&server.drain("orders").await), [1]);
}

#[tokio::test]
async fn what_a_crash_left_unconfirmed_is_resent_under_the_same_id() {
    let mut server = Server::started().await;
    let publisher = Publisher::builder(&server.broker(orders())).start();
    let messages = Vec::from_iter((0..2000).map(|number| to("orders", number)));
    let mut receipts = Vec::new();
    for half in messages.chunks(1000) {
        let mut sent =
            half.iter().map(|message| publisher.try_send(message.clone()).unwrap()).collect::<Vec<_>>().into_iter();
        assert!(soon(sent.next().unwrap()).await.is_confirmed());
        receipts.extend(sent);
        server.kill();
        server.start().await;
    }
    assert!(soon(join_all(receipts)).await.iter().all(Outcome::is_confirmed));
    let stored = server.drain("orders").await;
    let ids = stored.iter().map(|message| message.properties.message_id().as_ref().unwrap().as_str());
    let arrived = std::collections::BTreeSet::from_iter(numbers(&stored).into_iter().zip(ids));
    let sent = BTreeMap::from_iter((0..).zip(messages.iter().map(|message| message.message_id().unwrap())));
    assert!(arrived.into_iter().eq(sent));
}

#[tokio::test]
async fn delayed_message_is_not_early_and_can_be_cancelled() {
    let server = Server::started().await;
    let topology =
        Topology::new().exchange(Exchange::fanout("later").delayed()).queue(Queue::new("due").bind("later", ""));
    let (publisher, started) = (Publisher::builder(&server.broker(topology)).start(), Instant::now());
    let delayed = |number, delay| Message::json("later", "", &number).unwrap().delay(delay);
    let cancel = Message::cancel("later", "order-2").unwrap();
    let messages = [
        delayed(1, 300 * MILLISECOND),
        delayed(2, Duration::from_secs(3600)).id("order-2").unwrap(),
        cancel.clone(),
        cancel,
    ];
    let answered = outcomes(&publisher, messages).await;
    assert!(matches!(answered[..], [Outcome::Confirmed, Outcome::Confirmed, Outcome::Confirmed, Outcome::Returned(_)]));
    assert_eq!(numbers(&server.next_in("due").await), [1]);
    assert!(started.elapsed() >= 300 * MILLISECOND);
}

#[tokio::test]
async fn mistakes_are_errors_that_name_the_cause_and_no_password() {
    let server = Server::started().await;
    let error = Broker::new(["http://guest:secret@host"]).err().unwrap().to_string();
    assert!(error.contains("number 1") && !error.contains("secret"), "{error}");
    assert!(matches!(Message::new("", &"长".repeat(86), []), Err(Error::TooLong(_))));

    server.broker(orders()).declare().await.unwrap();
    let other = server.broker(Topology::new().queue(Queue::new("orders").message_ttl(MILLISECOND)));
    assert!(soon(other.declare()).await.unwrap_err().to_string().contains("inequivalent arg 'x-message-ttl'"));
    let stranger =
        Broker::new([format!("amqp://guest:wrong@127.0.0.1:{}", server.port)]).unwrap().reconnect(quickly(u32::MAX));
    assert!(soon(stranger.declare()).await.unwrap_err().to_string().contains("ACCESS"));
}
