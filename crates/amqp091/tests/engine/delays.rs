//! Delayed messages, and how they are cancelled.

use crate::support::Event::{Ack, ChannelClosed, Other, Return};
use crate::support::*;
use leveret_amqp091::wire::method::*;
use leveret_broker::jobs::{self, Action, ScanRequest, Scanned};
use leveret_broker::manage::access::Caller;
use leveret_broker::manage::topology;
use leveret_broker::{BrokerConfig, JobKey, inspect, manage};
use leveret_codec::Value;
use leveret_store::{DropReason, Key, KeyKind, Selection};
use std::task::Poll;

const DAY_MS: i64 = 86_400_000;

/// The exchange `later` leads to the queue `orders`.
fn shop_with(config: BrokerConfig, queue_arguments: &[Argument]) -> Sim {
    let mut sim = Sim::with(config, 1).with_queue("orders", queue_arguments);
    sim.add_delayed_exchange("later", &[]);
    sim.bind("orders", "later", "");
    sim
}

fn shop() -> Sim {
    shop_with(config(), &[])
}

fn pending(sim: &Sim) -> u64 {
    sim.exchange_report("later").delayed.unwrap()
}

fn begin(sim: &mut Sim, selection: Selection, action: Action) -> JobKey {
    let queue = inspect::schedule_of(&sim.engine.broker, &sim.engine.owner("/"), "later").unwrap().unwrap();
    jobs::begin_scan(&mut sim.engine.broker, &Caller::OWNER, ScanRequest { queue, selection, action }).unwrap()
}

fn finish(sim: &mut Sim, scan: JobKey) -> Scanned {
    sim.settle();
    let Poll::Ready(scanned) = jobs::poll_scan(&mut sim.engine.broker, scan) else { panic!("the scan never ends") };
    scanned.unwrap()
}

fn by_name(message_id: &str) -> Selection {
    let key = Key { kind: KeyKind::MessageId, bytes: message_id.as_bytes().into() };
    Selection::Keyed { key, from: 0, bytes: 1 << 20, is_routine: false }
}

#[test]
fn delayed_type_must_name_another_type() {
    let mut sim = Sim::new();
    let wrong = [Value::text("x-delayed-message"), Value::text("Direct"), Value::I64(1), Value::Void];
    for arguments in wrong.map(|kind| vec![("x-delayed-type", kind)]).into_iter().chain([vec![]]) {
        assert_eq!(sim.try_exchange("later", "x-delayed-message", &arguments), [ChannelClosed(406)]);
    }
    for kind in ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-message-deduplication"] {
        sim.add_exchange(kind, "x-delayed-message", &[("x-delayed-type", Value::text(kind))]);
    }
    let changed = sim.try_exchange("direct", "x-delayed-message", &[("x-delayed-type", Value::text("topic"))]);
    assert_eq!(changed, [ChannelClosed(406)]);
}

#[test]
fn delay_of_any_numeric_type_is_never_early() {
    use Value::*;
    let delays = [I8(100), U8(100), I16(100), U16(100), I32(100), U32(100), I64(100), F32(100.0), F64(99.5)];
    let delays = delays.into_iter().chain(["100", " 100 ", "99.5", "1e2"].map(Value::text));
    let mut sim = shop();
    sim.mail("later", delays.map(|delay| letter(0).header("x-delay", delay)));
    sim.advance(99 * MILLISECOND);
    assert_eq!((pending(&sim), sim.report("orders").ready), (13, 0));
    sim.advance(MILLISECOND);
    assert_eq!((pending(&sim), sim.report("orders").ready), (0, 13));
}

#[test]
fn delay_may_last_for_years() {
    let mut sim = shop();
    sim.mail("later", [letter(0).delayed(3650 * DAY_MS), letter(1).delayed(i64::MAX)]);
    sim.advance(3650 * 86_400 * SECOND - MILLISECOND);
    assert_eq!(pending(&sim), 2);
    sim.advance(MILLISECOND);
    assert_eq!(sim.drain_ids("orders"), [0]);
}

#[test]
fn absent_void_zero_or_negative_delay_routes_at_once() {
    let mut sim = shop();
    let delays = [Value::Void, Value::I64(0), Value::I32(-5), Value::text("-1")];
    sim.mail("later", delays.map(|delay| letter(0).header("x-delay", delay)).into_iter().chain([letter(0)]));
    assert_eq!(sim.report("orders").ready, 5);
}

#[test]
fn any_other_delay_or_cancel_closes_the_channel_and_routes_nothing() {
    let mut sim = shop();
    sim.link("amq.fanout", "later");
    sim.bind("orders", "amq.fanout", "");
    let delays = ["soon", "", "NaN", "inf", "5s"].map(Value::text).into_iter();
    let delays = delays.chain([Value::Bool(true), Value::F64(f64::NAN), Value::Table(Default::default())]);
    let cancels = [cancel(""), letter(0).header("x-delay-cancel", Value::I64(7))];
    for letter in delays.map(|delay| letter(0).header("x-delay", delay)).chain(cancels) {
        for exchange in ["later", "amq.fanout"] {
            assert_eq!(sim.burst(exchange, [letter.clone()]), [ChannelClosed(406)]);
        }
    }
    assert_eq!((pending(&sim), sim.report("orders").ready), (0, 0));
}

#[test]
fn header_is_negated_so_that_a_second_pass_is_not_delayed() {
    let mut sim = shop();
    sim.add_delayed_exchange("first", &[]);
    sim.link("first", "later");
    sim.mail("first", [letter(0).delayed(100)]);
    sim.advance(100 * MILLISECOND);
    assert_eq!(Vec::from_iter(sim.drain("orders").iter().map(|it| it.delay)), [Some(-100)]);
}

#[test]
fn messages_leave_by_due_time_then_arrival_and_overdue_ones_right_after_a_restart() {
    let mut sim = shop();
    let delay_ms = |id: u64| 1000 + (id * 7919 % 50) as i64 * 20;
    sim.mail("later", (0..600).map(|id| letter(id).sized(100).delayed(delay_ms(id))));
    let mut expected = Vec::from_iter(0..600);
    expected.sort_by_key(|&id| delay_ms(id));
    sim.advance(1190 * MILLISECOND);
    assert_eq!(pending(&sim), 480);
    let mut sim = sim.successor(sim.disk.after_power_cut(), 400 * MILLISECOND);
    sim.settle();
    assert_eq!(pending(&sim), 240);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), expected);
}

#[test]
fn bindings_and_then_the_alternate_are_consulted_when_it_is_due() {
    let mut sim = shop().with_queue("rest", &[]);
    sim.bind("rest", "amq.fanout", "");
    sim.mail("later", [letter(0).delayed(100), letter(1).keyed("new").delayed(100)]);
    sim.call(QueueUnbind { queue: "orders", exchange: "later", ..Default::default() });
    sim.bind("orders", "later", "new");
    assert!(sim.try_policy("later", serde_json::json!({"alternate-exchange": "amq.fanout"})));
    sim.advance(SECOND);
    assert_eq!((sim.drain_ids("rest"), sim.drain_ids("orders")), (vec![0], vec![1]));
}

#[test]
fn message_that_no_queue_takes_when_it_is_due_is_kept_in_lost_and_found() {
    let mut sim = shop_with(config(), &[integer("x-max-length", 0), ("x-overflow", Value::text("reject-publish"))]);
    sim.mail("later", [letter(0).delayed(100), letter(1).keyed("nowhere").delayed(100)]);
    sim.advance(SECOND);
    let overview = sim.engine.overview();
    assert_eq!((overview.totals.delayed, overview.totals.lost), (0, 2));
    assert_eq!(overview.books.dropped, [(DropReason::Unroutable, 1), (DropReason::MaxLength, 1)].into());
}

#[test]
fn mandatory_returns_only_what_could_reach_no_queue_and_does_not_schedule_that() {
    let mut sim = shop();
    let letters = [letter(0), letter(1).keyed("nowhere")].map(|it| it.delayed(100).mandatory());
    assert_eq!(sim.burst("later", letters), [Return(1)]);
    sim.bind("orders", "later", "nowhere");
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [0]);

    sim.add_delayed_exchange("unbound", &[("alternate-exchange", Value::text("later"))]);
    sim.mail("unbound", [letter(2).delayed(100).mandatory()]);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [2]);
}

#[test]
fn dead_letters_and_messages_from_other_exchanges_are_delayed_too() {
    let route = [("x-dead-letter-exchange", Value::text("later")), ("x-dead-letter-routing-key", Value::text(""))];
    let mut sim = shop().with_queue("work", &[&route[..], &[integer("x-message-ttl", 50)]].concat());
    sim.link("amq.fanout", "later");
    sim.bind("work", "amq.fanout", "");
    sim.mail("amq.fanout", [letter(0).delayed(100)]);
    for (ms, ready) in [(99, 0), (1, 1), (49, 1), (1, 2)] {
        sim.advance(ms * MILLISECOND);
        assert_eq!(sim.report("orders").ready, ready);
    }
}

#[test]
fn dead_letter_with_a_senseless_delay_goes_to_lost_and_found_even_if_another_queue_takes_it() {
    let mut sim = shop().with_queue("audit", &[]);
    sim.declare("work", true, &[("x-dead-letter-exchange", Value::text("amq.fanout")), integer("x-message-ttl", 0)]);
    sim.link("amq.fanout", "later");
    for lost in [1, 2] {
        sim.put("work", [letter(lost).header("x-delay", Value::text("soon"))]);
        assert_eq!((sim.engine.overview().totals.lost, pending(&sim)), (lost, 0));
        sim.bind("audit", "amq.fanout", "");
    }
    assert_eq!(sim.drain_ids("audit"), [2]);
}

#[test]
fn priority_and_ttl_apply_from_when_it_enters_the_queue() {
    let mut sim = shop_with(config(), &[integer("x-max-priority", 5)]);
    let letters = [letter(0), letter(1).expiring(500), letter(2).priority(5), letter(3).expiring(501)];
    sim.mail("later", letters.map(|it| it.delayed(1000)));
    sim.advance(1500 * MILLISECOND);
    assert_eq!(sim.drain_ids("orders"), [2, 0, 3]);
}

#[test]
fn cancel_removes_this_exchanges_messages_with_that_id_and_is_not_routed() {
    let mut sim = shop();
    sim.add_delayed_exchange("other", &[]);
    sim.bind("orders", "other", "");
    sim.mail("other", [letter(900).named(1).delayed(2000)]);
    sim.mail("later", (0..600).map(|id| letter(id).named(id % 3).sized(100).delayed(1000)));
    sim.mail("later", [cancel(1).mandatory(), cancel("unknown")]);
    assert_eq!(sim.burst("later", [cancel(1).mandatory()]), [Return(0)]);
    sim.lose_power_and_restart();
    sim.advance(2 * SECOND);
    assert_eq!(sim.drain_ids("orders"), Vec::from_iter((0..600).filter(|id| id % 3 != 1).chain([900])));
    assert_eq!(sim.engine.overview().books.dropped, [(DropReason::Cancelled, 200)].into());
}

#[test]
fn cancel_takes_only_what_was_published_before_it_in_a_burst_or_a_transaction() {
    let publish = |id| letter(id).named("a").delayed(100);
    let cancel = || cancel("a").mandatory();
    let letters = [cancel(), publish(1), cancel(), publish(2), publish(3), cancel(), cancel(), publish(4)];
    let mut sim = shop();
    assert_eq!(sim.burst("later", letters.clone()), [Return(0), Return(0)]);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [4]);

    let client = sim.connect_transactional();
    letters.into_iter().for_each(|letter| sim.post(client, "later", letter));
    sim.send(client, TxCommit {});
    sim.post(client, "later", cancel());
    sim.send(client, TxRollback {});
    assert_eq!(sim.events(client), [Return(0), Return(0), Other("tx.commit_ok"), Other("tx.rollback_ok")]);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [4]);
}

#[test]
fn committed_delays_take_none_of_the_engines_memory() {
    let [few, many] = [1, 20].map(|commits| {
        let mut sim = shop();
        let client = sim.connect_transactional();
        for commit in 0..commits {
            (0..100)
                .for_each(|id| sim.post(client, "later", letter(id).named(format!("{commit}.{id}")).delayed(DAY_MS)));
            sim.send(client, TxCommit {});
            assert_eq!(sim.events(client), [Other("tx.commit_ok")]);
        }
        let engine = sim.into_engine();
        -allocation_counter::measure(|| drop(engine)).bytes_current
    });
    assert!(many < few + 10_000, "{few} bytes grew to {many}");
}

#[test]
fn cancel_that_races_the_due_time_wins_or_is_returned() {
    let mut outcomes = std::collections::BTreeSet::new();
    // The look-up that a deduplicating queue needs keeps a due message in its exchange for longer.
    for arguments in [&[][..], &[DEDUPLICATING]] {
        for (cancel_at, due_at) in (0..9).flat_map(|cancel_at| (0..9).map(move |due_at| (cancel_at, due_at))) {
            let mut sim = shop_with(config(), arguments);
            sim.mail("later", [letter(1).named("a").delayed(1000)]);
            let client = sim.connect_confirming();
            for step in 0..9 {
                if step == due_at {
                    sim.tick(SECOND);
                }
                if step == cancel_at {
                    sim.post(client, "later", cancel("a").mandatory());
                }
                [Sim::turn, Sim::commit, Sim::apply][step % 3](&mut sim);
            }
            let was_late = sim.events(client) == [Return(0), Ack(1)];
            assert_eq!((sim.report("orders").ready, pending(&sim)), (was_late.into(), 0), "{cancel_at}, {due_at}");
            outcomes.insert(was_late);
        }
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn operator_lists_cancels_and_releases_by_id() {
    let mut sim = shop();
    sim.mail(
        "later",
        [(0, "a", 300), (1, "b", 200), (2, "c", 100)].map(|(id, it, ms)| letter(id).named(it).delayed(ms)),
    );
    let look = begin(&mut sim, ScanRequest::by_time(1 << 20), Action::Look { with_bodies: true });
    let listed = finish(&mut sim, look).held;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| id_of(it.stored.message.parts().body))), [2, 1, 0]);
    for (name, action, count) in [("a", Action::Release, 1), ("b", Action::Cancel, 1), ("a", Action::Cancel, 0)] {
        let scan = begin(&mut sim, by_name(name), action);
        assert_eq!(finish(&mut sim, scan).done, count);
    }
    assert_eq!(sim.drain_ids("orders"), [0]);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [2]);
}

#[test]
fn releases_that_race_each_other_and_the_due_time_deliver_once() {
    let mut sim = shop_with(config(), &[DEDUPLICATING]).with_queue("plain", &[]);
    sim.bind("plain", "later", "");
    sim.mail("later", [letter(0).named("a").delayed(1000)]);
    sim.tick(SECOND);
    for scan in [(); 2].map(|()| begin(&mut sim, by_name("a"), Action::Release)) {
        finish(&mut sim, scan);
    }
    assert_eq!((sim.drain_ids("orders"), sim.drain_ids("plain")), (vec![0], vec![0]));
}

#[test]
fn clock_that_jumps_back_delivers_nothing_early_or_twice() {
    let mut sim = shop();
    sim.mail("later", [(0, 1000), (1, 10_000)].map(|(id, ms)| letter(id).delayed(ms)));
    sim.advance(SECOND);
    sim.tick(9 * SECOND);
    // The page with the second message is on its way.
    sim.turn();
    sim.jump(-60);
    sim.mail("later", [letter(2).delayed(1000)]);
    sim.advance(60 * SECOND - MILLISECOND);
    assert_eq!(sim.drain_ids("orders"), [0, 2]);
    sim.advance(MILLISECOND);
    assert_eq!(sim.drain_ids("orders"), [1]);
}

#[test]
fn clock_that_jumps_ahead_is_noticed() {
    let mut sim = shop();
    sim.mail("later", [letter(0).delayed(DAY_MS), letter(1).delayed(DAY_MS + 1000)]);
    sim.jump(86_400);
    sim.advance(SECOND - MILLISECOND);
    assert_eq!(sim.report("orders").ready, 1);
    sim.advance(MILLISECOND);
    assert_eq!(sim.report("orders").ready, 2);
}

#[test]
fn neither_confirm_nor_delivery_runs_ahead_of_the_disk() {
    let mut sim = shop();
    let ((consumer, _), publisher) = (sim.hold("orders", 0), sim.connect_confirming());
    sim.post(publisher, "later", letter(0).delayed(100));
    sim.is_disk_stalled = true;
    assert_eq!(sim.events(publisher), []);
    sim.tick(SECOND);
    sim.round();
    assert_eq!((sim.events(publisher), sim.report("orders").books.entered), (vec![Ack(1)], 1));
    assert_eq!(sim.events(consumer), []);
    sim.is_disk_stalled = false;
    assert_eq!(ids(&sim.deliveries(consumer)), [0]);
}

#[test]
fn full_disk_holds_due_messages_back_until_it_has_room() {
    let mut sim = shop();
    sim.mail("later", [letter(0).delayed(100)]);
    sim.engine.broker.hold_moves(true);
    sim.advance(10 * SECOND);
    assert_eq!(pending(&sim), 1);
    sim.engine.broker.hold_moves(false);
    sim.advance(SECOND);
    assert_eq!(sim.drain_ids("orders"), [0]);
}

#[test]
fn deleting_the_exchange_or_its_vhost_counts_what_was_pending() {
    for is_whole_vhost in [false, true] {
        let mut sim = shop_with(config(), &[DEDUPLICATING, integer("x-cache-size", 5)]);
        sim.mail("later", (0..3).map(|id| letter(id).named(id).delayed(100)));
        sim.tick(SECOND);
        // They are due, and their look-ups are on the way.
        sim.round();
        if is_whole_vhost {
            manage::vhosts::delete_vhost(&mut sim.engine.broker, "/").unwrap();
        } else {
            sim.manage("/", |broker, who| topology::delete_exchange(broker, who, "later", false)).unwrap();
        }
        sim.settle();
        sim.lose_power_and_restart();
        let books = sim.engine.overview().books;
        assert_eq!((books.held(), books.dropped), (0, [(DropReason::Deleted, 3)].into()));
    }
}

#[test]
fn mass_of_due_messages_does_not_stall_another_client() {
    let mut sim = shop_with(BrokerConfig::default(), &[]).with_queue("bystander", &[]);
    sim.mail("later", (0..6000).map(|id| letter(id).sized(100).delayed(1000)));
    assert_eq!(sim.engine.charged(Use::Cache), 0);
    sim.tick(SECOND);
    sim.assert_others_are_served(pending);
    assert_eq!(sim.report("orders").ready, 6000);
}
