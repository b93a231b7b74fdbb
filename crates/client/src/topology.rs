use crate::Error;
use crate::values::{milliseconds, short, text};
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, ExchangeKind};
use std::time::Duration;

/// Durable exchanges and queues, with their bindings.
///
/// ```
/// # use leveret_client::{Exchange, Queue, Topology};
/// let topology = Topology::new()
///     .exchange(Exchange::topic("shop").alternate("unrouted"))
///     .exchange(Exchange::fanout("unrouted").internal())
///     .queue(Queue::new("unrouted").bind("unrouted", ""))
///     .queue(Queue::new("payments").bind("shop", "payment.*").dead_letter("", "payments.failed"))
///     .queue(Queue::new("payments.failed"));
/// ```
#[derive(Debug, Clone, Default)]
pub struct Topology {
    exchanges: Vec<Exchange>,
    queues: Vec<Queue>,
}

/// A durable exchange.
#[derive(Debug, Clone)]
pub struct Exchange {
    name: String,
    kind: String,
    is_internal: bool,
    arguments: DeclareArguments,
}

/// A durable queue.
#[derive(Debug, Clone)]
pub struct Queue {
    name: String,
    arguments: DeclareArguments,
    bindings: Vec<QueueBinding>,
}

#[derive(Debug, Clone)]
struct QueueBinding {
    exchange: String,
    routing_key: String,
}

type DeclareArguments = Vec<(String, AMQPValue)>;

fn table(entries: &[(String, AMQPValue)]) -> Result<FieldTable, Error> {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(short(name)?, value.clone());
    }
    Ok(table)
}

impl Topology {
    /// Declares nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an exchange.
    #[must_use]
    pub fn exchange(mut self, exchange: Exchange) -> Self {
        self.exchanges.push(exchange);
        self
    }

    /// Adds a queue and its bindings.
    #[must_use]
    pub fn queue(mut self, queue: Queue) -> Self {
        self.queues.push(queue);
        self
    }

    pub(crate) async fn declare(&self, channel: &Channel) -> Result<(), Error> {
        for Exchange { name, kind, is_internal, arguments } in &self.exchanges {
            let options = ExchangeDeclareOptions { durable: true, internal: *is_internal, ..Default::default() };
            let kind = ExchangeKind::Custom(short(kind)?.to_string());
            channel.exchange_declare(short(name)?, kind, options, table(arguments)?).await?;
        }
        for Queue { name, arguments, bindings } in &self.queues {
            channel.queue_declare(short(name)?, QueueDeclareOptions::durable(), table(arguments)?).await?;
            for QueueBinding { exchange, routing_key: key } in bindings {
                channel
                    .queue_bind(short(name)?, short(exchange)?, short(key)?, Default::default(), Default::default())
                    .await?;
            }
        }
        Ok(())
    }
}

impl Exchange {
    /// An exchange of any type that the broker knows.
    pub fn new(name: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { name: name.into(), kind: kind.into(), is_internal: false, arguments: Vec::new() }
    }

    /// Routes to the queues bound with exactly the message's key.
    pub fn direct(name: impl Into<String>) -> Self {
        Self::new(name, "direct")
    }

    /// Routes to every bound queue.
    pub fn fanout(name: impl Into<String>) -> Self {
        Self::new(name, "fanout")
    }

    /// Routes by patterns with `*` and `#`.
    pub fn topic(name: impl Into<String>) -> Self {
        Self::new(name, "topic")
    }

    /// Holds back each message that has a [delay](crate::Message::delay). RabbitMQ needs a plugin for this.
    #[must_use]
    pub fn delayed(mut self) -> Self {
        let kind = std::mem::replace(&mut self.kind, "x-delayed-message".into());
        self.argument("x-delayed-type", text(&kind))
    }

    /// Passes what no binding matches to another exchange.
    #[must_use]
    pub fn alternate(self, exchange: &str) -> Self {
        self.argument("alternate-exchange", text(exchange))
    }

    /// Takes messages from other exchanges only, as an alternate should.
    #[must_use]
    pub fn internal(self) -> Self {
        Self { is_internal: true, ..self }
    }

    /// Sets any other argument.
    #[must_use]
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<AMQPValue>) -> Self {
        self.arguments.push((name.into(), value.into()));
        self
    }
}

impl Queue {
    /// A queue of the virtual host's default type.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), arguments: Vec::new(), bindings: Vec::new() }
    }

    /// Binds it to an exchange.
    #[must_use]
    pub fn bind(mut self, exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        self.bindings.push(QueueBinding { exchange: exchange.into(), routing_key: routing_key.into() });
        self
    }

    /// Makes it a quorum queue. On RabbitMQ only those sync a message before confirming it.
    #[must_use]
    pub fn quorum(self) -> Self {
        self.argument("x-queue-type", text("quorum"))
    }

    /// Sends what is rejected, expires or overflows to this exchange, under this routing key.
    #[must_use]
    pub fn dead_letter(self, exchange: &str, routing_key: &str) -> Self {
        self.argument("x-dead-letter-exchange", text(exchange)).argument("x-dead-letter-routing-key", text(routing_key))
    }

    /// Lets each message expire after this long.
    #[must_use]
    pub fn message_ttl(self, ttl: Duration) -> Self {
        self.argument("x-message-ttl", milliseconds(ttl))
    }

    /// Delivers one message at a time for each value of this header, or of `routing_key` or `correlation_id`. Only
    /// Leveret has this; RabbitMQ ignores it.
    #[must_use]
    pub fn order_by(self, header: &str) -> Self {
        self.argument("x-order-by", text(header))
    }

    /// Holds no more than this many ready messages, and nacks a publish past that.
    #[must_use]
    pub fn max_length(self, length: u32) -> Self {
        self.argument("x-max-length", i64::from(length)).argument("x-overflow", text("reject-publish"))
    }

    /// Sets any other argument.
    #[must_use]
    pub fn argument(mut self, name: impl Into<String>, value: impl Into<AMQPValue>) -> Self {
        self.arguments.push((name.into(), value.into()));
        self
    }
}
