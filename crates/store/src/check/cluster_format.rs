use crate::BatchId;

/// Decodes those parts of a member's folder that are in the cluster's own encoding.
pub trait ClusterFormat {
    /// The index of the first entry of the log that a checkpoint with this applied state lacks.
    fn first_unapplied(&self, applied_state: &[u8]) -> postcard::Result<u64>;
    /// The batch that the entry with this head holds, if it holds one.
    fn batch_id(&self, head: &[u8]) -> postcard::Result<Option<BatchId>>;
    fn check_hard_state(&self, hard_state: &[u8]) -> postcard::Result<()>;
}
