//! Whether a connection may publish more now.

use crate::connection::state::Connection;
use crate::output::has_room_for_return;
use crate::peer::ConnectionKey;
use crate::sessions::Sessions;
use leveret_broker::names::REPLY_ADDRESS_PREFIX;
use leveret_broker::{Alarm, Broker, Code, Refusal, Use};
use std::mem;

/// A run of publishes takes no further one after this much input, which bounds how far it overshoots any back-pressure.
pub const RUN_BYTES_MAX: usize = 32 << 10;
/// More than one read brings during a memory alarm, even if that completes a record of TLS.
const ONE_READ_BYTES: usize = 20 << 10;

/// Whether an unfinished body or a transaction of the connection may grow. `may_come_back` says whether it could end as a return
/// or a direct reply.
pub fn may_grow(
    sessions: &mut Sessions,
    broker: &Broker,
    key: ConnectionKey,
    may_come_back: impl FnOnce(&Sessions) -> bool,
) -> bool {
    let account = &sessions.connections[key].account;
    // Neither of those can wait in a queue. Any other must go on, since its sender may read again only once it is sent.
    let is_starved =
        account.is_at_something_large() && !has_room_for_return(broker.budget()) && may_come_back(sessions);
    if is_starved {
        sessions.attention.starved_at = Some(broker.now().monotonic_us);
    }
    account.may_grow(broker) && !is_starved
}

/// Whether a publish with this key is a direct reply for which there is no memory.
#[inline]
pub fn is_reply_starved(sessions: &mut Sessions, broker: &Broker, routing_key: &[u8]) -> bool {
    let is_starved = broker.budget().is_spent(Use::Output) && routing_key.starts_with(REPLY_ADDRESS_PREFIX.as_bytes());
    if is_starved {
        sessions.attention.starved_at = Some(broker.now().monotonic_us);
    }
    is_starved
}

/// The alarm that stops a publish. A memory alarm does not stop one that frees memory: input that is held already, of
/// which there are `held_bytes`, or what `is_urgent` says so of.
#[inline]
pub fn alarm(raised: Option<Alarm>, held_bytes: usize, is_urgent: impl FnOnce() -> bool) -> Option<Alarm> {
    raised.filter(|&alarm| alarm != Alarm::Memory || !(held_bytes > ONE_READ_BYTES || is_urgent()))
}

/// For a connection that is about to pause for an alarm.
pub fn block(sessions: &mut Sessions, key: ConnectionKey, alarm: Alarm) {
    if !mem::replace(&mut sessions.connections[key].is_blocked, true) {
        sessions.protocol(key).tell_alarm(sessions, key, Some(alarm));
    }
}

/// Whether a connection may hold `more` bytes of unfinished bodies beside those of its channels.
pub fn check_unfinished(
    sessions: &Sessions,
    broker: &Broker,
    connection: &Connection,
    more: usize,
) -> Result<(), Refusal> {
    let others: usize = connection.channels.values().map(|&client| sessions.dialects[client].unfinished_bytes()).sum();
    let max = sessions.config.unfinished_bytes_max.max(broker.config().message_bytes_max);
    if (others + more) as u64 > max {
        let reason = format!("the unfinished messages of this connection are larger than the limit of {max} bytes");
        return Err(Refusal { code: Code::ResourceError, reason });
    }
    Ok(())
}
