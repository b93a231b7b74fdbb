//! The broker's parts, side by side. Each keeps its own state private, and this file only lends them out.

use crate::access::users::Users;
use crate::batch::budget::Budget;
use crate::batch::builder::BatchBuilder;
use crate::batch::open::OpenBatch;
use crate::batch::steps::Steps;
use crate::catalog::parameters::Parameters;
use crate::catalog::shovels::Shovels;
use crate::catalog::state::Catalog;
use crate::conditions::{Conditions, Now};
use crate::config::BrokerConfig;
use crate::flow::clients::Clients;
use crate::flow::context::Flow;
use crate::flow::history::index::History;
use crate::flow::kept::Baseline;
use crate::flow::lookups::line::Lookups;
use crate::flow::lost::index::LostAndFound;
use crate::flow::overflow::Overflow;
use crate::flow::rations::Rations;
use crate::jobs::table::Jobs;
use crate::names::Tokens;
use crate::queues::ages::AgeSurvey;
use crate::queues::table::{Queues, QueuesMut};

pub struct Broker {
    pub(crate) config: BrokerConfig,
    pub(crate) conditions: Conditions,
    pub(crate) tokens: Tokens,
    pub(crate) users: Users,
    pub(crate) parameters: Parameters,
    pub(crate) shovels: Shovels,
    pub(crate) catalog: Catalog,
    pub(crate) queues: Queues,
    pub(crate) ages: AgeSurvey,
    pub(crate) batch: OpenBatch,
    pub(crate) lost: LostAndFound,
    pub(crate) history: History,
    pub(crate) baseline: Baseline,
    pub(crate) clients: Clients,
    pub(crate) overflow: Overflow,
    pub(crate) rations: Rations,
    pub(crate) lookups: Lookups,
    pub(crate) jobs: Jobs,
}

impl Broker {
    /// A broker with nothing in it.
    pub(crate) fn blank(config: BrokerConfig, records: BatchBuilder, now: Now, seed: [u8; 32]) -> Self {
        let lost = LostAndFound::new(config.lost_bytes_max, config.lost_age_max);
        let batch = OpenBatch::new(records, &config);
        Self {
            conditions: Conditions { now, has_room_for_lost: lost.has_room(), ..Conditions::default() },
            tokens: Tokens::new(seed),
            users: Users::new(config.loopback_users.clone(), batch.budget.clone()),
            parameters: Parameters::new(config.cluster_name.clone(), batch.budget.clone()),
            shovels: Shovels::new(batch.budget.clone()),
            catalog: Catalog::new(batch.budget.clone(), batch.steps.clone()),
            queues: Queues::default(),
            ages: AgeSurvey::default(),
            batch,
            lost,
            history: History::new(&config),
            baseline: Baseline::default(),
            clients: Clients::default(),
            overflow: Overflow::new(&config),
            rations: Rations::default(),
            lookups: Lookups::default(),
            jobs: Jobs::default(),
            config,
        }
    }

    #[inline]
    pub fn config(&self) -> &BrokerConfig {
        &self.config
    }

    #[inline]
    pub fn budget(&self) -> &Budget {
        &self.batch.budget
    }

    #[inline]
    pub fn steps(&self) -> &Steps {
        &self.batch.steps
    }

    pub fn users(&self) -> &Users {
        &self.users
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub fn shovels(&self) -> &Shovels {
        &self.shovels
    }

    #[inline]
    pub(crate) fn queues_mut(&mut self) -> QueuesMut<'_> {
        QueuesMut::new(&mut self.queues, &mut self.batch, &self.conditions)
    }

    #[inline]
    pub(crate) fn flow(&mut self) -> Flow<'_> {
        self.split().0
    }

    /// The flow, and the two parts that work on top of it.
    #[inline]
    pub(crate) fn split(&mut self) -> (Flow<'_>, &mut Lookups, &mut Jobs) {
        let Self {
            conditions, catalog, queues, batch, lost, history, clients, overflow, rations, lookups, jobs, ..
        } = self;
        let queues = QueuesMut::new(queues, batch, conditions);
        (Flow { catalog, queues, lost, history, clients, overflow, rations }, lookups, jobs)
    }
}
