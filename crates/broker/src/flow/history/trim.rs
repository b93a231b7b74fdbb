//! Keeping history within its size and its age, and ending the wait of what may be in doubt.

use crate::definition::VolumeKind;
use crate::flow::context::Flow;
use crate::flow::history::index::{Slot, store_definition, volume_in};
use crate::flow::largest::pop_largest;
use crate::keys::{Map, Owner, QueueKey, VhostKey};
use crate::names::ObjectName;
use crate::queues::body::Body;
use crate::queues::table::Queues;
use crate::queues::volume::{Checked, Doubt, Volume};
use leveret_store::{DefinitionId, Page};
use std::collections::BinaryHeap;

/// What an auto-ack consumer was sent this long before its connection broke is in doubt.
const DOUBT_US: u64 = 60_000_000;
/// Each round of trimming frees one part in this many more than it must, since a round looks at every volume.
const HEADROOM_SHARE: u64 = 64;

/// If history is too large, has the largest queue of the largest virtual host give up its oldest items.
pub(crate) fn to_size(flow: &mut Flow) {
    flow.history.rewinds_until.take_if(|until| *until <= flow.queues.conditions.now.monotonic_us);
    let limit = flow.history.limit();
    if flow.history.bytes_to_stay <= limit || flow.queues.conditions.is_stopping {
        return;
    }
    let mut by_source = Map::<(VhostKey, &ObjectName), Vec<QueueKey>>::default();
    for &key in &flow.history.volumes {
        let common = &flow.queues[key].common;
        by_source.entry((common.vhost(), common.name())).or_default().push(key);
    }
    let (mut vhosts, mut sources) = (Map::<VhostKey, BinaryHeap<(u64, usize)>>::default(), Vec::new());
    for ((vhost, _), volumes) in by_source {
        vhosts.entry(vhost).or_default().push((bytes_of(&flow.queues, &volumes), sources.len()));
        sources.push(volumes);
    }
    let mut sizes = vhosts.iter().map(|(&vhost, own)| (own.iter().map(|(bytes, _)| bytes).sum(), vhost)).collect();
    while let excess @ 1.. = flow.history.bytes_to_stay.saturating_sub(limit - limit / HEADROOM_SHARE)
        && let Some(vhost) = pop_largest(&mut sizes)
        && let Some(source) = pop_largest(&mut vhosts[&vhost.key])
    {
        let freed = trim_source(flow, &mut sources[source.key], excess.min(vhost.share).min(source.share));
        vhosts[&vhost.key].extend((source.bytes > freed).then(|| (source.bytes - freed, source.key)));
        sizes.extend((vhost.bytes > freed).then(|| (vhost.bytes - freed, vhost.key)));
    }
}

fn bytes_of<'a>(queues: &Queues, volumes: impl IntoIterator<Item = &'a QueueKey>) -> u64 {
    volumes.into_iter().map(|&key| volume_in(queues, key).bytes_to_stay()).sum()
}

/// Takes at least `budget` bytes from the volumes of one queue, oldest first, and returns how much that was. What only
/// stands by goes before the rest, if it is the larger part.
fn trim_source(Flow { catalog, queues, history, .. }: &mut Flow, volumes: &mut Vec<QueueKey>, budget: u64) -> u64 {
    let is_provisional = |key: &&QueueKey| volume_in(queues, **key).is_provisional();
    let before = bytes_of(queues, &*volumes);
    let is_mostly_provisional = 2 * bytes_of(queues, volumes.iter().filter(is_provisional)) > before;
    volumes
        .sort_by_cached_key(|key| (is_provisional(&key) != is_mostly_provisional, volume_in(queues, *key).oldest_at()));
    let mut left = budget;
    volumes.retain(|&key| {
        let bytes = volume_in(queues, key).bytes_to_stay();
        let share = left.min(bytes);
        left -= share;
        let goes_whole = share == bytes && share > 0;
        if goes_whole {
            history.give_up(catalog, queues, key);
        } else if share > 0 {
            history.change(queues, key, |queues| queues.open::<Volume>(key).give_up(share));
        }
        !goes_whole
    });
    budget - left
}

/// How long the volume's items stay.
fn age_us_of(flow: &Flow, volume: &Volume) -> u64 {
    if volume.is_provisional() { DOUBT_US } else { flow.history.age_us_max }
}

/// Has a volume ask for its oldest items, if it is time to.
pub(crate) fn tend(flow: &mut Flow, key: QueueKey) {
    let volume = volume_in(&flow.queues, key);
    let aged_at = flow.wall_us().saturating_sub(age_us_of(flow, volume)) * 1000;
    if matches!(volume.definition.kind, VolumeKind::Bulk { left_at, .. } if left_at < aged_at) {
        return flow.history.give_up(flow.catalog, &mut flow.queues, key);
    }
    let before = if let Doubt::Raised { since } = volume.doubt { since } else { aged_at };
    flow.queues.open::<Volume>(key).watch(before);
}

pub(crate) fn handle_page(flow: &mut Flow, key: QueueKey, page: Page) {
    // What cannot be read cannot be trimmed either.
    if flow.queues.open::<Body>(key).unpack(page.messages).is_none() {
        return flow.history.give_up(flow.catalog, &mut flow.queues, key);
    }
    let volume = volume_in(&flow.queues, key);
    let (age_us, doubt) = (age_us_of(flow, volume), volume.doubt);
    let Flow { catalog, queues, history, .. } = flow;
    let Checked::Done { count, trimmed_at, was_for_size } =
        history.change(queues, key, |queues| queues.open::<Volume>(key).trim(page.prefix, age_us))
    else {
        return;
    };
    let mut volume = queues.open::<Volume>(key);
    // What is merely past its minute of doubt is not missing.
    let trimmed_at =
        if was_for_size || doubt == Doubt::None { trimmed_at } else { 0 }.max(volume.definition.trimmed_at);
    if count == 0 {
        return history.close_up_to(catalog, queues, key, trimmed_at);
    }
    let is_counted = matches!(doubt, Doubt::Raised { since } if volume.oldest_at() >= since && !volume.is_behind());
    if is_counted || trimmed_at > volume.definition.trimmed_at {
        volume.redefine(|definition, doubt| {
            definition.trimmed_at = trimmed_at;
            if is_counted {
                (definition.kind, *doubt) = (VolumeKind::InDoubt, Doubt::None);
            }
        });
        store_definition(catalog, &mut volume);
    }
    if is_counted {
        history.in_doubt += count;
        let (queue, vhost) = (&volume.definition.source, &catalog[volume.common().vhost()].definition.name);
        let messages = if count == 1 { "message is" } else { "messages are" };
        let more = if volume.definition.trimmed_at > 0 { ", and history had no room for earlier ones" } else { "" };
        tracing::warn!(
            "{count} {messages} in doubt: queue {queue:?} in vhost {vhost:?} had sent them to an auto-ack consumer in \
             the minute before its connection broke{more}; `leveret rewind` with this queue and `--in-doubt` brings them back"
        );
    }
}

/// A connection has ended, or has at least said that it will.
pub(crate) fn end_connection(flow: &mut Flow, owner: Owner, has_shaken_hands: bool) {
    let all = Slot::Recent(owner, DefinitionId(0))..=Slot::Recent(owner, DefinitionId(u64::MAX));
    let since = flow.wall_us().saturating_sub(DOUBT_US) * 1000;
    for (slot, key) in Vec::from_iter(flow.history.open.range(all).map(|(&slot, &key)| (slot, key))) {
        if has_shaken_hands {
            flow.history.close(&mut flow.queues, key);
        } else {
            flow.history.open.remove(&slot);
            flow.queues.open::<Volume>(key).raise_doubt(since);
        }
    }
}
