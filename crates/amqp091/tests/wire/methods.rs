//! Every method, with random arguments, must have the bytes that the oracle gives it.

use crate::support::*;
use amq_protocol::frame::AMQPFrame;
use amq_protocol::protocol::{self, AMQPClass};
use amq_protocol::types::{FieldTable, LongString, ShortString};
use leveret_amqp091::wire::method::{self, Long};
use leveret_amqp091::wire::{Method, MethodError, MethodId};
use leveret_codec::{DecodeError, Table, TableBuf};
use proptest::prelude::*;
use std::collections::BTreeSet;

const CONNECTION_CLASS: u16 = 10;

/// Hands out a different value for each field, so that two fields cannot swap places unnoticed.
struct Source {
    numbers: std::vec::IntoIter<u64>,
    texts: std::vec::IntoIter<String>,
    table: FieldTable,
}

trait Draw {
    fn draw(source: &mut Source) -> Self;
}

/// Turns one of the oracle's fields into ours. A method has at most one table, which is `table`.
trait Ours<'a, T> {
    fn ours(&'a self, table: &'a TableBuf) -> T;
}

macro_rules! draw {
    ($($type:ty: $source:ident => $value:expr,)*) => {$(
        impl Draw for $type {
            fn draw($source: &mut Source) -> Self {
                $value
            }
        }
    )*};
}

draw! {
    u64: source => source.numbers.next().unwrap(),
    u32: source => u64::draw(source) as u32,
    u16: source => u64::draw(source) as u16,
    u8: source => u64::draw(source) as u8,
    bool: source => u64::draw(source) & 1 == 1,
    ShortString: source => source.texts.next().unwrap().into(),
    LongString: source => source.texts.next().unwrap().repeat(2).into(),
    FieldTable: source => source.table.clone(),
}

impl<T: Copy> Ours<'_, T> for T {
    fn ours(&self, _: &TableBuf) -> T {
        *self
    }
}

macro_rules! ours {
    ($($theirs:ty => $ours:ty: $convert:expr,)*) => {$(
        impl<'a> Ours<'a, $ours> for $theirs {
            fn ours(&'a self, table: &'a TableBuf) -> $ours {
                let convert: fn(&'a Self, &'a TableBuf) -> $ours = $convert;
                convert(self, table)
            }
        }
    )*};
}

ours! {
    ShortString => &'a str: |text, _| text.as_str(),
    ShortString => &'a [u8]: |text, _| text.as_str().as_bytes(),
    LongString => Long<'a>: |text, _| Long(text.as_bytes()),
    FieldTable => Table<'a>: |_, table| table.view(),
}

macro_rules! their_field {
    ($value:ident $ours:ident) => {
        $value.$ours
    };
    ($value:ident $ours:ident $theirs:ident) => {
        $value.$theirs
    };
}

/// Each row is the oracle's name for a method, ours, and its fields. Reserved fields are left at their defaults.
macro_rules! methods {
    ($($class:ident $module:ident::$theirs:ident $ours:ident { $($field:ident $(= $other:ident)?)* })*) => {
        const COMPARISONS: &[fn(&mut Source, u16) -> MethodId] = &[$(|source, channel| {
            #[allow(unused_mut)]
            let (mut theirs, mut ours) = (protocol::$module::$theirs::default(), method::$ours::default());
            let _table = our_table(&source.table);
            $(their_field!(theirs $field $($other)?) = Draw::draw(source);)*
            $(ours.$field = Ours::ours(&their_field!(theirs $field $($other)?), &_table);)*
            let class = AMQPClass::$class(protocol::$module::AMQPMethod::$theirs(theirs.clone()));
            compare(Method::$ours(ours), class, channel)
        },)*];
    };
}

methods! {
    Connection connection::Start ConnectionStart
        { major=version_major minor=version_minor server_properties mechanisms locales }
    Connection connection::StartOk ConnectionStartOk { client_properties mechanism response locale }
    Connection connection::Secure ConnectionSecure { challenge }
    Connection connection::SecureOk ConnectionSecureOk { response }
    Connection connection::Tune ConnectionTune { channel_max frame_max heartbeat }
    Connection connection::TuneOk ConnectionTuneOk { channel_max frame_max heartbeat }
    Connection connection::Open ConnectionOpen { vhost=virtual_host }
    Connection connection::OpenOk ConnectionOpenOk {}
    Connection connection::Close ConnectionClose { code=reply_code text=reply_text class=class_id method=method_id }
    Connection connection::CloseOk ConnectionCloseOk {}
    Connection connection::Blocked ConnectionBlocked { reason }
    Connection connection::Unblocked ConnectionUnblocked {}
    Connection connection::UpdateSecret ConnectionUpdateSecret { secret=new_secret reason }
    Connection connection::UpdateSecretOk ConnectionUpdateSecretOk {}
    Channel channel::Open ChannelOpen {}
    Channel channel::OpenOk ChannelOpenOk {}
    Channel channel::Flow ChannelFlow { active }
    Channel channel::FlowOk ChannelFlowOk { active }
    Channel channel::Close ChannelClose { code=reply_code text=reply_text class=class_id method=method_id }
    Channel channel::CloseOk ChannelCloseOk {}
    Access access::Request AccessRequest { realm exclusive passive active write read }
    Access access::RequestOk AccessRequestOk {}
    Exchange exchange::Declare ExchangeDeclare
        { exchange kind passive durable auto_delete internal no_wait=nowait arguments }
    Exchange exchange::DeclareOk ExchangeDeclareOk {}
    Exchange exchange::Delete ExchangeDelete { exchange if_unused no_wait=nowait }
    Exchange exchange::DeleteOk ExchangeDeleteOk {}
    Exchange exchange::Bind ExchangeBind { destination source routing_key no_wait=nowait arguments }
    Exchange exchange::BindOk ExchangeBindOk {}
    Exchange exchange::Unbind ExchangeUnbind { destination source routing_key no_wait=nowait arguments }
    Exchange exchange::UnbindOk ExchangeUnbindOk {}
    Queue queue::Declare QueueDeclare { queue passive durable exclusive auto_delete no_wait=nowait arguments }
    Queue queue::DeclareOk QueueDeclareOk { queue message_count consumer_count }
    Queue queue::Bind QueueBind { queue exchange routing_key no_wait=nowait arguments }
    Queue queue::BindOk QueueBindOk {}
    Queue queue::Purge QueuePurge { queue no_wait=nowait }
    Queue queue::PurgeOk QueuePurgeOk { message_count }
    Queue queue::Delete QueueDelete { queue if_unused if_empty no_wait=nowait }
    Queue queue::DeleteOk QueueDeleteOk { message_count }
    Queue queue::Unbind QueueUnbind { queue exchange routing_key arguments }
    Queue queue::UnbindOk QueueUnbindOk {}
    Basic basic::Qos BasicQos { prefetch_count global }
    Basic basic::QosOk BasicQosOk {}
    Basic basic::Consume BasicConsume { queue consumer_tag no_local no_ack exclusive no_wait=nowait arguments }
    Basic basic::ConsumeOk BasicConsumeOk { consumer_tag }
    Basic basic::Cancel BasicCancel { consumer_tag no_wait=nowait }
    Basic basic::CancelOk BasicCancelOk { consumer_tag }
    Basic basic::Publish BasicPublish { exchange routing_key mandatory immediate }
    Basic basic::Return BasicReturn { code=reply_code text=reply_text exchange routing_key }
    Basic basic::Deliver BasicDeliver { consumer_tag delivery_tag redelivered exchange routing_key }
    Basic basic::Get BasicGet { queue no_ack }
    Basic basic::GetOk BasicGetOk { delivery_tag redelivered exchange routing_key message_count }
    Basic basic::GetEmpty BasicGetEmpty {}
    Basic basic::Ack BasicAck { delivery_tag multiple }
    Basic basic::Reject BasicReject { delivery_tag requeue }
    Basic basic::RecoverAsync BasicRecoverAsync { requeue }
    Basic basic::Recover BasicRecover { requeue }
    Basic basic::RecoverOk BasicRecoverOk {}
    Basic basic::Nack BasicNack { delivery_tag multiple requeue }
    Confirm confirm::Select ConfirmSelect { no_wait=nowait }
    Confirm confirm::SelectOk ConfirmSelectOk {}
    Tx tx::Select TxSelect {}
    Tx tx::SelectOk TxSelectOk {}
    Tx tx::Commit TxCommit {}
    Tx tx::CommitOk TxCommitOk {}
    Tx tx::Rollback TxRollback {}
    Tx tx::RollbackOk TxRollbackOk {}
}

fn compare(mut ours: Method, theirs: AMQPClass, channel: u16) -> MethodId {
    // The one reserved field whose default is not zero.
    if let Method::AccessRequestOk(arguments) = &mut ours {
        arguments.ticket = 1;
    }
    let channel = if ours.id().class == CONNECTION_CLASS { 0 } else { channel };
    let expected = oracle_bytes(&AMQPFrame::Method(channel, theirs));
    let mut written = Vec::new();
    ours.write(channel, &mut written);
    assert_eq!(written, expected, "{}", ours.name());

    let payload = whole(&expected).payload;
    assert_eq!((Method::parse(payload), MethodId::of(payload)), (Ok(ours), Ok(ours.id())));
    assert_eq!(Method::parse(&[payload, &[0]].concat()), Err(DecodeError::TrailingBytes.into()));
    (0..payload.len()).for_each(|cut| assert_eq!(Method::parse(&payload[..cut]), Err(DecodeError::Truncated.into())));
    ours.id()
}

fn known_methods() -> BTreeSet<(u16, u16)> {
    let ids = (0..128u8).flat_map(|class| (0..128u8).map(move |method| [0, class, 0, method]));
    let known = ids.filter(|id| !matches!(Method::parse(id), Err(MethodError::Unknown(_))));
    known.map(|id| (id[1].into(), id[3].into())).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_method_reads_and_writes_as_the_oracle_does(
        numbers in prop::collection::vec(any::<u64>(), 8),
        texts in prop::collection::vec(text(), 4),
        table in table(),
        channel in 1..=u16::MAX,
    ) {
        let source = || Source {
            numbers: numbers.clone().into_iter(),
            texts: texts.clone().into_iter(),
            table: table.clone(),
        };
        let compared = COMPARISONS.iter().map(|compare| compare(&mut source(), channel));
        prop_assert_eq!(compared.map(|id| (id.class, id.method)).collect::<BTreeSet<_>>(), known_methods());
    }
}
