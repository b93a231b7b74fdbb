//! The handlers of the management API, one file for each subject.
//!
//! To add a route, write a handler that takes a `Requester` or an `Admin` first, and list it in its file's
//! `operations()`. That serves it, and puts it in `/api/openapi.json`. A request or a reply that RabbitMQ does not have
//! gets its type in `leveret-api`.

mod arrivals;
mod audit;
mod backup;
mod bindings;
mod browse;
mod changes;
mod channels;
mod cluster;
mod connections;
mod definitions;
mod delayed;
mod diagnosis;
mod exchanges;
mod failures;
mod global_parameters;
mod health;
mod history;
mod limits;
mod login;
mod lost;
mod members;
mod messages;
mod node_settings;
mod nodes;
mod overview;
mod parameters;
mod permissions;
mod policies;
mod queues;
mod router;
mod shovels;
mod stuck_keys;
mod topology;
mod users;
mod vhosts;
mod watch;

pub use node_settings::{NODE_SETTINGS_PATH, adopt_node_setting};
pub use router::router;
