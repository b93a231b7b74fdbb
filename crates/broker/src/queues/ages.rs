//! Each work queue's oldest message, for monitoring.
//!
//! That message may be on disk, or leased and no longer in memory, so the store is asked: once a second at most, and
//! only about queues that have changed.

use crate::batch::reads::Purpose;
use crate::keys::QueueKey;
use crate::message::new::properties_of;
use crate::queues::entry::WAITING_LANE;
use crate::queues::table::{Queues, QueuesMut};
use crate::queues::work::state::{Depth, Oldest, Work};
use leveret_codec::Message;
use leveret_store::{Page, Selection, Seq};

/// How many queues one turn looks at, and how many reads may be on their way.
const QUEUES_PER_TURN_MAX: usize = 256;
const READS_MAX: usize = 16;

fn oldest_of(message: &Message) -> Oldest {
    Oldest { received_at: message.parts().received_at, timestamp: properties_of(message).timestamp }
}

impl Work {
    /// Exact where memory shows it, and otherwise as it was about a second ago.
    pub fn oldest(&self) -> Option<Oldest> {
        self.resident_heads().map_or(self.observations.oldest, Iterator::min)
    }

    /// The head of each lane, if the oldest message is among those and all are in memory.
    fn resident_heads(&self) -> Option<impl Iterator<Item = Oldest>> {
        let mut lanes = self.ready.lanes().iter().filter(|lane| lane.first_number().is_some());
        let heads = lanes.clone().filter_map(|lane| lane.front()?.message()).map(oldest_of);
        let Depth { unacknowledged, retrying, .. } = self.depth();
        let is_all_in_lanes = unacknowledged + retrying == 0 && self.ready.requeued.first().is_none();
        (is_all_in_lanes && lanes.all(|lane| lane.front().is_some())).then_some(heads)
    }
}

#[derive(Default)]
pub(crate) struct AgeSurvey {
    unanswered: usize,
    /// The oldest in the lanes read so far, of the queue whose pages are arriving.
    partial: Option<Oldest>,
}

impl AgeSurvey {
    /// When the next queue is to be looked at, on the monotonic clock.
    pub fn deadline(&self, queues: &Queues) -> Option<u64> {
        queues.run_queue.first_survey_at().filter(|_| self.unanswered < READS_MAX)
    }

    pub fn run(&mut self, queues: &mut QueuesMut) {
        for _ in 0..QUEUES_PER_TURN_MAX {
            if self.deadline(queues).is_none_or(|at| at > queues.conditions.now.monotonic_us) {
                return;
            }
            let key = queues.table.run_queue.pop_survey().expect("it has a deadline");
            let Some(mut queue) = queues.try_open::<Work>(key) else { continue };
            queue.common.standing.begin_survey();
            if queue.abandoned_for().is_some() || queue.resident_heads().is_some() {
                queue.body.observations.oldest = queue.oldest();
                continue;
            }
            let lanes = queue.ready.lanes().iter().map(|lane| lane.priority);
            let lanes = Vec::from_iter(lanes.chain((queue.retrying.waiting.count > 0).then_some(WAITING_LANE)));
            self.unanswered += lanes.len();
            for (index, &lane) in lanes.iter().enumerate() {
                let purpose = Purpose::Age { is_last: index + 1 == lanes.len() };
                queue.read(purpose, Selection::From { first: Seq::new(lane, 0), bytes: 1 }, false);
            }
        }
    }

    /// Damage is left for a delivery to find and report.
    pub fn handle_page(&mut self, queues: &mut QueuesMut, key: QueueKey, is_last: bool, page: Page) {
        self.unanswered -= 1;
        let first = page.messages.iter().flatten().map(|stored| oldest_of(&stored.message));
        self.partial = first.chain(self.partial).min();
        if is_last {
            let oldest = self.partial.take();
            queues.try_open::<Work>(key).into_iter().for_each(|queue| queue.body.observations.oldest = oldest);
        }
    }
}
