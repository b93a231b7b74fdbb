//! Writing definitions as RabbitMQ 4.2 exports them over HTTP, a page of topology for each turn of the engine.

use super::access::ALGORITHMS;
use super::arguments;
use super::topology::RESERVED_PREFIX;
use crate::http::{App, OBJECTS_PER_TURN, PiecemealBody, Result};
use crate::named_limits::NamedLimits;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use leveret_broker::definition::{
    BindingDefinition, DestinationKind, PolicyDefinition, PolicyKind, UserDefinition, VhostDefinition,
};
use leveret_broker::{ExchangeKey, inspect};
use leveret_server::Engine;
use leveret_session::COMPATIBLE_VERSION;
use serde_json::{Value as Json, json};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

/// The JSON of one virtual host, or of the whole broker. It can be many times as large as the topology, so it streams.
pub async fn export(app: &App, only: Option<&str>) -> Result<Response> {
    let turn = app.bulk.enter().await?;
    let wanted = only.map(String::from);
    let (cluster, vhosts) = app
        .ask(move |engine| {
            let vhosts =
                inspect::vhosts(&engine.broker).filter(|vhost| wanted.as_ref().is_none_or(|name| *name == vhost.name));
            (engine.broker.parameters().cluster_name().to_owned(), vhosts.cloned().collect::<Vec<_>>())
        })
        .await?;
    let mut head = json!({
        "rabbit_version": COMPATIBLE_VERSION,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "product_name": "Leveret",
        "product_version": env!("CARGO_PKG_VERSION"),
        "rabbitmq_definition_format": if only.is_some() { "single_virtual_host" } else { "cluster" },
    });
    match (only, vhosts.first()) {
        (None, _) => head["original_cluster_name"] = cluster.into(),
        (Some(_), Some(vhost)) => {
            head["original_vhost_name"] = vhost.name.as_str().into();
            head["description"] = vhost.description.as_str().into();
            (head["metadata"], head["limits"]) = (metadata(vhost), vhost.limits.render());
        }
        (Some(_), None) => {}
    }
    let (mut body, reply) = PiecemealBody::begin();
    body.punctuate(head.to_string().strip_suffix('}').expect("it is an object"));
    let export = Export { app: app.clone(), body, is_of_all: only.is_none(), has_section: false, has_entry: false };
    tokio::spawn(async move {
        let _turn = turn;
        export.write(&vhosts).await
    });
    Ok(reply)
}

/// Its methods yield `None` once the client or the engine has gone.
struct Export {
    app: App,
    body: PiecemealBody,
    /// An export of one virtual host has no users, and its entries have no `vhost`.
    is_of_all: bool,
    has_section: bool,
    has_entry: bool,
}

impl Export {
    async fn write(mut self, vhosts: &[Arc<VhostDefinition>]) -> Option<()> {
        if self.is_of_all {
            self.add_access(vhosts).await?;
        }
        self.begin_section("parameters");
        for vhost in vhosts {
            self.add_parameters(vhost).await?;
        }
        self.begin_section("policies");
        for vhost in vhosts {
            for (name, mut policy) in self.policies(&vhost.name, PolicyKind::User).await? {
                policy["name"] = name.into();
                self.add_in(&vhost.name, policy).await?;
            }
        }
        // Topology may change between pages, and a binding must not name what the file lacks.
        let (mut queues, mut exchanges) = (Vec::new(), Vec::new());
        self.begin_section("queues");
        for vhost in vhosts {
            queues.push(self.add_queues(&vhost.name).await?);
        }
        self.begin_section("exchanges");
        for vhost in vhosts {
            exchanges.push(self.add_exchanges(&vhost.name).await?);
        }
        self.begin_section("bindings");
        for ((vhost, queues), (sources, exchanges)) in vhosts.iter().zip(queues).zip(exchanges) {
            let is_exported = |binding: &BindingDefinition| match binding.destination_kind {
                DestinationKind::Queue => queues.contains(&binding.destination),
                DestinationKind::Exchange => exchanges.contains(&binding.destination),
            };
            self.add_bindings(&vhost.name, sources.into(), is_exported).await?;
        }
        self.body.punctuate("]}\n");
        self.body.finish().await
    }

    fn begin_section(&mut self, name: &str) {
        let end_of_last = if self.has_section { "]" } else { "" };
        self.body.punctuate(&format!("{end_of_last},\n\"{name}\":["));
        (self.has_section, self.has_entry) = (true, false);
    }

    /// Each entry has a line of its own.
    async fn add(&mut self, entry: Json) -> Option<()> {
        self.body.punctuate(if self.has_entry { ",\n" } else { "\n" });
        self.has_entry = true;
        self.body.write(entry).await
    }

    async fn add_in(&mut self, vhost: &str, mut entry: Json) -> Option<()> {
        if self.is_of_all {
            entry["vhost"] = vhost.into();
        }
        self.add(entry).await
    }

    async fn read_in<T: Send + 'static>(&self, vhost: &str, read: fn(&Engine, &str) -> T) -> Option<T> {
        let vhost = vhost.to_owned();
        self.app.ask(move |engine| read(engine, &vhost)).await.ok()
    }

    async fn add_access(&mut self, vhosts: &[Arc<VhostDefinition>]) -> Option<()> {
        let copy = |engine: &mut Engine| {
            let parameters = engine.broker.parameters().iter().map(|(name, value)| (name.to_owned(), value.clone()));
            (engine.broker.users().iter().cloned().collect::<Vec<_>>(), parameters.collect::<Vec<_>>())
        };
        let (users, parameters) = self.app.ask(copy).await.ok()?;
        self.begin_section("users");
        for user in &users {
            self.add(user_entry(user)).await?;
        }
        self.begin_section("vhosts");
        for vhost @ VhostDefinition { name, description, tags, .. } in vhosts.iter().map(Arc::as_ref) {
            self.add(json!({"name": name, "description": description, "tags": tags, "metadata": metadata(vhost)}))
                .await?;
        }
        let exported: HashSet<_> = vhosts.iter().map(|vhost| &vhost.name).collect();
        self.begin_section("permissions");
        for UserDefinition { name, permissions, .. } in users.iter().map(Arc::as_ref) {
            for (vhost, it) in permissions.iter().filter(|(vhost, _)| exported.contains(vhost)) {
                let entry = json!({"user": name, "configure": it.configure, "write": it.write, "read": it.read});
                self.add_in(vhost, entry).await?;
            }
        }
        self.begin_section("topic_permissions");
        for UserDefinition { name, topic_permissions, .. } in users.iter().map(Arc::as_ref) {
            for (vhost, exchanges) in topic_permissions.iter().filter(|(vhost, _)| exported.contains(vhost)) {
                for (exchange, it) in exchanges {
                    let entry = json!({"user": name, "exchange": exchange, "write": it.write, "read": it.read});
                    self.add_in(vhost, entry).await?;
                }
            }
        }
        self.begin_section("global_parameters");
        for (name, value) in parameters {
            self.add(json!({"name": name, "value": *value})).await?;
        }
        Some(())
    }

    async fn add_parameters(&mut self, VhostDefinition { name, limits, .. }: &VhostDefinition) -> Option<()> {
        if !limits.is_empty() {
            self.add_in(name, json!({"component": "vhost-limits", "name": "limits", "value": limits.render()})).await?;
        }
        for (policy, value) in self.policies(name, PolicyKind::Operator).await? {
            self.add_in(name, json!({"component": "operator_policy", "name": policy, "value": value})).await?;
        }
        let shovels = self.read_in(name, |engine, vhost| {
            Vec::from_iter(engine.broker.shovels().iter().filter(|it| it.vhost == vhost).cloned())
        });
        for shovel in shovels.await? {
            self.add_in(name, json!({"component": "shovel", "name": shovel.name, "value": shovel.value})).await?;
        }
        Some(())
    }

    /// Each with its name.
    async fn policies(&self, vhost: &str, kind: PolicyKind) -> Option<impl Iterator<Item = (String, Json)> + use<>> {
        let all =
            self.read_in(vhost, |engine, vhost| Vec::from_iter(inspect::policies_in(&engine.broker, vhost).cloned()));
        let render = |policy: Arc<PolicyDefinition>| (policy.name.clone(), policy_value(&policy));
        Some(all.await?.into_iter().filter(move |policy| policy.kind == kind).map(render))
    }

    /// Returns their names.
    async fn add_queues(&mut self, vhost: &str) -> Option<HashSet<String>> {
        let keys = self.read_in(vhost, |engine, vhost| inspect::queue_keys(&engine.broker, vhost)).await?;
        let mut names = HashSet::new();
        for page in keys.chunks(OBJECTS_PER_TURN) {
            let page = self.app.load(page, |engine, key| inspect::queue_info(&engine.broker, key)).await.ok()?;
            for queue in page.into_iter().filter(|queue| queue.owner.is_none()).map(|queue| queue.definition) {
                let mut entry = json!({"name": queue.name, "durable": queue.durable, "auto_delete": queue.auto_delete});
                arguments::write_declared(&mut entry, queue.arguments.view().without(&["x-queue-type"]).view());
                entry["arguments"]["x-queue-type"] = queue.kind.name().into();
                self.add_in(vhost, entry).await?;
                names.insert(queue.name);
            }
        }
        Some(names)
    }

    /// Returns their keys and names, with those of the exchanges that every virtual host has.
    async fn add_exchanges(&mut self, vhost: &str) -> Option<(Vec<ExchangeKey>, HashSet<String>)> {
        let keys = self.read_in(vhost, |engine, vhost| inspect::exchange_keys(&engine.broker, vhost)).await?;
        let mut names = HashSet::new();
        for page in keys.chunks(OBJECTS_PER_TURN) {
            let page = self.app.load(page, |engine, key| inspect::exchange_info(&engine.broker, key)).await.ok()?;
            for exchange in page.into_iter().map(|exchange| exchange.definition) {
                if !exchange.name.is_empty() && !exchange.name.starts_with(RESERVED_PREFIX) {
                    let mut entry = json!({
                        "name": exchange.name, "type": exchange.kind, "durable": exchange.durable,
                        "auto_delete": exchange.auto_delete, "internal": exchange.internal,
                    });
                    arguments::write_declared(&mut entry, exchange.arguments.view());
                    self.add_in(vhost, entry).await?;
                }
                names.insert(exchange.name);
            }
        }
        Some((keys, names))
    }

    async fn add_bindings(
        &mut self,
        vhost: &str,
        mut sources: VecDeque<ExchangeKey>,
        is_exported: impl Fn(&BindingDefinition) -> bool,
    ) -> Option<()> {
        let mut cursor = None;
        while !sources.is_empty() {
            let next_page = move |engine: &mut Engine| {
                let mut page = Vec::new();
                for _ in 0..OBJECTS_PER_TURN {
                    let Some(&source) = sources.front().filter(|_| page.len() < OBJECTS_PER_TURN) else { break };
                    let bindings;
                    (bindings, cursor) =
                        inspect::bindings_from(&engine.broker, source, cursor.as_ref(), OBJECTS_PER_TURN);
                    page.extend(bindings);
                    if cursor.is_none() {
                        sources.pop_front();
                    }
                }
                (page, sources, cursor)
            };
            let page;
            (page, sources, cursor) = self.app.ask(next_page).await.ok()?;
            for binding in page.into_iter().filter(&is_exported) {
                let mut entry = json!({
                    "source": binding.source, "destination": binding.destination,
                    "destination_type": binding.destination_kind, "routing_key": binding.routing_key,
                });
                arguments::write(&mut entry, binding.arguments.view());
                self.add_in(vhost, entry).await?;
            }
        }
        Some(())
    }
}

/// All of a policy but its name.
pub fn policy_value(policy: &PolicyDefinition) -> Json {
    let PolicyDefinition { pattern, apply_to, priority, settings, .. } = policy;
    json!({"pattern": pattern, "apply-to": apply_to, "priority": priority, "definition": settings})
}

pub fn user_entry(user: &UserDefinition) -> Json {
    let algorithm = ALGORITHMS.iter().find(|it| it.algorithm == user.password.algorithm);
    json!({
        "name": user.name,
        "password_hash": BASE64_STANDARD.encode(&user.password.salted),
        "hashing_algorithm": algorithm.map(|it| it.name),
        "tags": user.tags,
        "limits": user.limits.render(),
    })
}

fn metadata(vhost: &VhostDefinition) -> Json {
    let mut metadata = json!({"description": vhost.description, "tags": vhost.tags});
    if let Some(kind) = vhost.default_queue_kind {
        metadata["default_queue_type"] = kind.name().into();
    }
    if vhost.protected_from_deletion {
        metadata["protected_from_deletion"] = true.into();
    }
    metadata
}
