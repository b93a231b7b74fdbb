//! Publishes that need an answer from the store first: is this a duplicate, and what does this cancel?
//!
//! They wait in one line and are decided in order, while their look-ups are all on the way together. So a publisher
//! pays for the disk's throughput, not its latency, and two copies of a message cannot both be told that they are first.

mod verdict;

use crate::admin::PublicationKey;
use crate::channel::Routed;
use crate::deduplication::{self, Digest, Identity, Place, digest};
use crate::delay;
use crate::reads::Purpose;
use crate::recent::Recent;
use crate::routing::Destination;
use crate::{ChannelKey, Engine, QueueKey};
use leveret_store::{Key, KeyKind, Page, Selection, Seq};
use leveret_wire::Properties;
use std::collections::VecDeque;
use std::rc::Rc;

/// A key is mostly on one message or none, and thousands of these pages may be on their way.
const FIRST_PAGE_BYTES: u64 = 4 << 10;
/// Only the first in line asks for more.
const LATER_PAGE_BYTES: u64 = 1 << 20;
/// A cancel that finds more messages than this takes them in several batches.
const CANCELS_PER_BATCH_MAX: usize = 16_384;

/// Who is told of the outcome.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Origin {
    Channel(ChannelKey),
    Commit(ChannelKey),
    Admin(PublicationKey),
    /// A delayed message. It stays in its annex until it has been decided.
    Due {
        annex: QueueKey,
        seq: Seq,
    },
}

struct Case {
    origin: Origin,
    publishes: Vec<Routed>,
    /// In order of publish.
    checks: Vec<Check>,
    unanswered: usize,
    /// What happened once this many reads had been asked for is not in its pages.
    asked_at: u64,
}

struct Check {
    publish: usize,
    /// The exchange or queue that filters, or `None` for a cancel.
    filter: Option<Destination>,
    /// Where the key is looked for. `None` for a cancel in an exchange that has never delayed anything.
    memory: Option<QueueKey>,
    digest: Digest,
    found: Vec<Found>,
    /// How to ask for the rest of what a cancel names, and whether it has taken some already.
    rest: Option<Selection>,
    has_cancelled: bool,
    has_failed: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    seq: Seq,
    /// For a filter: when the key stops counting, or 0 for never.
    counts_until: u64,
    /// These two are for a cancel.
    body_bytes: u32,
    routing_key: Option<Rc<[u8]>>,
}

#[derive(Default)]
pub(crate) struct Screening {
    cases: VecDeque<Case>,
    /// How many cases have been decided, which is also the number of the first in line.
    pub decided: u64,
    /// Keys that decided cases have added.
    added: Recent<(QueueKey, Digest, Found)>,
}

impl Screening {
    /// How many cases there have been.
    pub fn opened(&self) -> u64 {
        self.decided + self.cases.len() as u64
    }

    pub fn is_idle(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn oldest_read(&self) -> Option<u64> {
        self.cases.front().map(|case| case.asked_at)
    }
}

impl Routed {
    #[inline]
    pub fn needs_screening(&self) -> bool {
        self.targets.detours.as_ref().is_some_and(|detours| !detours.filters.is_empty() || !detours.cancels.is_empty())
    }
}

impl Engine {
    /// Decides these publishes together: at once if nothing is to be asked and nobody is ahead.
    pub(crate) fn screen(&mut self, origin: Origin, mut publishes: Vec<Routed>) {
        let mut checks = Vec::new();
        for (index, routed) in publishes.iter_mut().enumerate().filter(|(_, routed)| routed.needs_screening()) {
            self.ask_about(routed, index, &mut checks);
        }
        if let Origin::Channel(channel) | Origin::Commit(channel) = origin {
            self.channels[channel].screened += 1;
        }
        let unanswered = checks.iter().filter(|check| check.memory.is_some()).count();
        if unanswered > 0 || !self.screening.is_idle() {
            let held = publishes.iter().map(|routed| routed.offer.message.footprint() + size_of::<Routed>() as u64);
            self.log.charge(held.sum::<u64>() + (size_of::<Case>() + checks.len() * size_of::<Check>()) as u64);
        }
        self.screening.cases.push_back(Case { origin, publishes, checks, unanswered, asked_at: self.reads.asked });
        if self.screening.cases.len() == 1 {
            self.decide_answered_cases();
        }
    }

    fn ask_about(&mut self, routed: &mut Routed, publish: usize, checks: &mut Vec<Check>) {
        let detours = routed.targets.detours.as_ref().expect("it needs screening");
        let properties = Properties::parse(routed.offer.message.parts().properties).expect("checked when published");
        let mut ask = |engine: &mut Self, filter, digest, place: Option<(QueueKey, Key)>| {
            let memory = place.map(|(memory, key)| {
                let purpose = Purpose::Screening { case: engine.screening.opened(), check: checks.len() };
                let from = engine.oldest_remembered(memory);
                let selection = Selection::Keyed { key, from, bytes: FIRST_PAGE_BYTES, is_routine: true };
                engine.read(memory, purpose, selection, false);
                memory
            });
            let (found, rest) = (Vec::new(), None);
            checks.push(Check {
                publish,
                filter,
                memory,
                digest,
                found,
                rest,
                has_cancelled: false,
                has_failed: false,
            });
        };
        let mut identity = Identity::of(&routed.offer.message);
        for &filter in &detours.filters {
            if let Some(Place { memory, key, digest }) = self.key_place(filter, &mut identity) {
                ask(self, Some(filter), digest, Some((memory, key)));
            }
        }
        for &exchange in &detours.cancels {
            let id = delay::request(properties.headers.unwrap_or_default()).ok().and_then(|request| request.cancels);
            let key = Key { kind: KeyKind::MessageId, bytes: id.expect("the router found it").into() };
            // A message that is ahead in the line may yet need the annex.
            let annex = self.exchanges.contains_key(exchange).then(|| self.delayed_annex(exchange));
            ask(self, None, digest(&key.bytes), annex.map(|annex| (annex, key)));
        }
        if let Some(message) = identity.annotated() {
            routed.offer.message = self.meter.admit(message);
        }
    }

    pub(crate) fn handle_screening_page(&mut self, case: u64, check: usize, page: Page) {
        let case = &mut self.screening.cases[(case - self.screening.decided) as usize];
        case.unanswered -= 1;
        let check = &mut case.checks[check];
        check.rest = page.next.and_then(|_| page.rest());
        if let Some(Selection::Keyed { bytes, .. }) = &mut check.rest {
            *bytes = LATER_PAGE_BYTES;
        }
        match page.messages {
            Ok(messages) => check.found.extend(messages.iter().map(|stored| Found {
                seq: stored.seq,
                counts_until: deduplication::found_counts_until(stored),
                body_bytes: stored.body_bytes,
                routing_key: check.filter.is_none().then(|| stored.message.parts().routing_key.into()),
            })),
            Err(error) => {
                tracing::error!("{error}; a key cannot be looked up");
                check.has_failed = true;
            }
        }
        self.decide_answered_cases();
    }

    fn decide_answered_cases(&mut self) {
        while self.screening.cases.front().is_some_and(|case| case.unanswered == 0) {
            let mut case = self.screening.cases.pop_front().expect("just seen");
            self.screening.added.forget_before(case.asked_at);
            self.ask_for_rest(&mut case);
            if case.unanswered > 0 {
                return self.screening.cases.push_front(case);
            }
            self.screening.decided += 1;
            self.decide(case);
        }
        if self.screening.is_idle() {
            self.screening.added.forget_before(u64::MAX);
        }
    }

    fn ask_for_rest(&mut self, case: &mut Case) {
        for (index, check) in case.checks.iter_mut().enumerate() {
            let (Some(rest), Some(memory)) = (check.rest.take(), check.memory) else { continue };
            if !self.queues.contains_key(memory) || (check.filter.is_some() && self.is_duplicate(check)) {
                continue;
            }
            if check.filter.is_some() {
                check.found.clear();
            } else if check.found.len() >= CANCELS_PER_BATCH_MAX {
                self.cancel_found(check, &case.publishes[check.publish]);
            }
            case.unanswered += 1;
            self.read(memory, Purpose::Screening { case: self.screening.decided, check: index }, rest, false);
        }
    }
}
