//! Seeded batches that use every kind of record.

use super::ids::{KINDS, key, with_random_ids};
use super::model::{LANES, Model, body_bytes, seqs};
use super::{Rig, message};
use fastrand::Rng;
use leveret_store::*;

const QUEUE: &[u8] = b"queue";
/// Queues of history: one of items, and one of messages that were shared with it.
pub const LOG: &[u8] = b"log of history";
pub const BULK: &[u8] = b"bulk of history";
const QUEUES_MAX: usize = 4;
const LOGS_MAX: usize = 2;
const BULKS_MAX: usize = 3;
/// Messages come and leave before this.
const TIMES: u64 = 1 << 32;
/// Due times and ids are below this, so that many are equal.
const VALUES: u32 = 8;
/// Scratch queues have no stored definition, so their ids stay clear of those that do.
const SCRATCH_IDS: std::ops::Range<u64> = 1000..1002;

/// Makes a batch that could follow `model`, and applies it to `model`.
pub fn next_batch(rig: &mut Rig, model: &mut Model, random: &mut Rng) -> Batch {
    let scratch_queues: Vec<_> = SCRATCH_IDS.map(|id| QueueId::new(DefinitionId(id), false)).collect();
    let (mut records, mut scratch) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(1..10) {
        let queues = defined(model, QUEUE);
        let (list, new) = match random.u8(..24) {
            _ if queues.is_empty() => (&mut records, vec![define(model, QUEUE)]),
            0..2 if queues.len() < QUEUES_MAX => (&mut records, vec![define(model, QUEUE)]),
            2 => (&mut records, vec![other_definition(model, random)]),
            3..7 => (&mut scratch, queue_records(&scratch_queues, model, random)),
            7..11 => (&mut records, history_records(&queues, model, random)),
            _ => (&mut records, queue_records(&queues, model, random)),
        };
        model.apply(&new);
        list.extend(new);
    }
    let twice = model.queues.iter().chain(&model.queues);
    let reads = twice.map(|(&queue, held)| read(queue, held.next_number, random)).collect();
    Batch { scratch, reads, ..rig.batch(records) }
}

/// Commits this many batches, with checkpoints as they fall due.
pub fn run(rig: &mut Rig, model: &mut Model, random: &mut Rng, batches: usize) {
    for _ in 0..batches {
        rig.maintain(Pace::Busy).unwrap();
        let batch = next_batch(rig, model, random);
        rig.submit(batch);
    }
}

pub fn defined(model: &Model, kind: &[u8]) -> Vec<QueueId> {
    model.definitions.iter().filter(|(_, body)| *body == kind).map(|(&id, _)| QueueId::new(id, true)).collect()
}

fn define(model: &Model, body: &[u8]) -> Record {
    Record::Define { id: DefinitionId(model.next_definition), body: body.to_vec() }
}

fn other_definition(model: &Model, random: &mut Rng) -> Record {
    match model.definitions.iter().find(|(_, body)| ![QUEUE, LOG, BULK].contains(&body.as_slice())) {
        Some((&id, _)) if random.bool() => Record::Undefine { id },
        Some((&id, _)) if random.bool() => Record::Define { id, body: vec![random.u8(..); 9] },
        _ => define(model, b"exchange"),
    }
}

fn queue_records(queues: &[QueueId], model: &Model, random: &mut Rng) -> Vec<Record> {
    let queue = queues[random.usize(..queues.len())];
    if random.u8(..30) == 0 {
        let (count, at) = (random.u64(1..4), random.u64(..TIMES));
        let next_number = count + model.queues.get(&queue).map_or(0, |queue| queue.next_number);
        return vec![match at.is_multiple_of(2) {
            true => Record::Tally { queue, reason: DropReason::Duplicate, count, at },
            false => Record::Passed { queue, passage: Passage { count, next_number, last_at: at } },
        }];
    }
    let held = model.queues.get(&queue).map(|queue| &queue.messages);
    let target = held.and_then(|held| if random.bool() { held.keys().next() } else { random.choice(held.keys()) });
    let (Some(held), Some(&seq), action @ 60..) = (held, target, random.u8(..100)) else {
        return publish(queue, queues, model, random);
    };
    let remove =
        |span, exit| Record::Remove { queue, first: seq, span, body_bytes: bytes_among(model, queue, seq, span), exit };
    if action < 65 {
        let to = Seq::new(random.choice(LANES).unwrap(), model.queues[&queue].next_number);
        let enqueue = Record::Enqueue { queue, seq: to, due_at: due_at(random), message: held[&seq].message.clone() };
        let mut records = vec![remove(1, Exit::ChangedLane), enqueue];
        random.shuffle(&mut records);
        return records;
    }
    vec![match action {
        ..75 => remove(1, Exit::Acknowledged),
        75..88 => remove(random.u64(2..12), Exit::Moved),
        88..91 => remove(1 << 40, Exit::Dropped(DropReason::Purged)),
        91..99 => Record::Requeued { queue, seq, count: held[&seq].requeues + 1 },
        _ => Record::DeleteQueue { queue, reason: random.bool().then_some(DropReason::Deleted) },
    }]
}

fn history_records(queues: &[QueueId], model: &Model, random: &mut Rng) -> Vec<Record> {
    let (logs, bulks) = (defined(model, LOG), defined(model, BULK));
    let (queue, action) = (queues[random.usize(..queues.len())], random.u8(..20));
    match model.queues.get(&queue).filter(|held| !held.messages.is_empty()) {
        _ if logs.len() < LOGS_MAX => vec![define(model, LOG)],
        _ if bulks.len() > BULKS_MAX => vec![Record::DeleteQueue { queue: bulks[0], reason: None }],
        Some(_) if action < 11 => keep(queue, &logs, model, random),
        Some(_) if action < 15 => share(queue, model, random),
        _ => forget(random.choice([logs, bulks].concat()).unwrap(), model, random),
    }
}

fn keep(queue: QueueId, logs: &[QueueId], model: &Model, random: &mut Rng) -> Vec<Record> {
    let held = &model.queues[&queue];
    let mut leaving = Vec::from_iter(held.messages.values().skip(random.usize(..held.messages.len())).take(6));
    leaving.retain(|_| random.u8(..4) > 0);
    let runs = leaving.chunk_by(|left, right| left.seq.to_bits() + 1 == right.seq.to_bits());
    let run = |run: &[&Stored]| LeavingRun { first: run[0].seq, count: run.len() as u64, deliveries: random.u32(..3) };
    let runs = Vec::from_iter(runs.map(run));
    let removals = Vec::from_iter(runs.iter().map(|&LeavingRun { first, count, .. }| {
        let body_bytes = bytes_among(model, queue, first, count);
        Record::Remove { queue, first, span: count, body_bytes, exit: Exit::Acknowledged }
    }));
    let leavers = match runs.is_empty() {
        true => Leavers::Unheld { number: held.next_number, message: with_random_ids(&message(1, 9), VALUES, random) },
        false => Leavers::Held { queue, runs },
    };
    let details = [Detail::Trail, Detail::Whole, Detail::WholeIfPersistent];
    let keepers =
        logs[random.usize(..logs.len())..].iter().map(|&log| (log, random.choice(details).unwrap())).collect();
    let keeping = Keeping { leavers, left_at: random.u64(..TIMES), note: vec![random.u8(..); 5], keepers };
    [vec![Record::Keep(keeping.into())], removals].concat()
}

/// Opens a bulk, and gives it the whole queue or some stretches of it, in any order.
fn share(queue: QueueId, model: &Model, random: &mut Rng) -> Vec<Record> {
    let to = QueueId::new(DefinitionId(model.next_definition), true);
    let mut records = vec![define(model, BULK)];
    if random.u8(..5) == 0 {
        let reason = Some(DropReason::Deleted);
        records.extend([Record::ShareAll { queue, to }, Record::DeleteQueue { queue, reason }]);
        return records;
    }
    let mut rest = model.clone();
    for _ in 0..random.u8(1..4) {
        let Some(&first) = random.choice(rest.queues[&queue].messages.keys()) else { break };
        let span = random.choice([1, 2, 9, 1 << 40]).unwrap();
        let (body_bytes, exit) = (bytes_among(&rest, queue, first, span), Exit::Dropped(DropReason::Purged));
        let removal = Record::Remove { queue, first, span, body_bytes, exit };
        rest.apply(std::slice::from_ref(&removal));
        records.extend([Record::Share { queue, first, span, body_bytes, to }, removal]);
    }
    records
}

fn forget(queue: QueueId, model: &Model, random: &mut Rng) -> Vec<Record> {
    let Some(&last) = model.queues.get(&queue).and_then(|held| random.choice(held.messages.keys())) else {
        return Vec::new();
    };
    let (first, span) = if random.bool() { (last, 1) } else { (Seq::new(last.lane(), 0), last.number() + 1) };
    vec![Record::Forget { queue, first, span, body_bytes: bytes_among(model, queue, first, span) }]
}

fn bytes_among(model: &Model, queue: QueueId, first: Seq, span: u64) -> u64 {
    model.queues[&queue].messages.range(seqs(first, span)).map(|(_, stored)| body_bytes(stored)).sum()
}

fn publish(queue: QueueId, queues: &[QueueId], model: &Model, random: &mut Rng) -> Vec<Record> {
    let size = if random.u8(..25) == 0 { random.usize(..9000) } else { random.usize(..400) };
    let plain = message(random.u64(..TIMES), size);
    let message = if random.u8(..4) == 0 { plain } else { with_random_ids(&plain, VALUES, random) };
    let place = |queue, random: &mut Rng| {
        // Now and then a gap too wide for one extent's bitmap.
        let gap = if random.u8(..50) == 0 { 1 << 33 } else { 0 };
        let lane = if random.bool() { 0 } else { random.choice(LANES).unwrap() };
        Seq::new(lane, model.queues.get(&queue).map_or(0, |queue| queue.next_number) + gap)
    };
    let mut records = vec![Record::Enqueue { queue, seq: place(queue, random), due_at: due_at(random), message }];
    for &queue in queues.iter().filter(|&&other| other != queue) {
        if random.u8(..3) == 0 {
            records.push(Record::EnqueueCopy { queue, seq: place(queue, random), due_at: due_at(random) });
        }
    }
    records
}

fn read(queue: QueueId, next_number: u64, random: &mut Rng) -> Read {
    let lane = random.choice(LANES).unwrap();
    let recent = |random: &mut Rng| Seq::new(lane, next_number.saturating_sub(random.u64(..60)));
    let selection = match random.u8(..8) {
        0 => Selection::From { first: recent(random), bytes: random.u64(1..3000) },
        1 => {
            let mut seqs: Vec<Seq> = (0..20).map(|_| recent(random)).collect();
            seqs[..15].sort();
            Selection::Each(seqs)
        }
        2 => {
            let until = random.bool().then(|| random.u64(..TIMES));
            Selection::Before { end: recent(random), until, bytes: random.choice([0, 500, 3000]).unwrap() }
        }
        3 => {
            let (bytes, before) = (random.choice([0, 0, 500, 9000]).unwrap(), random.u64(..2 * TIMES));
            let below = if random.bool() { u64::MAX } else { recent(random).number() };
            return Read::of(queue, Selection::Prefix { bytes, before, below });
        }
        _ => search(VALUES, next_number, random),
    };
    Read { with_bodies: random.u8(..4) > 0, ..Read::of(queue, selection) }
}

/// A `Due` or a `Keyed`, for due times and ids below `values`.
pub fn search(values: u32, next_number: u64, random: &mut Rng) -> Selection {
    let bytes = random.choice([0, 300, 3000, 60_000, u64::MAX]).unwrap();
    let number = if random.bool() { 0 } else { random.u64(..=next_number) };
    let (value, until) = (random.u32(..=values).into(), random.u32(..=values).into());
    if random.bool() {
        let key = key(random.choice(KINDS).unwrap(), value);
        return Selection::Keyed { key, from: number, bytes, is_routine: random.bool() };
    }
    let lanes = random.choice([0..=u16::MAX, 0..=0, 0..=1, 1..=1023]).unwrap();
    Selection::Due { lanes, from: if random.bool() { Mark::default() } else { Mark { value, number } }, until, bytes }
}

fn due_at(random: &mut Rng) -> u64 {
    if random.u8(..40) == 0 { u64::MAX } else { random.u32(..VALUES).into() }
}
