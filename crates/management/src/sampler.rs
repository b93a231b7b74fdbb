//! Copies every count into the history of rates, and finds the queues that need attention, every few seconds.

use crate::http::{App, OBJECTS_PER_TURN, Result};
use crate::stats::{Attention, ROUND_SECONDS, Sampled, SampledCounts};
use leveret_broker::inspect::{self, Totals};
use leveret_server::Engine;
use leveret_session::report;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};
use tokio::time::{self, MissedTickBehavior};

/// Ends when the engine has stopped.
pub async fn run(app: App) -> Result<()> {
    let mut ticks = time::interval(Duration::from_secs(ROUND_SECONDS));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let started = ticks.tick().await;
    let mut at = 0;
    loop {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Round { app: &app, at }.sample().await?;
        app.history().finish_round(at, timestamp);
        at = (ticks.tick().await - started).as_secs();
    }
}

/// One sample of every count.
struct Round<'a> {
    app: &'a App,
    /// Seconds since the sampler started.
    at: u64,
}

impl Round<'_> {
    async fn sample(&self) -> Result<()> {
        let overview = self.app.overview().await?;
        let name = self.app.ask(|engine| engine.broker.parameters().cluster_name().to_owned()).await?;
        self.app.node.names.set_cluster(name);
        self.record(Sampled::Broker, &*self.app.node);
        self.record(Sampled::Broker, &overview.churn);
        self.record_totals(Sampled::Broker, &overview.totals);
        let mut by_vhost = BTreeMap::new();
        for (name, totals) in overview.vhosts {
            let attention: &mut Attention = by_vhost.entry(name.clone()).or_default();
            self.record_totals(Sampled::Vhost(name.clone()), &totals);
            let keys = move |engine: &mut Engine| {
                (inspect::queue_keys(&engine.broker, &name), inspect::exchange_keys(&engine.broker, &name))
            };
            let (queues, exchanges) = self.app.ask(keys).await?;
            self.each(
                &queues,
                |engine, key| inspect::queue_activity(&engine.broker, key),
                |key, activity| {
                    self.record(Sampled::Queue(key), &activity.depth);
                    self.record(Sampled::Queue(key), &activity.traffic);
                    attention.consider(&self.app.history(), self.at, key, activity);
                },
            )
            .await?;
            self.each(
                &exchanges,
                |engine, key| inspect::exchange_info(&engine.broker, key),
                |key, it| self.record(Sampled::Exchange(key), &it.traffic),
            )
            .await?;
        }
        *self.app.attention() = by_vhost;
        let (channels, connections) = self
            .app
            .ask(|engine| (report::channel_keys(&engine.sessions), report::connection_keys(&engine.sessions)))
            .await?;
        self.each(
            &channels,
            |engine, key| report::channel_info(&engine.sessions, &engine.broker, key),
            |key, it| self.record(Sampled::Channel(key), &it.traffic),
        )
        .await?;
        self.each(
            &connections,
            |engine, key| report::connection_info(&engine.sessions, &engine.broker, key),
            |key, it| self.record(Sampled::Connection(key), &it.octets),
        )
        .await
    }

    async fn each<K: Copy + Send + 'static, T: Send + 'static>(
        &self,
        keys: &[K],
        load: fn(&Engine, K) -> Option<T>,
        mut record: impl FnMut(K, T),
    ) -> Result<()> {
        for keys in keys.chunks(OBJECTS_PER_TURN) {
            let loaded = self.app.load(keys, move |engine, key| Some((key, load(engine, key)?))).await?;
            loaded.into_iter().for_each(|(key, details)| record(key, details));
        }
        Ok(())
    }

    fn record_totals(&self, subject: Sampled, totals: &Totals) {
        self.record(subject.clone(), &totals.depth);
        self.record(subject.clone(), &totals.traffic);
        self.record(subject, &totals.octets);
    }

    fn record<C: SampledCounts>(&self, subject: Sampled, counts: &C) {
        self.app.history().record(self.at, subject, C::MEASURE, counts.counts().map(|(_, value)| value));
    }
}
