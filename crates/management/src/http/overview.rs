//! The broker as a whole.

use super::history::Subject;
use super::nodes::{contexts, listeners};
use super::openapi::Aliases;
use super::view::{View, ViewQuery, extend};
use super::{DETAILS_PER_TURN, Reply, Result, Routes, Session, Tag, document, queues};
use leveret_engine::admin::{EXCHANGE_KINDS, Totals};
use leveret_engine::{COMPATIBLE_VERSION, Engine};
use serde_json::{Value as Json, json};
use utoipa_axum::routes;

pub fn routes() -> Routes {
    let absent = ["/api/deprecated-features", "/api/deprecated-features/used", "/api/extensions"];
    Routes::new().routes(routes!(overview)).routes(routes!(version)).routes_also(routes!(list_nothing), &absent)
}

pub fn exchange_types() -> Json {
    let describe = |kind| json!({"name": kind, "description": format!("{kind} exchange"), "enabled": true});
    EXCHANGE_KINDS.iter().map(describe).collect()
}

/// Show versions, and totals over the virtual hosts that the user may see
#[utoipa::path(get, path = "/api/overview", params(ViewQuery))]
async fn overview(session: Session, view: View) -> Reply {
    let (all, cluster_name, queue_kind) = session
        .app
        .ask(|engine| (engine.overview(), engine.cluster_name().to_owned(), engine.config().default_queue_kind))
        .await?;
    let node = &session.asked();
    let mut overview = json!({
        "product_name": "Leveret",
        "product_version": node.version,
        "rabbitmq_version": COMPATIBLE_VERSION,
        "management_version": COMPATIBLE_VERSION,
        "cluster_name": cluster_name,
        "rates_mode": "basic",
        "sample_retention_policies": {"global": [600, 3600, 28800, 86400], "basic": [600, 3600], "detailed": [600]},
        "exchange_types": exchange_types(),
        "default_queue_type": queue_kind,
        "disable_stats": !view.has_stats,
        "enable_queue_totals": view.has_queue_totals,
        "is_op_policy_updating_enabled": !session.app.locks_operator_policies,
    });
    let (mut totals, mut subjects) = (Totals::default(), Vec::new());
    if session.has(Tag::Monitoring) {
        extend(&mut overview, json!({"node": node.name, "listeners": listeners(node), "contexts": contexts(node)}));
        overview["books"] = queues::books(&all.books);
        (totals, subjects) = (all.totals, vec![Subject::Broker]);
    } else {
        let visible = session.vhosts(Tag::Monitoring).await?;
        for (name, part) in all.vhosts.into_iter().filter(|(name, _)| visible.contains(name)) {
            totals.add(&part);
            subjects.push(Subject::Vhost(name));
        }
        [totals.connections, totals.channels, totals.consumers] = own_clients(&session).await?;
    }
    let Totals { connections, channels, consumers, exchanges, queues, .. } = totals;
    overview["object_totals"] = json!({
        "connections": connections, "channels": channels, "consumers": consumers, "exchanges": exchanges, "queues": queues,
    });
    if view.has_stats {
        overview["queue_totals"] = view.stats(&subjects, &totals.depth);
        extend(&mut overview, json!({"messages_delayed": totals.delayed, "messages_lost": totals.lost}));
        overview["message_stats"] = view.stats(&subjects, &totals.traffic);
        overview["churn_rates"] = view.stats(&[Subject::Broker], &all.churn);
    }
    Ok(view.show(overview))
}

/// How many connections, channels and consumers the user has. Without the tag `monitoring`, the lists show no others.
async fn own_clients(session: &Session) -> Result<[u64; 3]> {
    let (user, mut counts) = (session.name().to_owned(), [0; 3]);
    let keys = session.app.ask(move |engine| engine.connections_of_user(&user)).await?;
    let count = |engine: &Engine, key| {
        let channels = engine.connection_info(key)?.channels;
        Some((channels.len(), channels.iter().map(|&key| engine.consumers_of_channel(key).len()).sum::<usize>()))
    };
    for keys in keys.chunks(DETAILS_PER_TURN) {
        for (channels, consumers) in session.app.load(keys, count).await? {
            counts = [counts[0] + 1, counts[1] + channels as u64, counts[2] + consumers as u64];
        }
    }
    Ok(counts)
}

/// Show the version of RabbitMQ whose behaviour Leveret follows
#[utoipa::path(get, path = "/api/version")]
async fn version(_: Session) -> Reply {
    Ok(document(COMPATIBLE_VERSION.into()))
}

/// An empty list: Leveret has no feature flags, deprecated features or extensions
#[utoipa::path(get, path = "/api/feature-flags")]
async fn list_nothing(_: Session) -> Reply {
    Ok(document(json!([])))
}
