//! Pausing a queue, and changing its arguments in place.

use crate::access::principal::{Permission, Principal};
use crate::batch::budget::Use;
use crate::broker::Broker;
use crate::catalog::change::{ChangePlan, plan_change};
use crate::catalog::footprint;
use crate::definition::{Definition, QueueDefinition};
use crate::keys::{Destination, QueueKey};
use crate::manage::{access, policies};
use crate::queues::excess::Excess;
use crate::queues::work::state::Work;
use crate::refusal::{Result, refuse};
use crate::settings::schema::SINGLE_ACTIVE_CONSUMER;
use leveret_codec::TableBuf;

pub struct QueueChange {
    /// The arguments to set, and a void for each to remove.
    pub arguments: TableBuf,
    /// The change is refused if it would drop more messages.
    pub dropped_max: Option<u64>,
}

/// What a change comes to.
pub struct ChangeOutcome {
    /// All that the queue has afterwards.
    pub arguments: TableBuf,
    pub dropped: Excess,
}

/// A paused queue takes messages and delivers none.
pub fn set_paused(broker: &mut Broker, who: &Principal, name: &str, paused: bool) -> Result<()> {
    let key = configurable_queue(broker, who, name)?;
    let current = &broker.catalog[key].definition;
    if current.paused != paused {
        let definition = QueueDefinition { paused, ..current.clone() };
        access::audit(broker, who.act(if paused { "pause" } else { "resume" }, who.queue(name)));
        redefine(broker, key, definition);
    }
    Ok(())
}

/// Checks all that [`change`] does, and changes nothing.
pub fn rehearse_change(broker: &Broker, who: &Principal, name: &str, change: &QueueChange) -> Result<ChangeOutcome> {
    let (_, definition, dropped) = check_change(broker, who, name, change)?;
    Ok(ChangeOutcome { arguments: definition.arguments, dropped })
}

pub fn change(broker: &mut Broker, who: &Principal, name: &str, change: &QueueChange) -> Result<ChangeOutcome> {
    let (key, definition, dropped) = check_change(broker, who, name, change)?;
    let arguments = definition.arguments.clone();
    if arguments.view().sorted() != broker.catalog[key].definition.arguments.view().sorted() {
        access::audit(broker, who.act("change", who.queue(name)));
        redefine(broker, key, definition);
    }
    Ok(ChangeOutcome { arguments, dropped })
}

/// The queue, if `who` may pause it or change it.
pub fn configurable_queue(broker: &Broker, who: &Principal, name: &str) -> Result<QueueKey> {
    who.authorize(Permission::Configure, who.queue(name))?;
    broker.catalog.find_queue(who, name)
}

fn check_change(
    broker: &Broker,
    who: &Principal,
    name: &str,
    QueueChange { arguments, dropped_max }: &QueueChange,
) -> Result<(QueueKey, QueueDefinition, Excess)> {
    let (key, resource) = (configurable_queue(broker, who, name)?, who.queue(name));
    let (current, work) = (&broker.catalog[key], broker.queues.body::<Work>(key));
    let ChangePlan { definition, settings } = plan_change(who, current, arguments.view())?;
    if settings.single_active_consumer != current.settings.single_active_consumer
        && work.is_some_and(|work| !work.subscribers().is_empty())
    {
        refuse!(
            PreconditionFailed,
            "arg '{SINGLE_ACTIVE_CONSUMER}' of {resource} cannot be changed in place while the queue has consumers"
        );
    }
    let growth = footprint::of_queue(&definition, current.policies.extras).saturating_sub(current.footprint());
    broker.budget().check_room(Use::Topology, growth, "these arguments")?;
    let dropped = broker.queues[key].body.excess_under(&current.settings, &settings);
    if let Some(max) = dropped_max.filter(|&max| dropped.count > max) {
        refuse!(PreconditionFailed, "the change would drop {} from {resource}, and only {max} may go", dropped.count);
    }
    Ok((key, definition, dropped))
}

fn redefine(broker: &mut Broker, key: QueueKey, definition: QueueDefinition) {
    let current = &broker.catalog[key];
    if current.id.is_durable() {
        let (vhost, queue) = (broker.catalog[current.vhost].definition.name.clone(), definition.clone());
        broker.batch.records.define(current.id.definition(), &Definition::Queue { vhost, queue });
    }
    broker.catalog.redefine_queue(key, definition);
    policies::apply_settings(broker, Destination::Queue(key));
}
