//! Three nodes with real engines and clients, under bad luck drawn from a seed.
//!
//! `SEEDS=5000..6000 cargo test --config .cargo/seeded.toml --test cluster every_promise` runs other seeds than the
//! quick set, and `LOG=warn` or `LOG=info` shows what happens.

mod clients;
mod faults;
mod lazy_disk;
mod ledger;
mod node;
mod restoring;
mod upgrading;

#[expect(dead_code, reason = "the engine's tests use the rest")]
#[path = "../../../../amqp091/tests/engine/support/engine.rs"]
mod engine;
#[expect(dead_code, reason = "the engine's tests use the rest")]
#[path = "../../../../amqp091/tests/engine/support/frames.rs"]
mod frames;
#[expect(dead_code, reason = "the engine's tests use the rest")]
#[path = "../../../../amqp091/tests/engine/support/socket.rs"]
mod socket;

use engine::Engine;
use faults::Run;
use frames::id_of;
use ledger::Bug;
use socket::Delivery;
use std::ops::Range;

const QUICK: Range<u64> = 0..24;

#[test]
fn every_promise_holds_through_bad_luck() {
    let chosen = std::env::var("SEEDS").ok().map(|text| {
        let (first, end) = text.split_once("..").expect("SEEDS is a range");
        first.parse().unwrap()..end.parse().unwrap()
    });
    if let Ok(level) = std::env::var("LOG") {
        tracing_subscriber::fmt().with_max_level(level.parse::<tracing::Level>().unwrap()).without_time().init();
    }
    let (mut confirmed, mut terms, mut rises) = (0, 0, 0);
    for seed in chosen.unwrap_or(QUICK) {
        println!("seed {seed}");
        let summary = Run::play(seed, None).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
        (confirmed, terms) = (confirmed + summary.confirmed, terms + summary.terms);
        rises += summary.level - 1;
    }
    println!("{confirmed} messages were confirmed in {terms} terms, and the feature level rose {rises} times");
    assert!(confirmed > 0, "nothing was put to the test");
}

#[test]
#[cfg_attr(not(tokio_unstable), ignore = "tokio is seeded only with `--config .cargo/seeded.toml`")]
fn a_seed_repeats() {
    assert_eq!(Run::play(3, None), Run::play(3, None));
}

fn is_caught(bug: Bug) -> bool {
    // Raft's own assertions may trip first, which says nothing of our checks.
    let play = |seed| std::panic::catch_unwind(|| Run::play(seed, Some(bug))).ok()?.err();
    QUICK.filter_map(play).any(|broken| broken.contains("confirmed, and is lost"))
}

#[test]
fn a_confirm_before_the_majority_has_it_is_caught() {
    assert!(is_caught(Bug::ConfirmsAtOnce));
}

#[test]
fn a_confirm_before_the_majority_has_synced_it_is_caught() {
    assert!(is_caught(Bug::SyncsLate));
}
