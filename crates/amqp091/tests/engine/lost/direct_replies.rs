//! A direct reply has no queue to wait in, so one that cannot be delivered is counted.

use super::*;
use leveret_amqp091::wire::method::{BasicCancel, TxCommit};
use leveret_broker::{BrokerConfig, MemoryShares};
use leveret_codec::Properties;

const REPLY_QUEUE: &str = "amq.rabbitmq.reply-to";

/// A client that has made a request, and the address for its replies.
fn with_requester() -> (Sim, Client, String) {
    with_requester_in(Sim::new())
}

fn with_requester_in(sim: Sim) -> (Sim, Client, String) {
    let mut sim = sim.with_queue("requests", &[]);
    let requester = sim.connect();
    sim.consume(requester, REPLY_QUEUE, None);
    let properties = Properties { reply_to: Some(REPLY_QUEUE.as_bytes()), ..Properties::default() };
    sim.send_bytes(requester, &publish_frames(to("", "requests"), properties, &body(0, 8)));
    let (_, request) = inventory(&mut sim).remove(0);
    let address = Properties::parse(request.stored.message.parts().properties).unwrap().reply_to.unwrap();
    (sim, requester, str::from_utf8(address).unwrap().into())
}

fn assert_undelivered(sim: &mut Sim, count: u64) {
    assert_eq!(sim.engine.overview().books.dropped_for(DropReason::Undelivered), count);
    sim.lose_power_and_restart();
    let counts = Vec::from_iter(lost_queues(sim).iter().map(|lost| (lost.reason, lost.total, lost.kept)));
    assert_eq!(counts, [(DropReason::Undelivered, count, 0)]);
}

#[test]
fn replies_that_a_requester_does_not_read_are_counted_past_4_mib() {
    let (mut sim, requester, address) = with_requester();
    sim.set_room(requester, 0);
    sim.fill(&address, 0..70, 64 << 10);
    sim.set_room(requester, usize::MAX);
    assert_eq!(ids(&sim.deliveries(requester)), Vec::from_iter(0..64));
    sim.fill(&address, 70..71, 8);
    assert_eq!(ids(&sim.deliveries(requester)), [70]);
    assert_undelivered(&mut sim, 6);
}

#[test]
fn replies_wait_with_their_publisher_while_output_is_spent() {
    let memory = MemoryShares { output: 256 << 10, ..config().memory };
    let (mut sim, requester, address) = with_requester_in(Sim::with(BrokerConfig { memory, ..config() }, 1));
    let server = sim.connect();
    sim.set_room(requester, 0);
    (0..30).for_each(|id| sim.publish(server, to("", &address), id, 50_000));
    sim.advance(SECOND);
    assert!(sim.engine.charged(Use::Output) < 512 << 10, "{}", sim.engine.charged(Use::Output));
    sim.set_room(requester, usize::MAX);
    sim.advance(SECOND);
    assert_eq!(ids(&sim.deliveries(requester)), Vec::from_iter(0..30));
}

#[test]
fn reply_whose_requester_gives_up_before_the_commit_is_counted() {
    let (mut sim, requester, address) = with_requester();
    let server = sim.connect_transactional();
    sim.publish(server, to("", &address), 1, 8);
    sim.settle();
    sim.send(requester, BasicCancel { consumer_tag: REPLY_QUEUE, no_wait: true });
    sim.settle();
    sim.send(server, TxCommit {});
    assert_eq!(sim.events(server), [Event::Other("tx.commit_ok")]);
    assert_eq!(sim.received(requester), []);
    assert_undelivered(&mut sim, 1);
}

#[test]
fn reply_to_a_requester_that_has_gone_is_kept_as_unroutable() {
    let (mut sim, requester, address) = with_requester();
    sim.disconnect(requester);
    sim.fill(&address, 1..2, 8);
    assert_eq!(lost_ids(&mut sim, DropReason::Unroutable), [1]);
    assert_eq!(sim.engine.overview().books.dropped_for(DropReason::Undelivered), 0);
}
