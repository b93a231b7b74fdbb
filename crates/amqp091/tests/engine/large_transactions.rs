//! A transaction is charged for all that its commit will need, and is refused whole if that is too much.

use crate::support::Event::{ChannelClosed, Other};
use crate::support::*;
use leveret_amqp091::wire::method::TxCommit;
use leveret_broker::BrokerConfig;
use leveret_codec::{Properties, TableBuf, Value};

fn with_limit() -> Sim {
    Sim::with(BrokerConfig { transaction_bytes_max: 200_000, ..config() }, 1)
}

fn with_fan_out(arguments: &[Argument]) -> Sim {
    let mut sim = with_limit();
    for queue in (0..40).map(|number| format!("copy.{number}")) {
        sim.declare(&queue, true, arguments);
        sim.bind(&queue, "amq.fanout", "");
    }
    sim
}

/// Takes `count` messages of `q`, refuses them in one transaction, and returns the answer.
fn refuse(sim: &mut Sim, count: usize, requeue: bool) -> Vec<Event> {
    let client = sim.connect_transactional();
    sim.consume(client, "q", Some(count as u16));
    assert_eq!(sim.deliveries(client).len(), count);
    sim.reject_all(client, requeue);
    sim.send(client, TxCommit {});
    let answer = Vec::from_iter(sim.events(client).into_iter().take(1));
    sim.disconnect(client);
    answer
}

#[test]
fn headers_of_rejected_messages_count() {
    let mut sim = with_limit().with_queue("q", &dead_letters_to("dead")).with_queue("dead", &[]);
    let (publisher, mut headers) = (sim.connect(), TableBuf::default());
    headers.push("trace", Value::String(&[b't'; 5000]));
    let properties = Properties { headers: Some(headers.view()), ..Properties::default() };
    (0..50).for_each(|id| sim.send_bytes(publisher, &publish_frames(to("", "q"), properties, &body(id, 8))));
    sim.settle();
    assert_eq!(refuse(&mut sim, 50, false), [ChannelClosed(406)]);
    assert_eq!(refuse(&mut sim, 30, false), [Other("tx.commit_ok")]);
    assert_eq!((sim.drain_ids("dead"), sim.drain_ids("q")), (Vec::from_iter(0..30), Vec::from_iter(30..50)));
}

#[test]
fn copies_of_dead_letters_count() {
    let mut sim = with_fan_out(&[]).with_queue("q", &[("x-dead-letter-exchange", Value::text("amq.fanout"))]);
    sim.fill("q", 0..50, 8);
    assert_eq!(refuse(&mut sim, 50, false), [ChannelClosed(406)]);
    assert!(take_log().contains("its dead letters make over"));
    assert_eq!((sim.report("q").ready, sim.report("copy.0").ready), (50, 0));
    assert_eq!(refuse(&mut sim, 50, true), [Other("tx.commit_ok")]);
    assert_eq!(refuse(&mut sim, 30, false), [Other("tx.commit_ok")]);
    assert_eq!(sim.drain_ids("copy.39"), Vec::from_iter(0..30));
}

#[test]
fn look_ups_of_keys_count() {
    for (arguments, answer) in [(&[][..], Other("tx.commit_ok")), (&[DEDUPLICATING], ChannelClosed(406))] {
        let mut sim = with_fan_out(arguments);
        let client = sim.connect_transactional();
        let properties = Properties { message_id: Some(b"order"), ..Properties::default() };
        (0..10).for_each(|id| sim.send_bytes(client, &publish_frames(to("amq.fanout", ""), properties, &body(id, 8))));
        sim.send(client, TxCommit {});
        assert_eq!(sim.events(client), [answer]);
    }
}

#[test]
fn delays_count() {
    for (delay_ms, answer) in [(0, Other("tx.commit_ok")), (1000, ChannelClosed(406))] {
        let mut sim = with_limit().with_queue("q", &[]);
        sim.add_delayed_exchange("later", &[]);
        sim.bind("q", "later", "");
        let client = sim.connect_transactional();
        (0..600).for_each(|id| sim.post(client, "later", letter(id).delayed(delay_ms)));
        sim.send(client, TxCommit {});
        assert_eq!(sim.events(client), [answer]);
    }
}

#[test]
fn commits_read_their_rejected_messages_back_one_after_another() {
    let mut sim = Sim::new().with_queue("q", &dead_letters_to("dead")).with_queue("dead", &[]);
    sim.fill("q", 0..80, 20_000);
    let clients = [(); 8].map(|()| sim.connect_transactional());
    for client in clients {
        sim.consume(client, "q", Some(10));
        assert_eq!(sim.deliveries(client).len(), 10);
    }
    for client in clients {
        sim.reject_all(client, false);
        sim.send(client, TxCommit {});
    }
    clients.iter().for_each(|&client| assert_eq!(sim.events(client), [Other("tx.commit_ok")]));
    assert!(sim.cache_peak < 300_000, "{}", sim.cache_peak);
    assert_eq!(sim.report("dead").ready, 80);
}
