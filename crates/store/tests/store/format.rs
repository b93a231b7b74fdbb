//! Format version 1, byte for byte. If a test here fails, existing data folders can no longer be read.

use crate::support::*;
use leveret_store::disk::{Disk, MemoryDisk};
use leveret_store::*;

const JOURNAL: &str = "journal-000000000001";
const SEGMENT: &str = "segment-000000000000";
/// Holds the first number that `fastrand` draws from the seed of the rig, which salts the checksums of the frame.
const JOURNAL_HEADER_HEX: &str = "
    4c4556455245544a010000000040000000000000b1bed1b6cdbd33a8fd765a0d";
const FRAME_HEX: &str = "
    600000000000000000000000000000000100000000000000010000000000000069c5d9ca594067300001000f00020101
    7103ac0205038238091a050000000000000001010100000004000000656b610080017062060582380004050107040500
    070302030000070302030001070302030002020703020300030a030a020608038238040903823801";
const SEGMENT_HEX: &str = "
    4c455645524554530100000007091a050000000000000001010100000004000000656b61008001706287badf0e010721
    bc35abfd0900000000000000000000005a0000004daa70950900000000000000000000005a0000004daa7095879b441d
    19e520be000000005a0000000106089e879b441d19e520be000000005a0000000106089e200000000000000200080000
    0001000000000001002000000800000000100000cb834cf0";
const CHECKPOINT_HEX: &str = "
    4c455645524554430100000001804001802001000102010101710103030000010a02080601020101070101000c2d34a8
    010134010900015c0187b792ea91a3b990be01240701123a300000010000000000000010000000000001070401000001
    07010100a80101da5081db";

fn unhex(hex: &str) -> Vec<u8> {
    let digits: Vec<u8> = hex.chars().filter_map(|digit| digit.to_digit(16)).map(|digit| digit as u8).collect();
    digits.chunks(2).map(|pair| pair[0] << 4 | pair[1]).collect()
}

fn sample() -> Message {
    // The only property is a message id of "p".
    let (exchange, routing_key, annotations, properties, body) = (b"e", b"k", b"a", b"\x00\x80\x01p", b"b");
    Message::new(MessageParts { received_at: 5, exchange, routing_key, annotations, properties, body })
}

fn every_kind() -> Vec<(Record, &'static str)> {
    let (queue, seq) = (ORDERS, Seq::new(2, 7));
    let remove = |exit| Record::Remove { queue, first: Seq::new(2, 0), span: 3, body_bytes: 0, exit };
    vec![
        (Record::Started, "00"),
        (Record::Define { id: DefinitionId(1), body: b"q".to_vec() }, "02 01 0171"),
        (Record::Undefine { id: DefinitionId(300) }, "03 ac02"),
        (
            Record::Enqueue { queue, seq, due_at: 9, message: sample() },
            "05 03 8238 09 1a 0500000000000000 01 01 01000000 04000000 65 6b 61 00800170 62",
        ),
        (Record::EnqueueCopy { queue: AUDIT, seq, due_at: 0 }, "06 05 8238 00"),
        (Record::DeleteQueue { queue: AUDIT, reason: Some(DropReason::Deleted) }, "04 05 0107"),
        (Record::DeleteQueue { queue: AUDIT, reason: None }, "04 05 00"),
        (remove(Exit::Acknowledged), "07 03 02 03 00 00"),
        (remove(Exit::Moved), "07 03 02 03 00 01"),
        (remove(Exit::Dropped(DropReason::Expired)), "07 03 02 03 00 0202"),
        (remove(Exit::ChangedLane), "07 03 02 03 00 03"),
        (Record::Tally { queue, reason: DropReason::Duplicate, count: 2, at: 6 }, "0a 03 0a 02 06"),
        (Record::Requeued { queue, seq, count: 4 }, "08 03 8238 04"),
        (Record::Seen { queue, below: seq }, "09 03 8238"),
        (Record::Stopped, "01"),
    ]
}

fn journal_bytes() -> Vec<u8> {
    let page = |hex| unhex(hex).into_iter().chain(std::iter::repeat(0)).take(PAGE as usize);
    page(JOURNAL_HEADER_HEX).chain(page(FRAME_HEX)).collect()
}

#[test]
fn every_record_keeps_its_bytes() {
    for (record, hex) in every_kind() {
        assert_eq!(postcard::to_stdvec(&record).unwrap(), unhex(hex), "{record:?}");
        assert_eq!(postcard::from_bytes(&unhex(hex)), Ok(record));
    }
}

#[test]
fn every_drop_reason_keeps_its_number() {
    let names = (0..11).map(|number| postcard::from_bytes::<DropReason>(&[number]).unwrap().name());
    let expected = "unroutable rejected expired maxlen delivery_limit queue_expired purged deleted undelivered \
                    cancelled duplicate";
    assert!(names.eq(expected.split(' ')));
}

#[test]
fn every_file_keeps_its_bytes() {
    let mut rig = Rig::new();
    rig.commit(every_kind().into_iter().map(|(record, _)| record));
    rig.checkpoint(Pace::Idle).unwrap();
    assert_eq!(contents(&rig.disk, JOURNAL), journal_bytes());
    assert_eq!(contents(&rig.disk, SEGMENT), unhex(SEGMENT_HEX));
    assert_eq!(contents(&rig.disk, "checkpoint"), unhex(CHECKPOINT_HEX));
}

#[test]
fn version_1_folder_opens() {
    let disk = MemoryDisk::with_seed(1);
    for (name, bytes) in
        [(JOURNAL, journal_bytes()), (SEGMENT, unhex(SEGMENT_HEX)), ("checkpoint", unhex(CHECKPOINT_HEX))]
    {
        disk.create(name).unwrap().write_at(&bytes, 0).unwrap();
    }
    let seq = Seq::new(2, 7);
    let mut rig = Rig::open(&disk).unwrap();
    for selection in [Selection::Each(vec![seq]), due(0, 9), keyed(ids::key(KeyKind::MessageId, "p"), true)] {
        let found = rig.read(ORDERS, selection).unwrap();
        assert_eq!(found, [Stored { seq, due_at: 9, requeues: 4, body_bytes: 1, message: sample() }]);
    }
}
