//! openraft's own tests of a store.

use crate::host::{SimHost, TINY};
use leveret_cluster::{Folder, Host, Log, Machine, Types};
use leveret_store::disk::MemoryDisk;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use std::sync::Arc;

struct Fresh;

impl StoreBuilder<Types, Log, Machine> for Fresh {
    async fn build(&self) -> Result<((), Log, Machine), StorageError<Types>> {
        let host: Arc<dyn Host> = Arc::new(SimHost::new(1));
        let folder = Folder::open(Arc::new(MemoryDisk::with_seed(1)), TINY, [1, 2]).unwrap();
        let (log, machine) = folder.start(&host).unwrap();
        Ok(((), log, machine))
    }
}

#[tokio::test(start_paused = true)]
async fn the_journal_and_the_store_pass_openrafts_suite() {
    // A worker that fails never answers.
    tokio::time::timeout(std::time::Duration::from_secs(3600), Suite::test_all(Fresh)).await.unwrap().unwrap();
}
