//! A torn tail is cut off. Anything else is reported with its file and offset, and never delivered.

use crate::support::*;
use leveret_store::disk::{Disk, MemoryDisk};
use leveret_store::*;

const JOURNAL: &str = "journal-000000000001";
const NEXT_JOURNAL: &str = "journal-000000000002";
const SEGMENT: &str = "segment-000000000000";

/// One message to a frame, and three frames to a file.
fn journal_of(frames: u64) -> MemoryDisk {
    let mut rig = Rig::new();
    (0..frames).for_each(|n| rig.commit(enqueue(ORDERS, n..n + 1)));
    rig.disk
}

/// Has a checkpoint, a segment and a journal file.
fn checkpointed() -> MemoryDisk {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..10));
    rig.checkpoint(Pace::Idle).unwrap();
    rig.disk
}

fn flip(disk: &MemoryDisk, name: &str, offset: u64) {
    edit(disk, name, |bytes| bytes[offset as usize] ^= 0x40);
}

fn refusal(disk: &MemoryDisk) -> Error {
    let names = disk.list().unwrap();
    let error = Rig::open(disk).err().expect("the folder is refused");
    assert_eq!(disk.list().unwrap(), names, "a refused folder is left as it was");
    error
}

#[track_caller]
fn assert_damaged(error: Error, name: &str, offset: u64) {
    assert!(error.to_string().starts_with(&format!("memory/{name}: damaged at offset {offset}: ")), "{error}");
}

#[test]
fn torn_last_frame_is_cut_off_and_written_over() {
    let tears: [fn(&mut Vec<u8>); 3] =
        [|b| b[2 * 4096 + 3] ^= 1, |b| b[2 * 4096 + 99] ^= 1, |b| b.truncate(2 * 4096 + 99)];
    for tear in tears {
        let disk = journal_of(2);
        edit(&disk, JOURNAL, tear);
        let mut rig = Rig::open(&disk).unwrap();
        assert_eq!(rig.numbers(ORDERS), [0]);
        rig.commit(enqueue(ORDERS, 5..6));
        assert_eq!(rig.after_power_cut().numbers(ORDERS), [0, 5]);
    }
}

#[test]
fn bad_frame_with_another_after_it_is_refused() {
    // The third frame's successor is in the next file.
    for (frames, bad, within) in [(2, 1, 3), (2, 1, 99), (4, 3, 3), (4, 3, 99)] {
        let disk = journal_of(frames);
        flip(&disk, JOURNAL, bad * PAGE + within);
        assert_damaged(refusal(&disk), JOURNAL, bad * PAGE);
    }
}

#[test]
fn truncated_journal_file_with_frames_after_it_is_refused() {
    let disk = journal_of(4);
    edit(&disk, JOURNAL, |bytes| bytes.truncate(2 * PAGE as usize));
    assert_damaged(refusal(&disk), JOURNAL, 2 * PAGE);
}

#[test]
fn journal_that_ends_before_the_checkpoint_is_refused() {
    let disk = checkpointed();
    edit(&disk, JOURNAL, |bytes| bytes.truncate(PAGE as usize));
    assert_damaged(refusal(&disk), JOURNAL, PAGE);
}

#[test]
fn any_flipped_byte_in_the_checkpoint_is_refused() {
    let disk = checkpointed();
    for offset in 12..contents(&disk, "checkpoint").len() as u64 {
        flip(&disk, "checkpoint", offset);
        assert_damaged(refusal(&disk), "checkpoint", 0);
        flip(&disk, "checkpoint", offset);
    }
}

#[test]
fn missing_file_is_named() {
    let cases = [(checkpointed(), "checkpoint"), (checkpointed(), SEGMENT), (checkpointed(), JOURNAL)];
    for (disk, name) in cases.into_iter().chain([(journal_of(1), "checkpoint"), (journal_of(4), NEXT_JOURNAL)]) {
        disk.remove(name).unwrap();
        assert!(matches!(refusal(&disk), Error::Missing { path } if path.ends_with(name)), "{name}");
    }
}

#[test]
fn truncated_file_is_refused() {
    for (name, length, offset) in [(SEGMENT, 500, 500), (SEGMENT, 0, 0), ("checkpoint", 20, 0), (JOURNAL, 20, 0)] {
        let disk = checkpointed();
        edit(&disk, name, |bytes| bytes.truncate(length));
        assert_damaged(refusal(&disk), name, offset);
    }
}

#[test]
fn wrong_magic_number_or_newer_version_is_refused() {
    for name in ["checkpoint", SEGMENT, JOURNAL] {
        let disk = checkpointed();
        edit(&disk, name, |bytes| bytes[8] = 4);
        assert!(matches!(refusal(&disk), Error::Newer { path, version: 4 } if path.ends_with(name)), "{name}");
        flip(&disk, name, 0);
        assert_damaged(refusal(&disk), name, 0);
    }
}

#[test]
fn no_flipped_byte_in_a_segment_is_ever_returned() {
    let disk = checkpointed();
    let mut rig = Rig::open(&disk).unwrap();
    let sound = rig.read(ORDERS, from(0)).unwrap();
    for flipped in 12..contents(&disk, SEGMENT).len() as u64 {
        flip(&disk, SEGMENT, flipped);
        let before = rig.read(ORDERS, from(0)).unwrap_or_default();
        assert_eq!(before, sound[..before.len()]);
        let Err(Error::Damaged { path, offset, .. }) = rig.read(ORDERS, from(before.len() as u64)) else {
            panic!("the flip at {flipped} went unreported");
        };
        assert!(path.ends_with(SEGMENT) && (offset..offset + 2 * TINY.block_bytes as u64).contains(&flipped));
        flip(&disk, SEGMENT, flipped);
    }
}

#[test]
fn flipped_byte_in_an_index_is_reported_with_the_offset_of_its_part() {
    const COUNT: u64 = 300;
    let mut rig = Rig::new();
    rig.commit(enqueue_indexed(0..COUNT));
    rig.checkpoint(Pace::Idle).unwrap();
    let (disk, sound) = (rig.disk.clone(), rig.read(ORDERS, from(0)).unwrap());

    let (blocks, fences, filter) = ([256 * 16 + 4, 44 * 16 + 4], 2 * 16 + 4, 19 * 32 + 4);
    let parts = [blocks[0], blocks[1], fences, blocks[0], blocks[1], fences, filter];
    let mut start = rig.bytes_in(SEGMENT) - parts.iter().sum::<u64>();
    for (part, length) in parts.into_iter().enumerate() {
        for flipped in [start, start + length / 2, start + length - 1] {
            flip(&disk, SEGMENT, flipped);
            for is_routine in [false, true] {
                let mut rig = Rig::open(&disk).unwrap();
                assert_eq!(rig.read(ORDERS, from(0)).unwrap(), sound, "a read in order needs no index");
                let mut errors = Vec::new();
                for (n, stored) in (0..).zip(&sound) {
                    let by_key = keyed(ids::key(KeyKind::MessageId, n), is_routine);
                    match rig.read(ORDERS, if part < 3 { due(n + 1, n + 1) } else { by_key }) {
                        Ok(found) => assert_eq!(found, std::slice::from_ref(stored)),
                        Err(error) => errors.push(error),
                    }
                }
                assert_eq!(errors.is_empty(), length == filter && !is_routine, "the flip at {flipped}");
                errors.into_iter().for_each(|error| assert_damaged(error, SEGMENT, start));
            }
            flip(&disk, SEGMENT, flipped);
        }
        start += length;
    }
}

#[test]
fn compaction_rebuilds_a_damaged_index() {
    let mut rig = Rig::new();
    rig.commit(enqueue_indexed(0..100));
    rig.checkpoint(Pace::Idle).unwrap();
    flip(&rig.disk, SEGMENT, rig.bytes_in(SEGMENT) - 1);
    let last = keyed(ids::key(KeyKind::MessageId, 99), true);
    assert!(matches!(rig.read(ORDERS, last.clone()), Err(Error::Damaged { .. })));
    rig.commit([ack(ORDERS, 0..90)]);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!(rig.read(ORDERS, last).unwrap().len(), 1);
}

#[test]
fn asking_for_a_message_that_left_reads_no_block() {
    let mut rig = Rig::open(&checkpointed()).unwrap();
    rig.commit([ack(ORDERS, 0..1)]);
    flip(&rig.disk, SEGMENT, 100);
    let found = rig.read(ORDERS, Selection::Each([0, 5, 9].map(|n| Seq::new(0, n)).into())).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|stored| stored.seq.number())), [5, 9]);
}

#[test]
fn compaction_leaves_damaged_messages_in_place_until_they_are_removed() {
    let mut rig = Rig::open(&checkpointed()).unwrap();
    flip(&rig.disk, SEGMENT, 100);
    rig.commit([ack(ORDERS, 1..10)].into_iter().chain(enqueue(ORDERS, 10..11)));
    rig.maintain(Pace::Idle).unwrap();
    let mut rig = rig.after_power_cut();
    assert_damaged(rig.read(ORDERS, from(0)).unwrap_err(), SEGMENT, 12);

    rig.commit([ack(ORDERS, 0..1)]);
    rig.maintain(Pace::Idle).unwrap();
    assert_eq!((rig.numbers(ORDERS), rig.files(SEGMENT).len()), (vec![10], 0));
}
