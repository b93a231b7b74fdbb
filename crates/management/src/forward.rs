//! HTTP on a cluster's node. What needs the engine is answered by the leader.

use crate::http::{self, Token};
use crate::peer::Peer;
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::response::Response;
use hyper::client::conn::http1;
use hyper::service::Service as _;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use leveret_server::{Client, Front, Passage, Route, Via, Vitals};
use std::sync::Arc;
use tokio::sync::watch;

pub struct Forwarder {
    pub front: Arc<Front>,
    /// The API with no engine behind it.
    pub standby: Router,
    /// The API of the latest term that this node led.
    pub api: watch::Receiver<Router>,
    pub token: Arc<Token>,
}

pub async fn respond(State(forwarder): State<Arc<Forwarder>>, mut request: Request) -> Response {
    let Forwarder { front, standby, api, token } = &*forwarder;
    let path = request.uri().path().trim_end_matches('/');
    let (is_health, is_status) = (path == "/health", path == "/api/cluster" && request.method() == Method::GET);
    if !is_health && (!path.starts_with("/api/") || path == "/api/ctl-token-file") {
        return answer(standby.clone(), request).await;
    }
    let &Peer(peer) = request.extensions().get().expect("the listener adds it to each request");
    let is_owner = token.is_carried_by(request.headers(), peer);
    let via = Via { node: front.cluster.id(), is_owner, vitals: Vitals::of(&front.node).into() };
    let client = Client::Http { peer, via };
    // Whoever asks how things stand wants to know now.
    match if is_health || is_status { front.try_route(&client).await } else { front.route(&client).await } {
        Ok(Route::Here(_)) => {
            let api = api.borrow().clone();
            answer(api, request).await
        }
        Ok(Route::There(passage)) => {
            if is_owner {
                request.headers_mut().remove(header::AUTHORIZATION);
            }
            pass(front.clone(), passage, request).await.unwrap_or_else(|error| {
                http::unavailable(format!("the leader did not answer, and may have done what was asked: {error}"))
            })
        }
        // The users are known only to the leader's engine, but the token needs none.
        Err(_) if is_status && is_owner => answer(standby.clone(), request).await,
        Err(reason) => http::unavailable(reason),
    }
}

async fn answer(router: Router, request: Request) -> Response {
    let Ok(response) = TowerToHyperService::new(router).call(request).await;
    response
}

async fn pass(front: Arc<Front>, Passage { leader, stream }: Passage, request: Request) -> hyper::Result<Response> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(async move {
        let departure = async {
            front.departure_of(&leader).await;
            // A leader that hands over answers afterwards.
            tokio::time::sleep(2 * front.election_timeout).await;
        };
        tokio::select! {
            _ = connection => {}
            () = departure => {}
        }
    });
    Ok(sender.send_request(request).await?.map(Body::new))
}
