//! `/metrics`, with the paths, names and labels of RabbitMQ's Prometheus plugin.

mod broker;
mod cluster;
mod endpoint;
mod objects;
mod protocols;
mod scope;
mod scrape;
mod text;

pub use endpoint::{MetricsRouters, routers};
