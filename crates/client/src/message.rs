use crate::Error;
use crate::values::{header, milliseconds, short, text, with_header};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, ShortString};
use serde::Serialize;
use std::time::Duration;
use uuid::Uuid;

/// Where Spring AMQP puts the id of its `CorrelationData`, and where `leveret find` looks for one.
const CORRELATION: &str = "spring_returned_message_correlation";
const PERSISTENT: u8 = 2;

/// A message and where to send it. It is persistent and mandatory, and has a unique id, unless told otherwise.
#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub(crate) exchange: ShortString,
    pub(crate) routing_key: ShortString,
    pub(crate) is_mandatory: bool,
    pub(crate) properties: BasicProperties,
    pub(crate) body: Vec<u8>,
}

impl Message {
    /// The exchange `""` routes to the queue that the routing key names.
    pub fn new(exchange: &str, routing_key: &str, body: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let id = Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned();
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_message_id(id.into());
        Ok(Self {
            exchange: short(exchange)?,
            routing_key: short(routing_key)?,
            is_mandatory: true,
            properties,
            body: body.into(),
        })
    }

    /// A message that Spring's JSON converter reads into the type of its listener's parameter.
    pub fn json(exchange: &str, routing_key: &str, value: &impl Serialize) -> Result<Self, Error> {
        let message = Self::new(exchange, routing_key, serde_json::to_vec(value)?)?;
        Ok(message.with(|it| it.with_content_type("application/json".into()).with_content_encoding("UTF-8".into())))
    }

    /// Cancels the messages with this id that a delayed exchange still holds. It is returned if there was none.
    /// Only Leveret knows it.
    pub fn cancel(exchange: &str, message_id: &str) -> Result<Self, Error> {
        Self::new(exchange, "", [])?.header("x-delay-cancel", text(message_id))
    }

    /// Replaces the id with one of your own, such as one that names the order and the event.
    pub fn id(self, id: &str) -> Result<Self, Error> {
        let id = short(id)?;
        Ok(self.with(|properties| properties.with_message_id(id)))
    }

    /// Sets a header.
    pub fn header(self, name: &str, value: impl Into<AMQPValue>) -> Result<Self, Error> {
        Ok(self.set_header(short(name)?, value.into()))
    }

    /// Has a [delayed exchange](crate::Exchange::delayed) hold it back for this long.
    #[must_use]
    pub fn delay(self, delay: Duration) -> Self {
        self.set_header("x-delay".into(), milliseconds(delay).into())
    }

    /// Attaches data of your own, which [`Message::correlation`] gives back in a callback.
    #[must_use]
    pub fn correlated(self, data: &str) -> Self {
        self.set_header(CORRELATION.into(), text(data))
    }

    /// Names the Java class, or its alias, for a Spring consumer that cannot infer the type.
    #[must_use]
    pub fn type_id(self, name: &str) -> Self {
        self.set_header("__TypeId__".into(), text(name))
    }

    /// With `false`, it is confirmed and not returned if it reaches no queue.
    #[must_use]
    pub fn mandatory(self, is_mandatory: bool) -> Self {
        Self { is_mandatory, ..self }
    }

    /// Changes any other property.
    #[must_use]
    pub fn with(self, change: impl FnOnce(BasicProperties) -> BasicProperties) -> Self {
        Self { properties: change(self.properties), ..self }
    }

    /// The exchange that it goes to.
    pub fn exchange(&self) -> &str {
        self.exchange.as_str()
    }

    /// Its routing key.
    pub fn routing_key(&self) -> &str {
        self.routing_key.as_str()
    }

    /// Its id, which stays the same when it is resent.
    pub fn message_id(&self) -> Option<&str> {
        self.properties.message_id().as_ref().map(ShortString::as_str)
    }

    /// What [`Message::correlated`] attached.
    pub fn correlation(&self) -> Option<&str> {
        str::from_utf8(header(&self.properties, CORRELATION)?.as_long_string()?.as_bytes()).ok()
    }

    /// All its properties.
    pub fn properties(&self) -> &BasicProperties {
        &self.properties
    }

    /// Its body.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    pub(crate) fn set_header(self, name: ShortString, value: AMQPValue) -> Self {
        self.with(|properties| with_header(properties, name, value))
    }
}
