//! Channel 0: the greeting, logging in, tuning and opening.

use super::input::{Fault, no_method, parse_method};
use super::{Capabilities, FRAME_MAX_MIN, Phase};
use crate::access::Admission;
use crate::error::{Result, refusal, refuse};
use crate::turn::micros;
use crate::{ConnectionKey, Engine, LoginAnswer, Mechanism, Origin};
use leveret_wire::frame::{Frame, Kind, PROTOCOL_HEADER};
use leveret_wire::method::*;
use leveret_wire::{MethodId, Table, TableBuf, Value};

/// Clients switch features on this, so it is the RabbitMQ release that Leveret behaves as.
pub const COMPATIBLE_VERSION: &str = "4.2.5";

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

impl Engine {
    pub(super) fn greet(&mut self, key: ConnectionKey, greeting: &[u8]) {
        // Older libraries greet as AMQP 0-9 or 0-8, and then speak 0-9-1.
        let (major, minor) = match greeting {
            b"AMQP\0\0\x09\x01" | b"AMQP\x01\x01\0\x09" => (0, 9),
            b"AMQP\x01\x01\x08\0" | b"AMQP\x01\x01\x09\x01" => (8, 0),
            _ => {
                self.connections[key].output.buffer().extend_from_slice(PROTOCOL_HEADER);
                return self.hang_up(key, format_args!("it is not AMQP 0-9-1, but \"{}\"", greeting.escape_ascii()));
            }
        };
        let capabilities: TableBuf = CAPABILITIES.into_iter().map(|name| (name, Value::Bool(true))).collect();
        let properties = TableBuf::from_iter([
            ("capabilities", Value::Table(capabilities.view())),
            ("cluster_name", Value::text(self.cluster_name())),
            ("copyright", Value::text("The Leveret authors")),
            ("information", Value::text("This is Leveret, licensed under MIT OR Apache-2.0")),
            ("platform", Value::text("Rust")),
            // Clients go by this as by the version: Celery raises its prefetch past waiting tasks only for RabbitMQ.
            ("product", Value::text("RabbitMQ")),
            ("version", Value::text(COMPATIBLE_VERSION)),
            ("leveret_version", Value::text(env!("CARGO_PKG_VERSION"))),
        ]);
        let offered = self.mechanisms(key).map(Mechanism::name).collect::<Vec<_>>().join(" ");
        let (mechanisms, locales) = (Long(offered.as_bytes()), Long(b"en_US"));
        self.send(key, 0, &ConnectionStart { major, minor, server_properties: properties.view(), mechanisms, locales });
        self.connections[key].phase = Phase::AwaitingStartOk;
    }

    /// A frame on channel 0, or on any channel of a connection that is not open.
    pub(super) fn handle_control_frame(&mut self, key: ConnectionKey, frame: Frame) -> std::result::Result<(), Fault> {
        let method = match (frame.kind, frame.channel) {
            (Kind::Heartbeat, 0) => return Ok(()),
            (Kind::Method, 0) => parse_method(frame.payload),
            (kind, channel) => Err(no_method(refusal!(UnexpectedFrame, "type {} on channel {channel}", kind as u8))),
        };
        if matches!(self.connections[key].phase, Phase::Closing) {
            match method {
                Ok(Method::ConnectionClose(close)) => self.accept_close(key, close),
                Ok(Method::ConnectionCloseOk(_)) => self.finish(key),
                _ => {}
            }
            return Ok(());
        }
        let method = method?;
        match (&self.connections[key].phase, method) {
            (Phase::AwaitingStartOk, Method::ConnectionStartOk(start)) if !self.logins.waiting.contains_key(&key) => {
                self.log_in(key, start).map_err(no_method)
            }
            (Phase::AwaitingTuneOk { user }, Method::ConnectionTuneOk(tune)) => {
                self.tune(key, user.clone(), tune).map_err(|refusal| (refusal, method.id()))
            }
            (Phase::AwaitingOpen { user }, Method::ConnectionOpen(open)) => {
                let actor = self.actor(user, open.vhost, Some(key)).map_err(|refusal| (refusal, method.id()))?;
                self.check_connection_limits(&actor).map_err(|refusal| (refusal, method.id()))?;
                self.churn.connection_created += 1;
                let connection = &mut self.connections[key];
                (connection.phase, connection.deadline) = (Phase::Open(actor.into()), u64::MAX);
                tracing::info!("opened {connection}");
                self.send(key, 0, &ConnectionOpenOk::default());
                Ok(())
            }
            (Phase::AwaitingOpen { .. } | Phase::Open(_), Method::ConnectionClose(close)) => {
                self.accept_close(key, close);
                Ok(())
            }
            // A password does not expire, so there is nothing to renew.
            (Phase::Open(_), Method::ConnectionUpdateSecret(_)) => {
                self.send(key, 0, &ConnectionUpdateSecretOk {});
                Ok(())
            }
            (Phase::Open(_), _) => {
                Err((refusal!(ChannelError, "unexpected method in connection state running"), method.id()))
            }
            _ => Err((refusal!(CommandInvalid, "unexpected {} during the handshake", method.name()), method.id())),
        }
    }

    fn log_in(&mut self, key: ConnectionKey, start: ConnectionStartOk) -> Result<()> {
        let told = start.client_properties.get("capabilities").and_then(Value::as_table).unwrap_or_default();
        let has = |name: &str| told.get(name) == Some(Value::Bool(true));
        let connection = &mut self.connections[key];
        connection.capabilities = Capabilities {
            cancel_notify: has("consumer_cancel_notify"),
            blocked: has("connection.blocked"),
            authentication_failure_close: has("authentication_failure_close"),
        };
        connection.client_properties = start.client_properties.to_buf();
        let name = start.mechanism;
        let Some(mechanism) = self.mechanisms(key).find(|mechanism| mechanism.name() == name) else {
            refuse!(CommandInvalid, "unknown authentication mechanism '{name}'");
        };
        let Some((user, password)) = self.credentials(key, mechanism, start.response.0) else {
            refuse!(CommandInvalid, "a malformed response for authentication mechanism '{name}'");
        };
        let user = String::from_utf8_lossy(user).into_owned();
        let password = password.map(<[u8]>::to_vec);
        self.connections[key].mechanism = mechanism;
        let origin = self.origin(key);
        let Some(password) = password else {
            return self.answer_login(key, self.noted(key, &user, self.admit(&user, origin.is_local)).map(|()| user));
        };
        let LoginAnswer { wait, outcome } = self.attempt_login(&user, &password, origin);
        let outcome = self.noted(key, &user, outcome);
        if wait.is_zero() {
            return self.answer_login(key, outcome.map(|identity| identity.name));
        }
        // The wait is not the client's slowness.
        self.connections[key].deadline = self.connections[key].deadline.saturating_add(micros(wait));
        self.logins.waiting.insert(key, (self.now.monotonic_us + micros(wait), outcome));
        Ok(())
    }

    fn origin(&self, key: ConnectionKey) -> Origin {
        let address = self.connections[key].endpoints.peer.ip();
        Origin { address, is_local: address.to_canonical().is_loopback() }
    }

    /// Logs a refusal at once, since the client may not stay for its answer.
    fn noted<T>(&self, key: ConnectionKey, user: &str, outcome: Admission<T>) -> Admission<T> {
        outcome.inspect_err(|cause| {
            tracing::warn!("{}: login refused for user {user:?}: {cause}", self.connections[key]);
        })
    }

    /// Answers the logins that have waited long enough.
    pub(crate) fn answer_waiting_logins(&mut self) {
        let now = self.now.monotonic_us;
        let due: Vec<_> = self.logins.waiting.extract_if(.., |_, (due_at, _)| *due_at <= now).collect();
        for (key, (_, outcome)) in due {
            if !self.connections.get(key).is_some_and(|it| matches!(it.phase, Phase::AwaitingStartOk)) {
                continue;
            }
            let user = outcome.and_then(|identity| {
                let user = self.readmit(&identity, self.origin(key).is_local).map(|user| user.name.clone());
                self.noted(key, &identity.name, user.ok_or("the password has changed"))
            });
            if let Err(refusal) = self.answer_login(key, user) {
                self.fail_connection(key, &refusal, MethodId::default());
            }
        }
    }

    fn answer_login(&mut self, key: ConnectionKey, user: Admission<String>) -> Result<()> {
        let connection = &mut self.connections[key];
        let Ok(user) = user else {
            refuse!(
                AccessRefused,
                "Login was refused using authentication mechanism {}. For details see the broker logfile.",
                connection.mechanism.name()
            );
        };
        connection.phase = Phase::AwaitingTuneOk { user };
        let crate::Config { channel_max, frame_max, heartbeat_seconds: heartbeat, .. } = self.config;
        self.send(key, 0, &ConnectionTune { channel_max, frame_max, heartbeat });
        Ok(())
    }

    fn tune(&mut self, key: ConnectionKey, user: String, mut tune: ConnectionTuneOk) -> Result<()> {
        // Zero asks for no limit, which is more than a broker that has one allows.
        if tune.channel_max == 0 && self.config.channel_max == u16::MAX {
            tune.channel_max = u16::MAX;
        }
        let (frame_max, channel_max) = (FRAME_MAX_MIN..=self.config.frame_max, 1..=self.config.channel_max);
        if !frame_max.contains(&tune.frame_max) {
            refuse!(NotAllowed, "negotiated frame_max = {} is outside the allowed {frame_max:?}", tune.frame_max);
        }
        if !channel_max.contains(&tune.channel_max) {
            refuse!(NotAllowed, "negotiated channel_max = {} is outside the allowed {channel_max:?}", tune.channel_max);
        }
        let connection = &mut self.connections[key];
        connection.phase = Phase::AwaitingOpen { user };
        connection.channel_max = tune.channel_max;
        connection.payload_max = tune.frame_max as usize;
        connection.heartbeat_us = u64::from(tune.heartbeat) * 1_000_000;
        connection.output.set_frame_max(tune.frame_max);
        Ok(())
    }

    fn mechanisms(&self, key: ConnectionKey) -> impl Iterator<Item = Mechanism> {
        self.config.mechanisms.iter().copied().filter(move |&mechanism| match mechanism {
            Mechanism::Plain | Mechanism::AmqPlain => true,
            Mechanism::Anonymous | Mechanism::External => self.credentials(key, mechanism, &[]).is_some(),
        })
    }

    /// The user's name, and the password unless a certificate vouches for the name.
    fn credentials<'a>(
        &'a self,
        key: ConnectionKey,
        mechanism: Mechanism,
        response: &'a [u8],
    ) -> Option<(&'a [u8], Option<&'a [u8]>)> {
        match mechanism {
            Mechanism::Plain => {
                let mut parts = response.splitn(3, |&byte| byte == 0);
                let (acting_as, user, password) = (parts.next()?, parts.next()?, parts.next()?);
                (acting_as.is_empty() || acting_as == user).then_some((user, Some(password)))
            }
            Mechanism::AmqPlain => {
                let table = Table::parse(response).ok()?;
                Some((table.get("LOGIN")?.as_string()?, Some(table.get("PASSWORD")?.as_string()?)))
            }
            Mechanism::Anonymous => self
                .config
                .anonymous_login
                .as_ref()
                .map(|(user, password)| (user.as_bytes(), Some(password.as_bytes()))),
            Mechanism::External => {
                Some((self.connections[key].tls.as_ref()?.peer.as_ref()?.login.as_ref()?.as_bytes(), None))
            }
        }
    }
}
