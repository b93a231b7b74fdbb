//! Copying a snapshot to another node, a piece at a time.

use super::link::Link;
use super::peer::within;
use super::{Answer, Request};
use crate::Types;
use crate::local::Local;
use crate::types::{Raft, SnapshotMeta, Vote};
use bytes::Bytes;
use leveret_store::{Piece, Snapshot};
use openraft::raft::SnapshotResponse;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::Arc;
use tokio::time::Instant;

const PIECE_BYTES: u64 = 1 << 20;
/// How many leases one step may take. A step may sync a segment.
const PATIENCE: u32 = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    vote: Vote,
    meta: SnapshotMeta,
    checkpoint: Bytes,
    lengths: Vec<u64>,
}

impl Offer {
    pub fn new(vote: Vote, meta: SnapshotMeta, snapshot: &Snapshot) -> Self {
        Self { vote, meta, checkpoint: snapshot.checkpoint.clone().into(), lengths: snapshot.lengths().collect() }
    }
}

async fn step<T>(local: &Local, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    within(Instant::now() + PATIENCE * local.settings.lease(), work).await
}

pub(super) async fn offer(local: &Local, link: &mut Link, request: &Request) -> io::Result<()> {
    step(local, link.send(request)).await?;
    step(local, link.receive_answer::<IgnoredAny>()).await.map(drop)
}

pub(super) async fn send(local: &Local, link: &mut Link, snapshot: Snapshot) -> io::Result<SnapshotResponse<Types>> {
    let snapshot = Arc::new(snapshot);
    for piece in snapshot.pieces(PIECE_BYTES) {
        let snapshot = snapshot.clone();
        let piece = local.copier.run(move || snapshot.read(piece)).await;
        let piece = piece.inspect_err(|error| tracing::error!("cannot send a snapshot: {error}"));
        step(local, link.send_bytes(piece.map_err(io::Error::other)?.into())).await?;
    }
    let answer: Answer<_> = step(local, link.receive()).await?;
    if let Err(cause) = &answer {
        tracing::error!("a member has refused this node's snapshot: {cause}");
        tokio::time::sleep(PATIENCE * local.settings.lease()).await;
    }
    answer.map_err(io::Error::other)
}

/// The caller holds [`Local::receiving`].
pub(super) async fn receive(local: &Local, raft: &Raft, link: &mut Link, offer: Offer) -> io::Result<()> {
    let Offer { vote, meta, checkpoint, lengths } = offer;
    let snapshot = local.replica.receive(checkpoint.into(), &lengths);
    let pieces = snapshot.pieces(PIECE_BYTES);
    tracing::info!("catching up from a snapshot of {} MiB", lengths.iter().sum::<u64>() >> 20);
    let mut taken = local.copier.run(|| snapshot.contents().map(|contents| (snapshot, contents, None))).await;
    link.send(&Answer::Ok(())).await?;
    for Piece { part, offset, length } in pieces {
        let (piece, ends_part) = (step(local, link.receive_bytes()).await?, offset + length == lengths[part]);
        if piece.len() as u64 != length {
            return Err(io::Error::other("a piece of the snapshot has the wrong length"));
        }
        // After a failure the rest is only read, since the sender listens for the cause when it has sent all.
        let take = move || {
            let (snapshot, contents, writer) = taken?;
            let mut writer = writer.map_or_else(|| snapshot.create(part), Ok)?;
            writer.append(&piece)?;
            if !ends_part {
                return Ok((snapshot, contents, Some(writer)));
            }
            writer.finish()?;
            // Or replacing nodes one by one would replace every sound copy of a message that has rotted on the leader.
            contents.get(part).map_or(Ok(()), |contents| snapshot.check(part, contents))?;
            Ok((snapshot, contents, None))
        };
        taken = local.copier.run(take).await;
    }
    let installed = match taken {
        Ok((snapshot, ..)) => {
            let installed = raft.install_full_snapshot(vote, crate::types::Snapshot { meta, snapshot }).await;
            installed.map_err(|error| error.to_string())
        }
        Err(error) => Err(error.to_string()).inspect_err(|cause| tracing::error!("refusing a snapshot: {cause}")),
    };
    link.send(&installed).await
}
