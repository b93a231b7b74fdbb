//! Watermarks, epochs, and records that come too late.

use crate::support::*;
use leveret_store::*;

fn seen(number: u64) -> Record {
    Record::Seen { queue: ORDERS, below: Seq::new(0, number) }
}

/// The watermark must be the same whether it comes from the journal or from a checkpoint.
fn restart(rig: &mut Rig) -> u64 {
    let watermark = |rig: &Rig| rig.store.queue(ORDERS).lanes[0].seen_below;
    let from_journal = watermark(&rig.after_power_cut());
    rig.checkpoint(Pace::Idle).unwrap();
    *rig = rig.after_power_cut();
    assert_eq!(watermark(rig), from_journal);
    rig.commit([Record::Started]);
    from_journal
}

fn started_with_ten() -> Rig {
    let mut rig = Rig::new();
    rig.commit([Record::Started].into_iter().chain(enqueue(ORDERS, 0..10)));
    rig
}

#[test]
fn clean_stop_marks_only_what_consumers_saw() {
    let mut rig = started_with_ten();
    rig.commit([seen(4), Record::Stopped]);
    assert_eq!(restart(&mut rig), 4);
    rig.commit([Record::Stopped]);
    assert_eq!(restart(&mut rig), 4);
}

#[test]
fn crash_marks_every_message_as_seen() {
    let mut rig = started_with_ten();
    rig.commit([seen(4)]);
    assert_eq!(restart(&mut rig), 10);
}

#[test]
fn clean_stop_after_a_crash_never_lowers_the_mark() {
    let mut rig = started_with_ten();
    restart(&mut rig);
    rig.commit(enqueue(ORDERS, 10..20).chain([seen(2), Record::Stopped]));
    assert_eq!(restart(&mut rig), 10);
}

#[test]
fn batch_that_is_not_its_epochs_next_is_ignored() {
    let mut rig = Rig::new();
    let ids = [(1, 0), (1, 0), (1, 2), (1, 1), (3, 1), (3, 0), (1, 2), (2, 0), (3, 1)];
    for (n, (epoch, sequence)) in (0..).zip(ids) {
        let records = enqueue(ORDERS, n..n + 1).collect();
        rig.submit(Batch { id: BatchId { epoch, sequence }, records, ..Batch::default() });
    }
    for mut rig in [rig.after_power_cut(), rig] {
        assert_eq!((rig.numbers(ORDERS), rig.store.next_epoch()), (vec![0, 3, 5, 8], 4));
    }
}

#[test]
fn late_records_do_not_bring_a_deleted_queue_back() {
    let mut rig = started_with_ten();
    rig.commit([Record::DeleteQueue { queue: ORDERS, reason: Some(DropReason::Deleted) }]);
    rig.commit([ack(ORDERS, 0..1), Record::Requeued { queue: ORDERS, seq: Seq::new(0, 1), count: 1 }, seen(2)]);
    let store = rig.after_power_cut().store;
    assert_eq!(store.queue(ORDERS), QueueSummary::default());
    assert_eq!(store.closed_books().dropped[&DropReason::Deleted], 10);
}

#[test]
fn requeue_count_of_a_message_that_left_is_not_kept() {
    let mut rig = started_with_ten();
    let late = (0..10).map(|n| Record::Requeued { queue: ORDERS, seq: Seq::new(0, n), count: 1 });
    rig.commit([ack(ORDERS, 0..10)]);
    rig.checkpoint(Pace::Idle).unwrap();
    let before = rig.bytes_in("checkpoint");
    rig.commit(late);
    rig.checkpoint(Pace::Idle).unwrap();
    assert!(rig.bytes_in("checkpoint") < before + 10);
}

#[test]
fn widest_removal_takes_the_rest_of_the_lane() {
    let mut rig = started_with_ten();
    let (first, body_bytes) = (Seq::new(0, 2), 8 * BODY_BYTES as u64);
    rig.commit([Record::Remove { queue: ORDERS, first, span: u64::MAX, body_bytes, exit: Exit::Moved }]);
    assert_eq!(rig.numbers(ORDERS), [0, 1]);
}

#[test]
fn change_of_lane_is_no_new_arrival() {
    let mut rig = started_with_ten();
    let before = rig.store.queue(ORDERS);
    let (first, body_bytes) = (Seq::new(0, 2), BODY_BYTES as u64);
    rig.commit([
        Record::Remove { queue: ORDERS, first, span: 1, body_bytes, exit: Exit::ChangedLane },
        Record::Enqueue { queue: ORDERS, seq: Seq::new(256, 10), due_at: 1, message: message(2, BODY_BYTES) },
    ]);
    let after = rig.after_power_cut().store.queue(ORDERS);
    assert_eq!((after.books, after.last_at), (before.books, 9));
}
