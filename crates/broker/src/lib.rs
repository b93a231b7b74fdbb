//! The broker as a deterministic state machine, with no frame, socket, file, clock or source of randomness.
//!
//! A driver tells it the time and what the store has done, and takes its batches. A protocol's sessions attach
//! [`clients`], publish and settle for them, take deliveries through a [`Sink`], and hear of the rest by [`Event`]s.
//! `docs/architecture.md` has a map of the parts, and says what each may touch.

mod access;
mod batch;
mod broker;
mod catalog;
pub mod clients;
mod conditions;
mod config;
pub mod definition;
mod flow;
pub mod fsck;
pub mod inspect;
pub mod jobs;
mod keys;
pub mod manage;
mod message;
pub mod names;
mod packed;
mod password;
mod pattern;
mod queues;
mod refusal;
mod seam;
mod settings;
mod slots;
pub mod traffic;
mod turn;

pub use access::principal::{Permission, Principal};
pub use access::users::{Admission, Identity, LoginAnswer, LoginOrigin, Users};
pub use batch::budget::{Budget, CLIENT_TEXT_FACTOR, Charge, Use};
pub use batch::disk::{DISK_RESERVE_BYTES, DISK_TIGHT_BYTES, DiskRoom};
pub use batch::steps;
pub use batch::throttle::Throttle;
pub use broker::Broker;
pub use catalog::definitions::{
    Definitions, InVhost, PermissionsImport, QueueImport, TopicPermissionsImport, UserImport, VhostImport,
};
pub use catalog::parameters::Parameters;
pub use catalog::report::Imported;
pub use catalog::routing::federation::FEDERATION_EXCHANGE;
pub use catalog::routing::matcher::EXCHANGE_KINDS;
pub use catalog::rules::QueueRequest;
pub use conditions::{Alarm, Now, micros};
pub use config::{
    BrokerConfig, DefaultPolicy, DefaultUser, MemoryShares, Scoped, TopologyLimits, VhostDefaults, reached,
};
pub use flow::clients::Receipts;
pub use flow::commit::Transaction;
pub use flow::events::{Acceptance, Commit, Event, Receipt};
pub use flow::firehose::Tap;
pub use flow::route::{Publish, Routed};
pub use flow::settle::Verdict;
pub use keys::{ClientKey, Destination, ExchangeKey, JobKey, Map, Owner, QueueKey, Subscription, VhostKey};
pub use message::annotations::original_of;
pub use message::note::{Act, HistoryExit, Note, Via};
pub use message::resend::{Address, Origin, was_resent};
pub use names::ObjectName;
pub use packed::{Pack, PackedMap};
pub use password::{HashAlgorithm, PasswordHash};
pub use pattern::{check_pattern, from_pcre};
pub use queues::delivery::{Delivery, Recipient, Run, Sink};
pub use queues::entry::Lease;
pub use queues::excess::Excess;
pub use queues::subscribers::Terms;
pub use refusal::{Code, Refusal};
pub use seam::Got;
pub use settings::policy::{
    KnownTo, is_foreign, is_policy_key, is_retired_policy_key, who_knows_argument, who_knows_policy_key,
};
pub use settings::retry::Requeue;
pub use settings::schema::STREAM_OFFSET;
