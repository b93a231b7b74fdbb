//! Doctor: what will lose messages, found before it does.
//!
//! An examination belongs to its caller, who brings it to the engine for one bounded share of work at a time.

mod clients;
mod dead_letters;
mod exchanges;
mod keys;
mod queues;
mod settings;

pub(crate) use clients::LoopWatch;

use crate::access::Permission;
use crate::admin::{Caller, Place, Source};
use crate::definition::DestinationKind;
use crate::error::Result;
use crate::routing::Destination;
use crate::topology::RESERVED_PREFIX;
use crate::{Engine, QueueKey};
use slotmap::Key;
use std::collections::BTreeSet;

/// A unit is about one look-up: an object, a policy tried on it, or an exchange or a match on a route.
const WORK_PER_TURN: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// In the order in which findings are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    DeadLetterExchangeMissing,
    DeadLetterUnroutable,
    DeadLetterCycle,
    AlternateExchangeMissing,
    AlternateExchangeUnbound,
    AlternateExchangePartial,
    DropsWithoutDeadLetterExchange,
    UnknownArgument,
    PolicySkipped,
    PolicyShadowed,
    ExchangeUnbound,
    RedeliveryLoop,
    AutoAckConsumer,
    PublisherWithoutConfirms,
    NonDurableQueue,
    NotChecked,
}

impl Check {
    pub fn severity(self) -> Severity {
        match self {
            Self::DeadLetterExchangeMissing
            | Self::DeadLetterUnroutable
            | Self::DeadLetterCycle
            | Self::AlternateExchangeMissing
            | Self::AlternateExchangeUnbound => Severity::Error,
            _ => Severity::Warning,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub check: Check,
    pub source: Source,
    pub problem: String,
    pub fix: String,
    /// Errors come first. It is the same in the next examination, so a list can go on from it.
    pub place: Place,
}

pub struct Examination {
    caller: Caller,
    vhost: String,
    pending: Vec<Destination>,
    /// Where dead letters end up, and the queues that cannot be judged until all of those are known.
    dead_letter_queues: BTreeSet<QueueKey>,
    postponed: Vec<QueueKey>,
    unreadable: usize,
}

impl Examination {
    pub fn is_over(&self) -> bool {
        self.pending.is_empty() && self.postponed.is_empty()
    }

    /// How many queues and exchanges have been passed over so far, because the caller may not read them.
    pub fn unreadable(&self) -> usize {
        self.unreadable
    }
}

/// What the checks say of one queue or exchange, and the work that they took.
#[derive(Default)]
struct Chart {
    notes: Vec<(Check, String, String)>,
    work: usize,
}

impl Chart {
    fn note(&mut self, check: Check, problem: impl Into<String>, fix: impl Into<String>) {
        self.notes.push((check, problem.into(), fix.into()));
    }

    /// A bound ended a check early. The first such note of an object stands for any others.
    fn note_unchecked(&mut self, what: &str) {
        if !self.notes.iter().any(|(check, ..)| *check == Check::NotChecked) {
            let problem = format!("{what} were not all checked, since there are more than the doctor follows");
            self.note(Check::NotChecked, problem, "look through them by hand; `leveret explain` follows one key");
        }
    }
}

impl Engine {
    pub fn begin_examination(&self, caller: &Caller, vhost: &str) -> Result<Examination> {
        let objects = &self.vhosts[self.acting(caller, vhost)?.vhost];
        let exchanges = objects.exchanges.values().copied().map(Destination::Exchange);
        let pending = exchanges.chain(objects.queues.values().copied().map(Destination::Queue)).collect();
        let (caller, vhost) = (caller.clone(), vhost.into());
        let (dead_letter_queues, postponed, unreadable) = Default::default();
        Ok(Examination { caller, vhost, pending, dead_letter_queues, postponed, unreadable })
    }

    /// Does one turn's share, and returns what it found about things that the caller may read. It changes nothing.
    pub fn examine(&mut self, examination: &mut Examination) -> Result<Vec<Finding>> {
        let actor = self.acting(&examination.caller, &examination.vhost)?;
        let (mut findings, mut work) = (Vec::new(), 0);
        while work < WORK_PER_TURN {
            let mut chart = Chart::default();
            let is_postponed = examination.pending.is_empty();
            let next = examination.pending.pop().or_else(|| examination.postponed.pop().map(Destination::Queue));
            let Some(subject) = next else { break };
            work += 1;
            let id = match subject {
                Destination::Queue(key) if self.queues.get(key).is_some_and(|queue| queue.contents.is_none()) => {
                    match is_postponed {
                        true => self.check_default_limit(key, examination, &mut chart),
                        false => self.check_queue(key, examination, &mut chart),
                    }
                    key.data()
                }
                Destination::Exchange(key) if self.exchanges.contains_key(key) => {
                    self.check_exchange(key, &mut chart);
                    key.data()
                }
                _ => continue,
            };
            work += chart.work + chart.notes.len();
            let (kind, name) = self.name_of(subject);
            let source = Source { kind, name: name.into() };
            if actor.authorize(Permission::Read, actor.resource(&source)).is_err() {
                // The standard exchanges are nobody's, and few users may read them.
                let is_standard =
                    kind == DestinationKind::Exchange && (name.is_empty() || name.starts_with(RESERVED_PREFIX));
                examination.unreadable += usize::from(!is_postponed && !is_standard);
                continue;
            }
            findings.extend((0..).zip(chart.notes).map(|(index, (check, problem, fix))| {
                let place = [(check as u64) << 1 | kind as u64, id.as_ffi(), index];
                Finding { check, source: source.clone(), problem, fix, place }
            }));
        }
        Ok(findings)
    }
}
