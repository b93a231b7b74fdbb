//! openraft's own tests of a store, and the parts of its contract that they leave out.

use crate::host::{RetryWhenFull, SimHost, TINY};
use leveret_cluster::testing::{RaftLog, StateMachine, Types};
use leveret_cluster::{Host, Levels, MemberFolder};
use leveret_store::disk::MemoryDisk;
use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{CommittedLeaderIdOf, EntryOf, LogIdOf};
use openraft::{RaftLogReader, StorageError};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::timeout;

struct Fresh;

impl StoreBuilder<Types, RaftLog, StateMachine> for Fresh {
    async fn build(&self) -> Result<((), RaftLog, StateMachine), StorageError<Types>> {
        let host: Arc<dyn Host> = Arc::new(SimHost::new(1));
        let folder = MemberFolder::open(Arc::new(MemoryDisk::with_seed(1)), TINY, Levels::SUPPORTED, 1, 2).unwrap();
        let (log, machine) = folder.into_raft_storage(&host, Box::new(RetryWhenFull)).unwrap();
        Ok(((), log, machine))
    }
}

#[tokio::test(start_paused = true)]
async fn the_journal_and_the_store_pass_openrafts_suite() {
    // A worker that fails never answers.
    timeout(Duration::from_secs(3600), Suite::test_all(Fresh)).await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_limited_read_is_never_empty_and_never_skips_an_entry() {
    let ((), mut log, _machine) = Fresh.build().await.unwrap();
    let id = |index| LogIdOf::<Types>::new(CommittedLeaderIdOf::<Types> { term: 1, node_id: 1 }, index);
    log.blocking_append((0..10).map(|index| EntryOf::<Types>::new_blank(id(index)))).await.unwrap();
    log.purge(id(2)).await.unwrap();
    log.truncate_after(Some(id(6))).await.unwrap();
    let found = log.limited_get_log_entries(3, 9).await.unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|entry| entry.log_id.index)), [3, 4, 5, 6]);
    for (start, end) in [(0, 2), (2, 5), (7, 9)] {
        // Raft has time to drop a stream that it has given up. One that it still wants fails the node.
        assert!(timeout(Duration::from_secs(10), log.limited_get_log_entries(start, end)).await.is_err());
        let error = log.limited_get_log_entries(start, end).await.unwrap_err();
        assert!(error.to_string().contains("is not in the log"), "{error}");
    }
}
