//! Attaching a link. The broker answers with its own end, or with none and then a detach.

use crate::address::{self, Address, MANAGEMENT};
use crate::fault::{Result, Scope, fail, fault};
use crate::session::link::{self, CREDIT, Consumer, Link, Publisher, Role};
use crate::session::source::{self, TEMPORARY, VOLATILE};
use crate::session::state::{Call, send};
use crate::session::{filters, flow};
use fe2o3_amqp_types::definitions::{ReceiverSettleMode, Role as Side, SenderSettleMode};
use fe2o3_amqp_types::messaging::{
    DistributionMode, Outcome, Released, Source, Target, TargetArchetype, TerminusDurability, TerminusExpiryPolicy,
};
use fe2o3_amqp_types::performatives::Attach;
use leveret_broker::definition::QueueKind;
use leveret_broker::manage::topology;
use leveret_broker::{CLIENT_TEXT_FACTOR, Charge, Permission, Terms, Use, clients, inspect};
use leveret_codec::Value as Field;
use leveret_session::channel::consumers;
use serde_amqp::primitives::Symbol;
use std::collections::VecDeque;

/// About the memory of a link, beside its name.
const LINK_BYTES: u64 = 1024;
const OUTCOMES: [&str; 4] = ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];

pub(super) fn handle(call: &mut Call, wanted: Attach) -> Result<()> {
    let handle = wanted.handle.0;
    if handle > call.own.handle_max {
        fail!(Session, FRAMING_ERROR, "the handle {handle} is over the handle-max of {}", call.own.handle_max);
    }
    if call.own.links.contains_key(&handle) {
        fail!(Session, HANDLE_IN_USE, "a link has the handle {handle} already");
    }
    let is_publisher = wanted.role == Side::Sender;
    // A refused link is kept until the client answers, so this comes first.
    let bytes = LINK_BYTES + CLIENT_TEXT_FACTOR * wanted.name.len() as u64;
    let room = call.broker.budget().check_room(Use::Clients, bytes, "another link");
    room.map_err(|refusal| fault!(Session, RESOURCE_LIMIT_EXCEEDED, "{refusal}"))?;
    let mut link = Link {
        name: wanted.name.clone(),
        address: None,
        temporary: None,
        delivery_count: wanted.initial_delivery_count.filter(|_| is_publisher).unwrap_or(0),
        credit: if is_publisher { CREDIT } else { 0 },
        role: Role::Detached { exchange: None },
        _charge: Charge::new(call.broker.budget(), Use::Clients, bytes),
    };
    let mut reply = Attach {
        role: if is_publisher { Side::Receiver } else { Side::Sender },
        rcv_settle_mode: ReceiverSettleMode::First,
        unsettled: None,
        incomplete_unsettled: false,
        initial_delivery_count: (!is_publisher).then_some(0),
        max_message_size: is_publisher.then_some(call.broker.config().message_bytes_max),
        offered_capabilities: None,
        desired_capabilities: None,
        properties: None,
        ..wanted.clone()
    };
    let before = topology::topology_ticket(call.broker);
    let role = match (&wanted.rcv_settle_mode, is_publisher) {
        (ReceiverSettleMode::Second, _) => {
            Err(fault!(Link, NOT_IMPLEMENTED, "rcv-settle-mode second is not supported"))
        }
        (_, true) => publisher(call, &mut link, &mut reply),
        (_, false) => consumer(call, &mut link, &wanted, &mut reply),
    };
    if link.address.as_deref() == Some(MANAGEMENT) {
        reply.properties = wanted.properties;
    }
    if let Some(ticket) = Some(topology::topology_ticket(call.broker)).filter(|&after| after != before) {
        call.out.hold_unless_committed(ticket, call.broker);
    }
    let outcome = role.map(|role| link.role = role);
    call.own.links.insert(handle, link);
    match &outcome {
        Ok(()) => send(call, &reply),
        Err(fault) if fault.scope == Scope::Link => send(call, &Attach { source: None, target: None, ..reply }),
        Err(_) => {}
    }
    if is_publisher && outcome.is_ok() {
        flow::shut_for_alarm(call);
        flow::tell(call, Some(handle));
    }
    outcome
}

fn publisher(call: &mut Call, link: &mut Link, reply: &mut Attach) -> Result<Role> {
    let terminus: &mut Target = match reply.target.as_deref_mut() {
        Some(TargetArchetype::Target(terminus)) => terminus,
        Some(TargetArchetype::Coordinator(_)) => fail!(Link, NOT_IMPLEMENTED, "transactions are not supported"),
        None => fail!(Link, INVALID_FIELD, "the link has no target"),
    };
    if terminus.dynamic {
        if !source::has(&terminus.capabilities, TEMPORARY) {
            fail!(Link, NOT_IMPLEMENTED, "a dynamic target needs the capability '{TEMPORARY}'");
        }
        terminus.address = Some(address::of_queue(link.temporary.insert(source::declare_temporary(call)?).as_bytes()));
        (terminus.durable, terminus.expiry_policy) = (TerminusDurability::None, TerminusExpiryPolicy::LinkDetach);
        (terminus.timeout, terminus.dynamic_node_properties) = (0, Some(source::node_properties()));
    }
    let target = match terminus.address.as_deref() {
        None => link::Target::Anonymous(None),
        Some(MANAGEMENT) => link::Target::Management,
        Some(text) => link::Target::Fixed(check_target(call, Address::parse(text)?, &terminus.durable)?),
    };
    link.address = terminus.address.clone();
    Ok(Role::Publisher(Publisher { target, settle_mode: reply.snd_settle_mode.clone(), partial: None }))
}

fn check_target(call: &mut Call, address: Address, durability: &TerminusDurability) -> Result<Address> {
    if let Address::ImpliedQueue(name) = &address {
        source::declare_implied(call, name, durability)?;
    }
    let (who, broker, exchange) = (&call.channel.principal, &*call.broker, address.route().0);
    who.authorize(Permission::Write, who.exchange(exchange))?;
    match &address {
        Address::Queue(name) if !queue_exists(call, name) => Err(who.queue(name).not_found().into()),
        _ => Ok(clients::check_writable(broker, who, exchange).map(|()| address)?),
    }
}

/// A requester's address for direct replies counts as a queue.
pub(super) fn queue_exists(call: &Call, name: &str) -> bool {
    let who = &call.channel.principal;
    inspect::queue_key(call.broker, who.vhost_name(), name).is_some() || clients::awaits_replies(call.broker, who, name)
}

fn consumer(call: &mut Call, link: &mut Link, wanted: &Attach, reply: &mut Attach) -> Result<Role> {
    let is_settled = wanted.snd_settle_mode == SenderSettleMode::Settled;
    reply.snd_settle_mode = if is_settled { SenderSettleMode::Settled } else { SenderSettleMode::Unsettled };
    let Some(terminus) = reply.source.as_deref_mut() else { fail!(Link, INVALID_FIELD, "the link has no source") };
    let source = if terminus.address.as_deref() == Some(MANAGEMENT) {
        link::Source::Management
    } else if terminus.dynamic && source::has(&terminus.capabilities, VOLATILE) {
        if !is_settled || !matches!(terminus.expiry_policy, TerminusExpiryPolicy::LinkDetach) {
            fail!(Link, NOT_IMPLEMENTED, "a link for direct replies must be settled, and expire with its detach");
        }
        filters::to_arguments(&mut terminus.filter.take().unwrap_or_default(), false)?;
        let deputy = clients::attach_beside(call.broker, call.channel.client);
        call.deputies.insert(deputy, call.channel.client);
        describe_dynamic(terminus, &clients::open_replies(call.broker, deputy));
        link::Source::Replies(deputy)
    } else {
        subscribe(call, link, wanted, terminus, is_settled)?
    };
    link.address = terminus.address.clone();
    let message_bytes_max = wanted.max_message_size.filter(|&bytes| bytes > 0).unwrap_or(u64::MAX);
    Ok(Role::Consumer(Consumer {
        source,
        is_settled,
        message_bytes_max,
        is_draining: false,
        owes_flow: false,
        backlog: VecDeque::new(),
    }))
}

fn describe_dynamic(terminus: &mut Source, queue: &str) {
    (terminus.address, terminus.timeout) = (Some(address::of_queue(queue.as_bytes())), 0);
    (terminus.durable, terminus.expiry_policy) = (TerminusDurability::None, TerminusExpiryPolicy::LinkDetach);
    terminus.dynamic_node_properties = Some(source::node_properties());
    terminus.distribution_mode = Some(DistributionMode::Move);
}

fn subscribe(
    call: &mut Call,
    link: &mut Link,
    wanted: &Attach,
    terminus: &mut Source,
    is_auto_ack: bool,
) -> Result<link::Source> {
    consumers::check_count(call)?;
    let name = match &terminus.address {
        _ if terminus.dynamic && !source::has(&terminus.capabilities, TEMPORARY) => {
            fail!(Link, NOT_IMPLEMENTED, "a dynamic source needs the capability '{TEMPORARY}' or '{VOLATILE}'")
        }
        _ if terminus.dynamic => {
            let name = link.temporary.insert(source::declare_temporary(call)?).clone();
            describe_dynamic(terminus, &name);
            name
        }
        Some(text) => source::queue_at(call, text, &terminus.durable, &mut link.temporary)?,
        None => fail!(Link, INVALID_FIELD, "the link's source has no address"),
    };
    let queue = clients::readable_queue(call.broker, call.channel.client, &name)?;
    let is_stream = queue.kind == QueueKind::Stream;
    // Whoever only wants to look must not take the messages.
    if matches!(terminus.distribution_mode, Some(DistributionMode::Copy)) && !is_stream {
        fail!(Link, NOT_IMPLEMENTED, "only a stream can be read with the distribution-mode copy");
    }
    let mut arguments =
        terminus.filter.as_mut().map(|it| filters::to_arguments(it, is_stream)).transpose()?.unwrap_or_default();
    let priority =
        wanted.properties.as_ref().and_then(|it| filters::integer(it.get(&Symbol::from("rabbitmq:priority"))?));
    priority.into_iter().for_each(|priority| arguments.push("x-priority", Field::I64(priority)));
    let (handle, priority) = (wanted.handle.0, priority.unwrap_or(0));
    let terms = Terms {
        tag: handle.to_string().into(),
        is_auto_ack,
        is_exclusive: false,
        priority,
        timeout_us: None,
        arguments,
    };
    let subscription = consumers::start(call, queue.key, terms, 0)?;
    call.own.handles.insert(subscription, handle);
    terminus.default_outcome = Some(Outcome::Released(Released {}));
    terminus.outcomes = Some(OUTCOMES.map(Symbol::from).to_vec().into());
    Ok(link::Source::Queue(subscription))
}
