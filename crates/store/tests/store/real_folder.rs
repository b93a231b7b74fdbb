//! The same store on a real file system.

use crate::support::*;
use leveret_store::disk::OsDisk;
use leveret_store::*;
use std::sync::Arc;

#[test]
fn folder_is_locked_for_as_long_as_it_is_open() {
    let folder = tempfile::tempdir().unwrap();
    let first = OsDisk::lock(folder.path()).unwrap();
    assert!(matches!(OsDisk::lock(folder.path()), Err(Error::Locked { path }) if path == folder.path().join("lock")));
    drop(first);
    assert!(OsDisk::lock(folder.path()).is_ok());
}

#[test]
fn messages_outlive_the_process_and_other_files_are_left_alone() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/data");
    for round in 0..6 {
        let (mut journal, mut store) = open(Arc::new(OsDisk::lock(&folder).unwrap()), TINY, round).unwrap();
        assert_eq!(folder.join("segment-7").exists(), round > 0);
        std::fs::write(folder.join("segment-7"), "not ours").unwrap();
        let batches = [Batch {
            id: BatchId { epoch: store.next_epoch(), sequence: 0 },
            records: enqueue(ORDERS, round * 40..(round + 1) * 40).collect(),
            reads: vec![Read::of(ORDERS, from(0))],
            ..Batch::default()
        }];
        let position = journal.commit(&batches).unwrap();
        let found = store.apply(batches, position).remove(0).messages.unwrap();
        assert!(
            found.into_iter().map(|stored| stored.message).eq((0..(round + 1) * 40).map(|n| message(n, BODY_BYTES)))
        );
        if round % 2 == 1 {
            journal.release(store.checkpoint(Pace::Busy).unwrap()).unwrap();
        }
    }
}

#[cfg(unix)]
#[test]
fn deleting_the_lock_file_lets_nobody_in() {
    let folder = tempfile::tempdir().unwrap();
    let _first = OsDisk::lock(folder.path()).unwrap();
    std::fs::remove_file(folder.path().join("lock")).unwrap();
    assert!(matches!(disk::ReadOnlyDisk::lock(folder.path()), Err(Error::Locked { .. })));
    assert!(matches!(OsDisk::lock(folder.path()), Err(Error::Locked { .. })));
}
