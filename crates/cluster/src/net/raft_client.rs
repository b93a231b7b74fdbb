//! Raft's requests to other nodes.

use super::message::{PeerRequest, RaftCall, SnapshotOffer};
use super::peer::PeerClient;
use super::snapshot::SnapshotCopier;
use crate::NodeId;
use crate::local::Local;
use crate::retention::Retention;
use crate::types::{LeaderId, LogId, RaftSnapshot, Types, Vote};
use crate::worker::lock;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, Fuse, FusedStream, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

type Rpc<T> = Result<T, RPCError<Types>>;

/// The last entry that a follower has said is synced, and to which leader it said so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Synced {
    leader: LeaderId,
    index: u64,
}

/// Makes Raft's clients, and holds what they share.
#[derive(Clone)]
pub(crate) struct RaftNetwork {
    local: Arc<Local>,
    copier: Arc<SnapshotCopier>,
    retention: Arc<Retention>,
    /// What each follower has synced. It is shared because a follower has several clients.
    synced: Arc<Mutex<BTreeMap<NodeId, Synced>>>,
}

impl RaftNetwork {
    pub fn new(local: Arc<Local>, copier: Arc<SnapshotCopier>, retention: Arc<Retention>) -> Self {
        Self { local, copier, retention, synced: Arc::default() }
    }
}

impl RaftNetworkFactory<Types> for RaftNetwork {
    type Network = RaftClient;

    async fn new_client(&mut self, target: NodeId, address: &String) -> RaftClient {
        let peer = PeerClient::new(self.local.clone(), address.clone());
        RaftClient { network: self.clone(), target, peer, leader: None }
    }
}

pub(crate) struct RaftClient {
    network: RaftNetwork,
    target: NodeId,
    peer: PeerClient,
    /// The leader in whose name this client sends entries. Raft makes new clients for each term.
    leader: Option<LeaderId>,
}

impl RaftClient {
    fn request(&self, call: RaftCall) -> PeerRequest {
        PeerRequest::Raft { cluster: self.network.local.cluster(), target: self.target, call: call.into() }
    }

    async fn call<T: DeserializeOwned>(&mut self, call: RaftCall) -> Rpc<T> {
        Ok(self.peer.call(&self.request(call)).await.map_err(unreachable)?)
    }

    fn append(&mut self, request: AppendEntriesRequest<Types>) -> RaftCall {
        self.leader = Some(request.vote.leader_id);
        let synced = lock(&self.network.synced).get(&self.target).copied();
        RaftCall::Append {
            request,
            synced: synced.filter(|synced| Some(synced.leader) == self.leader).map(|synced| synced.index),
        }
    }

    fn note_synced(&self, last: Option<LogId>) {
        if let Some(now) = self.leader.zip(last).map(|(leader, last)| Synced { leader, index: last.index }) {
            lock(&self.network.synced).entry(self.target).and_modify(|known| *known = now.max(*known)).or_insert(now);
        }
    }

    fn note_appended(&self, answer: &StreamAppendResult<Types>) {
        self.note_synced(answer.as_ref().ok().copied().flatten());
    }

    /// Sends as much of `input` as the window allows, until an answer comes. `None` once all are answered.
    async fn next_appended<S>(&mut self, input: &mut Fuse<S>) -> io::Result<Option<StreamAppendResult<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Unpin,
    {
        while !input.is_terminated() || self.peer.unanswered() > 0 {
            let may_send = !input.is_terminated() && self.peer.has_room();
            let request = tokio::select! {
                biased;
                answer = self.peer.answer() => return answer.inspect(|answer| self.note_appended(answer)).map(Some),
                request = input.next(), if may_send => request,
            };
            if let Some(request) = request {
                let call = self.append(request);
                self.peer.queue(&self.request(call))?;
                self.peer.flush().await?;
            }
        }
        Ok(None)
    }
}

/// With this kind of error, Raft pauses before it tries again.
fn unreachable(error: io::Error) -> Unreachable<Types> {
    Unreachable::new(&error)
}

impl RaftNetworkV2<Types> for RaftClient {
    type SnapshotData = leveret_store::Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Rpc<AppendEntriesResponse<Types>> {
        let call = self.append(request);
        self.call(call).await.inspect(|answer| self.note_appended(answer)).map(Into::into)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<StreamAppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        Box::pin(async move {
            self.peer.begin().await.map_err(unreachable)?;
            let answers = stream::try_unfold((self, input.fuse()), |(client, mut input)| async move {
                let answer = client.next_appended(&mut input).await.map_err(unreachable)?;
                Ok(answer.map(|answer| (answer, (client, input))))
            });
            Ok(answers.boxed())
        })
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.call(RaftCall::Vote(request)).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Rpc<VoteResponse<Types>> {
        self.call(RaftCall::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        self.call(RaftCall::Transfer(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        RaftSnapshot { meta, snapshot }: RaftSnapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let (RaftNetwork { copier, retention, .. }, last) = (self.network.clone(), meta.last_log_id);
        self.leader = Some(vote.leader_id);
        let request = self.request(RaftCall::Snapshot(SnapshotOffer::new(vote, meta, &snapshot)));
        let send = async {
            let mut link = self.peer.detach().await?;
            copier.offer(&mut link, &request).await?;
            let transfer = retention.begin_transfer(self.target, last.map_or(0, |id| id.index));
            let response = copier.send(&mut link, snapshot).await.inspect(|_| transfer.succeed())?;
            self.note_synced(last.filter(|_| response.vote == vote));
            Ok(response)
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = send => Ok(sent.map_err(unreachable)?),
        }
    }
}
