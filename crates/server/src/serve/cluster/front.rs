//! Bringing each client to the engine, on whichever node that runs.

use super::relay;
use super::vitals::Via;
use crate::node::Node;
use crate::serve::accept::{self, Accepted};
use crate::serve::arrival::{Arrival, Suspended};
use crate::serve::inbox::{EngineHandle, Event};
use leveret_amqp091::Resumption;
use leveret_cluster::{Cluster, Leader, Stream};
use leveret_session::{Endpoints, Tls};
use rustls::ServerConfig;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

/// How many election timeouts after the leader has gone a client is kept waiting for the next.
const ELECTION_PATIENCE: u32 = 3;
const RETRY: Duration = Duration::from_millis(20);
const NO_MEMORY: &str = "this node has no memory for another client";

/// What the leader is told of a client that is passed to it. It travels as JSON.
#[derive(Serialize, Deserialize)]
pub enum Client {
    Amqp { endpoints: Endpoints, tls: Option<Tls>, resumption: Option<Box<Resumption>> },
    Http { peer: SocketAddr, via: Via },
}

pub enum Route {
    Here(EngineHandle),
    There(Passage),
}

pub struct Passage {
    pub leader: Leader,
    pub stream: Box<dyn Stream>,
}

pub struct Front {
    pub node: Arc<Node>,
    pub cluster: Cluster,
    pub election_timeout: Duration,
    /// Since when there has been no leader. `None` while there is one.
    vacant_since: Mutex<Option<Instant>>,
    /// A permit for each client that this node may carry to the leader.
    carried: Semaphore,
    pub http: Handle,
}

impl Front {
    pub fn start(node: Arc<Node>, election_timeout: Duration, http: &Handle) -> Arc<Self> {
        let cluster = node.cluster.get().expect("the cluster starts before its front").clone();
        let vacant_since = Mutex::new(Some(Instant::now()));
        let carried = Semaphore::new(node.memory_bytes.map_or(Semaphore::MAX_PERMITS, relay::clients_max));
        let front = Arc::new(Self { node, cluster, election_timeout, vacant_since, carried, http: http.clone() });
        let (own, mut leader) = (front.clone(), front.cluster.leader());
        leader.mark_changed();
        http.spawn(async move {
            while leader.changed().await.is_ok() {
                *own.vacant_since.lock().expect("a panic ends the process") =
                    leader.borrow().is_none().then(Instant::now);
            }
        });
        front
    }

    /// As [`Self::try_route`], but a client that comes during an election waits for its outcome.
    pub async fn route(&self, client: &Client) -> Result<Route, String> {
        let vacant_since = *self.vacant_since.lock().expect("a panic ends the process");
        let deadline = vacant_since.unwrap_or_else(Instant::now) + ELECTION_PATIENCE * self.election_timeout;
        loop {
            match self.try_route(client).await {
                Err(_) if Instant::now() < deadline && !*self.node.is_stopping.borrow() => sleep(RETRY).await,
                routed => return routed,
            }
        }
    }

    /// An error says why no engine takes the client.
    pub async fn try_route(&self, client: &Client) -> Result<Route, String> {
        if let Some(engine) = self.node.engine() {
            return Ok(Route::Here(engine));
        }
        let leader = self.cluster.leader().borrow().clone();
        let Some(leader) = leader.filter(|it| it.id != self.cluster.id() && !*self.node.is_stopping.borrow()) else {
            return Err(self.explain());
        };
        let description = serde_json::to_string(client).expect("it has only plain fields");
        tokio::select! {
            passed = self.cluster.pass(&leader, description) => match passed {
                Ok(stream) => Ok(Route::There(Passage { leader, stream })),
                Err(error) => Err(format!("cannot reach the leader at {}: {error}", leader.address)),
            },
            () = self.departure_of(&leader) => Err(self.explain()),
        }
    }

    /// Returns once this node no longer takes `leader` for the leader. A frozen leader closes no connection, so
    /// waiting for that would not do.
    pub async fn departure_of(&self, leader: &Leader) {
        let _ = self.cluster.leader().wait_for(|now| now.as_ref() != Some(leader)).await;
    }

    /// Why this node has no engine.
    pub fn explain(&self) -> String {
        match self.cluster.status().leader {
            _ if *self.node.is_stopping.borrow() => "this node is stopping".into(),
            Ok(_) => "the lead is changing hands".into(),
            Err(reason) => reason,
        }
    }

    pub async fn serve_amqp(self: Arc<Self>, stream: Accepted, endpoints: Endpoints, tls: Option<Tls>) -> Option<()> {
        let permit = self.carried.try_acquire();
        let route = match permit {
            Err(_) if self.node.engine().is_none() => Err(NO_MEMORY.into()),
            _ => self.route(&Client::Amqp { endpoints, tls: tls.clone(), resumption: None }).await,
        };
        match route {
            Ok(Route::Here(engine)) => engine.send(Event::Arrival(accept::arrival(stream, endpoints, tls)?)),
            Ok(Route::There(passage)) => self.carry(stream, Vec::new(), passage).await,
            Err(reason) => {
                drop(permit);
                tracing::debug!("turning away {}: {reason}", endpoints.peer);
                let _ = timeout(relay::REFUSAL_TIMEOUT, relay::turn_away(stream, &reason)).await;
            }
        }
        Some(())
    }

    /// Brings a client of this node's last engine to the next leader.
    pub async fn resume(self: Arc<Self>, Suspended { arrival, input }: Suspended, config: Arc<ServerConfig>) {
        let Arrival { stream, session, endpoints, tls, resumption, .. } = arrival;
        let Ok(stream) = accept::take_back(stream, session, config).await else { return };
        let permit = self.carried.try_acquire();
        let route = match permit {
            Ok(_) => self.route(&Client::Amqp { endpoints, tls, resumption }).await,
            Err(_) => Err(NO_MEMORY.into()),
        };
        let reason = match route {
            Ok(Route::There(passage)) => return self.carry(stream, input, passage).await,
            Ok(Route::Here(_)) => "this node has lost the lead, and won it back; connect again".into(),
            Err(reason) => reason,
        };
        drop(permit);
        tracing::warn!("closing connection {endpoints}: {reason}");
        let _ = timeout(relay::REFUSAL_TIMEOUT, relay::close_open(stream, &reason)).await;
    }

    async fn carry(&self, client: Accepted, input: Vec<u8>, Passage { leader, stream }: Passage) {
        let mut is_stopping = self.node.is_stopping.subscribe();
        tokio::select! {
            () = relay::carry(client, input, stream) => {}
            () = self.loss_of(&leader) => {}
            _ = is_stopping.wait_for(|&is_stopping| is_stopping) => {}
        }
    }

    /// As [`Self::departure_of`], but a former leader that still answers closes its clients itself, or passes them on.
    async fn loss_of(&self, leader: &Leader) {
        self.departure_of(leader).await;
        self.cluster.silence_of(leader).await;
    }
}
