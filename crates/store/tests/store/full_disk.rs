//! A full disk pauses the store, and never stands in the way of making room.

use crate::support::*;
use leveret_store::disk::Fault;
use leveret_store::*;
use std::io::ErrorKind;

fn leave_room(rig: &Rig, bytes: u64) {
    rig.disk.set_capacity(rig.disk.used_bytes() + bytes);
}

#[test]
fn commit_succeeds_once_there_is_room() {
    let mut rig = Rig::new();
    leave_room(&rig, 1000);
    let mut batches = vec![rig.batch(enqueue(ORDERS, 0..10))];
    assert!(rig.journal.commit(&batches).unwrap_err().is_disk_full());
    assert_eq!(rig.store.free_bytes().unwrap(), 0);
    assert_eq!(rig.after_power_cut().numbers(ORDERS), []);

    rig.disk.set_capacity(u64::MAX);
    batches.push(rig.batch(enqueue(ORDERS, 10..12)));
    rig.journal.commit(&batches).unwrap();
    assert_eq!(rig.after_power_cut().numbers(ORDERS), Vec::from_iter(0..12));
}

#[test]
fn checkpoint_fails_cleanly_however_little_room_is_missing() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..30).chain(enqueue(AUDIT, 0..2)));
    let mut room = 0;
    while let Err(error) = (leave_room(&rig, room), rig.checkpoint(Pace::Busy)).1 {
        assert!(error.is_disk_full());
        assert_eq!(rig.numbers(ORDERS), Vec::from_iter(0..30));
        assert_eq!(rig.after_power_cut().numbers(AUDIT), [0, 1]);
        room += 50;
    }
    assert!(room > 30 * BODY_BYTES as u64);
    assert_eq!(rig.after_power_cut().numbers(ORDERS), Vec::from_iter(0..30));
}

#[test]
fn full_disk_still_starts() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..10));
    rig.checkpoint(Pace::Busy).unwrap();
    rig.commit(enqueue(ORDERS, 10..100));
    rig.disk.set_capacity(0);
    assert_eq!(Rig::open(&rig.disk).unwrap().numbers(ORDERS), Vec::from_iter(0..100));
}

#[test]
fn making_room_keeps_the_file_that_a_failed_commit_leads_to() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..1));
    rig.commit(enqueue(ORDERS, 1..2));
    // Room for the next file and for all of the frame that fills this one, except some padding.
    leave_room(&rig, PAGE + 1000);
    let batches = [rig.batch(enqueue(ORDERS, 2..3))];
    assert!(rig.journal.commit(&batches).unwrap_err().is_disk_full());
    rig.maintain(Pace::Idle).unwrap_err();
    assert_eq!(Rig::open(&rig.disk).unwrap().numbers(ORDERS), [0, 1, 2]);

    rig.disk.set_capacity(u64::MAX);
    rig.checkpoint(Pace::Idle).unwrap();
    assert_eq!(Rig::open(&rig.disk).unwrap().numbers(ORDERS), [0, 1, 2]);
}

#[test]
fn spare_renamed_before_a_failed_rename_is_safe_to_use() {
    let mut rig = Rig::new();
    (0..8).for_each(|n| rig.commit(enqueue(ORDERS, n..n + 1)));
    let release = rig.store.checkpoint(Pace::Busy).unwrap();
    rig.disk.inject(Fault { after_calls: 1, kind: ErrorKind::StorageFull });
    assert!(rig.journal.release(release).unwrap_err().is_disk_full());
    (8..10).for_each(|n| rig.commit(enqueue(ORDERS, n..n + 1)));
    for _ in 0..20 {
        assert_eq!(rig.after_power_cut().numbers(ORDERS), Vec::from_iter(0..10));
    }
}

#[test]
fn dead_files_are_deleted_when_there_is_no_room_to_rewrite_others() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..100).chain(enqueue(AUDIT, 0..100)));
    rig.checkpoint(Pace::Idle).unwrap();
    rig.commit([ack(ORDERS, 0..100), ack(AUDIT, 0..80)]);
    leave_room(&rig, 1000);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!(rig.files("segment").len(), 1);
    assert_eq!(rig.after_power_cut().numbers(AUDIT), Vec::from_iter(80..100));
}

#[test]
fn checkpoint_that_failed_after_its_spill_is_tried_again() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..200));
    rig.checkpoint(Pace::Idle).unwrap();
    rig.commit([ack(ORDERS, 0..200)]);
    leave_room(&rig, 0);
    assert!(rig.maintain(Pace::Busy).unwrap_err().is_disk_full());
    leave_room(&rig, 1000);
    rig.maintain(Pace::Busy).unwrap();
    assert_eq!(rig.bytes_in("segment"), 0);
}

#[test]
fn scratch_queue_that_cannot_spill_does_not_hold_up_a_checkpoint() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..200));
    rig.checkpoint(Pace::Idle).unwrap();
    rig.commit([ack(ORDERS, 0..200)]);
    rig.scratch(enqueue(REPLIES, 0..50));
    leave_room(&rig, 1000);
    rig.maintain(Pace::Busy).unwrap();
    assert_eq!((rig.files("segment").len(), rig.files("scratch").len()), (0, 1));
}

#[test]
fn spare_journal_files_make_room_for_a_checkpoint() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..100).chain([ack(ORDERS, 0..100)]));
    rig.checkpoint(Pace::Busy).unwrap();
    rig.commit(enqueue(ORDERS, 100..110));
    leave_room(&rig, 0);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!((rig.files("journal").len(), rig.files("segment").len()), (1, 1));
}
