//! Format version 3 byte for byte, and a folder of version 1. If a test here fails, existing data folders can no longer be read.

use crate::support::*;
use leveret_store::disk::{Disk, MemoryDisk};
use leveret_store::*;

const JOURNAL: &str = "journal-000000000001";
const SEGMENT: &str = "segment-000000000000";

/// In hex.
struct Files {
    /// Holds the first number that `fastrand` draws from the seed of the rig, which salts the checksums of the frame.
    journal_header: &'static str,
    frame: &'static str,
    segment: &'static str,
    checkpoint: &'static str,
}

const VERSION_1: Files = Files {
    journal_header: "
        4c4556455245544a010000000040000000000000b1bed1b6cdbd33a8fd765a0d",
    frame: "
        600000000000000000000000000000000100000000000000010000000000000069c5d9ca594067300001000f00020101
        7103ac0205038238091a050000000000000001010100000004000000656b610080017062060582380004050107040500
        070302030000070302030001070302030002020703020300030a030a020608038238040903823801",
    segment: "
        4c455645524554530100000007091a050000000000000001010100000004000000656b61008001706287badf0e010721
        bc35abfd0900000000000000000000005a0000004daa70950900000000000000000000005a0000004daa7095879b441d
        19e520be000000005a0000000106089e879b441d19e520be000000005a0000000106089e200000000000000200080000
        0001000000000001002000000800000000100000cb834cf0",
    checkpoint: "
        4c455645524554430100000001804001802001000102010101710103030000010a02080601020101070101000c2d34a8
        010134010900015c0187b792ea91a3b990be01240701123a300000010000000000000010000000000001070401000001
        07010100a80101da5081db",
};
const VERSION_3: Files = Files {
    journal_header: "
        4c4556455245544a030000000040000000000000b1bed1b6cdbd33a8710094c7",
    frame: "
        a2000000000000000000000000000000010000000000000001000000000000003a0e18ffe59acf550001001400020101
        7103ac0205038238091a050000000000000001010100000004000000656b610080017062060582380004050107040500
        070302030000070302030001070302030002020703020300030a030a02060803823804090382380b0003018238010208
        016e0109000b01081a050000000000000001010100000004000000656b61008001706208016e0109020c03823803010b
        0d030d0e0d8238030101",
    segment: "
        4c455645524554530300000007091a050000000000000001010100000004000000656b61008001706287badf0e010721
        bc35abfd0900000000000000000000005a0000004daa70950900000000000000000000005a0000004daa7095879b441d
        19e520be000000005a0000000106089e879b441d19e520be000000005a0000000106089e200000000000000200080000
        0001000000000001002000000800000000100000cb834cf0000827080000000000000001010f00000004000000656b04
        6c6566747800000005050200016e0080017025218b7f01002eeabe552208000000000000000000000067000000a01b59
        3908000000000000000000000067000000a01b5939879b441d19e520be00000000670000007d26499c879b441d19e520
        be00000000670000007d26499c2000000000000002000800000001000000000001002000000800000000100000cb834c
        f00709000f1a86add6af0198c9cbaf01070ee5087a560900000000000000000000005a0000004daa7095090000000000
        0000000000005a0000004daa7095879b441d19e520be000000005a0000000106089e879b441d19e520be000000005a00
        00000106089e2000000000000002000800000001000000000001002000000800000000100000cb834cf0",
    checkpoint: "
        4c455645524554430300000001804001802001000102010101710403030000010a02080601020101070101000c2d34a8
        010134010900015c0187b792ea91a3b990be01240701123a300000010000000000000010000000000001070409010000
        0002080100010000010100a801d601dd01d10201dd010108000185020187b792ea91a3b990be01240001123a30000001
        00000000000000100000000000000b0100000008000102010100010100d102df02e602da0301e602010900018e030187
        b792ea91a3b990be01240701123a30000001000000000000001000000000000107040d01010000080001020000000000
        000100000107010100da030102010a0301010501000801010502040300001aba47dcb4",
};

impl Files {
    fn bytes(&self) -> [(&'static str, Vec<u8>); 3] {
        let page = |hex| unhex(hex).into_iter().chain(std::iter::repeat(0)).take(PAGE as usize);
        let journal = page(self.journal_header).chain(page(self.frame)).collect();
        [(JOURNAL, journal), (SEGMENT, unhex(self.segment)), ("checkpoint", unhex(self.checkpoint))]
    }

    fn disk(&self, seed: u64) -> MemoryDisk {
        let disk = MemoryDisk::with_seed(seed);
        for (name, bytes) in self.bytes() {
            let file = disk.create(name).unwrap();
            file.write_at(&bytes, 0).and(file.sync()).and(disk.sync_directory()).unwrap();
        }
        disk
    }
}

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
    let keep = |leavers, keepers| Record::Keep(Keeping { leavers, left_at: 8, note: b"n".into(), keepers }.into());
    let held = Leavers::Held { queue, runs: vec![LeavingRun { first: seq, count: 1, deliveries: 2 }] };
    let [bulk, other] = [5, 6].map(|id| QueueId::new(DefinitionId(id), true));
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
        (keep(held, vec![(VOLUME, Detail::Trail)]), "0b 00 03 01 8238 01 02 08 016e 01 0900"),
        (
            keep(Leavers::Unheld { number: 8, message: sample() }, vec![(VOLUME, Detail::WholeIfPersistent)]),
            "0b 01 08 1a 0500000000000000 01 01 01000000 04000000 65 6b 61 00800170 62 08 016e 01 0902",
        ),
        (Record::Share { queue, first: seq, span: 3, body_bytes: 1, to: bulk }, "0c 03 8238 03 01 0b"),
        (Record::ShareAll { queue, to: other }, "0d 03 0d"),
        (Record::Forget { queue: other, first: seq, span: 3, body_bytes: 1 }, "0e 0d 8238 03 01"),
        (Record::Stopped, "01"),
    ]
}

#[test]
fn every_record_keeps_its_bytes() {
    let passed = Record::Passed { queue: ORDERS, passage: Passage { count: 2, next_number: 9, last_at: 6 } };
    for (record, hex) in every_kind().into_iter().chain([(passed, "0f 03 02 09 06")]) {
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
    for (name, bytes) in VERSION_3.bytes() {
        assert!(contents(&rig.disk, name) == bytes, "{name}");
    }
}

#[track_caller]
fn assert_holds_the_sample(disk: &MemoryDisk) {
    let (seq, mut rig) = (Seq::new(2, 7), Rig::open(disk).unwrap());
    for selection in [Selection::Each(vec![seq]), due(0, 9), keyed(ids::key(KeyKind::MessageId, "p"), true)] {
        let found = rig.read(ORDERS, selection).unwrap();
        assert_eq!(found, [Stored { seq, due_at: 9, requeues: 4, body_bytes: 1, message: sample() }]);
    }
    let Prefix { count, body_bytes, last_at, .. } =
        rig.page(Read::of(ORDERS, Selection::Prefix { bytes: 0, before: 6, below: u64::MAX })).prefix;
    assert_eq!((count, body_bytes, last_at), (1, 1, 5));
    assert_eq!(contents(disk, "checkpoint")[8..12], FORMAT_VERSION.to_le_bytes());
}

#[test]
fn version_3_folder_opens() {
    assert_holds_the_sample(&VERSION_3.disk(1));
}

#[test]
fn version_1_folder_is_migrated_wherever_the_power_fails() {
    for seed in 0..20 {
        let disk = VERSION_1.disk(seed);
        disk.cut_power_at_every_call();
        assert_holds_the_sample(&disk);
        disk.take_survivors().iter().for_each(assert_holds_the_sample);
    }
}

#[test]
fn version_1_folder_starts_on_a_full_disk() {
    let disk = VERSION_1.disk(1);
    disk.set_capacity(disk.used_bytes());
    assert_eq!(Rig::open(&disk).unwrap().store.queue(ORDERS).books.held(), 1);
    disk.set_capacity(u64::MAX);
    assert_holds_the_sample(&disk);
}

#[test]
fn section_of_a_later_leveret_is_passed_over() {
    let disk = VERSION_1.disk(1);
    edit(&disk, "checkpoint", |bytes| {
        bytes[8] = 3;
        bytes.truncate(bytes.len() - 4);
        bytes.extend(unhex("01 63 02 abcd"));
        bytes.extend(crc32fast::hash(bytes).to_le_bytes());
    });
    assert_holds_the_sample(&disk);
}
