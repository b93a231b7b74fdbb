//! Taking in messages from another broker, for `leveret migrate`.

use super::messages::check_fits_frame;
use crate::http::{Admin, Error, Operation, Path, Query, Reply, Result, document, extract};
use axum::body::{Body, Bytes, HttpBody};
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::{self, ContentHeader, Kind, Split};
use leveret_api::{ARRIVALS_MAX, ArrivalsQuery, Arrived, RoomForArrivals};
use leveret_broker::jobs::{self, Arrival};
use leveret_broker::manage;
use leveret_server::Engine;
use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

/// What a request may have beside its largest body.
const SPARE_BYTES: usize = 1 << 20;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/api/arrivals/{vhost}", take)
            .summary("Put messages from another broker straight into their queues. The reply comes once they are safe")
            .query::<ArrivalsQuery>()
            .answers::<Arrived>(),
        Operation::get("/api/arrivals/{vhost}/{queue}", show_room)
            .summary("Show how many such messages a queue has room for")
            .answers::<RoomForArrivals>(),
    ]
}

async fn show_room(admin: Admin, Path((vhost, queue)): Path<(String, String)>) -> Reply {
    let room = admin.read(move |engine| Ok(jobs::room_for_arrivals(&engine.broker, &vhost, &queue)?)).await?;
    Ok(document(RoomForArrivals { room }))
}

async fn take(admin: Admin, Path(vhost): Path<String>, Query(query): Query<ArrivalsQuery>, body: Body) -> Reply {
    admin.enter(&vhost).await?;
    let app = &admin.app;
    let _turn = app.bulk.enter_for(body.size_hint().upper()).await?;
    let limits =
        |it: &mut Engine| (it.broker.config().message_bytes_max as usize, it.sessions.config.frame_max as usize);
    let (message_bytes_max, frame_max) = app.ask(limits).await?;
    let frames = extract::read_body(body, message_bytes_max + SPARE_BYTES).await?;
    let (count, mut taken) = (split(&frames)?.len() as u64, 0);
    let has_room = |engine: &mut Engine| if engine.broker.is_congested() { Poll::Pending } else { Poll::Ready(()) };
    loop {
        app.engine.poll(has_room).await.ok_or_else(|| app.no_engine())?;
        let (vhost, frames, query) = (vhost.clone(), frames.clone(), query.clone());
        let arrived = app.change(move |engine| admit_more(engine, &vhost, &frames, taken, frame_max, query)).await??;
        if arrived.taken == count || arrived.stopped_by.is_some() {
            return Ok(document(arrived));
        }
        taken = arrived.taken;
    }
}

/// Goes on after the first `taken`. Broadcasts to many queues may need several turns.
fn admit_more(
    Engine { broker, .. }: &mut Engine,
    vhost: &str,
    frames: &Bytes,
    taken: u64,
    frame_max: usize,
    query: ArrivalsQuery,
) -> Result<Arrived> {
    let mut arrived = Arrived { taken, stopped_by: None, room: BTreeMap::new() };
    let all = split(frames)?;
    for &arrival in &all[taken as usize..] {
        if arrived.taken > taken && broker.steps().is_overdrawn() {
            break;
        }
        match check_fits_frame(arrival.properties, frame_max).and_then(|()| jobs::admit(broker, vhost, arrival)) {
            Ok(()) => arrived.taken += 1,
            Err(refusal) => {
                arrived.stopped_by = Some(refusal.reason);
                break;
            }
        }
    }
    for queue in BTreeSet::from_iter(all.iter().filter_map(|it| it.queue)) {
        let room = jobs::room_for_arrivals(broker, vhost, queue).ok().flatten();
        arrived.room.extend(room.map(|room| (queue.into(), room)));
    }
    if let (Some(name), Some(first), 1..) = (query.bookmark, query.first_offset, arrived.taken) {
        let noted = manage::vhosts::put_parameter(broker, &name, first.saturating_add(arrived.taken).into());
        arrived.stopped_by = arrived.stopped_by.or(noted.err().map(|refusal| refusal.reason));
    }
    Ok(arrived)
}

/// Each message is three frames of AMQP 0-9-1: a `basic.deliver` with its queue as the consumer tag, a header, and the whole body.
fn split(mut frames: &[u8]) -> Result<Vec<Arrival<'_>>> {
    let mut all = Vec::new();
    while !frames.is_empty() {
        let arrival = split_one(&mut frames).filter(|_| all.len() < ARRIVALS_MAX);
        all.push(arrival.ok_or_else(|| {
            Error::bad_request(format!(
                "the body must be at most {ARRIVALS_MAX} messages, each a basic.deliver, a header and one body frame"
            ))
        })?);
    }
    Ok(all)
}

fn split_one<'a>(frames: &mut &'a [u8]) -> Option<Arrival<'a>> {
    let mut next = |kind| {
        let Ok(Split::Whole(whole)) = frame::split(frames, usize::MAX) else { return None };
        *frames = &frames[whole.payload.len() + frame::OVERHEAD_BYTES..];
        (whole.kind == kind).then_some(whole.payload)
    };
    let Ok(Method::BasicDeliver(delivery)) = Method::parse(next(Kind::Method)?) else { return None };
    let ContentHeader { body_bytes, properties, .. } = ContentHeader::parse(next(Kind::Header)?).ok()?;
    let body = next(Kind::Body).filter(|body| body.len() as u64 == body_bytes)?;
    let queue = Some(str::from_utf8(delivery.consumer_tag).ok()?).filter(|name| !name.is_empty());
    Some(Arrival { queue, exchange: delivery.exchange, routing_key: delivery.routing_key, properties, body })
}
