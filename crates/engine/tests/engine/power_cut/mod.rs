//! A mixed workload with the power cut at every write. Each disk that this could leave must keep every promise that
//! a client had been given by then.

mod promises;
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
