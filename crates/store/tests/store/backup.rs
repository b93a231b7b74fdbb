//! A backup holds the store as it was when it began, and one that is cut short is never opened.

use crate::support::model::Model;
use crate::support::*;
use leveret_store::disk::MemoryDisk;
use leveret_store::*;
use std::sync::Arc;

fn receive(stream: &[u8]) -> (MemoryDisk, Result<()>) {
    let disk = MemoryDisk::with_seed(2);
    disk.cut_power_at_every_call();
    (disk.clone(), receive_backup(stream, Arc::new(disk), TINY, 2))
}

fn stream_of(rig: &mut Rig) -> Vec<u8> {
    rig.checkpoint(Pace::Busy).unwrap();
    rig.store.snapshot().unwrap().into_backup().1.flat_map(Result::unwrap).collect()
}

#[test]
fn backup_holds_what_the_store_did_however_that_goes_on() {
    for seed in 0..20 {
        let (mut rig, mut model, mut random) = (Rig::new(), Model::default(), fastrand::Rng::with_seed(seed));
        workload::run(&mut rig, &mut model, &mut random, 30);
        rig.checkpoint(Pace::Busy).unwrap();
        let (expected, (length, pieces)) = (model.durable(), rig.store.snapshot().unwrap().into_backup());
        let mut stream = Vec::new();
        for piece in pieces {
            stream.extend(piece.unwrap());
            workload::run(&mut rig, &mut model, &mut random, 10);
        }
        assert_eq!(stream.len() as u64, length);
        let (disk, outcome) = receive(&stream);
        outcome.unwrap();
        assert_eq!(Model::of(&mut Rig::open(&disk.after_power_cut()).unwrap()), expected, "seed {seed}");
    }
}

#[test]
fn stream_that_ends_early_makes_no_checkpoint() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..10));
    let stream = stream_of(&mut rig);
    for length in (0..stream.len()).step_by(7).chain([stream.len() - 1]) {
        let (disk, outcome) = receive(&stream[..length]);
        assert_eq!(outcome.unwrap_err().to_string(), "memory: cannot receive the backup: it ended too soon");
        assert!(disk::Disk::open(&disk, "checkpoint").is_err());
    }
}

#[test]
fn power_cut_while_receiving_leaves_all_or_no_checkpoint() {
    let mut rig = Rig::new();
    rig.commit(enqueue(ORDERS, 0..10));
    let survivors = receive(&stream_of(&mut rig)).0.take_survivors();
    let whole: Vec<_> = survivors.iter().filter(|&disk| disk::Disk::open(disk, "checkpoint").is_ok()).collect();
    assert!((1..survivors.len()).contains(&whole.len()));
    whole.into_iter().for_each(|disk| assert_eq!(Rig::open(disk).unwrap().numbers(ORDERS).len(), 10));
}

#[test]
fn stream_that_is_not_a_sound_backup_is_refused() {
    let stream = stream_of(&mut Rig::new());
    for (at, cause) in [(0, "not a backup"), (9, "newer Leveret"), (19, "too soon"), (35, "fails its checksum")] {
        let mut stream = stream.clone();
        stream[at] ^= 0x40;
        let error = receive(&stream).1.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
