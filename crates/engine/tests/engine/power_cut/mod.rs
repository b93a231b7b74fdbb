//! A mixed workload with the power cut at every write. Each disk that this could leave must keep every promise that
//! a client had been given by then.

mod promises;
mod timed;
mod workload;

use workload::Workload;

#[test]
fn all_that_was_confirmed_survives_a_power_cut_at_every_write() {
    let mut survivors = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let mut workload = Workload::new(seed);
        (0..900).for_each(|_| workload.step());
        survivors += workload.finish();
    }
    assert!(survivors > 2000, "only {survivors} power cuts were tried");
}

#[test]
fn expiry_delays_cancels_retries_and_keys_survive_a_power_cut_at_every_write() {
    let mut tally = timed::Tally::default();
    for seed in 0..8 {
        println!("seed {seed}");
        let mut workload = timed::Workload::new(seed, tally);
        (0..600).for_each(|_| workload.step());
        tally = workload.finish();
    }
    let timed::Tally { survivors, cancels_in_time, cancels_too_late, safe_requeues } = tally;
    assert!(survivors > 500 && cancels_in_time.min(cancels_too_late).min(safe_requeues) > 20, "{tally:?}");
}
