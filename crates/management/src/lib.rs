//! What an operator reaches over HTTP: the management API, the metrics and the console. Also the definitions file.

pub mod definitions;
mod forward;
mod http;
mod json;
mod metrics;
mod middleware;
mod peer;
mod service;

pub use http::render_finding;
pub use service::Manager;
