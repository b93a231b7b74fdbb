//! The roles that a queue can have, and what is done in the same words to a queue of any role.

use crate::batch::reads::Deadline;
use crate::conditions::Now;
use crate::queues::audit::Audit;
use crate::queues::common::{Common, QueueMut};
use crate::queues::entry::{Span, WAITING_LANE};
use crate::queues::excess::Excess;
use crate::queues::key_memory::Keys;
use crate::queues::lost::Lost;
use crate::queues::schedule::Schedule;
use crate::queues::stream::state::Stream;
use crate::queues::volume::Volume;
use crate::queues::work::state::{Depth, Work};
use crate::settings::queue::{QueueSettings, Remains};
use leveret_store::{DropReason, Error, Exit, Mark, QueueSummary, Seq, Stored};
use std::mem;

pub(crate) enum Body {
    Work(Box<Work>),
    Schedule(Schedule),
    Keys(Keys),
    Lost(Lost),
    Stream(Box<Stream>),
    Volume(Box<Volume>),
    Audit(Audit),
}

/// A type of body. [`Body`] itself is the role of every queue.
pub(crate) trait Role {
    fn of(body: &Body) -> Option<&Self>;
    fn of_mut(body: &mut Body) -> Option<&mut Self>;
}

macro_rules! roles {
    ($($role:ident),*) => {$(
        impl Role for $role {
            #[inline]
            fn of(body: &Body) -> Option<&Self> {
                if let Body::$role(body) = body { Some(body) } else { None }
            }

            #[inline]
            fn of_mut(body: &mut Body) -> Option<&mut Self> {
                if let Body::$role(body) = body { Some(body) } else { None }
            }
        }
    )*};
}

roles!(Work, Schedule, Keys, Lost, Stream, Volume, Audit);

impl Role for Body {
    fn of(body: &Body) -> Option<&Self> {
        Some(body)
    }

    #[inline]
    fn of_mut(body: &mut Body) -> Option<&mut Self> {
        Some(body)
    }
}

pub(crate) struct Queue {
    pub common: Common,
    pub body: Body,
}

impl Body {
    /// What a declared queue would drop at once with these settings.
    pub fn excess_under(&self, old: &QueueSettings, new: &QueueSettings) -> Excess {
        let depth = self.depth();
        let excess =
            if let Self::Stream(stream) = self { stream.excess_under(new) } else { Excess::of_work(depth, new) };
        let is_sooner = new.expires_us.is_some_and(|us| us < old.expires_us.unwrap_or(u64::MAX));
        Excess {
            expiring: is_sooner.then(|| depth.ready + depth.unacknowledged + depth.retrying - excess.count),
            ..excess
        }
    }

    /// Whether the queue holds clients' messages on their way, so that dropping one is a loss.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Work(_) | Self::Schedule(_) | Self::Stream(_))
    }

    /// Of a live queue.
    pub fn depth(&self) -> Depth {
        match self {
            Self::Work(work) => work.depth(),
            Self::Stream(stream) => stream.depth(),
            Self::Schedule(Schedule { waiting, .. }) => {
                Depth { retrying: waiting.count, retrying_bytes: waiting.body_bytes, ..Depth::default() }
            }
            _ => Depth::default(),
        }
    }

    /// Every lane in which a live queue may have a message.
    pub fn lanes(&self) -> Vec<u16> {
        match self {
            Self::Work(work) => work.ready.lanes().iter().map(|lane| lane.priority).chain([WAITING_LANE]).collect(),
            Self::Schedule(_) => vec![WAITING_LANE],
            _ => vec![0],
        }
    }

    /// What the log calls such a queue, before its name.
    fn title(&self) -> &'static str {
        match self {
            Self::Work(work) if work.abandoned_for() == Some(DropReason::QueueExpired) => "expired queue",
            Self::Work(work) if work.abandoned_for().is_some() => "deleted",
            Self::Work(_) => "queue",
            Self::Schedule(_) => "the schedule of exchange",
            Self::Keys(_) => "the deduplication cache of",
            Self::Lost(_) => "lost and found for",
            Self::Stream(_) => "stream",
            Self::Volume(_) => "the history of",
            Self::Audit(_) => "the",
        }
    }

    /// Whether a message that the store had, and that has not been taken from the middle since, is neither leased nor
    /// gone.
    pub(super) fn holds(&self, seq: Seq) -> bool {
        match self {
            Self::Work(work) if seq.lane() == WAITING_LANE => work.retrying.waiting.holds(seq),
            Self::Work(work) => work.ready.holds(seq),
            Self::Schedule(schedule) => schedule.waiting.holds(seq),
            Self::Keys(_) | Self::Stream(_) | Self::Audit(_) => true,
            Self::Volume(volume) => volume.holds(seq),
            Self::Lost(lost) => lost.items.holds(seq),
        }
    }

    /// What is due by this time on the wall clock is due now.
    pub fn horizon(&self, deadline: Deadline, now: Now) -> u64 {
        match (self, deadline) {
            (Self::Work(work), Deadline::EndOfWait) => work.retry_horizon(now),
            _ => now.wall_us,
        }
    }
}

impl Queue {
    /// The lowest number whose key still counts for deduplication. As in the plugin, a purge forgets the keys of
    /// leased messages too.
    pub fn oldest_remembered(&self) -> u64 {
        match &self.body {
            Body::Work(work) => work.retrying.waiting.gone_below,
            Body::Keys(keys) => keys.oldest(self.common.next_number),
            _ => 0,
        }
    }
}

impl QueueMut<'_, Body> {
    /// The same queue, if its body is a `B`.
    #[inline]
    pub fn as_role<B: Role>(&mut self) -> Option<QueueMut<'_, B>> {
        let Self { key, common, body, run_queue, total, batch, conditions } = self;
        Some(QueueMut { key: *key, common, body: B::of_mut(body)?, run_queue, total, batch, conditions })
    }

    /// Wakes the queue, and returns the messages of a page unless it could not be read.
    pub fn unpack(&mut self, messages: leveret_store::Result<Vec<Stored>>) -> Option<Vec<Stored>> {
        self.wake();
        messages
            .iter()
            .flatten()
            .for_each(|it| self.common.note_head(&it.message, it.message.parts().body.len() as u32));
        let (largest, estimate) = match &messages {
            Ok(messages) => (messages.iter().map(|it| it.message.footprint()).max(), self.common.largest_message / 2),
            Err(Error::PageTooLarge { largest }) => (Some(*largest), 0),
            Err(_) => (None, 0),
        };
        if let Some(largest) = largest {
            self.common.largest_message = estimate.max(largest as u32);
        } else if let Err(error) = &messages
            && self.batch.reads.answered() > self.common.reads_before_purge
        {
            let (title, name) = (self.title(), &self.common.name.name);
            tracing::error!(
                "{error}; {title} {name:?} delivers nothing past this point until it is purged or repaired"
            );
            self.common.damage = Some(error.to_string().into());
        }
        messages.ok()
    }

    /// Removes a message that the queue still holds from wherever it stands.
    pub fn take(&mut self, seq: Seq, body_bytes: u32, exit: Exit) {
        match &mut *self.body {
            Body::Work(work) if seq.lane() == WAITING_LANE => work.retrying.waiting.take(body_bytes),
            Body::Work(work) => work.ready.take(seq, body_bytes),
            Body::Schedule(schedule) => schedule.waiting.take(body_bytes),
            Body::Lost(lost) => lost.take(seq, body_bytes),
            Body::Keys(_) => return self.batch.records.remove(self.common.id, seq, 1, 0, exit),
            Body::Volume(volume) => {
                volume.note_discarded(body_bytes);
                self.defer();
                self.batch.reads.note_taken(self.key, seq);
                return self.batch.records.forget(self.common.id, seq, body_bytes.into());
            }
            Body::Stream(_) | Body::Audit(_) => unreachable!("only its oldest messages leave a log"),
        }
        self.wake();
        self.batch.reads.note_taken(self.key, seq);
        self.common.taken_in = self.batch.records.open_ticket();
        match self.as_role::<Work>() {
            Some(mut work) => work.let_go(Span::one(seq, body_bytes), exit),
            None => self.leave(Span::one(seq, body_bytes), exit),
        }
    }

    /// A page of what is due has been dealt with up to `next`.
    pub fn end_due_read(&mut self, deadline: Deadline, next: Mark) {
        let watch = match (&mut *self.body, deadline) {
            (Body::Work(work), Deadline::Expiry) => &mut work.expiry,
            (Body::Work(work), Deadline::EndOfWait) => &mut work.retrying.watch,
            (Body::Schedule(schedule), _) => &mut schedule.watch,
            (Body::Keys(keys), _) => &mut keys.expiry,
            _ => unreachable!("nothing falls due in such a queue"),
        };
        watch.end_read(next);
    }

    /// For a work queue or a schedule that has been removed. Retries and delayed messages wait no longer.
    pub fn abandon(&mut self, reason: DropReason, rest: Remains) {
        if let Body::Schedule(schedule) = &mut *self.body {
            let mut work = Work::new(QueueSettings::draining().into(), &QueueSummary::default());
            mem::swap(&mut work.retrying.waiting, &mut schedule.waiting);
            mem::swap(&mut work.retrying.watch, &mut schedule.watch);
            *self.body = Body::Work(work.into());
        }
        self.as_role::<Work>().expect("only live queues are abandoned").abandon(reason, rest);
    }
}
