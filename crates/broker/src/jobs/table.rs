//! The jobs that have been begun, and not yet polled to their end.

use crate::access::principal::Principal;
use crate::flow::answer::Published;
use crate::flow::settle::Verdict;
use crate::jobs::types::{Action, Fetched, ScanRequest, Scanned};
use crate::keys::{JobKey, QueueKey};
use crate::queues::entry::Lease;
use crate::refusal::Result;
use slotmap::SlotMap;

pub(super) struct Fetch {
    pub who: Principal,
    pub queue: QueueKey,
    pub wanted: usize,
    pub verdict: Verdict,
    pub bytes: u64,
    pub leases: Vec<Lease>,
    pub fetched: Vec<Fetched>,
}

pub(super) enum Job {
    /// What became of the message, once that is known.
    Publication(Option<Result<Published>>),
    Fetch(Fetch),
    /// A scan whose page there is no memory for yet.
    Waiting {
        who: Principal,
        request: ScanRequest,
    },
    Reading {
        who: Principal,
        action: Action,
        /// The memory that is set aside for the page.
        bytes: u64,
    },
    /// A scan is over once this many look-ups have been decided, since those include the messages that it released.
    Scanned {
        outcome: Result<Scanned>,
        lookups: u64,
    },
}

#[derive(Default)]
pub(crate) struct Jobs {
    all: SlotMap<JobKey, Job>,
    /// The memory that is set aside for the pages of all scans.
    pub(super) reading_bytes: u64,
}

impl Jobs {
    pub fn finish_publication(&mut self, key: JobKey, outcome: Result<Published>) {
        self.all[key] = Job::Publication(Some(outcome));
    }

    pub(super) fn begin(&mut self, job: Job) -> JobKey {
        self.all.insert(job)
    }

    pub(super) fn get_mut(&mut self, key: JobKey) -> &mut Job {
        &mut self.all[key]
    }

    /// Takes a job out of the table, if it is over.
    pub(super) fn end_if(&mut self, key: JobKey, is_over: impl FnOnce(&Job) -> bool) -> Option<Job> {
        is_over(&self.all[key]).then(|| self.all.remove(key)).flatten()
    }
}
