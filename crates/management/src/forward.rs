//! HTTP on a cluster's node. What needs the engine is answered by the leader.

use crate::http::{self, ClientAddress, CtlToken, dispatch};
use crate::routes::{NODE_SETTINGS_PATH, adopt_node_setting};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use leveret_server::{Client, Front, Passage, Route, Via, Vitals};
use serde_json::json;
use std::sync::Arc;
use tokio::sync::watch;

pub struct LeaderProxy {
    pub front: Arc<Front>,
    /// The API with no engine behind it.
    pub standby: Router,
    /// The API of the latest term that this node led.
    pub api: watch::Receiver<Router>,
    pub token: Arc<CtlToken>,
}

pub async fn respond(State(proxy): State<Arc<LeaderProxy>>, mut request: Request) -> Response {
    let LeaderProxy { front, standby, api, token } = &*proxy;
    let path = request.uri().path().trim_end_matches('/');
    let (is_health, is_status) =
        (matches!(path, "/health" | "/health/ready"), path == "/api/cluster" && request.method() == Method::GET);
    let is_ready = path == "/health/ready";
    let is_for_node = path == NODE_SETTINGS_PATH && request.method() == Method::PUT;
    let is_own = match is_health {
        true => front.node.disk_hang().is_some(),
        false => !path.starts_with("/api/") || path == "/api/ctl-token-file",
    };
    if is_own {
        return dispatch(standby.clone(), request).await;
    }
    let peer = ClientAddress::of(request.extensions());
    let is_owner = token.is_carried_by(request.headers(), peer);
    let via = Via { node: front.cluster.id(), is_owner, vitals: Vitals::of(&front.node).into() };
    let client = Client::Http { peer, via };
    // A question about health or status does not wait for an election.
    match if is_health || is_status { front.try_route(&client).await } else { front.route(&client).await } {
        Ok(Route::Here(_)) => {
            let api = api.borrow().clone();
            dispatch(api, request).await
        }
        Ok(Route::There(passage)) => {
            if is_owner {
                request.headers_mut().remove(header::AUTHORIZATION);
            }
            let reply = pass(front.clone(), passage, request).await.unwrap_or_else(|error| {
                http::unavailable(format!("the leader did not answer, and may have done what was asked: {error}"))
            });
            if is_for_node { adopt_node_setting(&front.node, reply).await.into_response() } else { reply }
        }
        // Only the leader's engine can check a password, but this node can check its own token.
        Err(_) if is_status && is_owner => dispatch(standby.clone(), request).await,
        // No node can serve yet, and Kubernetes starts the peers only once this one is ready.
        Err(reason) if is_ready && front.cluster.status().waits_for_peers => {
            http::document(json!({"status": "ok", "waiting": reason}))
        }
        Err(reason) => http::unavailable(reason),
    }
}

async fn pass(front: Arc<Front>, Passage { leader, stream }: Passage, request: Request) -> hyper::Result<Response> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(async move {
        let departure = async {
            front.departure_of(&leader).await;
            // A leader that is asked to hand over answers only after it has stepped down.
            tokio::time::sleep(2 * front.election_timeout).await;
        };
        tokio::select! {
            _ = connection => {}
            () = departure => {}
        }
    });
    Ok(sender.send_request(request).await?.map(Body::new))
}
