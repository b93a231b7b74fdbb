//! Building an engine from a store, and stopping it in good order.

use crate::access::User;
use crate::definition::{Definition, UnreadableDefinition, UserDefinition, VhostDefinition};
use crate::error::refusal;
use crate::log::Log;
use crate::names::Tokens;
use crate::policy::Policy;
use crate::{Config, Engine, Now};
use leveret_store::{DefinitionId, DropReason, QueueId, Record, Seq, Store};
use leveret_wire::MethodId;

impl Engine {
    /// `seed` should be unpredictable: server-made names and password salts come from it.
    pub fn new(config: Config, store: &Store, now: Now, seed: [u8; 32]) -> Result<Self, UnreadableDefinition> {
        let mut engine = Self::blank(config, Log::new(store.next_epoch(), store.next_definition()), now, seed);
        engine.closed_books = store.closed_books().clone();
        if store.next_definition() == DefinitionId(0) && engine.config.creates_defaults {
            engine.define_defaults(store);
        }
        for (id, body) in store.definitions() {
            let restored = Definition::decode(body).and_then(|definition| engine.restore(id, definition, store));
            restored.map_err(|cause| UnreadableDefinition { id, cause })?;
        }
        // A queue served before its policy applies could drop what it should dead-letter.
        while engine.has_policy_work() {
            engine.match_policies();
        }
        Ok(engine)
    }

    pub(crate) fn blank(config: Config, log: Log, now: Now, seed: [u8; 32]) -> Self {
        Self {
            config,
            now,
            topology_ticket: log.durable_ticket(),
            clock_offset_us: now.offset_us(),
            log,
            reads: Default::default(),
            screening: Default::default(),
            lost: Default::default(),
            meter: Default::default(),
            tokens: Tokens::new(seed),
            users: Default::default(),
            logins: Default::default(),
            parameters: Default::default(),
            vhost_names: Default::default(),
            vhosts: Default::default(),
            exchanges: Default::default(),
            queues: Default::default(),
            annex_count: 0,
            connections: Default::default(),
            channels: Default::default(),
            consumers: Default::default(),
            reply_addresses: Default::default(),
            router: Default::default(),
            closed_books: Default::default(),
            past_traffic: Default::default(),
            churn: Default::default(),
            intake: Default::default(),
            alarm: None,
            stopping: false,
            agenda: Default::default(),
            ages: Default::default(),
            queue_timers: Default::default(),
            next_sweep_at: now.monotonic_us,
            stale_vhosts: Default::default(),
            unmatched: Vec::new(),
            fetches: Default::default(),
            visits: Default::default(),
            publications: Default::default(),
            noticed: Default::default(),
            holding: Vec::new(),
            paused: Vec::new(),
            may_resume: false,
            confirming: Vec::new(),
            has_due_confirms: false,
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    fn define_defaults(&mut self, store: &Store) {
        let description = "Default virtual host".into();
        let vhost = VhostDefinition { name: self.config.default_vhost.clone(), description, ..Default::default() };
        let user = UserDefinition {
            name: self.config.default_user.clone(),
            password: self.hash_password(&self.config.default_password.clone()),
            tags: self.config.default_user_tags.clone(),
            permissions: [(vhost.name.clone(), self.config.default_permissions.clone())].into(),
            ..Default::default()
        };
        for definition in [Definition::Vhost(vhost), Definition::User(user)] {
            let id = self.log.allocate_id();
            self.log.define(id, &definition);
            self.restore(id, definition, store).expect("the configuration was checked");
        }
        self.sow(&self.config.default_vhost.clone());
    }

    pub(crate) fn restore(&mut self, id: DefinitionId, definition: Definition, store: &Store) -> Result<(), String> {
        let find_vhost = |name: &str| self.vhost_names.get(name).copied().ok_or_else(|| format!("no vhost {name:?}"));
        match definition {
            Definition::Vhost(vhost) => self.install_vhost(id, vhost),
            Definition::User(user) => drop(self.users.insert(user.name.clone(), User::new(id, user)?)),
            Definition::Exchange { vhost, exchange } => {
                self.install_exchange(find_vhost(&vhost)?, Some(id), exchange).map_err(|refusal| refusal.reason)?;
            }
            Definition::Queue { vhost, queue } => {
                let id = QueueId::new(id, true);
                self.install_queue(find_vhost(&vhost)?, id, queue, None, store.queue(id));
            }
            Definition::Binding { vhost, binding } => {
                self.restore_binding(find_vhost(&vhost)?, id, &binding).map_err(|refusal| refusal.reason)?;
            }
            Definition::Policy { vhost, policy } => {
                self.install_policy(find_vhost(&vhost)?, Policy::new(id, policy).map_err(|refusal| refusal.reason)?);
            }
            Definition::Annex { vhost, annex } => {
                let id = QueueId::new(id, true);
                self.install_annex(find_vhost(&vhost)?, id, annex, store.queue(id))?;
            }
            Definition::Parameter { name, value } => drop(self.parameters.insert(name, (id, value))),
        }
        Ok(())
    }

    /// Closes every connection with 320, after the confirms that it is owed. Keep turning until none is left.
    pub fn begin_stop(&mut self) {
        self.stopping = true;
        let refusal = refusal!(ConnectionForced, "broker forced connection closure with reason 'shutdown'");
        for key in self.connections.keys().collect::<Vec<_>>() {
            self.fail_connection(key, &refusal, MethodId::default());
        }
    }

    /// Records which messages no consumer has seen. Commit one more [`Engine::poll_batch`], and use the engine no more.
    pub fn finish_stop(&mut self) {
        assert!(self.stopping && self.connections.is_empty(), "a consumer could still see a message");
        let transient = self.queues.iter().filter(|(_, queue)| !queue.id.is_durable()).map(|(key, _)| key);
        for key in transient.collect::<Vec<_>>() {
            self.count_remains(key, DropReason::Deleted);
        }
        for queue in self.queues.values().filter(|queue| queue.id.is_durable()) {
            for lane in queue.ready.lanes() {
                self.log
                    .push_durable(Record::Seen { queue: queue.id, below: Seq::new(lane.priority, lane.seen_below) });
            }
        }
        self.log.push_durable(Record::Stopped);
    }
}
