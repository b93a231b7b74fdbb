//! The broker as a process: its configuration, threads, sockets, TLS and log. It speaks no HTTP, and leaves that to the
//! [`Management`] that [`run`] is given.

pub mod config;
mod engine;
pub mod latency;
pub mod logging;
mod management;
mod names;
mod node;
mod serve;
pub mod system;
pub mod text;
mod thresholds;
mod tls;

pub use engine::{Engine, PROTOCOLS};
pub use management::{DanglingDefinitions, Entrance, HttpConnection, HttpService, Management};
pub use node::{HUNG_AFTER, Node};
pub use serve::{
    Client, EngineHandle, Front, NoSnapshot, Passage, Route, Via, Vitals, adjust, leave_cluster, role, run,
};
pub use tls::Period;
