use leveret_store::Batch;

/// Where an engine's batches go: to the journal, or to the cluster.
pub trait Committer {
    fn submit(&self, batch: Batch);
    /// Whether the engine may still speak for the broker.
    fn is_current(&self) -> bool;
}
