//! What the server leaves to the management crate, which depends on it: HTTP, and the definitions file.

use crate::config::Settings;
use crate::engine::Engine;
use crate::node::Node;
use crate::serve::{EngineHandle, Front, Via};
use anyhow::Result;
use futures_util::future::BoxFuture;
use leveret_cluster::Stream;
use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;

pub trait Management {
    /// Finds those mistakes in a file or folder of definitions that show without an engine.
    fn check_definitions(&self, path: &Path) -> Result<()>;

    /// After an error, drop `engine` with nothing committed, so that a folder imports whole or not at all.
    fn import_definitions(&self, engine: &mut Engine, path: &Path, skips_unchanged: bool) -> Result<()>;

    /// Called once, before any HTTP connection is accepted. Only a cluster's node has a `front`.
    fn start_http(
        &self,
        settings: &Settings,
        node: &Arc<Node>,
        front: Option<Arc<Front>>,
        runtime: &Handle,
    ) -> Result<Arc<dyn HttpService>>;
}

pub trait HttpService: Send + Sync {
    /// Sends further requests to `engine`. A cluster's node has a new one for each term that it leads.
    fn attach(&self, engine: EngineHandle);

    /// Answers requests until the connection ends. Run it on the runtime that the service was started with.
    fn serve(&self, connection: HttpConnection) -> BoxFuture<'static, ()>;
}

pub struct HttpConnection {
    /// Already decrypted.
    pub stream: Box<dyn Stream>,
    pub peer: SocketAddr,
    pub entrance: Entrance,
    /// How long a request's head may take, if the listener's settings say.
    pub header_timeout: Option<Duration>,
}

/// How an HTTP connection reached this node.
pub enum Entrance {
    ManagementPort,
    MetricsPort,
    /// From another node, because this one leads.
    Forwarded(Via),
}

/// The error for definitions that refer to something which they do not define.
#[derive(Debug)]
pub struct DanglingDefinitions(pub anyhow::Error);

impl fmt::Display for DanglingDefinitions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
