//! The folders that release 0.1.0 wrote are migrated at start, and lose nothing wherever that is cut short.

use crate::support::model::Model;
use crate::support::*;
use leveret_store::disk::{Disk, Fault, MemoryDisk};
use leveret_store::*;
use std::fs;
use std::io::ErrorKind;
use std::sync::Arc;

const FOLDERS: [&str; 3] = ["0.1.0-single", "0.1.0-member", "0.1.0-backup"];

/// All that a start finds.
#[derive(Debug, PartialEq)]
struct Found {
    model: Model,
    lanes: Vec<LaneSummary>,
    applied_state: Option<Vec<u8>>,
    hard_state: Option<(Vec<u8>, Position)>,
    log: Vec<String>,
}

fn stored(folder: &str, seed: u64) -> MemoryDisk {
    let disk = MemoryDisk::with_seed(seed);
    for entry in fs::read_dir(format!("{}/../../tests/process/stored/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path())).unwrap();
        let file = disk.create(name.to_str().unwrap()).unwrap();
        file.write_at(&fs::read(path).unwrap(), 0).and(file.sync()).and(disk.sync_directory()).unwrap();
    }
    disk
}

fn version(disk: &MemoryDisk) -> u8 {
    contents(disk, "checkpoint")[8]
}

fn start(disk: &MemoryDisk) -> Result<Found> {
    let mut log = Vec::new();
    let (journal, store, replica) =
        open_replica(Arc::new(disk.clone()), TINY, 1, &mut |change, _| log.push(format!("{change:?}")))?;
    let applied_state = store.checkpointed_applied_state().map(Vec::from);
    let mut rig = Rig::of(disk, journal, store);
    let model = Model::of(&mut rig);
    let lanes = model.queues.keys().flat_map(|&id| rig.store.queue(id).lanes).collect();
    Ok(Found { model, lanes, applied_state, hard_state: replica.hard_state()?, log })
}

#[test]
fn power_cut_at_any_step_loses_nothing() {
    for (folder, seed) in FOLDERS.into_iter().flat_map(|folder| (0..5).map(move |seed| (folder, seed))) {
        let disk = stored(folder, seed);
        let old = version(&disk);
        assert!(old < 3);
        disk.cut_power_at_every_call();
        // The first start has what the old files say, since it reads them before it writes.
        let found = start(&disk).unwrap();
        assert!(found.model.queues.values().map(|queue| queue.messages.len()).sum::<usize>() >= 16, "{folder}");
        assert_eq!([found.applied_state.is_some(), !found.log.is_empty()], [folder == "0.1.0-member"; 2]);
        let survivors = disk.take_survivors();
        assert_eq!([survivors.first(), survivors.last()].map(|it| version(it.unwrap())), [old, 3]);
        for survivor in survivors {
            assert_eq!(start(&survivor).unwrap(), found, "{folder}");
            assert_eq!(version(&survivor.after_power_cut()), 3);
        }
    }
}

#[test]
fn failed_call_at_any_step_loses_nothing() {
    for (folder, kind) in FOLDERS.into_iter().flat_map(|it| [(it, ErrorKind::Other), (it, ErrorKind::StorageFull)]) {
        let found = start(&stored(folder, 0)).unwrap();
        for after_calls in 0.. {
            let disk = stored(folder, after_calls);
            disk.inject(Fault { after_calls, kind });
            let outcome = start(&disk);
            if disk.is_armed() {
                assert!(outcome.is_ok() && after_calls > 5);
                break;
            }
            assert_eq!(start(&disk).unwrap(), found, "{folder}");
            assert_eq!(start(&disk.after_power_cut()).unwrap(), found, "{folder}");
        }
    }
}
