//! What waits, and what is refused, when a share of the memory is spent.

use crate::support::Event::{Ack, ChannelClosed, ConnectionClosed, Other};
use crate::support::*;
use leveret_amqp091::wire::method::{BasicGet, QueueDeclare, QueueDelete, QueuePurge, TxCommit};
use leveret_broker::definition::PolicyKind;
use leveret_broker::jobs::{self, ScanRequest};
use leveret_broker::manage::access::Caller;
use leveret_broker::manage::{import, policies};
use leveret_broker::{BrokerConfig, Definitions, InVhost, MemoryShares};
use leveret_codec::{Properties, TableBuf, Value};
use leveret_session::report;
use leveret_store::DropReason;
use serde_json::json;

const MIB: usize = 1 << 20;

fn with_shares(memory: MemoryShares) -> Sim {
    Sim::with(BrokerConfig { memory, ..BrokerConfig::default() }, 1).with_queue("orders", &[])
}

fn with_intake_of(intake_bytes: usize) -> Sim {
    with_shares(MemoryShares { intake: intake_bytes as u64, ..config().memory })
}

/// What all the open connections have been read of.
fn bytes_read(sim: &Sim) -> usize {
    sim.engine.overview().totals.octets.recv_oct as usize
}

#[test]
fn large_bodies_take_turns_and_a_small_one_passes_them() {
    let mut sim = with_intake_of(MIB);
    let frames = publish_frames(to("", "orders"), Properties::default(), &body(0, 2 * MIB));
    let (most, rest) = frames.split_at(frames.len() - 1);
    let clients = [(); 6].map(|()| sim.connect_confirming());
    clients.iter().for_each(|&client| sim.send_bytes(client, most));
    sim.fill("orders", 1..2, 1000);
    assert!((2 * MIB..5 * MIB).contains(&bytes_read(&sim)), "{}", bytes_read(&sim));

    clients.iter().for_each(|&client| sim.send_bytes(client, rest));
    clients.iter().for_each(|&client| assert_eq!(sim.events(client), [Ack(1)]));
    assert_eq!(sim.report("orders").ready, 7);
}

#[test]
fn idle_transaction_that_keeps_another_waiting_is_closed_with_its_cause() {
    let mut sim = with_intake_of(MIB);
    let [idle, waiting] = [(); 2].map(|()| sim.connect_transactional());
    (0..20).for_each(|id| sim.publish(idle, to("", "orders"), id, 100_000));
    sim.advance(60 * SECOND);
    assert_eq!(sim.events(idle), [], "alone, it harms nobody");

    sim.publish(idle, to("", "orders"), 20, 8);
    (100..110).for_each(|id| sim.publish(waiting, to("", "orders"), id, 100_000));
    sim.send(waiting, TxCommit {});
    sim.advance(29 * SECOND);
    assert_eq!((sim.events(idle), sim.events(waiting)), (vec![], vec![]));
    sim.advance(2 * SECOND);
    assert_eq!((sim.events(idle), sim.events(waiting)), (vec![ConnectionClosed(506)], vec![Other("tx.commit_ok")]));
    assert_eq!(sim.drain_ids("orders"), Vec::from_iter(100..110));
}

#[test]
fn a_disk_alarm_makes_nobody_idle() {
    let mut sim = with_intake_of(MIB);
    let [first, second] = [(); 2].map(|()| sim.connect_transactional());
    (0..20).for_each(|id| sim.publish(first, to("", "orders"), id, 100_000));
    sim.settle();
    (100..110).for_each(|id| sim.publish(second, to("", "orders"), id, 100_000));
    sim.advance(20 * SECOND);
    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    sim.advance(60 * SECOND);
    sim.engine.broker.set_alarm(None);
    sim.advance(20 * SECOND);
    [first, second].into_iter().for_each(|client| sim.send(client, TxCommit {}));
    sim.settle();
    assert_eq!(sim.report("orders").ready, 30);
}

#[test]
fn transaction_that_trickles_lets_a_modest_body_pass_and_holds_up_no_larger_one_for_ever() {
    let mut sim = with_intake_of(8 * MIB);
    let (trickling, publisher) = (sim.connect_transactional(), sim.connect_confirming());
    (0..9).for_each(|id| sim.publish(trickling, to("", "orders"), id, MIB));
    sim.settle();
    sim.publish(publisher, to("", "orders"), 100, 300_000);
    assert_eq!(sim.events(publisher), [Ack(1)]);

    sim.publish(publisher, to("", "orders"), 101, MIB);
    for _ in 0..32 {
        sim.publish(trickling, to("", "orders"), 9, 100);
        sim.advance(SECOND);
    }
    assert_eq!((sim.events(trickling), sim.events(publisher)), (vec![ConnectionClosed(506)], vec![Ack(2)]));
}

#[test]
fn many_publishers_of_middling_bodies_take_turns_too() {
    let mut sim = with_intake_of(MIB / 4);
    let clients = [(); 40].map(|()| sim.connect_confirming());
    clients.iter().for_each(|&client| sim.publish(client, to("", "orders"), 0, 100_000));
    for _ in 0..5000 {
        sim.round();
        assert!(sim.engine.charged(Use::Intake) < 3 * MIB as u64 / 4, "{}", sim.engine.charged(Use::Intake));
    }
    assert_eq!(sim.report("orders").ready, 40);
}

#[test]
fn bodies_that_were_admitted_together_do_not_all_enter_the_pipeline() {
    let mut sim = with_intake_of(64 * MIB);
    let frames = publish_frames(to("", "orders"), Properties::default(), &body(0, 200_000));
    let (most, rest) = frames.split_at(frames.len() - 1);
    let clients = [(); 250].map(|()| sim.connect_confirming());
    clients.iter().for_each(|&client| sim.send_bytes(client, most));
    sim.settle();
    sim.is_disk_stalled = true;
    clients.iter().for_each(|&client| sim.send_bytes(client, rest));
    sim.settle();
    assert!(sim.uncommitted_bytes() < 33 * MIB as u64, "{}", sim.uncommitted_bytes());
    sim.is_disk_stalled = false;
    clients.iter().for_each(|&client| assert_eq!(sim.events(client), [Ack(1)]));
}

#[test]
fn large_heads_do_not_pile_up_for_getters_that_wait_or_have_gone() {
    for have_gone in [false, true] {
        let memory = MemoryShares { output: MIB as u64 / 2, ..config().memory };
        let mut sim = Sim::with(BrokerConfig { memory, cache_bytes: MIB as u64, ..BrokerConfig::default() }, 1);
        let names = Vec::from_iter((0..20).map(|number| format!("q{number}")));
        for name in &names {
            sim.declare(name, true, &[]);
            sim.fill(name, 0..1, MIB / 2);
        }
        sim.stop_and_restart();
        let getters = Vec::from_iter(names.iter().map(|_| sim.connect()));
        for (&getter, queue) in getters.iter().zip(&names) {
            sim.set_room(getter, 0);
            sim.send(getter, BasicGet { queue, ..Default::default() });
        }
        sim.turn();
        getters.iter().filter(|_| have_gone).for_each(|&getter| sim.disconnect(getter));
        for _ in 0..200 {
            sim.round();
            assert!(sim.engine.charged(Use::Cache) < 3 * MIB as u64, "{}", sim.engine.charged(Use::Cache));
        }
        if have_gone {
            names.iter().for_each(|name| assert_eq!(sim.drain_ids(name), [0]));
        } else {
            getters.iter().for_each(|&getter| sim.set_room(getter, usize::MAX));
            sim.advance(SECOND);
            getters.iter().for_each(|&getter| assert_eq!(sim.deliveries(getter).len(), 1));
        }
    }
}

#[test]
fn memory_alarm_lets_open_transactions_finish_and_blocks_other_publishers() {
    let mut sim = with_intake_of(8 * MIB);
    let (clerks, publisher) = ([(); 2].map(|()| sim.connect_transactional()), sim.connect_confirming());
    let publish = |sim: &mut Sim| clerks.iter().for_each(|&clerk| sim.publish(clerk, to("", "orders"), 0, MIB));
    publish(&mut sim);
    sim.settle();
    sim.engine.broker.set_alarm(Some(Alarm::Memory));
    publish(&mut sim);
    clerks.iter().for_each(|&clerk| sim.send(clerk, TxCommit {}));
    sim.publish(publisher, to("", "orders"), 1, 8);
    sim.advance(SECOND);
    assert!(clerks.iter().all(|&clerk| sim.events(clerk).contains(&Other("tx.commit_ok"))));
    assert_eq!((sim.report("orders").ready, sim.engine.charged(Use::Intake) < 100), (4, true));
}

#[test]
fn memory_alarm_lets_held_input_drain_and_then_blocks_its_publishers() {
    let mut sim = with_intake_of(MIB / 4);
    let clients = [(); 20].map(|()| sim.connect_confirming());
    let frames = publish_frames(to("", "orders"), Properties::default(), &body(0, 50_000)).repeat(6);
    let (read, unread) = frames.split_at(180_000);
    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    for (client, key) in clients.into_iter().zip(report::connection_keys(&sim.engine.sessions)) {
        sim.settle();
        sim.engine.sessions.handle_input(&mut sim.engine.broker, key, read);
        sim.send_bytes(client, unread);
    }
    sim.engine.broker.set_alarm(Some(Alarm::Memory));
    sim.advance(SECOND);
    assert_eq!(sim.report("orders").ready, 20 * 4);
    assert!(sim.engine.charged(Use::Intake) < 20 * 4096, "{}", sim.engine.charged(Use::Intake));
}

#[test]
fn very_many_exclusive_queues_go_in_steps_and_none_keeps_its_name_from_a_successor() {
    let mut sim = Sim::with(BrokerConfig { phase_steps: 64, ..config() }, 1);
    let (owner, successor) = (sim.connect(), sim.connect());
    let exclusive = |queue| QueueDeclare { queue, exclusive: true, ..Default::default() };
    let names = Vec::from_iter((0..200).map(|number| format!("q{number}")));
    names.iter().for_each(|queue| sim.send(owner, exclusive(queue)));
    sim.settle();
    sim.disconnect(owner);
    assert!(sim.has_queue("q199"));
    sim.send(successor, exclusive("q199"));
    assert_eq!(sim.events(successor), [Other("queue.declare_ok")]);
    assert_eq!(sim.engine.overview().totals.queues, 1);
}

#[test]
fn message_over_a_limit_is_dead_lettered_before_a_purge_or_a_deletion_wherever_a_phase_ends() {
    for phase_steps in 1..12 {
        let mut sim = Sim::with(BrokerConfig { phase_steps, ..config() }, 1).with_queue("dead", &[]);
        sim.declare("full", true, &[&dead_letters_to("dead")[..], &[integer("x-max-length", 0)]].concat());
        let client = sim.connect();
        sim.publish(client, to("", "full"), 0, 8);
        sim.send(client, QueuePurge { queue: "full", no_wait: true, ..Default::default() });
        sim.publish(client, to("", "full"), 1, 8);
        sim.send(client, QueueDelete { queue: "full", no_wait: true, ..Default::default() });
        sim.advance(SECOND);
        assert_eq!(sim.drain_ids("dead"), [0, 1], "{phase_steps} steps");
    }
}

#[test]
fn blocked_client_that_has_gone_gives_up_what_it_holds_and_its_publishes_are_counted() {
    let mut sim = with_intake_of(MIB);
    sim.fill("orders", 0..1, 8);
    let (client, _) = sim.hold("orders", 0);
    sim.engine.broker.set_alarm(Some(Alarm::Disk));
    (1..200).for_each(|id| sim.publish(client, to("", "orders"), id, 100));
    sim.advance(4 * SECOND);
    assert!(sim.events(client).contains(&Other("heartbeat")), "only a write shows that a full socket was closed");
    sim.leave(client);
    sim.advance(4 * SECOND);
    assert_eq!(sim.report("orders").unacknowledged, 1, "the alarm might yet have ended");
    sim.advance(2 * SECOND);
    assert_eq!((sim.report("orders").ready, sim.unread_bytes(client)), (1, 0));
    assert!(sim.engine.charged(Use::Intake) <= 1024);
    assert_eq!(sim.engine.overview().books.dropped_for(DropReason::Undelivered), 199);
}

#[test]
fn consumers_that_do_not_read_hold_up_only_large_messages_and_not_for_ever() {
    let mut sim = with_shares(MemoryShares { output: 4 * MIB as u64, ..config().memory }).with_queue("small", &[]);
    let stalled = [(); 10].map(|()| sim.connect());
    for client in stalled {
        sim.set_room(client, 0);
        sim.consume(client, "orders", None);
    }
    sim.fill("orders", 0..10, MIB);
    assert!((3 * MIB..4 * MIB).contains(&(sim.engine.charged(Use::Output) as usize)));
    sim.fill("small", 0..5, 10_000);
    assert_eq!(sim.drain_ids("small").len(), 5);

    let getter = sim.connect();
    sim.send(getter, BasicGet { queue: "orders", ..Default::default() });
    sim.advance(29 * SECOND);
    assert_eq!(sim.events(getter), []);
    sim.advance(300 * SECOND);
    assert_eq!(sim.deliveries(getter).len(), 1);
    assert!(stalled.iter().any(|&client| sim.is_connected(client)), "no more are closed than it takes");
    assert_eq!(sim.report("orders").books.held(), 10);
}

#[test]
fn worker_that_leaves_a_huge_message_unread_during_a_job_holds_up_only_huge_ones() {
    let mut sim = with_shares(MemoryShares { output: 10 * MIB as u64, ..config().memory }).with_queue("other", &[]);
    let workers = [(); 2].map(|()| sim.connect());
    for worker in workers {
        sim.set_room(worker, 0);
        sim.consume(worker, "orders", Some(3));
    }
    sim.fill("orders", 0..2, 5 * MIB);
    sim.fill("other", 0..1, 300_000);
    assert_eq!((sim.drain_ids("other").len(), sim.report("orders").unacknowledged), (1, 1));
    sim.advance(590 * SECOND);
    assert!(workers.iter().all(|&worker| sim.is_connected(worker)));
}

#[test]
fn large_headers_wait_for_output_as_large_bodies_do() {
    let mut sim = with_shares(MemoryShares { output: 64 << 10, ..config().memory });
    for client in [(); 40].map(|()| sim.connect()) {
        sim.set_room(client, 0);
        sim.consume(client, "orders", None);
    }
    let (publisher, mut headers) = (sim.connect(), TableBuf::default());
    headers.push("trace", Value::String(&[b't'; 7000]));
    let properties = Properties { headers: Some(headers.view()), ..Properties::default() };
    (0..40).for_each(|id| sim.send_bytes(publisher, &publish_frames(to("", "orders"), properties, &body(id, 8))));
    sim.settle();
    assert!(sim.engine.charged(Use::Output) < (96 + 16) << 10, "{}", sim.engine.charged(Use::Output));
}

#[test]
fn topology_past_its_share_is_refused_and_a_client_can_still_make_room() {
    let mut sim = with_shares(MemoryShares { topology: 128 << 10, ..config().memory });
    let refused = (0..100).find(|number| sim.try_queue(&format!("q{number}"), &[]) == [ChannelClosed(406)]);
    assert!(refused > Some(20) && take_log().contains("no memory for another queue"), "{refused:?}");
    assert_eq!(sim.try_queue("q0", &[]), [Other("queue.declare_ok")]);
    assert_eq!(sim.call(QueueDelete { queue: "q0", ..Default::default() }), [Other("queue.delete_ok")]);
    assert_eq!(sim.try_queue("r0", &[]), [Other("queue.declare_ok")]);

    let answers = Vec::from_iter((0..4).map(|_| {
        let client = sim.dial(LOOPBACK);
        sim.send_bytes(client, &handshake(0));
        sim.events(client).pop().unwrap()
    }));
    assert_eq!((&answers[0], &answers[3]), (&Other("channel.open_ok"), &ConnectionClosed(530)));
}

#[test]
fn what_a_policy_switches_on_is_charged_before_it_is_used() {
    let all = [
        json!({"message-deduplication": true}),
        json!({"message-deduplication": true, "cache-ttl": 60_000}),
        json!({"delayed-retry-type": "all", "delayed-retry-min": 1000}),
    ];
    for settings in all {
        let mut sim = with_shares(MemoryShares { topology: 256 << 10, ..config().memory });
        for name in (0..30).map(|number| format!("n{number}")) {
            sim.declare(&name, true, &[]);
            sim.add_exchange(&name, "fanout", &[]);
            sim.bind(&name, &name, "");
        }
        let plain = sim.engine.charged(Use::Topology);
        assert!(!sim.try_policy("^n", settings.clone()), "{settings}");
        let policies = vec![InVhost { vhost: "/".into(), item: only_policy("^n", settings.clone()) }];
        assert!(import::import(&mut sim.engine.broker, &Definitions { policies, ..Definitions::default() }).is_err());

        assert!(sim.try_policy("^n1$", settings));
        let switched_on = sim.engine.charged(Use::Topology);
        sim.mail("n1", [letter(1).named(1)]);
        assert_eq!(sim.engine.charged(Use::Topology), switched_on);
        sim.lose_power_and_restart();
        assert_eq!(sim.engine.charged(Use::Topology), switched_on);
        policies::delete_policy(&mut sim.engine.broker, "/", PolicyKind::User, "only").unwrap();
        sim.settle();
        assert_eq!(sim.engine.charged(Use::Topology), plain);
    }
}

#[test]
fn moves_of_large_messages_take_turns() {
    let mut sim = Sim::new().with_queue("to", &[]);
    let queues = Vec::from_iter((0..10).map(|number| format!("from.{number}")));
    for queue in &queues {
        sim.declare(queue, true, &[]);
        sim.fill(queue, 0..1, 200_000);
    }
    let begin = |name: &String| {
        let queue = queue_key(&sim, name);
        let (selections, action) = sending(&sim, queue, Some("to"));
        let request = ScanRequest { queue, selection: selections[0].clone(), action };
        jobs::begin_scan(&mut sim.engine.broker, &Caller::OWNER, request).unwrap()
    };
    let scans = Vec::from_iter(queues.iter().map(begin));
    sim.settle();
    assert_eq!(sim.report("to").ready, 1);
    scans.into_iter().for_each(|scan| assert_eq!(finish_scan(&mut sim, scan).unwrap().done, 1));
    assert_eq!(sim.report("to").ready, 10);
}
