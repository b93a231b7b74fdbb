//! `leveret ctl`: `rabbitmqctl`'s commands, output and exit statuses, over the management API.
//!
//! Which status a command gives for a missing user or virtual host follows no rule: each is the one recorded from
//! `rabbitmqctl` in `tests/process/recorded`.

mod adjust;
mod checks;
mod cluster;
mod columns;
mod command;
mod context;
mod definitions;
mod delayed;
mod erlang;
mod lists;
mod node;
mod policy_trial;
mod run;
mod settings;
mod shovels;
mod status;
mod target;
mod traffic;
mod users;
mod vhosts;

pub use run::{CtlOptions, LINK_NAME, run};
