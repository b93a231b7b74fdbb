//! The stages between an engine and the disk, stepped by hand.

use crate::support::*;
use leveret_store::disk::MemoryDisk;
use leveret_store::pipeline::*;
use leveret_store::*;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Default)]
struct Heard(Mutex<Vec<&'static str>>);

impl JournalMonitor for Heard {
    fn note_sync(&self, _: Duration) {
        self.0.lock().unwrap().push("sync");
    }

    fn note_full(&self, is_full: bool) {
        self.0.lock().unwrap().push(if is_full { "full" } else { "free" });
    }
}

struct Plenty;

impl DiskSpace for Plenty {}

struct Stages {
    disk: MemoryDisk,
    heard: Arc<Heard>,
    commit: LocalCommit,
    applier: Applier,
    submitted: u64,
    confirmed: Vec<u64>,
}

impl Stages {
    fn new() -> Self {
        let (Rig { disk, journal, store, .. }, heard) = (Rig::new(), Arc::new(Heard::default()));
        let (commit, applier) = (LocalCommit::new(journal, heard.clone()), Applier::new(store, Box::new(Plenty)));
        Self { disk, heard, commit, applier, submitted: 0, confirmed: Vec::new() }
    }

    /// A batch with one message. Tickets count from 0.
    fn submit(&mut self, footprint: u64, reads: Vec<Read>) {
        let number = self.submitted;
        let (id, records) = (BatchId { epoch: 1, sequence: number }, enqueue(ORDERS, number..number + 1).collect());
        self.commit.submit(Batch { ticket: Ticket(number), id, records, reads, footprint, ..Batch::default() });
        self.submitted += 1;
    }

    fn commit(&mut self) -> Result<Option<Vec<Committed>>> {
        self.commit.commit(|notice| match notice {
            Notice::Committed(ticket) => self.confirmed.push(ticket.0),
            other => panic!("{other:?}"),
        })
    }

    /// For each notice: its ticket, how many pages it has, and whether it wakes the engine.
    fn apply(&mut self, round: Vec<Committed>) -> Vec<(u64, usize, bool)> {
        let mut notices = Vec::new();
        let mut notify = |notice| match notice {
            Notice::Applied { ticket, pages, is_urgent } => notices.push((ticket.0, pages.len(), is_urgent)),
            other => panic!("{other:?}"),
        };
        round.into_iter().for_each(|batch| self.applier.apply(batch, &mut notify));
        self.applier.report(notify);
        notices
    }
}

#[test]
fn batches_that_wait_together_share_one_sync_and_one_confirm() {
    let mut stages = Stages::new();
    (0..3).for_each(|_| stages.submit(100, Vec::new()));
    stages.commit().unwrap();
    assert_eq!((stages.confirmed, stages.heard.0.lock().unwrap().clone()), (vec![2], vec!["sync"]));
    assert_eq!(Rig::open(&stages.disk.after_power_cut()).unwrap().numbers(ORDERS), [0, 1, 2]);
}

#[test]
fn small_batches_are_confirmed_at_once_and_reach_the_store_32_at_a_time() {
    let mut stages = Stages::new();
    for ticket in 0..31 {
        stages.submit(100, Vec::new());
        assert!(stages.commit().unwrap().is_none());
        assert_eq!((stages.confirmed.last(), stages.commit.patience()), (Some(&ticket), Some(RELAY_PATIENCE)));
    }
    stages.submit(100, Vec::new());
    let round = stages.commit().unwrap().unwrap();
    assert_eq!((round.len(), stages.commit.patience()), (32, None));
    assert_eq!(stages.apply(round), [(31, 0, false)]);
}

#[test]
fn a_read_waits_for_no_company_and_its_page_for_no_later_batch() {
    let mut stages = Stages::new();
    stages.submit(100, vec![Read::of(ORDERS, from(0))]);
    stages.submit(100, Vec::new());
    let round = stages.commit().unwrap().unwrap();
    assert_eq!(stages.apply(round), [(0, 1, true), (1, 0, false)]);
}

#[test]
fn the_engine_is_woken_once_much_memory_is_free() {
    let mut stages = Stages::new();
    for (ticket, is_woken) in [(0, false), (1, true), (2, false)] {
        stages.submit(200 << 10, Vec::new());
        let round = stages.commit().unwrap().unwrap();
        assert_eq!(stages.apply(round), [(ticket, 0, is_woken)]);
    }
}

#[test]
fn the_engine_hears_of_a_large_batch_only_once_it_has_left_the_memory() {
    let (mut stages, reads) = (Stages::new(), || vec![Read::of(ORDERS, from(0))]);
    let (id, records) = (BatchId { epoch: 1, sequence: 0 }, enqueue(ORDERS, 0..1000).collect());
    stages.commit.submit(Batch { id, records, reads: reads(), ..Batch::default() });
    stages.commit.submit(Batch { ticket: Ticket(1), reads: reads(), ..Batch::default() });
    let round = stages.commit().unwrap().unwrap();
    assert_eq!(stages.apply(round), []);
    let mut heard = None;
    stages.applier.maintain(Pace::Busy, |notice| heard = Some(notice)).unwrap();
    assert!(matches!(heard, Some(Notice::Applied { ticket: Ticket(1), pages, .. }) if pages.len() == 2));
    assert!(!stages.applier.store().has_full_tails());
}

#[test]
fn a_full_disk_confirms_nothing_and_loses_nothing() {
    let mut stages = Stages::new();
    stages.disk.set_capacity(stages.disk.used_bytes());
    for _ in 0..2 {
        stages.submit(4 << 20, Vec::new());
        assert!(stages.commit().is_err_and(|error| error.is_disk_full()));
        assert!(stages.confirmed.is_empty() && stages.commit.wants_more() && stages.commit.patience().is_some());
    }
    stages.disk.set_capacity(u64::MAX);
    assert_eq!(stages.commit().unwrap().unwrap().len(), 2);
    assert_eq!((stages.confirmed, stages.heard.0.lock().unwrap().clone()), (vec![1], vec!["full", "sync", "free"]));
}
