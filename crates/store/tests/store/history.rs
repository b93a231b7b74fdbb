//! What keeping, sharing and summing cost, and what they do with a message that cannot be read.

use crate::support::*;
use leveret_store::*;

const SEGMENT: &str = "segment-000000000000";

/// Messages 0 to 999 with ids, in 20 extents.
fn backlog() -> Rig {
    let mut rig = Rig::new();
    for first in (0..1000).step_by(50) {
        rig.commit(enqueue_indexed(first..first + 50));
        rig.checkpoint(Pace::Busy).unwrap();
    }
    rig
}

fn damage(rig: &Rig, name: &str) {
    edit(&rig.disk, name, |bytes| bytes[100] ^= 0x40);
}

fn prefix(rig: &mut Rig, bytes: u64, before: u64) -> Result<Prefix> {
    let page = rig.page(Read::of(ORDERS, Selection::Prefix { bytes, before, below: u64::MAX }));
    page.messages.map(|_| page.prefix)
}

/// The number that each item's message had.
fn kept(rig: &mut Rig) -> Vec<u64> {
    rig.read(VOLUME, from(0)).unwrap().iter().map(|item| item.due_at - 1).collect()
}

#[test]
fn shared_queue_is_neither_copied_nor_freed_until_history_forgets_it() {
    let mut rig = backlog();
    let (files, messages) = (rig.files("segment"), rig.read(ORDERS, from(0)).unwrap());
    rig.commit([Record::ShareAll { queue: ORDERS, to: VOLUME }, Record::DeleteQueue { queue: ORDERS, reason: None }]);
    assert_eq!(rig.store.dead_bytes(), 0);
    rig.checkpoint(Pace::Idle).unwrap();
    let mut rig = rig.after_power_cut();
    assert_eq!((rig.files("segment"), rig.read(VOLUME, from(0)).unwrap()), (files, messages));

    rig.commit([Record::Forget { queue: VOLUME, first: Seq::MIN, span: 1000, body_bytes: u64::MAX }]);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!(rig.files("segment"), [""; 0]);
}

#[test]
fn few_shared_messages_do_not_pin_their_files() {
    let mut rig = backlog();
    let (full, body_bytes) = (rig.bytes_in("segment"), BODY_BYTES as u64);
    let share = |n: u64| Record::Share { queue: ORDERS, first: Seq::new(0, n * 50), span: 1, body_bytes, to: VOLUME };
    rig.commit((0..20).map(share).chain([ack(ORDERS, 0..1000)]));
    rig.maintain(Pace::Idle).unwrap();
    assert!(rig.bytes_in("segment") < full / 10);
    assert_eq!(rig.read(VOLUME, from(0)).unwrap().len(), 20);
}

#[test]
fn trail_takes_a_fraction_of_the_disk_that_bodies_do() {
    let [trail, bodies] = [Detail::Trail, Detail::Whole].map(|detail| {
        let mut rig = backlog();
        rig.commit([keep(0..1000, detail), ack(ORDERS, 0..1000)]);
        rig.maintain(Pace::Idle).unwrap();
        assert_eq!(kept(&mut rig), Vec::from_iter(0..1000));
        assert!(rig.store.queue(VOLUME).bytes.abs_diff(rig.bytes_in("segment")) < 100);
        rig.bytes_in("segment")
    });
    assert!(trail + 1000 * BODY_BYTES as u64 <= bodies, "{trail} and {bodies}");
}

#[test]
fn bad_block_costs_only_the_items_of_its_extent() {
    let mut rig = backlog();
    rig.commit(enqueue_indexed(1000..1010));
    damage(&rig, "segment-000000000001");
    rig.commit([keep(0..1010, Detail::Whole), ack(ORDERS, 0..1010)]);
    for mut rig in [rig.after_power_cut(), rig] {
        assert_eq!(kept(&mut rig), Vec::from_iter((0..50).chain(100..1010)));
        assert_eq!(rig.store.queue(VOLUME).next_number, 1010, "every member numbers its items alike");
    }
}

#[test]
fn prefix_reads_only_the_extent_that_it_cuts_even_after_a_restart() {
    let rig = backlog();
    damage(&rig, SEGMENT);
    for mut rig in [rig.after_power_cut(), rig] {
        let Prefix { end, count, body_bytes, next_at, queue_bytes, .. } = prefix(&mut rig, 0, 777).unwrap();
        assert_eq!((end.number(), count, body_bytes, next_at), (777, 777, 777 * BODY_BYTES as u64, Some(777)));
        assert!((490..510).contains(&prefix(&mut rig, queue_bytes / 2, 0).unwrap().count));
        assert!(matches!(prefix(&mut rig, 0, 10), Err(Error::Damaged { .. })));
    }
}

#[test]
fn prefix_that_would_have_to_read_many_extents_ends_early() {
    let mut rig = backlog();
    rig.commit((0..20).map(|n| ack(ORDERS, n * 50..n * 50 + 1)));
    let Prefix { end, count, next_at, .. } = prefix(&mut rig, 0, 777).unwrap();
    assert_eq!((end.number(), count, next_at), (151, 3 * 49, Some(151)));
}

#[test]
fn pages_go_backwards_from_a_time_through_the_tail_and_every_extent() {
    let mut rig = backlog();
    rig.commit(enqueue_indexed(1000..1010));
    for until in [777, 1005] {
        let (mut end, mut numbers) = (Seq::new(0, 2000), Vec::new());
        while let page @ [.., last] =
            &rig.read(ORDERS, Selection::Before { end, until: Some(until), bytes: 2000 }).unwrap()[..]
        {
            assert!(page.len() <= 8);
            numbers.extend(page.iter().map(|stored| stored.seq.number()));
            end = last.seq;
        }
        assert_eq!(numbers, Vec::from_iter((0..until).rev()));
    }
}
