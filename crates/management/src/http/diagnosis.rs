//! Explain and doctor. The engine does one share of their work in a turn, and the loops are here.

use super::exchanges::real_name;
use super::extract::{JsonBody, Path, Query};
use super::held::{self, ListQuery};
use super::view::extend;
use super::{Reply, Routes, Session, document, properties};
use crate::json;
use leveret_engine::admin::{BindingDefinition, Check, Finding, Place, Step, Suggestion};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use std::collections::BTreeMap;
use utoipa::ToSchema;
use utoipa_axum::routes;

const LAST: Place = [u64::MAX; 3];

pub fn routes() -> Routes {
    Routes::new().routes(routes!(explain)).routes(routes!(doctor))
}

#[derive(Deserialize, ToSchema)]
struct Imagined {
    routing_key: String,
    #[schema(value_type = Option<Object>)]
    properties: Option<Box<RawValue>>,
}

/// Show where a message would go, and which bindings it narrowly misses. Nothing is published
#[utoipa::path(post, path = "/api/exchanges/{vhost}/{name}/explain", request_body = Imagined)]
async fn explain(
    session: Session,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(Imagined { routing_key, properties }): JsonBody<Imagined>,
) -> Reply {
    session.enter(&vhost).await?;
    let properties = properties::encode(properties.as_deref().map_or("{}", RawValue::get))?;
    let (app, caller, name) = (&session.app, session.caller.clone(), real_name(name));
    let mut trace =
        app.ask(move |engine| engine.explain(&caller, &vhost, (&name, &routing_key), &properties)).await??;
    let mut is_over = false;
    while !is_over {
        (is_over, trace) = app.ask(move |engine| (engine.suggest(&mut trace), trace)).await?;
    }
    Ok(document(json!({
        "routed": trace.is_routed,
        "queues": trace.queues,
        "steps": Json::from_iter(trace.steps.iter().map(render_step)),
        "truncated": trace.is_truncated,
        "suggestions": Json::from_iter(trace.suggestions.iter().map(render_suggestion)),
        "suggestions_left_out": trace.suggestions_left_out,
    })))
}

fn render_binding(binding: &BindingDefinition) -> Json {
    json!({
        "exchange": binding.source,
        "routing_key": binding.routing_key,
        "arguments": json::from_table(binding.arguments.view()),
        "destination": binding.destination,
        "destination_type": binding.destination_kind,
    })
}

fn render_step(step: &Step) -> Json {
    let (kind, mut fields) = match step {
        Step::Exchange { exchange, kind } => ("exchange", json!({"exchange": exchange, "type": kind})),
        Step::Binding(binding) => ("binding", render_binding(binding)),
        Step::Alternate { exchange, alternate, exists } => {
            ("alternate", json!({"exchange": exchange, "destination": alternate, "exists": exists}))
        }
        Step::DeadEnd { exchange } => ("dead_end", json!({"exchange": exchange})),
        Step::Delay { exchange, delay_us } => {
            ("delay", json!({"exchange": exchange, "delay_ms": delay_us.div_ceil(1000)}))
        }
        Step::Cancel { exchange } => ("cancel", json!({"exchange": exchange})),
        Step::Deduplication { kind, name } => ("deduplication", json!({"destination": name, "destination_type": kind})),
        Step::DirectReply => ("direct_reply", json!({"exchange": ""})),
    };
    extend(&mut fields, json!({"kind": kind, "text": step.to_string()}));
    fields
}

fn render_suggestion(Suggestion { binding, miss }: &Suggestion) -> Json {
    let mut fields = render_binding(binding);
    extend(&mut fields, json!({"kind": miss.name(), "why": miss.why()}));
    fields
}

/// List what will lose messages, errors first
#[utoipa::path(get, path = "/api/doctor/{vhost}", params(ListQuery))]
async fn doctor(session: Session, Path(vhost): Path<String>, Query(query): Query<ListQuery>) -> Reply {
    session.enter(&vhost).await?;
    let (app, caller, after, limit) = (&session.app, session.caller.clone(), query.after(None)?, query.limit()?);
    let name = vhost.clone();
    let mut examination = app.ask(move |engine| engine.begin_examination(&caller, &name)).await??;
    let mut foremost = BTreeMap::new();
    while !examination.is_over() {
        let findings;
        (findings, examination) = app.ask(move |engine| (engine.examine(&mut examination), examination)).await?;
        foremost.extend(findings?.into_iter().filter(|it| Some(it.place) > after).map(|it| (it.place, it)));
        while foremost.len() > limit + 1 {
            foremost.pop_last();
        }
    }
    let items = foremost.into_iter().map(|(place, finding)| (place, render_finding(&finding)));
    let unreadable =
        (examination.unreadable() > 0).then(|| (LAST, render_unreadable(&vhost, examination.unreadable())));
    query.page_of(items.chain(unreadable).collect())
}

fn render_unreadable(vhost: &str, count: usize) -> Json {
    json!({
        "check": Check::NotChecked,
        "severity": Check::NotChecked.severity(),
        "source": {"kind": "vhost", "name": vhost},
        "problem": format!("this user may not read {count} of its queues and exchanges, so those were not checked"),
        "fix": "ask as a user who may read them all",
    })
}

pub fn render_finding(Finding { check, source, problem, fix, .. }: &Finding) -> Json {
    json!({"check": check, "severity": check.severity(), "source": held::source(source), "problem": problem, "fix": fix})
}
