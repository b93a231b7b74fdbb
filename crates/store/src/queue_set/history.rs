//! Applying the records that put messages in history.

use super::QueueSet;
use crate::folder::Folder;
use crate::history::ItemMaker;
use crate::segment::{Extent, LaneEntry};
use crate::validate::{Validity, countable, require};
use crate::{Detail, Keeping, Leavers, LeavingRun, Message, QueueId, Seq, Stored};
use std::ops::Range;

/// The items for one of a record's keepers.
struct Items {
    queue: QueueId,
    detail: Detail,
    first_number: u64,
    made: Vec<LaneEntry>,
}

impl QueueSet {
    /// A message that cannot be read gets no item. That must not stop the store, since its queue is done with it.
    pub fn keep(&mut self, folder: &Folder, Keeping { leavers, left_at, note, keepers }: Keeping) -> Validity {
        let begin = |(queue, detail)| Items {
            queue,
            detail,
            first_number: self.queue_mut(queue).next_number,
            made: Vec::new(),
        };
        let mut all = Vec::from_iter(keepers.into_iter().map(begin));
        let is_trail = all.iter().all(|items| items.detail == Detail::Trail);
        let mut maker = ItemMaker::default();
        let mut add = |index: u64, number: u64, deliveries: u32, message: &Message| {
            for Items { detail, first_number, made, .. } in &mut all {
                let item = maker.item(message, *detail, left_at.saturating_add(index), deliveries, &note);
                made.extend(item.map(|message| LaneEntry {
                    number: *first_number + index,
                    due_at: number + 1,
                    message,
                }));
            }
        };
        let count = match &leavers {
            Leavers::Unheld { number, message } => {
                countable([*number]).map(|()| add(0, *number, 0, message)).map(|()| 1)?
            }
            Leavers::Held { queue, runs } => {
                let count = check_runs(runs)?;
                self.visit_runs(folder, *queue, runs, is_trail, &mut add);
                count
            }
        };
        for Items { queue, first_number, made, .. } in all {
            countable([first_number + count])?;
            let mut made = made.into_iter();
            made.next().map_or(Ok(()), |first| self.enqueue(queue, 0, first, || made.next()))?;
            self.queue_mut(queue).next_number = first_number + count;
        }
        Ok(())
    }

    /// Shows `visit` each message's place among the runs, its number and its deliveries.
    fn visit_runs(
        &self,
        folder: &Folder,
        queue: QueueId,
        runs: &[LeavingRun],
        needs_keys: bool,
        visit: &mut impl FnMut(u64, u64, u32, &Message),
    ) {
        let mut index = 0;
        for runs in runs.chunk_by(|left, right| left.first.lane() == right.first.lane()) {
            let (first_index, last) = (index, runs[runs.len() - 1]);
            index += runs.iter().map(|run| run.count).sum::<u64>();
            let Some(lane) = self.queues.get(&queue).and_then(|queue| queue.lane(last.first.lane())) else { continue };
            let all = runs[0].first.number()..numbers_of(&last).end;
            let is_worth_reading = !needs_keys || lane.extents_among(&all).any(Extent::has_keys);
            let tail_start = lane.tail.items_from(0).next().map_or(all.end, |entry| entry.number);
            let (mut rest, mut passed) = (runs, first_index);
            let mut from = if is_worth_reading { all.start } else { all.start.max(tail_start) };
            loop {
                let mut reached = from;
                let visit = |stored: Stored| {
                    let number = stored.seq.number();
                    while let [run, later @ ..] = rest
                        && numbers_of(run).end <= number
                    {
                        (rest, passed) = (later, passed + run.count);
                    }
                    let run = rest.first()?;
                    reached = match number.checked_sub(run.first.number()) {
                        None => run.first.number(),
                        Some(distance) => {
                            visit(passed + distance, number, run.deliveries, &stored.message);
                            if distance + 1 < run.count { number + 1 } else { rest.get(1)?.first.number() }
                        }
                    };
                    Some(reached)
                };
                let Err(error) = lane.scan(from, |file| self.files.open(folder, file), visit) else { break };
                tracing::warn!("{error}; history lacks some messages that have left");
                let damaged = lane.extents_among(&(reached..all.end)).next();
                let Some(last) = damaged.and_then(|extent| extent.live_before(u64::MAX).next()) else { break };
                from = last + 1;
            }
        }
    }

    pub fn share(&mut self, queue: QueueId, first: Seq, span: u64, body_bytes: u64, to: QueueId) -> Validity {
        require(queue != to, "a queue is shared with itself")?;
        let mut target = self.queues.remove(&to).unwrap_or_default();
        if let Some(source) = self.queues.get(&queue)
            && let Some(lane) = source.lane(first.lane()).filter(|lane| span > 0 && lane.summary.count > 0)
        {
            let numbers = first.number()..first.number().saturating_add(span);
            let shared =
                target.lane_mut(first.lane()).share_from(lane, &numbers, body_bytes.min(lane.summary.body_bytes));
            let in_tail = lane.tail.items_from(numbers.start).take_while(|entry| entry.number < numbers.end);
            in_tail.for_each(|entry| self.sharing.add_copy(entry.message));
            target.next_number = target.next_number.max(source.next_number);
            target.books.entered += shared.count;
            self.tail_bytes += shared.tail_bytes;
            self.shared_bytes += shared.extent_bytes;
        }
        self.queues.insert(to, target);
        Ok(())
    }

    pub fn share_all(&mut self, queue: QueueId, to: QueueId) -> Validity {
        let lanes = self.queues.get(&queue).into_iter().flat_map(|queue| &queue.lanes).map(|lane| lane.summary);
        Vec::from_iter(lanes)
            .into_iter()
            .try_for_each(|lane| self.share(queue, Seq::new(lane.lane, 0), u64::MAX, lane.body_bytes, to))
    }
}

fn numbers_of(run: &LeavingRun) -> Range<u64> {
    run.first.number()..run.first.number() + run.count
}

/// Returns how many messages the runs have.
fn check_runs(runs: &[LeavingRun]) -> Result<u64, &'static str> {
    let count = runs.iter().fold(0u64, |sum, run| sum.saturating_add(run.count));
    countable([count])?;
    let is_apart =
        |pair: &[LeavingRun]| pair[0].first.to_bits().saturating_add(pair[0].count) <= pair[1].first.to_bits();
    require(runs.windows(2).all(is_apart), "runs of messages overlap").map(|()| count)
}
