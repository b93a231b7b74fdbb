//! One scrape: figures leave the engine a few hundred objects in a turn, and text goes to the client in pieces.

use super::objects::{FAMILIES, Family, Figures, Metric, MetricObject, OWN_FAMILIES};
use super::scope::ScrapeScope;
use super::text::{MetricsText, labels};
use super::{broker, cluster, protocols};
use crate::http::OBJECTS_PER_TURN;
use leveret_broker::inspect;
use leveret_broker::inspect::Overview;
use leveret_server::{Engine, EngineHandle, Node};
use leveret_session::report;
use std::collections::BTreeSet;
use std::sync::Arc;
use tokio::sync::mpsc::Sender;

/// Its methods yield `None` if the engine has stopped or the client has gone.
pub struct Scrape {
    node: Arc<Node>,
    /// Only the leader has an engine, so a sum over the nodes counts each queue and each message once.
    engine: Option<EngineHandle>,
    scope: ScrapeScope,
    text: MetricsText,
    pieces: Sender<String>,
    /// The metrics written so far, since two families have `queue_consumers`.
    written: BTreeSet<&'static str>,
}

impl Scrape {
    /// Sends the text to `pieces`, and then an empty piece to say that it is whole.
    pub async fn run(node: Arc<Node>, scope: ScrapeScope, pieces: Sender<String>) -> Option<()> {
        let mut scrape =
            Self { engine: node.engine(), node, scope, text: MetricsText::default(), pieces, written: BTreeSet::new() };
        scrape.write().await?;
        scrape.pieces.send(scrape.text.take()).await.ok()?;
        scrape.pieces.send(String::new()).await.ok()
    }

    async fn write(&mut self) -> Option<()> {
        let (node, prefix) = (&self.node.clone(), self.scope.prefix());
        if self.scope.wants("node_coarse_metrics") {
            broker::usage(&mut self.text, prefix, node);
        }
        if self.scope.wants("node_metrics") {
            broker::limits(&mut self.text, prefix, node);
        }
        if !matches!(self.scope, ScrapeScope::Detailed { .. }) {
            broker::health(&mut self.text, node);
            node.cluster.get().inspect(|it| cluster::write(&mut self.text, it));
        }
        let cluster_name = match self.engine.clone() {
            Some(engine) => {
                self.write_traffic(engine.overview().await?).await?;
                engine.call(|it| it.broker.parameters().cluster_name().to_owned()).await?
            }
            None => node.cluster.get().map(|_| node.names.cluster().unwrap_or_default())?,
        };
        broker::identity(&mut self.text, node, &cluster_name, self.scope.name());
        Some(())
    }

    async fn write_traffic(&mut self, overview: Overview) -> Option<()> {
        let (prefix, text) = (self.scope.prefix(), &mut self.text);
        if self.scope.wants("connection_churn_metrics") {
            broker::churn(text, prefix, &overview);
        }
        if self.scope.asks_for("vhost_status") {
            text.head("rabbitmq_cluster_vhost_status", "1 for each virtual host");
            for (name, _) in overview.vhosts.iter().filter(|(name, _)| self.scope.covers(name)) {
                text.sample("rabbitmq_cluster_vhost_status", &labels(&[("vhost", name)]), 1);
            }
        }
        let mut channels = Vec::new();
        if !matches!(self.scope, ScrapeScope::Detailed { .. }) {
            channels = self.rows(MetricObject::Channel, &overview).await?;
            broker::totals(&mut self.text, &overview);
            let (sessions, links) =
                self.engine.clone()?.call(|it| leveret_amqp10::report::totals(&it.sessions)).await?;
            self.text.single(
                "leveret_amqp10_sessions",
                "Open sessions of AMQP 1.0, which count as channels too",
                "",
                sessions,
            );
            self.text.single("leveret_amqp10_links", "Links of those sessions", "", links);
            protocols::write(&mut self.text, &overview, &channels);
            broker::own(&mut self.text, &overview);
            broker::budget(&mut self.text, &overview);
        }
        for kind in [MetricObject::Queue, MetricObject::Exchange, MetricObject::Channel, MetricObject::Connection] {
            self.write_kind(kind, &overview, &channels).await?;
        }
        Some(())
    }

    async fn write_kind(&mut self, kind: MetricObject, overview: &Overview, channels: &[Figures]) -> Option<()> {
        let (prefix, is_summed) = (self.scope.prefix(), matches!(self.scope, ScrapeScope::Aggregated));
        let is_wanted = |it: &&Family| it.kind == kind && self.scope.wants(it.name) && (it.is_summed || !is_summed);
        let own = OWN_FAMILIES.iter().filter(is_wanted).map(|family| ("", family));
        let families: Vec<_> = FAMILIES.iter().filter(is_wanted).map(|family| (prefix, family)).chain(own).collect();
        let names_exchanges = kind == MetricObject::Exchange && self.scope.asks_for("exchange_names");
        let rows = match is_summed {
            true => vec![Figures::sum(
                kind,
                &overview.totals,
                overview.groups.iter().map(|it| it.intake.routed).sum(),
                channels,
            )],
            false if families.is_empty() && !names_exchanges => return Some(()),
            false => self.rows(kind, overview).await?,
        };
        for (prefix, family) in families {
            for &Metric { name, help, value } in family.metrics {
                if self.written.insert(name) {
                    let sample =
                        |text: &mut MetricsText, name: &str, row: &Figures| text.sample(name, &row.labels, value(row));
                    self.write_metric(&format!("{prefix}{name}"), help, &rows, sample).await?;
                }
            }
        }
        let info = |text: &mut MetricsText, name: &str, row: &Figures| {
            text.sample(name, &format!("{},{}", row.labels, row.details), 1);
        };
        if names_exchanges {
            self.write_metric("rabbitmq_cluster_exchange_name", "1 for each exchange", &rows, info).await?;
        }
        if kind == MetricObject::Queue && !is_summed {
            self.write_metric(&format!("{prefix}queue_info"), "1 for each queue", &rows, info).await?;
        }
        if kind == MetricObject::Queue && !is_summed && self.scope.wants("queue_metrics") {
            let drops = |text: &mut MetricsText, name: &str, row: &Figures| {
                for (reason, count) in &row.dropped {
                    text.sample(name, &format!("{},reason=\"{}\"", row.labels, reason.name()), count);
                }
            };
            self.write_metric("leveret_queue_messages_dropped_total", "A queue's drops, by reason", &rows, drops)
                .await?;
        }
        Some(())
    }

    async fn write_metric(
        &mut self,
        name: &str,
        help: &str,
        rows: &[Figures],
        samples: impl Fn(&mut MetricsText, &str, &Figures),
    ) -> Option<()> {
        self.text.head(name, help);
        for row in rows {
            samples(&mut self.text, name, row);
            if let Some(piece) = self.text.take_if_long() {
                self.pieces.send(piece).await.ok()?;
            }
        }
        Some(())
    }

    async fn rows(&self, kind: MetricObject, overview: &Overview) -> Option<Vec<Figures>> {
        let names = overview.vhosts.iter().map(|(name, _)| name);
        let vhosts: Vec<_> = names.filter(|name| self.scope.covers(name)).cloned().collect();
        match kind {
            MetricObject::Queue => {
                self.gather(
                    move |it| vhosts.iter().flat_map(|name| inspect::queue_keys(&it.broker, name)).collect(),
                    Figures::queue,
                )
                .await
            }
            MetricObject::Exchange => {
                let keys = move |it: &mut Engine| {
                    vhosts.iter().flat_map(|name| inspect::exchange_keys(&it.broker, name)).collect()
                };
                self.gather(keys, Figures::exchange).await
            }
            MetricObject::Channel => self.gather(|it| report::channel_keys(&it.sessions), Figures::channel).await,
            MetricObject::Connection => {
                self.gather(|it| report::connection_keys(&it.sessions), Figures::connection).await
            }
        }
    }

    async fn gather<K: Copy + Send + Sync + 'static>(
        &self,
        keys: impl FnOnce(&mut Engine) -> Vec<K> + Send + 'static,
        row: fn(&Engine, K) -> Option<Figures>,
    ) -> Option<Vec<Figures>> {
        let engine = self.engine.as_ref()?;
        let keys = engine.call(keys).await?;
        let mut rows = Vec::with_capacity(keys.len());
        for slice in keys.chunks(OBJECTS_PER_TURN) {
            let slice = slice.to_vec();
            let read = move |it: &mut Engine| slice.into_iter().filter_map(|key| row(it, key)).collect::<Vec<_>>();
            rows.extend(engine.call(read).await?);
        }
        Some(rows)
    }
}
