//! Connecting a shovel's two ends, and declaring what they need.

use crate::client::{self, Connection, Duplex, Error, NOT_FOUND, Uri};
use crate::settings::{AckMode, DeleteAfter, Shovel, Uris};
use crate::status::Status;
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::method::*;
use leveret_broker::STREAM_OFFSET;
use leveret_broker::jobs::SHOVEL_QUEUE;
use leveret_codec::{Table, TableBuf, Value};
use std::io;

const PREFETCH_DEFAULT: u16 = 1000;

/// The broker that runs a shovel.
pub trait Host: Sync {
    fn cluster_name(&self) -> &str;

    /// The shovel's virtual host, and its name there.
    fn shovel(&self) -> (&str, &str);

    /// A connection to itself, which has the rights of the shovel's maker whatever login it gives.
    fn connect(&self, shovel: &Shovel) -> impl Future<Output = io::Result<Box<dyn Duplex>>> + Send;

    fn report(&self, status: &Status);
}

pub(crate) struct End<'a> {
    pub connection: Connection,
    pub uri: &'a Uri,
}

/// The error has the cause for each URI.
pub(crate) async fn connect<'a>(host: &impl Host, shovel: &Shovel, Uris(uris): &'a Uris) -> Result<End<'a>, String> {
    let (name, mut causes) = (format!("Shovel {}", host.shovel().1), Vec::new());
    for uri in uris {
        let open = async {
            let stream = if uri.is_local() { host.connect(shovel).await } else { client::dial(uri).await };
            client::open(stream?, uri, &name).await
        };
        match open.await {
            Ok((connection, _)) => return Ok(End { connection, uri }),
            Err(error) => causes.push(format!("{uri}: {error}")),
        }
    }
    Err(causes.join("; "))
}

pub(crate) async fn prepare_destination(connection: &mut Connection, shovel: &Shovel) -> client::Result {
    if let Some(queue) = &shovel.dest_queue {
        ensure_queue(connection, queue, shovel.dest_queue_args.0.view(), shovel.dest_predeclared).await?;
    }
    if let Some(exchange) = shovel.dest_exchange.as_deref().filter(|name| !name.is_empty()) {
        connection.call(ExchangeDeclare { exchange, passive: true, ..Default::default() }).await?;
    }
    if shovel.ack_mode == AckMode::OnConfirm {
        connection.call(ConfirmSelect { no_wait: false }).await?;
    }
    Ok(())
}

/// Starts the consumer, unless nothing remains to be moved. `remaining` is set at the first connection.
pub(crate) async fn prepare_source(
    connection: &mut Connection,
    shovel: &Shovel,
    remaining: &mut Option<u64>,
    offset: Option<i64>,
) -> client::Result {
    let (queue, length) = match (&shovel.src_queue, &shovel.src_exchange) {
        (Some(queue), _) => {
            ensure_queue(connection, queue, shovel.src_queue_args.0.view(), shovel.src_predeclared).await?
        }
        (None, exchange) => {
            let mark = TableBuf::from_iter([(SHOVEL_QUEUE, Value::Bool(true))]);
            let (queue, length) =
                declare(connection, QueueDeclare { exclusive: true, arguments: mark.view(), ..Default::default() })
                    .await?;
            let [exchange, routing_key] =
                [exchange, &shovel.src_exchange_key].map(|it| it.as_deref().unwrap_or_default());
            connection.call(QueueBind { queue: &queue, exchange, routing_key, ..Default::default() }).await?;
            (queue, length)
        }
    };
    *remaining = match shovel.src_delete_after {
        DeleteAfter::Never => None,
        // What was confirmed and not yet acknowledged, or was taken by others, would otherwise be waited for.
        DeleteAfter::QueueLength => Some(remaining.map_or(length, |left| left.min(length))),
        DeleteAfter::Count(count) => remaining.or(Some(count)),
    };
    if *remaining != Some(0) {
        let prefetch_count = shovel.src_prefetch_count.unwrap_or(PREFETCH_DEFAULT);
        connection.call(BasicQos { prefetch_count, ..Default::default() }).await?;
        let mut arguments = shovel.src_consumer_args.0.view().without(offset.map(|_| STREAM_OFFSET).as_slice());
        offset.into_iter().for_each(|offset| arguments.push(STREAM_OFFSET, Value::I64(offset)));
        let (consumer_tag, arguments) = (shovel.src_consumer_name.as_deref().unwrap_or_default(), arguments.view());
        let no_ack = !needs_acks(shovel);
        connection.call(BasicConsume { queue: &queue, consumer_tag, no_ack, arguments, ..Default::default() }).await?;
    }
    Ok(())
}

/// A shovel that ends by itself would lose what it was sent beyond its count, so it always acknowledges.
pub(crate) fn needs_acks(shovel: &Shovel) -> bool {
    shovel.ack_mode != AckMode::NoAck || shovel.src_delete_after != DeleteAfter::Never
}

/// A queue that exists is taken as it is.
async fn ensure_queue(
    connection: &mut Connection,
    queue: &str,
    arguments: Table<'_>,
    must_exist: bool,
) -> client::Result<(String, u64)> {
    match declare(connection, QueueDeclare { queue, passive: true, ..Default::default() }).await {
        Err(Error::Refused { code: NOT_FOUND, .. }) if !must_exist => {
            connection.open_channel().await?;
            declare(connection, QueueDeclare { queue, durable: true, arguments, ..Default::default() }).await
        }
        outcome => outcome,
    }
}

/// Returns the queue's name, and how many messages it has ready.
async fn declare(connection: &mut Connection, request: QueueDeclare<'_>) -> client::Result<(String, u64)> {
    match connection.call(request).await?.method()? {
        Some(Method::QueueDeclareOk(it)) => Ok((it.queue.into(), it.message_count.into())),
        _ => Err(Error::garbled("queue.declare had no reply")),
    }
}
