//! Reads by due time and by key, over extents whose indexes have many blocks.

use crate::support::answer::Answer;
use crate::support::ids::*;
use crate::support::model::{LANES, Model, body_bytes};
use crate::support::*;
use fastrand::Rng;
use leveret_codec::{ArrayBuf, Properties, TableBuf, Value};
use leveret_store::disk::{Disk, MemoryDisk};
use leveret_store::*;

/// A queue with thousands of small messages.
struct Backlog {
    rig: Rig,
    tuning: Tuning,
    model: Model,
    random: Rng,
    /// Few values make equal ones span blocks; many make look-ups miss.
    values: u32,
}

impl Backlog {
    fn commit(&mut self, records: Vec<Record>) {
        self.model.apply(&records);
        self.rig.commit(records);
    }

    fn publish(&mut self) {
        let first = self.model.queues.get(&ORDERS).map_or(0, |queue| queue.next_number);
        let (random, values) = (&mut self.random, self.values);
        let count = if random.u8(..3) == 0 { 900 } else { 12 };
        let records = (first..first + count).map(|number| Record::Enqueue {
            queue: ORDERS,
            seq: Seq::new(if random.bool() { 0 } else { random.choice(LANES).unwrap() }, number),
            due_at: random.u32(..values).into(),
            message: with_random_ids(&message(number, random.usize(..20)), values, random),
        });
        let records = records.collect();
        self.commit(records);
    }

    fn remove_some(&mut self) {
        let (random, values) = (&mut self.random, self.values);
        let (due_by, share) = (u64::from(random.u32(..values)), random.u8(..));
        let is_expiry = random.bool();
        let held = self.model.queues[&ORDERS].messages.values();
        let gone = held.filter(|stored| if is_expiry { stored.due_at <= due_by } else { random.u8(..) < share });
        let exit = Exit::Acknowledged;
        let remove = |stored: &Stored| Record::Remove {
            queue: ORDERS,
            first: stored.seq,
            span: 1,
            body_bytes: body_bytes(stored),
            exit,
        };
        let records = gone.map(remove).collect();
        self.commit(records);
    }

    /// Follows `next` for some pages, so that the search after this one often starts below where it stopped.
    fn search(&mut self) {
        let selection = workload::search(self.values, self.model.queues[&ORDERS].next_number, &mut self.random);
        let mut read = Read { with_bodies: self.random.bool(), ..Read::of(ORDERS, selection) };
        for _ in 0..self.random.u8(1..12) {
            let Some(next) = Answer::of(&self.model, &read).check(self.rig.page(read.clone())) else { return };
            match &mut read.selection {
                Selection::Due { from, until, .. } => (*from, *until) = (next, next.value.max(*until)),
                Selection::Keyed { from, .. } => *from = next.number,
                other => unreachable!("{other:?} has no next"),
            }
        }
    }

    fn step(&mut self) {
        match self.random.u8(..12) {
            ..5 => self.publish(),
            5..7 => self.remove_some(),
            7..10 => self.rig.checkpoint(Pace::Busy).unwrap(),
            10 => self.rig.maintain(Pace::Idle).unwrap(),
            _ => self.rig = Rig::tuned(&self.rig.disk.after_power_cut(), self.tuning).unwrap(),
        }
        (0..8).for_each(|_| self.search());
    }
}

#[test]
fn searches_of_a_large_backlog_page_as_the_model_does() {
    // Room for no filter, for some, and for all.
    let cases = [0, 2 << 10, u64::MAX].into_iter().flat_map(|filters| [2, 40, 3000].map(|values| (filters, values)));
    for (seed, (filter_bytes, values)) in (0..).zip(cases) {
        println!("seed {seed}");
        let tuning = Tuning { filter_bytes, ..TINY };
        let rig = Rig::tuned(&MemoryDisk::with_seed(seed), tuning).unwrap();
        let mut backlog = Backlog { rig, tuning, model: Model::default(), random: Rng::with_seed(seed), values };
        backlog.publish();
        (0..50).for_each(|_| backlog.step());
    }
}

fn hide(rig: &Rig, names: &[String]) {
    names.iter().for_each(|name| rig.disk.rename(name, &format!("hidden-{name}")).unwrap());
}

/// Four files of 100 messages. Once the filters are loaded the files are hidden, and a read names the first it needs.
fn first_file_read_for_an_absent_id(filter_bytes: u64, is_routine: bool) -> Option<String> {
    let mut rig = Rig::tuned(&MemoryDisk::with_seed(1), Tuning { filter_bytes, ..TINY }).unwrap();
    for first in [0, 100, 200, 300] {
        rig.commit(enqueue_indexed(first..first + 100));
        rig.checkpoint(Pace::Busy).unwrap();
        assert_eq!(rig.read(ORDERS, keyed(key(KeyKind::MessageId, first), is_routine)).unwrap().len(), 1);
    }
    hide(&rig, &rig.files("segment"));
    match rig.read(ORDERS, keyed(key(KeyKind::MessageId, "absent"), is_routine)) {
        Ok(found) => found.first().map(|stored| panic!("{stored:?} has no such id")),
        Err(Error::Missing { path }) => Some(path.file_name()?.to_str()?.into()),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn routine_look_ups_keep_as_many_filters_as_the_budget_allows() {
    assert_eq!(first_file_read_for_an_absent_id(u64::MAX, true), None);
    assert_eq!(first_file_read_for_an_absent_id(800, true).unwrap(), "segment-000000000002");
    assert_eq!(first_file_read_for_an_absent_id(0, true).unwrap(), "segment-000000000000");
    assert_eq!(first_file_read_for_an_absent_id(u64::MAX, false).unwrap(), "segment-000000000000");
}

#[test]
fn asking_before_anything_is_due_reads_no_file() {
    let mut rig = Rig::new();
    rig.commit(enqueue_indexed(10..100));
    rig.checkpoint(Pace::Busy).unwrap();
    let mut rig = rig.after_power_cut();
    rig.commit([ack(ORDERS, 10..50)]);
    let next = |rig: &mut Rig, until| {
        let page = rig.page(Read::of(ORDERS, due(0, until)));
        assert_eq!(page.messages.unwrap(), []);
        page.next.unwrap().value
    };
    assert_eq!(next(&mut rig, 20), 51);
    hide(&rig, &rig.files("segment"));
    assert_eq!(next(&mut rig, 50), 51);
}

fn deduplication_key(value: Value) -> Vec<u8> {
    let headers = TableBuf::from_iter([(DEDUPLICATION_HEADER, value)]);
    let properties = Properties { headers: Some(headers.view()), message_id: Some(b"id"), ..Properties::default() };
    let key = Key::for_deduplication(&properties).unwrap();

    let mut rig = Rig::new();
    let message = with_properties(&message(0, 1), properties);
    rig.commit([Record::Enqueue { queue: ORDERS, seq: Seq::new(0, 0), due_at: 0, message }]);
    rig.checkpoint(Pace::Busy).unwrap();
    assert_eq!(rig.read(ORDERS, keyed(key.clone(), true)).unwrap().len(), 1);
    key.bytes.into()
}

/// Segments hold the hashes of these, so they are part of the format.
#[test]
fn deduplication_header_of_any_type_keeps_its_key() {
    let array = ArrayBuf::from_iter([Value::Bool(true)]);
    let table = TableBuf::from_iter([(b"\xff", Value::Bool(true))]);
    let cases: [(Value, &[u8]); 9] = [
        (Value::text("订单"), "订单".as_bytes()),
        (Value::Bytes(b"\xff"), b"\xff"),
        (Value::I64(-42), b"-42"),
        (Value::Bool(true), b"true"),
        (Value::F64(1.5), b"1.5"),
        (Value::Decimal { scale: 2, digits: 150 }, b"150e-2"),
        (Value::Timestamp(7), b"7"),
        (Value::Array(array.view()), b"\0A\0\0\0\x02t\x01"),
        (Value::Table(table.view()), b"\0F\0\0\0\x04\x01\xfft\x01"),
    ];
    for (value, expected) in cases {
        assert_eq!(deduplication_key(value), expected, "{value:?}");
    }
}

#[test]
fn fingerprint_stands_in_for_a_deduplication_header_that_is_absent_empty_or_void() {
    let annotations = TableBuf::from_iter([(FINGERPRINT_ANNOTATION, Value::Bytes(b"print"))]);
    let mut rig = Rig::new();
    for (number, value) in (0..).zip([None, Some(Value::text("")), Some(Value::Void), Some(Value::text("own"))]) {
        let headers = TableBuf::from_iter(value.map(|value| (DEDUPLICATION_HEADER, value)));
        let properties = &Properties { headers: Some(headers.view()), ..Properties::default() }.encode();
        let annotations = annotations.view().as_bytes();
        let message = Message::new(MessageParts { annotations, properties, ..MessageParts::default() });
        rig.commit([Record::Enqueue { queue: ORDERS, seq: Seq::new(0, number), due_at: 0, message }]);
    }
    rig.checkpoint(Pace::Busy).unwrap();
    let found = rig.read(ORDERS, keyed(key(KeyKind::Deduplication, "print"), true)).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|stored| stored.seq.number())), [0, 1, 2]);
}
