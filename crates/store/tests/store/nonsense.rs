//! Files whose checksums hold, but whose contents cannot be true, are damage like any other.

use crate::support::*;
use leveret_store::*;

#[test]
fn record_that_contradicts_the_journal_before_it_is_refused() {
    let (queue, seq, reason) = (ORDERS, Seq::new(0, 1), DropReason::Expired);
    let keep_runs = |runs: &[(u64, u64)]| {
        let runs = runs.iter().map(|&(first, count)| LeavingRun { first: Seq::new(0, first), count, deliveries: 0 });
        let (leavers, keepers) = (Leavers::Held { queue, runs: runs.collect() }, vec![(VOLUME, Detail::Whole)]);
        Record::Keep(Keeping { leavers, left_at: 0, note: Vec::new(), keepers }.into())
    };
    let cases = [
        (keep_runs(&[(0, 2), (1, 1)]), "runs of messages overlap"),
        (keep_runs(&[(0, u64::MAX)]), "a number is out of range"),
        (Record::Share { queue, first: seq, span: 1, body_bytes: 0, to: queue }, "a queue is shared with itself"),
        (Record::ShareAll { queue, to: queue }, "a queue is shared with itself"),
        (enqueue(ORDERS, 0..1).next().unwrap(), "a queue's numbers do not rise"),
        (Record::EnqueueCopy { queue, seq, due_at: 0 }, "a copy follows no original"),
        (ack(ORDERS, 0..2), "more is removed than a queue holds"),
        (Record::Define { id: DefinitionId(u64::MAX), body: Vec::new() }, "a number is out of range"),
        (Record::Tally { queue, reason, count: u64::MAX, at: 0 }, "a number is out of range"),
        (
            Record::Passed { queue, passage: Passage { count: u64::MAX, ..Passage::default() } },
            "a number is out of range",
        ),
    ];
    for (record, cause) in cases {
        let mut rig = Rig::new();
        rig.commit(enqueue(ORDERS, 0..1));
        let batch = rig.batch([record]);
        rig.journal.commit(&[batch]).unwrap();
        let error = Rig::open(&rig.disk).err().expect(cause);
        assert_eq!(error.to_string(), format!("memory/journal-000000000001: damaged at offset 8192: {cause}"));
    }
}

#[test]
fn checkpoint_with_any_number_replaced_gives_every_message_or_an_error() {
    let mut rig = Rig::new();
    rig.commit(enqueue_indexed(0..10));
    rig.checkpoint(Pace::Idle).unwrap();
    let (length, huge) = (contents(&rig.disk, "checkpoint").len(), [0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]);
    let largest = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    let mut opened = 0;
    for (at, varint) in (12..length - 4).flat_map(|at| [&[0][..], &[3], &huge, &largest].map(|it| (at, it))) {
        let disk = rig.disk.after_power_cut();
        edit(&disk, "checkpoint", |bytes| {
            bytes.truncate(length - 4);
            let more = bytes[at..].iter().take_while(|&&byte| byte >= 0x80).count();
            bytes.splice(at..bytes.len().min(at + more + 1), varint.iter().copied());
            bytes.extend(crc32fast::hash(bytes).to_le_bytes());
        });
        let Ok(mut forged) = Rig::open(&disk) else { continue };
        opened += 1;
        drop(forged.read(ORDERS, due(0, u64::MAX)));
        drop(forged.read(ORDERS, Selection::Prefix { bytes: u64::MAX, before: 0, below: u64::MAX }));
        drop(forged.read(ORDERS, Selection::Before { end: Seq::new(0, 20), until: Some(5), bytes: 1000 }));
        for lane in forged.store.queue(ORDERS).lanes {
            let each = Selection::Each((0..20).map(|number| Seq::new(lane.lane, number)).collect());
            if let Ok(messages) = forged.read(ORDERS, each) {
                assert_eq!(messages.len() as u64, lane.count, "{varint:?} at {at}");
            }
        }
    }
    assert!(opened > 0);
}
