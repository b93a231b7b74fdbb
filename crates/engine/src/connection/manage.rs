//! Connections as an operator sees them, and what a change of users or virtual hosts does to them.

use super::{Connection, Phase};
use crate::access::Actor;
use crate::admin::ConnectionInfo;
use crate::error::refusal;
use crate::{ConnectionKey, Engine};
use leveret_wire::MethodId;
use std::rc::Rc;

impl Connection {
    /// `None` unless it is open.
    pub fn actor(&self) -> Option<&Rc<Actor>> {
        if let Phase::Open(actor) = &self.phase { Some(actor) } else { None }
    }

    /// Who has logged in, even if the handshake is not over.
    pub fn user(&self) -> Option<&str> {
        match &self.phase {
            Phase::AwaitingTuneOk { user } | Phase::AwaitingOpen { user } => Some(user),
            _ => self.actor().map(|actor| actor.user.as_str()),
        }
    }
}

impl Engine {
    /// `None` unless it is open.
    pub fn connection_info(&self, key: ConnectionKey) -> Option<ConnectionInfo> {
        let connection = self.connections.get(key)?;
        let actor = connection.actor()?;
        Some(ConnectionInfo {
            key,
            endpoints: connection.endpoints,
            tls: connection.tls.as_deref().cloned(),
            user: actor.user.clone(),
            vhost: actor.vhost_name.clone(),
            mechanism: connection.mechanism.name().into(),
            client_properties: connection.client_properties.clone(),
            connected_at: connection.connected_at,
            state: match (self.alarm.is_some(), connection.is_paused) {
                (true, true) => "blocked",
                (true, false) => "blocking",
                (false, true) => "flow",
                (false, false) => "running",
            },
            channel_max: connection.channel_max,
            frame_max: connection.payload_max as u32,
            heartbeat_seconds: (connection.heartbeat_us / 1_000_000) as u16,
            channels: connection.channels.values().copied().collect(),
            octets: connection.octets,
            send_pending: connection.output.unsent_bytes(),
        })
    }

    pub(crate) fn force_close_one(&mut self, key: ConnectionKey, reason: &str) {
        self.fail_connection(key, &refusal!(ConnectionForced, "{reason}"), MethodId::default());
    }

    pub(crate) fn force_close(&mut self, is_chosen: impl Fn(&Connection) -> bool, reason: &str) {
        let chosen: Vec<_> =
            self.connections.iter().filter(|(_, connection)| is_chosen(connection)).map(|(key, _)| key).collect();
        chosen.into_iter().for_each(|key| self.force_close_one(key, reason));
    }

    /// Gives a user's open connections the permissions that the user has now. One that may no longer be in its virtual
    /// host, or holds what it may no longer have, is closed, which requeues its deliveries.
    pub(crate) fn renew_grants(&mut self, user: &str) {
        for key in self.connections.keys().collect::<Vec<_>>() {
            let Some(old) = self.connections[key].actor().filter(|actor| actor.user == user) else { continue };
            let channels = Vec::from_iter(self.connections[key].channels.values().copied());
            match self.actor(user, &old.vhost_name, Some(key)).map(Rc::new) {
                Ok(actor) if !channels.iter().any(|&channel| self.holds_forbidden(channel, &actor)) => {
                    self.connections[key].phase = Phase::Open(actor.clone());
                    channels.into_iter().for_each(|channel| self.renew_channel_grant(channel, actor.clone()));
                }
                _ => {
                    let reason = format!("user '{user}' has lost a permission in vhost '{}'", old.vhost_name);
                    self.force_close_one(key, &reason);
                }
            }
        }
    }
}
