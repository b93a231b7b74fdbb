//! Keeps a task running for each shovel that the engine has. They all end with that engine, so in a cluster they run on the leader.

use crate::http::{App, Result, ShovelSlot};
use leveret_broker::definition::ShovelDefinition;
use leveret_broker::manage::access::Caller;
use leveret_broker::{Via, manage};
use leveret_server::Engine;
use leveret_session::Insider;
use leveret_shovel::client::Duplex;
use leveret_shovel::{Ending, Host, Shovel, State, Status};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::{future, io};
use tokio::task::{AbortHandle, JoinSet};

/// The user that connections and history show for a shovel that no user has made.
const OWNER: &str = "leveret-shovel";

/// Ends when the engine has stopped.
pub async fn supervise(app: App) -> Result<()> {
    let (mut tasks, mut seen) = (JoinSet::new(), 0);
    let mut running: BTreeMap<_, (Arc<ShovelDefinition>, AbortHandle)> = BTreeMap::new();
    loop {
        app.engine
            .watch(move |engine| engine.broker.shovels().version() != seen)
            .await
            .ok_or_else(|| app.no_engine())?;
        // A shovel must not move anything before its definition is safe.
        let read = |Engine { broker, .. }: &mut Engine| {
            let all = broker.shovels().iter().map(|it| ((it.vhost.clone(), it.name.clone()), it.clone()));
            (broker.shovels().version(), BTreeMap::from_iter(all), broker.parameters().cluster_name().to_owned())
        };
        let (version, wanted, cluster_name) = app.change(read).await?;
        running.retain(|key, (definition, task)| {
            let stays = wanted.get(key) == Some(definition) && !task.is_finished();
            if !stays {
                task.abort();
                app.shovels.slots().remove(key);
            }
            stays
        });
        for (key, definition) in wanted {
            running.entry(key.clone()).or_insert_with(|| {
                let slot = app.shovels.slots().entry(key).or_default().clone();
                let runner = Runner {
                    app: app.clone(),
                    definition: definition.clone(),
                    cluster_name: cluster_name.clone(),
                    slot,
                };
                (definition, tasks.spawn(runner.run()))
            });
        }
        while tasks.try_join_next().is_some() {}
        seen = version;
    }
}

struct Runner {
    app: App,
    definition: Arc<ShovelDefinition>,
    cluster_name: String,
    slot: Arc<ShovelSlot>,
}

impl Runner {
    async fn run(self) {
        let shovel = match Shovel::parse(&self.definition.value) {
            Ok(shovel) => shovel,
            Err(cause) => return self.slot.status().state = State::Terminated(cause),
        };
        loop {
            let work = async {
                if leveret_shovel::run(&self, &shovel).await == Ending::GaveUp {
                    future::pending().await
                }
            };
            tokio::select! {
                () = work => break,
                () = self.slot.restart.notified() => self.report(&Status::default()),
            }
        }
        let own = self.definition;
        let delete = move |Engine { broker, .. }: &mut Engine| {
            (broker.shovels().get(&own.vhost, &own.name) == Some(&own))
                .then(|| manage::vhosts::delete_shovel(broker, &own.vhost, &own.name))
        };
        // If the engine has stopped, the next one runs the shovel again.
        let _ = self.app.ask(delete).await;
    }
}

impl Host for Runner {
    fn cluster_name(&self) -> &str {
        &self.cluster_name
    }

    fn shovel(&self) -> (&str, &str) {
        (&self.definition.vhost, &self.definition.name)
    }

    async fn connect(&self, shovel: &Shovel) -> io::Result<Box<dyn Duplex>> {
        let maker = self.definition.maker.clone();
        if maker.as_deref() == Some("") {
            return Err(io::Error::other(
                "the shovel's maker has been deleted; set it again to have it run with your rights",
            ));
        }
        let caller = Caller { is_owner: maker.is_none(), name: maker.unwrap_or(OWNER.into()), via: Via::Amqp };
        let insider = Insider { caller, only_moves: shovel.empties_a_local_queue() };
        Ok(Box::new(self.app.engine.connect_as(insider).await?))
    }

    fn report(&self, status: &Status) {
        self.slot.status().clone_from(status);
    }
}
