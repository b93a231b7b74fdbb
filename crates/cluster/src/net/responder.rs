//! Answering another node.

use super::handshake;
use super::link::PeerLink;
use super::message::{Answer, PeerRequest, RaftCall, WINDOW};
use super::peer::within;
use super::snapshot::SnapshotCopier;
use super::wire::{self, encode};
use crate::consensus::Consensus;
use crate::local::Local;
use crate::machine::{Raft, Standing};
use crate::types::{Types, Vote};
use crate::{ClusterId, NodeId, PeerConnection, Stream};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};
use tokio::time::{Instant, sleep};

/// A client that another node wants to pass to this one.
pub struct PassedClient {
    pub description: String,
    link: PeerLink,
}

impl PassedClient {
    /// Accepts the client. The other node sends none of its bytes before this.
    pub async fn admit(mut self) -> io::Result<Box<dyn Stream>> {
        self.link.send(&Answer::Ok(())).await?;
        Ok(self.link.into_stream())
    }

    pub async fn refuse(mut self, reason: String) -> io::Result<()> {
        self.link.send(&Answer::<()>::Err(reason)).await
    }
}

pub(crate) struct Responder {
    local: Arc<Local>,
    consensus: Arc<Consensus>,
    copier: Arc<SnapshotCopier>,
    is_wanted: AtomicBool,
}

impl Responder {
    pub fn new(local: Arc<Local>, consensus: Arc<Consensus>, copier: Arc<SnapshotCopier>) -> Self {
        Self { local, consensus, copier, is_wanted: AtomicBool::new(false) }
    }

    /// Whether a member has asked who is here, which shows that a cluster counts on this address.
    pub fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    /// Serves a connection until it ends, or turns out to be for a client.
    pub async fn serve(&self, connection: PeerConnection) -> io::Result<Option<PassedClient>> {
        let deadline = Instant::now() + 2 * self.local.lease();
        let mut link = within(deadline, handshake::greet(&self.local, connection)).await?;
        // The answers are first polled in the order of their requests, so Raft gets the requests in that order.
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
                Ok(PeerRequest::Pass { description }) => return Ok(Some(PassedClient { description, link })),
                Ok(PeerRequest::Report { is_from_member }) => {
                    self.is_wanted.fetch_or(is_from_member, Relaxed);
                    answers.push_back(future::ready(encode(&Answer::Ok(self.consensus.report()))).boxed());
                    continue;
                }
                Ok(PeerRequest::Raft { cluster, target, call }) => (cluster, target, *call),
            };
            // No other snapshot may change this node's cluster between `admit` and the installation of this one.
            let _receiving =
                if matches!(call, RaftCall::Snapshot(_)) { Some(self.copier.reserve().await) } else { None };
            let answer = match (self.admit(cluster, target), call) {
                (Err(refusal), _) => future::ready(encode(&Answer::<()>::Err(refusal))).boxed(),
                (Ok(raft), RaftCall::Snapshot(offer)) => {
                    return self.copier.receive(raft, &mut link, offer).await.map(|()| None);
                }
                (Ok(raft), RaftCall::Vote(request)) => raft.vote(request).map(answer).boxed(),
                (Ok(raft), RaftCall::PreVote(request)) => raft.pre_vote(request).map(answer).boxed(),
                (Ok(raft), RaftCall::Transfer(request)) => raft.handle_transfer_leader(request).map(answer).boxed(),
                (Ok(_), RaftCall::Append { request, .. }) if !is_gapless(&request) => {
                    return Err(io::Error::other("its entries have a gap"));
                }
                (Ok(raft), RaftCall::Append { request, synced }) => self.append(raft, request, synced).boxed(),
            };
            answers.push_back(answer);
        }
    }

    fn admit(&self, cluster: Option<ClusterId>, target: NodeId) -> Answer<&Raft> {
        match self.local.standing() {
            _ if target != self.local.id => Err("another node has taken its place".into()),
            Standing::Member(own) if Some(own) != cluster => Err("it belongs to another cluster".into()),
            Standing::Alone => Err("it holds data of its own".into()),
            _ => self.consensus.raft().ok_or_else(|| "it is starting".into()),
        }
    }

    async fn append(&self, raft: &Raft, request: AppendEntriesRequest<Types>, synced: Option<u64>) -> Vec<u8> {
        let previous = request.prev_log_id;
        let last = request.entries.last().map(|entry| entry.log_id).or(previous);
        let (vote, adds_nothing) = (request.vote, request.entries.is_empty() && previous.map(|id| id.index) <= synced);
        let response = tokio::select! {
            biased;
            response = raft.append_entries(request) => response,
            true = self.still_follows(raft, vote), if adds_nothing => Ok(AppendEntriesResponse::Success),
        };
        if matches!(response, Ok(AppendEntriesResponse::Conflict)) && previous.map(|id| id.index) <= synced {
            return self.retire().await;
        }
        if !matches!(response, Ok(AppendEntriesResponse::HigherVote(_))) {
            self.consensus.note_leader_heard();
        }
        answer(response.map(|response| response.into_stream_result(previous, last)))
    }

    /// Raft answers even a heartbeat only once all earlier entries are synced, so a busy disk would cost the leader its
    /// lease. A heartbeat claims nothing new of the log. It is enough that Raft has seen it, and has not objected.
    async fn still_follows(&self, raft: &Raft, leader: Vote) -> bool {
        sleep(self.local.lease() / 50).await;
        raft.with_raft_state(move |state| *state.vote_ref() == leader).await.unwrap_or(false)
    }

    /// A node that has lost what it had synced could elect a leader that lacks confirmed messages. Under a new id it is
    /// taken in as a wiped one is, and votes only once it has caught up.
    async fn retire(&self) -> Vec<u8> {
        const CAUSE: &str = "this node has lost entries that it had synced, as when its disk is restored from a copy. It has \
        given up its vote, and rejoins as a new member at its next start";
        self.local.log.rename(u64::from_le_bytes(self.local.host.random())).await;
        self.local.host.fail(&CAUSE);
        encode(&Answer::<()>::Err("it has lost entries that it had synced".into()))
    }
}

fn is_gapless(request: &AppendEntriesRequest<Types>) -> bool {
    request.entries.iter().zip(request.prev_log_id.next_index()..).all(|(entry, index)| entry.log_id.index == index)
}

fn answer<T: Serialize>(outcome: Result<T, impl fmt::Display>) -> Vec<u8> {
    encode(&outcome.map_err(|error| error.to_string()))
}
