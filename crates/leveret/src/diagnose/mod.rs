//! The commands that find out where messages went and get them back, over the management API.

mod command;
mod doctor;
mod explain;
mod find;
mod hint;
mod listing;
mod lost;
mod message;
mod progress;
mod queues;
mod vhost;

pub use command::{DiagnoseCommand, run};
