//! Answering another node.

use super::link::Link;
use super::peer::within;
use super::wire::{self, encode};
use super::{Answer, Call, Request, WINDOW, handshake, snapshot};
use crate::local::Local;
use crate::machine::Standing;
use crate::types::Raft;
use crate::worker::lock;
use crate::{ClusterId, Connection, NodeId, Stream, Types};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use serde::Serialize;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};
use tokio::time::Instant;

/// A client that another node wants to pass to this one.
pub struct Visitor {
    pub description: String,
    link: Link,
}

impl Visitor {
    /// The other node sends none of the client's bytes before this.
    pub async fn admit(mut self) -> io::Result<Box<dyn Stream>> {
        self.link.send(&Answer::Ok(())).await?;
        Ok(self.link.into_stream())
    }

    pub async fn refuse(mut self, reason: String) -> io::Result<()> {
        self.link.send(&Answer::<()>::Err(reason)).await
    }
}

/// Serves a connection until it ends, or turns out to be for a client.
pub(crate) async fn serve(local: &Local, raft: &OnceLock<Raft>, connection: Connection) -> io::Result<Option<Visitor>> {
    let deadline = Instant::now() + 2 * local.settings.lease();
    let mut link = within(deadline, handshake::greet(local, connection)).await?;
    // Each is first polled in the order of its arrival, which is the order in which Raft gets them.
    let mut answers = FuturesOrdered::<BoxFuture<Vec<u8>>>::new();
    loop {
        let request = tokio::select! {
            biased;
            Some(answer) = answers.next() => {
                link.send_bytes(answer.into()).await?;
                continue;
            }
            request = link.receive_bytes(), if answers.len() < WINDOW => request?,
        };
        let (cluster, target, call) = match wire::decode(&request) {
            Err(error) => {
                let refusal = Answer::<()>::Err(format!("it does not know the request: {error}"));
                answers.push_back(future::ready(encode(&refusal)).boxed());
                continue;
            }
            Ok(Request::Pass { description }) => return Ok(Some(Visitor { description, link })),
            Ok(Request::Report { is_from_member }) => {
                local.is_wanted.fetch_or(is_from_member, Relaxed);
                answers.push_back(future::ready(encode(&Answer::Ok(local.report()))).boxed());
                continue;
            }
            Ok(Request::Raft { cluster, target, call }) => (cluster, target, *call),
        };
        // Whose node this is must not change between the check and the snapshot's installation.
        let _receiving = if matches!(call, Call::Snapshot(_)) { Some(local.receiving.lock().await) } else { None };
        let answer = match (admit(local, raft, cluster, target), call) {
            (Err(refusal), _) => future::ready(encode(&Answer::<()>::Err(refusal))).boxed(),
            (Ok(raft), Call::Snapshot(offer)) => {
                return snapshot::receive(local, raft, &mut link, offer).await.map(|()| None);
            }
            (Ok(raft), Call::Vote(request)) => raft.vote(request).map(answer).boxed(),
            (Ok(raft), Call::PreVote(request)) => raft.pre_vote(request).map(answer).boxed(),
            (Ok(raft), Call::Transfer(request)) => raft.handle_transfer_leader(request).map(answer).boxed(),
            (Ok(_), Call::Append { request, .. }) if !is_gapless(&request) => {
                return Err(io::Error::other("its entries have a gap"));
            }
            (Ok(raft), Call::Append { request, synced }) => append(local, raft, request, synced).boxed(),
        };
        answers.push_back(answer);
    }
}

fn admit<'a>(local: &Local, raft: &'a OnceLock<Raft>, cluster: Option<ClusterId>, target: NodeId) -> Answer<&'a Raft> {
    match local.standing() {
        _ if target != local.id => Err("another node has taken its place".into()),
        Standing::Member(own) if Some(own) != cluster => Err("it belongs to another cluster".into()),
        Standing::Alone => Err("it holds data of its own".into()),
        _ => raft.get().ok_or_else(|| "it is starting".into()),
    }
}

async fn append(local: &Local, raft: &Raft, request: AppendEntriesRequest<Types>, synced: Option<u64>) -> Vec<u8> {
    let previous = request.prev_log_id;
    let last = request.entries.last().map(|entry| entry.log_id).or(previous);
    let response = raft.append_entries(request).await;
    if matches!(response, Ok(AppendEntriesResponse::Conflict)) && previous.map(|id| id.index) <= synced {
        return retire(local).await;
    }
    if !matches!(response, Ok(AppendEntriesResponse::HigherVote(_))) {
        *lock(&local.heard_at) = Some(Instant::now());
    }
    answer(response.map(|response| response.into_stream_result(previous, last)))
}

/// A node that has lost what it had synced could elect a leader that lacks confirmed messages. Under a new id it is
/// taken in as a wiped one is, and votes only once it has caught up.
async fn retire(local: &Local) -> Vec<u8> {
    const CAUSE: &str = "this node has lost entries that it had synced, as when its disk is restored from a copy. It has \
        given up its vote, and rejoins as a new member at its next start";
    local.log.rename(u64::from_le_bytes(local.host.random())).await;
    local.host.fail(&CAUSE);
    encode(&Answer::<()>::Err("it has lost entries that it had synced".into()))
}

fn is_gapless(request: &AppendEntriesRequest<Types>) -> bool {
    request.entries.iter().zip(request.prev_log_id.next_index()..).all(|(entry, index)| entry.log_id.index == index)
}

fn answer<T: Serialize>(outcome: Result<T, impl fmt::Display>) -> Vec<u8> {
    encode(&outcome.map_err(|error| error.to_string()))
}
