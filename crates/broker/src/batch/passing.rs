//! Messages that enter a queue and are acknowledged within one batch. The store needs only their count.

use crate::keys::Map;
use leveret_store::{Exit, Passage, QueueId, Record, Seq};

/// An acknowledgement's record, and how much of what it removes has entered in the same batch.
struct Removal {
    queue: QueueId,
    first: Seq,
    span: u64,
    passed: Passage,
    body_bytes: u64,
}

/// What [`cancel_out`] has done.
#[derive(Default)]
pub(super) struct Cancelled {
    /// The memory of the messages that have gone.
    pub message_bytes: u64,
    /// How many of the first `old` records are left, counts aside.
    pub old: usize,
    /// How many of those are acknowledgements.
    pub old_acks: usize,
}

impl Removal {
    #[inline]
    fn covers(&self, queue: QueueId, seq: Seq) -> bool {
        self.queue == queue && seq.to_bits().wrapping_sub(self.first.to_bits()) < self.span
    }
}

/// Replaces the records of such messages by one count for each queue. Any further kind of record could refer to a message, so
/// with one of those nothing changes.
pub(super) fn cancel_out(records: &mut Vec<Record>, old: usize) -> Cancelled {
    let Some(mut removals) = removals_in(records) else { return Cancelled { old, ..Cancelled::default() } };
    let (mut cancelled, mut passages) = (Cancelled::default(), Map::<QueueId, Passage>::default());
    let (mut position, mut latest) = (0, 0);
    let mut find = |removals: &[Removal], queue, seq| {
        if !removals.get(latest).is_some_and(|it| it.covers(queue, seq)) {
            latest = removals.partition_point(|it| (it.queue, it.first) <= (queue, seq)).saturating_sub(1);
        }
        removals.get(latest).is_some_and(|it| it.covers(queue, seq)).then_some(latest)
    };
    records.retain_mut(|record| {
        let stays = match record {
            Record::Enqueue { queue, seq, message, .. } => find(&removals, *queue, *seq).is_none_or(|index| {
                let (removal, parts) = (&mut removals[index], message.parts());
                removal.passed.add(Passage { count: 1, next_number: seq.number() + 1, last_at: parts.received_at });
                removal.body_bytes += parts.body.len() as u64;
                cancelled.message_bytes += message.footprint();
                false
            }),
            Record::Remove { queue, first, span, body_bytes, .. } => {
                let removal = &removals[find(&removals, *queue, *first).expect("it was listed")];
                *body_bytes -= removal.body_bytes;
                if removal.passed.count > 0 {
                    passages.entry(*queue).or_default().add(removal.passed);
                }
                removal.passed.count < *span
            }
            &mut Record::Passed { queue, passage } => {
                passages.entry(queue).or_default().add(passage);
                false
            }
            _ => unreachable!("there would be no list of removals"),
        };
        let is_old = stays && position < old;
        cancelled.old += usize::from(is_old);
        cancelled.old_acks += usize::from(is_old && matches!(record, Record::Remove { .. }));
        position += 1;
        stays
    });
    // Last, since a message that stays may have a lower number than one that has passed.
    records.extend(passages.into_iter().map(|(queue, passage)| Record::Passed { queue, passage }));
    cancelled
}

/// In order. `None` if there is any record that must be left as it is.
fn removals_in(records: &[Record]) -> Option<Vec<Removal>> {
    let mut removals = Vec::new();
    for record in records {
        match *record {
            Record::Enqueue { .. } | Record::Passed { .. } => {}
            Record::Remove { queue, first, span, exit: Exit::Acknowledged, .. } => {
                removals.push(Removal { queue, first, span, passed: Passage::default(), body_bytes: 0 });
            }
            _ => return None,
        }
    }
    removals.sort_unstable_by_key(|it| (it.queue, it.first));
    Some(removals)
}
