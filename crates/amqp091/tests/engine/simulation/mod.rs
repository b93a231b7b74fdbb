//! Every feature at once, under bad luck drawn from a seed, against a model of the promises. See `docs/testing.md`.
//!
//! `SEEDS=5000..6000 cargo test --test engine every_promise` runs other seeds than the quick set.

/// Returns [`Broken`](model::Broken) unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $check:ident, $($text:tt)*) => {
        if !$condition {
            return Err(Broken { check: Check::$check, text: format!($($text)*) });
        }
    };
}

mod clients;
mod faults;
mod history;
mod inspection;
mod model;
mod operator;
mod publisher;
mod run;
mod strain;
mod stream;
mod topology;

use crate::support::Bug;
use model::Check;
use run::{Run, Tally};
use std::ops::Range;
use strain::{Flaw, Strain};

const QUICK: Range<u64> = 0..30;
/// These take less time each, and few of them fill the cache.
const QUICK_STRAINS: Range<u64> = 0..170;
/// In this seed a queue asks for a body that is far larger than any that it knows of.
const LARGE_BODY_AFTER_A_START: u64 = 761_115;

/// What the quick set must reach, and how often at least.
const REACH: &[(u64, &[&str])] = &[
    (2500, &["disks checked", "confirms"]),
    (1000, &["confirms over AMQP 1.0", "deliveries over AMQP 1.0"]),
    (200, &["replayed", "offsets read", "offsets read again", "items"]),
    (
        20,
        &[
            "returns",
            "nacks",
            "alternate exchange",
            "transactions",
            "rollbacks",
            "priorities",
            "non-durable",
            "auto-ack",
            "items in doubt",
            "dead letters",
            "delays",
            "cancels in time",
            "cancels too late",
            "retries",
            "order by key",
            "retries in order of keys",
            "pauses",
            "safe requeues",
            "safe acknowledgements",
            "consumers vanished",
            "policies",
            "moved",
            "clock jumps",
            "torn writes",
            "full disks",
            "flips reported",
            // The reasons for which a message was dropped.
            "unroutable",
            "rejected",
            "expired",
            "maxlen",
            "delivery_limit",
            "purged",
            "deleted",
            "cancelled",
            "duplicate",
        ],
    ),
    (
        3,
        &[
            "queue_expired",
            "streams trimmed",
            "histories with a gap",
            "histories with no gap",
            "clean stops",
            "power cuts",
            "kills",
            "failed starts",
            "failed syncs",
            "failed writes",
            "flips met while running",
        ],
    ),
];

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("SEEDS").ok()?;
    let (first, end) = text.split_once("..").expect("SEEDS is a range");
    Some(first.parse().unwrap()..end.parse().unwrap())
}

#[test]
fn every_promise_holds_through_bad_luck() {
    let chosen = chosen_seeds();
    let mut total = Tally::default();
    for seed in chosen.clone().unwrap_or(QUICK) {
        println!("seed {seed}");
        let (tally, _) = Run::play(seed, None).unwrap_or_else(|it| panic!("seed {seed}: {:?}: {}", it.check, it.text));
        tally.0.into_iter().for_each(|(what, count)| total.add(what, count));
    }
    println!("{:#?}", total.0);
    for (least, names) in REACH.iter().filter(|_| chosen.is_none()) {
        names.iter().for_each(|what| assert!(total.0.get(what) >= Some(least), "too few: {what}"));
    }
}

#[test]
fn a_seed_repeats() {
    assert_eq!(Run::play(3, None).unwrap(), Run::play(3, None).unwrap());
}

fn assert_caught(bug: Bug, check: Check) {
    let mut findings = QUICK.filter_map(|seed| Run::play(seed, Some(bug)).err());
    assert!(findings.any(|broken| broken.check == check));
}

#[test]
fn a_confirm_before_the_sync_is_caught() {
    assert_caught(Bug::ConfirmsBeforeSync, Check::Kept);
}

#[test]
fn a_move_in_two_batches_is_caught() {
    assert_caught(Bug::MovesInTwoBatches, Check::InOnePlace);
}

#[test]
fn a_missing_directory_sync_is_caught() {
    assert_caught(Bug::SkipsDirectorySync, Check::Readable);
}

#[test]
fn a_crash_that_passes_for_a_clean_stop_is_caught() {
    assert_caught(Bug::TakesCrashForCleanStop, Check::Flagged);
}

#[test]
fn a_forgotten_requeue_is_caught() {
    assert_caught(Bug::ForgetsRequeues, Check::Counted);
}

#[test]
fn a_departure_with_no_item_is_caught() {
    assert_caught(Bug::KeepsTooLate, Check::Told);
}

#[test]
fn every_budget_holds_under_strain() {
    let mut total = Tally::default();
    for seed in
        chosen_seeds().unwrap_or(QUICK_STRAINS).chain(chosen_seeds().is_none().then_some(LARGE_BODY_AFTER_A_START))
    {
        println!("seed {seed}");
        let tally = Strain::play(seed, None).unwrap_or_else(|it| panic!("seed {seed}: {:?}: {}", it.check, it.text));
        tally.0.into_iter().for_each(|(what, count)| total.add(what, count));
    }
    println!("{:#?}", total.0);
    for what in ["leases", "cache", "pipeline", "intake", "output", "disk alarms", "weighings"] {
        assert!(chosen_seeds().is_some() || total.0.get(what) >= Some(&10), "too few: {what}");
    }
}

fn assert_caught_under_strain(flaw: Flaw, check: Check) {
    assert!(QUICK.filter_map(|seed| Strain::play(seed, Some(flaw)).err()).any(|broken| broken.check == check));
}

#[test]
fn memory_that_is_not_charged_is_caught() {
    assert_caught_under_strain(Flaw::IntakeIsNotCharged, Check::Charged);
}

#[test]
fn memory_past_its_share_is_caught() {
    assert_caught_under_strain(Flaw::OutputHasNoLimit, Check::Bounded);
}

#[test]
fn a_turn_with_no_end_is_caught() {
    assert_caught_under_strain(Flaw::TurnHasNoLimit, Check::Paced);
}

#[test]
fn an_alarm_that_stops_its_own_cure_is_caught() {
    assert_caught_under_strain(Flaw::AlarmHoldsMoves, Check::Drained);
}
