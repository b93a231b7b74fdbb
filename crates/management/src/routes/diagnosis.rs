//! Explain and doctor. The engine does one share of their work in a turn, and the loops are here.

use super::exchanges::real_name;
use crate::findings;
use crate::held::{self, properties};
use crate::http::{JsonBody, Operation, Path, Query, Reply, Requester, document};
use crate::json;
use leveret_api::{
    DoctorFinding, ExplainRequest, ExplainStep, ListPage, NearMiss, PageQuery, RouteExplanation, StepKind,
    TracedBinding,
};
use leveret_engine::admin::{BindingDefinition, Place, Step, Suggestion};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

/// After every finding.
const LAST: Place = [u64::MAX; 3];

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::post("/api/exchanges/{vhost}/{name}/explain", explain)
            .summary("Show where a message would go, and which bindings it narrowly misses. Nothing is published")
            .body::<ExplainRequest>()
            .answers::<RouteExplanation>(),
        Operation::get("/api/doctor/{vhost}", doctor)
            .summary("List what will lose messages, errors first")
            .query::<PageQuery>()
            .answers::<ListPage<DoctorFinding>>(),
    ]
}

async fn explain(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(ExplainRequest { routing_key, properties }): JsonBody<ExplainRequest>,
) -> Reply {
    requester.enter(&vhost).await?;
    let properties = properties::encode(properties.as_deref().map_or("{}", RawValue::get))?;
    let (app, caller, name) = (&requester.app, requester.caller.clone(), real_name(name));
    let mut trace =
        app.ask(move |engine| engine.explain(&caller, &vhost, (&name, &routing_key), &properties)).await??;
    let mut is_over = false;
    while !is_over {
        (is_over, trace) = app.ask(move |engine| (engine.suggest(&mut trace), trace)).await?;
    }
    Ok(document(RouteExplanation {
        routed: trace.is_routed,
        steps: trace.steps.iter().map(render_step).collect(),
        truncated: trace.is_truncated,
        suggestions: trace.suggestions.iter().map(render_suggestion).collect(),
        suggestions_left_out: trace.suggestions_left_out as u64,
        queues: trace.queues.into_iter().collect(),
    }))
}

fn render_binding(binding: &BindingDefinition) -> TracedBinding {
    TracedBinding {
        exchange: binding.source.clone(),
        routing_key: binding.routing_key.clone(),
        arguments: json::from_table(binding.arguments.view()),
        destination: binding.destination.clone(),
        destination_type: held::object_kind(binding.destination_kind),
    }
}

fn render_step(step: &Step) -> ExplainStep {
    let kind = match step.clone() {
        Step::Exchange { exchange, kind } => StepKind::Exchange { exchange, exchange_type: kind },
        Step::Binding(binding) => StepKind::Binding(render_binding(&binding)),
        Step::Alternate { exchange, alternate, exists } => {
            StepKind::Alternate { exchange, destination: alternate, exists }
        }
        Step::DeadEnd { exchange } => StepKind::DeadEnd { exchange },
        Step::Delay { exchange, delay_us } => StepKind::Delay { exchange, delay_ms: delay_us.div_ceil(1000) },
        Step::Cancel { exchange } => StepKind::Cancel { exchange },
        Step::Deduplication { kind, name } => {
            StepKind::Deduplication { destination: name, destination_type: held::object_kind(kind) }
        }
        Step::DirectReply => StepKind::DirectReply { exchange: String::new() },
    };
    ExplainStep { text: step.to_string(), kind }
}

fn render_suggestion(Suggestion { binding, miss }: &Suggestion) -> NearMiss {
    NearMiss { kind: miss.name().into(), why: miss.why().into(), binding: render_binding(binding) }
}

async fn doctor(requester: Requester, Path(vhost): Path<String>, Query(query): Query<PageQuery>) -> Reply {
    requester.enter(&vhost).await?;
    let (app, caller, after, limit) =
        (&requester.app, requester.caller.clone(), held::cursor(&query, None)?, held::limit(&query)?);
    let name = vhost.clone();
    let mut examination = app.ask(move |engine| engine.begin_examination(&caller, &name)).await??;
    let mut earliest = BTreeMap::new();
    while !examination.is_over() {
        let found;
        (found, examination) = app.ask(move |engine| (engine.examine(&mut examination), examination)).await?;
        earliest.extend(found?.into_iter().filter(|it| Some(it.place) > after).map(|it| (it.place, it)));
        while earliest.len() > limit + 1 {
            earliest.pop_last();
        }
    }
    let items = earliest.into_iter().map(|(place, finding)| (place, findings::render(finding)));
    let unreadable =
        (examination.unreadable() > 0).then(|| (LAST, findings::unreadable(&vhost, examination.unreadable())));
    held::page_of(&query, items.chain(unreadable).collect()).map(document)
}
