//! What an operator reaches over HTTP: the management API, the metrics and the console. Also the definitions file.
//!
//! A connection enters at `service`, passes `middleware` and, in a cluster, `forward`, and ends at a handler in
//! `routes`, `metrics` or `console`. All of it runs on the server's HTTP thread, and reaches the engine only by
//! sending it jobs.

mod console;
pub mod definitions;
mod findings;
mod forward;
mod held;
mod history;
mod http;
mod json;
mod metrics;
mod middleware;
mod named_limits;
mod policy_trial;
mod routes;
mod sampler;
mod service;
mod shovels;
mod stats;

pub use findings::diagnose_file;
pub use service::Manager;
