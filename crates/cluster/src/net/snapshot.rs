//! Copying a snapshot to another node, a piece at a time.

use super::link::PeerLink;
use super::message::{Answer, PeerRequest, SnapshotOffer};
use super::peer::within;
use crate::Host;
use crate::machine::Raft;
use crate::types::{RaftSnapshot, Types};
use crate::worker::DiskWorker;
use leveret_store::{PartContents, PartWriter, Piece, Replica, Snapshot};
use openraft::raft::SnapshotResponse;
use serde::de::IgnoredAny;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::Instant;

const PIECE_BYTES: u64 = 1 << 20;
/// How many leases one step may take. A step may sync a segment.
const PATIENCE: u32 = 10;
const NO_ROOM: &str =
    "; a snapshot must fit beside the old data, so make room, or start the node on an empty data folder";

pub(crate) struct SnapshotCopier {
    replica: Replica,
    /// Reads and writes the files.
    worker: DiskWorker,
    step_timeout: Duration,
    receiving: Mutex<()>,
}

impl SnapshotCopier {
    pub fn start(host: &dyn Host, replica: Replica, lease: Duration) -> Self {
        let worker = DiskWorker::start(host, "snapshots");
        Self { replica, worker, step_timeout: PATIENCE * lease, receiving: Mutex::default() }
    }

    /// Returns once the peer has agreed to take the snapshot that `request` announces.
    pub(super) async fn offer(&self, link: &mut PeerLink, request: &PeerRequest) -> io::Result<()> {
        self.step(link.send(request)).await?;
        self.step(link.receive_answer::<IgnoredAny>()).await.map(drop)
    }

    pub(super) async fn send(&self, link: &mut PeerLink, snapshot: Snapshot) -> io::Result<SnapshotResponse<Types>> {
        let snapshot = Arc::new(snapshot);
        for piece in snapshot.pieces(PIECE_BYTES) {
            let snapshot = snapshot.clone();
            let bytes = self.worker.run(move || snapshot.read(piece)).await;
            let bytes = bytes.inspect_err(|error| tracing::error!("cannot send a snapshot: {error}"));
            self.step(link.send_bytes(bytes.map_err(io::Error::other)?.into())).await?;
        }
        let answer: Answer<_> = self.step(link.receive()).await?;
        if let Err(cause) = &answer {
            tracing::error!("a member has refused this node's snapshot: {cause}");
            tokio::time::sleep(self.step_timeout).await;
        }
        answer.map_err(io::Error::other)
    }

    /// Waits until no other snapshot is arriving, and keeps any from starting while the guard lives.
    pub(super) async fn reserve(&self) -> MutexGuard<'_, ()> {
        self.receiving.lock().await
    }

    /// The caller holds the guard of [`Self::reserve`].
    pub(super) async fn receive(&self, raft: &Raft, link: &mut PeerLink, offer: SnapshotOffer) -> io::Result<()> {
        let SnapshotOffer { vote, meta, checkpoint, lengths } = offer;
        let snapshot = self.replica.receive(checkpoint.into(), &lengths);
        let pieces = snapshot.pieces(PIECE_BYTES);
        tracing::info!("catching up from a snapshot of {} MiB", lengths.iter().sum::<u64>() >> 20);
        let mut incoming = self.worker.run(|| Incoming::begin(snapshot)).await;
        link.send(&Answer::Ok(())).await?;
        for Piece { part, offset, length } in pieces {
            let (bytes, ends_part) = (self.step(link.receive_bytes()).await?, offset + length == lengths[part]);
            if bytes.len() as u64 != length {
                return Err(io::Error::other("a piece of the snapshot has the wrong length"));
            }
            // After a failure the rest is read and dropped, since the sender listens only when it has sent all.
            incoming = self.worker.run(move || incoming?.append(part, &bytes, ends_part)).await;
        }
        let installed = match incoming {
            Ok(Incoming { snapshot, .. }) => raft
                .install_full_snapshot(vote, RaftSnapshot { meta, snapshot })
                .await
                .map_err(|error| error.to_string()),
            Err(error) => {
                let cause = format!("{error}{}", if error.is_disk_full() { NO_ROOM } else { "" });
                tracing::error!("refusing a snapshot: {cause}");
                Err(cause)
            }
        };
        link.send(&installed).await
    }

    async fn step<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        within(Instant::now() + self.step_timeout, work).await
    }
}

/// A snapshot that has partly arrived.
struct Incoming {
    snapshot: Snapshot,
    contents: Vec<PartContents>,
    open_part: Option<PartWriter>,
}

impl Incoming {
    fn begin(snapshot: Snapshot) -> leveret_store::Result<Self> {
        Ok(Self { contents: snapshot.contents()?, snapshot, open_part: None })
    }

    fn append(mut self, part: usize, bytes: &[u8], ends_part: bool) -> leveret_store::Result<Self> {
        let mut writer = self.open_part.take().map_or_else(|| self.snapshot.create(part), Ok)?;
        writer.append(bytes)?;
        if !ends_part {
            return Ok(Self { open_part: Some(writer), ..self });
        }
        writer.finish()?;
        // Without this check, replacing the nodes one by one would spread the leader's damage to every copy.
        self.contents.get(part).map_or(Ok(()), |contents| self.snapshot.check(part, contents))?;
        Ok(self)
    }
}
