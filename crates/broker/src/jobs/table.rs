//! The jobs that have been begun, and not yet polled to their end.

use crate::access::principal::Principal;
use crate::flow::settle::Verdict;
use crate::jobs::types::{Action, Fetched, Scanned};
use crate::keys::{JobKey, QueueKey};
use crate::queues::entry::Lease;
use crate::refusal::Result;
use slotmap::SlotMap;

pub(super) struct Fetch {
    pub queue: QueueKey,
    pub wanted: usize,
    pub verdict: Verdict,
    pub bytes: u64,
    pub leases: Vec<Lease>,
    pub fetched: Vec<Fetched>,
}

pub(super) enum Job {
    /// Whether the message was routed, once that is known.
    Publication(Option<Result<bool>>),
    Fetch(Fetch),
    Reading {
        who: Principal,
        action: Action,
    },
    /// A scan is over once this many look-ups have been decided, since those include the messages that it released.
    Scanned {
        outcome: Result<Scanned>,
        lookups: u64,
    },
}

#[derive(Default)]
pub(crate) struct Jobs(SlotMap<JobKey, Job>);

impl Jobs {
    pub fn finish_publication(&mut self, key: JobKey, outcome: Result<bool>) {
        self.0[key] = Job::Publication(Some(outcome));
    }

    pub(super) fn begin(&mut self, job: Job) -> JobKey {
        self.0.insert(job)
    }

    pub(super) fn get_mut(&mut self, key: JobKey) -> &mut Job {
        &mut self.0[key]
    }

    /// Takes a job out of the table, if it is over.
    pub(super) fn end_if(&mut self, key: JobKey, is_over: impl FnOnce(&Job) -> bool) -> Option<Job> {
        is_over(&self.0[key]).then(|| self.0.remove(key)).flatten()
    }
}
