//! Disk space, files and extents stay in proportion to what is held.

use crate::support::*;
use leveret_codec::Properties;
use leveret_store::disk::MemoryDisk;
use leveret_store::*;

fn fill(rig: &mut Rig, queue: QueueId, count: u64) {
    for first in (0..count).step_by(50) {
        rig.commit(enqueue(queue, first..first + 50));
        rig.maintain(Pace::Busy).unwrap();
    }
}

#[test]
fn disk_space_comes_back_as_messages_are_consumed() {
    let mut rig = Rig::new();
    fill(&mut rig, ORDERS, 2000);
    let full = rig.bytes_in("segment");
    for consumed in (100..=2000).step_by(100) {
        rig.commit([ack(ORDERS, consumed - 100..consumed)]);
        rig.maintain(Pace::Busy).unwrap();
        assert!(rig.bytes_in("segment") <= full * (2000 - consumed) / 2000 + TINY.checkpoint_bytes);
    }
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!((rig.files("segment").len(), rig.files("journal").len()), (0, 1));
}

#[test]
fn scratch_files_go_as_their_messages_do() {
    let mut rig = Rig::new();
    rig.scratch(enqueue(REPLIES, 0..100));
    rig.maintain(Pace::Busy).unwrap();
    assert_eq!((rig.files("scratch").len(), rig.numbers(REPLIES)), (1, Vec::from_iter(0..100)));
    rig.scratch([ack(REPLIES, 0..100)]);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!(rig.bytes_in("scratch"), 0);
}

#[test]
fn slow_queue_pins_nobody_elses_disk() {
    let mut rig = Rig::new();
    for round in 0..100 {
        rig.commit(enqueue(ORDERS, round * 15..(round + 1) * 15).chain(enqueue(AUDIT, round..round + 1)));
        rig.checkpoint(Pace::Busy).unwrap();
    }
    rig.commit([ack(ORDERS, 0..1500)]);
    rig.maintain(Pace::Idle).unwrap();
    assert!(rig.bytes_in("segment") < 100 * 2 * BODY_BYTES as u64);
    assert_eq!(rig.numbers(AUDIT), Vec::from_iter(0..100));
}

#[test]
fn idle_store_finishes_a_compaction_too_large_for_one_pass_even_across_a_restart() {
    let mut rig = Rig::new();
    fill(&mut rig, ORDERS, 5000);
    let full = rig.bytes_in("segment");
    rig.commit((0..500).map(|n| ack(ORDERS, n * 10 + 1..n * 10 + 10)));
    rig.checkpoint(Pace::Busy).unwrap();
    assert!(rig.bytes_in("segment") > full / 2, "one pass is bounded");
    for mut rig in [rig.after_power_cut(), rig] {
        rig.maintain(Pace::Idle).unwrap();
        assert!(rig.bytes_in("segment") < full / 8);
        assert_eq!(rig.numbers(ORDERS), Vec::from_iter((0..5000).step_by(10)));
    }
}

#[test]
fn extent_larger_than_a_pass_is_still_rewritten() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..2000));
    rig.checkpoint(Pace::Busy).unwrap();
    let full = rig.bytes_in("segment");
    rig.commit([ack(ORDERS, 0..1600)]);
    rig.maintain(Pace::Idle).unwrap();
    assert!(rig.bytes_in("segment") < full / 4);
}

#[test]
fn prompt_consumer_reuses_the_journal_and_writes_no_segment() {
    let mut rig = Rig::new();
    for n in 0..500 {
        rig.commit(enqueue(ORDERS, n..n + 1).chain([ack(ORDERS, n..n + 1)]));
        rig.maintain(Pace::Busy).unwrap();
        assert!(rig.files("journal").len() <= 5 && rig.files("segment").is_empty());
    }
}

#[test]
fn many_small_queues_share_one_file() {
    let mut rig = Rig::new();
    rig.commit((0..2000).flat_map(|id| enqueue(QueueId::new(DefinitionId(id), true), 0..1)));
    rig.checkpoint(Pace::Busy).unwrap();
    assert_eq!(rig.files("segment").len(), 1);
    assert_eq!(rig.after_power_cut().numbers(AUDIT), [0]);
}

#[test]
fn slow_steady_queue_keeps_few_extents_and_files() {
    let mut rig = Rig::new();
    for n in 0..800 {
        rig.commit(enqueue(ORDERS, n..n + 1));
        rig.checkpoint(Pace::Idle).unwrap();
    }
    // An extent takes about 30 bytes of the checkpoint.
    assert!(rig.bytes_in("checkpoint") < 800 / 4 * 30, "{}", rig.bytes_in("checkpoint"));
    assert!(rig.files("segment").len() < 800 / 4, "{}", rig.files("segment").len());
    assert_eq!(rig.numbers(ORDERS), Vec::from_iter(0..800));
}

#[test]
fn indexes_do_not_keep_the_extents_of_a_slow_queue_from_merging() {
    const NOW: u64 = 1 << 51;
    let properties = Properties { message_id: Some(b"m"), correlation_id: Some(b"c"), ..Properties::default() };
    let mut rig = Rig::tuned(&disk::MemoryDisk::with_seed(1), Tuning { own_file_bytes: 1 << 20, ..TINY }).unwrap();
    for n in 0..200 {
        let message = ids::with_properties(&message(n, 0), properties);
        rig.commit([Record::Enqueue { queue: ORDERS, seq: Seq::new(0, NOW + n), due_at: NOW + n, message }]);
        rig.checkpoint(Pace::Idle).unwrap();
    }
    // An extent with both indexes takes about 70 bytes of the checkpoint.
    assert!(rig.bytes_in("checkpoint") < 200 / 8 * 70, "{}", rig.bytes_in("checkpoint"));
}

#[test]
fn backlog_leaves_memory_early_unless_somebody_is_consuming() {
    let mut rig = Rig::tuned(&MemoryDisk::with_seed(1), Tuning { backlog_tail_bytes: 2 << 10, ..TINY }).unwrap();
    rig.commit(enqueue(ORDERS, 0..10).chain([ack(ORDERS, 0..1)]));
    rig.maintain(Pace::Busy).unwrap();
    assert_eq!(rig.files("segment").len(), 0);

    rig.commit([ack(ORDERS, 1..10)]);
    rig.checkpoint(Pace::Busy).unwrap();
    rig.commit(enqueue(ORDERS, 10..19));
    rig.maintain(Pace::Busy).unwrap();
    assert_eq!(rig.files("segment").len(), 1);
}

/// Only the size of the tails makes it spill, and they may take 32 of the usual messages.
fn rig_with_roomy_tails() -> Rig {
    let tail_bytes = 32 * message(0, BODY_BYTES).footprint();
    let tuning = Tuning { tail_bytes, backlog_tail_bytes: u64::MAX, checkpoint_bytes: 1000 * PAGE, ..TINY };
    Rig::tuned(&MemoryDisk::with_seed(1), tuning).unwrap()
}

fn has_spilled(rig: &mut Rig) -> bool {
    rig.maintain(Pace::Busy).unwrap();
    !rig.files("segment").is_empty()
}

#[test]
fn fan_out_whose_consumers_keep_up_is_never_spilled() {
    let mut rig = rig_with_roomy_tails();
    for first in (0..100).step_by(10) {
        rig.commit(fan_out(8, first..first + 10));
        assert!(!has_spilled(&mut rig), "at {first}");
        rig.commit((0..8).map(|index| ack(nth_queue(index), first..first + 10)));
    }
}

#[test]
fn last_holder_of_a_fan_out_pays_for_it_in_full() {
    let deletion = |queue| Record::DeleteQueue { queue, reason: Some(DropReason::Deleted) };
    for departure in [ack(nth_queue(0), 0..20), ack(nth_queue(1), 0..20), deletion(nth_queue(0))] {
        let mut rig = rig_with_roomy_tails();
        rig.commit(fan_out(2, 0..20).chain([departure]).chain(enqueue(nth_queue(2), 0..11)));
        assert!(!has_spilled(&mut rig));
        rig.commit(enqueue(nth_queue(2), 11..12));
        assert!(has_spilled(&mut rig));
    }
}

#[test]
fn fan_out_is_stored_once_and_outlives_the_queue_that_has_its_bytes() {
    let mut rig = Rig::new();
    rig.commit(fan_out(50, 0..40).chain([ack(nth_queue(1), 0..5)]));
    rig.checkpoint(Pace::Idle).unwrap();
    let copies_bytes = 50 * 40 * BODY_BYTES as u64;
    assert!(rig.bytes_in("segment") < copies_bytes / 8);
    rig.commit([ack(nth_queue(0), 0..40)]);
    rig.checkpoint(Pace::Idle).unwrap();

    let mut restarted = rig.after_power_cut();
    assert_eq!(restarted.numbers(nth_queue(1)), Vec::from_iter(5..40));
    assert_eq!(restarted.numbers(nth_queue(49)), Vec::from_iter(0..40));
    assert_eq!(restarted.store.promised_bytes(), rig.store.promised_bytes());
    assert!(rig.store.promised_bytes() > copies_bytes && restarted.store.queue(nth_queue(49)).may_share);
    assert!((50 * 100..50 * 500).contains(&restarted.store.index_bytes()));
    restarted.commit((2..50).map(|index| ack(nth_queue(index), 0..40)));
    restarted.maintain(Pace::Idle).unwrap();
    assert_eq!(restarted.store.promised_bytes(), 0);
    restarted.commit([ack(nth_queue(1), 5..40)]);
    restarted.maintain(Pace::Idle).unwrap();
    assert_eq!((restarted.bytes_in("segment"), restarted.store.index_bytes()), (0, 0));
}

#[test]
fn slow_fan_out_stays_shared_when_its_extents_are_merged() {
    let mut rig = Rig::tuned(&MemoryDisk::with_seed(1), Tuning::default()).unwrap();
    for number in 0..64 {
        rig.commit(fan_out(50, number..number + 1));
        rig.checkpoint(Pace::Idle).unwrap();
    }
    assert!(rig.bytes_in("segment") < 50 * 64 * BODY_BYTES as u64 / 4);
    assert_eq!(rig.numbers(nth_queue(49)), Vec::from_iter(0..64));
}

#[test]
fn small_messages_do_not_keep_the_space_of_large_ones_that_have_gone() {
    let (mut rig, queue) = (rig_with_roomy_tails(), nth_queue(0));
    let size = |number: u64| if number.is_multiple_of(20) { 10_000 } else { 8 };
    let put = |at| Record::Enqueue { queue, seq: Seq::new(0, at), due_at: 0, message: message(at, size(at)) };
    rig.commit((0..100).map(put));
    rig.checkpoint(Pace::Idle).unwrap();
    let before = rig.bytes_in("segment");
    let remove = |&at| Record::Remove { queue, first: Seq::new(0, at), span: 1, body_bytes: 10_000, exit: Exit::Moved };
    for numbers in [&[0, 20, 40][..], &[60, 80]] {
        rig.commit(numbers.iter().map(remove));
        rig.checkpoint(Pace::Idle).unwrap();
    }
    assert!(rig.bytes_in("segment") < before / 4, "{} of {before}", rig.bytes_in("segment"));
    assert_eq!(rig.after_power_cut().read(queue, from(0)).unwrap().len(), 95);
}

#[test]
fn file_that_is_only_partly_dead_is_reclaimed_on_request_if_its_copy_fits() {
    let mut rig = rig_with_roomy_tails();
    rig.commit((0..16).flat_map(|queue| enqueue(nth_queue(queue), 0..4)));
    rig.checkpoint(Pace::Idle).unwrap();
    assert!(rig.store.reclaim(u64::MAX).unwrap().is_none());
    rig.commit((0..16).map(|queue| ack(nth_queue(queue), 0..1)));
    rig.checkpoint(Pace::Idle).unwrap();
    let before = rig.bytes_in("segment");
    assert!(rig.store.reclaim(before / 2).unwrap().is_none());
    assert!(rig.store.reclaim(before).unwrap().is_some());
    assert!(rig.bytes_in("segment") < before * 4 / 5);
    assert!(rig.store.reclaim(u64::MAX).unwrap().is_none());
    assert_eq!(rig.after_power_cut().numbers(nth_queue(15)), [1, 2, 3]);
}

#[test]
fn merging_keeps_up_with_a_fan_out_whose_copies_would_be_far_more_than_a_pass_may_rewrite() {
    let tuning = Tuning { tail_bytes: 64 << 10, ..Tuning::default() };
    let mut rig = Rig::tuned(&MemoryDisk::with_seed(1), tuning).unwrap();
    let mut checkpoint_bytes = Vec::new();
    for number in 0..80 {
        let (seq, message) = (Seq::new(0, number), message(number, 700));
        let copies = (1..500).map(|index| Record::EnqueueCopy { queue: nth_queue(index), seq, due_at: 0 });
        rig.commit([Record::Enqueue { queue: nth_queue(0), seq, due_at: 0, message }].into_iter().chain(copies));
        rig.checkpoint(Pace::Idle).unwrap();
        checkpoint_bytes.push(rig.bytes_in("checkpoint"));
    }
    assert!(checkpoint_bytes.iter().all(|&bytes| bytes < 10 * checkpoint_bytes[0]), "{checkpoint_bytes:?}");
    assert_eq!(rig.read(nth_queue(499), from(0)).unwrap().len(), 80);
}
