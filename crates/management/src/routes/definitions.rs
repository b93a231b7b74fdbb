//! Exporting and importing definitions, of the whole broker or of one virtual host.

use crate::definitions::{self, BYTES_MAX, ParsedDefinitions};
use crate::http::{
    Admin, Deed, Error, Operation, Path, Query, Reply, Result, VhostPath, document, done, extract, form,
};
use crate::policy_trial;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::IntoResponse;
use leveret_api::{ImportPreview, ImportQuery, ImportReport, Overwritten};
use leveret_broker::inspect;
use leveret_broker::manage::import::{self, Rehearsal};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;

const ESCAPED_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// How many of an import's warnings are logged. The reply has them all, and a flood would cost the log other lines.
const LOGGED_NOTES_MAX: usize = 100;
/// A file may be one part in this many of the memory. Parsed and planned, it takes several times its size.
const MEMORY_SHARE: usize = 16;

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/definitions", export)
            .also_at(&["/api/definitions/{vhost}"])
            .summary("Export definitions")
            .query::<ExportQuery>(),
        Operation::post("/api/definitions", import)
            .also_at(&["/api/definitions/{vhost}"])
            .summary("Import definitions, whole or not at all")
            .query::<ImportQuery>()
            .body::<DefinitionsUpload>()
            .ends_with(204, "Imported. The header `X-Created` says how many of each thing are new")
            .answers::<ImportReport>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ExportQuery {
    /// Makes a browser save the reply under this file name
    download: Option<String>,
}

/// A definitions file, alone or in the field `file` of a form
#[derive(JsonSchema)]
struct DefinitionsUpload {}

async fn export(admin: Admin, Path(VhostPath { vhost }): Path<VhostPath>, Query(query): Query<ExportQuery>) -> Reply {
    if let Some(vhost) = vhost.clone() {
        admin
            .read(move |engine| {
                inspect::vhost(&engine.broker, &vhost).map(drop).ok_or(Error::bad_request("vhost_not_found"))
            })
            .await?;
    }
    let mut reply = definitions::export(&admin.app, vhost.as_deref()).await?;
    if let Some(name) = query.download {
        let disposition = format!("attachment; filename={}", utf8_percent_encode(&name, ESCAPED_IN_FILE_NAMES));
        let disposition = HeaderValue::try_from(disposition).expect("it is printable ASCII");
        reply.headers_mut().insert(header::CONTENT_DISPOSITION, disposition);
    }
    Ok(reply)
}

async fn import(
    admin: Admin,
    Path(VhostPath { vhost }): Path<VhostPath>,
    Query(query): Query<ImportQuery>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    if let Some(vhost) = &vhost {
        admin.enter(vhost).await?;
    }
    let _turn = admin.app.bulk.enter_for(body.size_hint().upper()).await?;
    let bytes_max = admin.app.node.memory_bytes.map_or(BYTES_MAX, |bytes| BYTES_MAX.min(bytes as usize / MEMORY_SHARE));
    let file = uploaded_file(&headers, extract::read_body(body, bytes_max).await?)?;
    let deed = Deed::new("import", "definitions", "");
    let deed = if let Some(vhost) = &vhost { deed.in_vhost(vhost) } else { deed };
    // A large file takes a while, and this thread serves every other request.
    let parsed = tokio::task::spawn_blocking(move || definitions::parse(&file, vhost.as_deref()));
    let mut parsed = parsed.await.map_err(|_| Error::stopping())?.map_err(Error::bad_request)?;
    parsed.definitions.refuses_lock_out = !admin.caller.is_owner;
    let maker = (!admin.caller.is_owner).then(|| admin.caller.name.clone());
    parsed.definitions.shovels.iter_mut().for_each(|shovel| shovel.maker.clone_from(&maker));
    if query.dry_run == Some(true) {
        return rehearse(&admin, parsed).await;
    }
    // `parsed` comes back, so that the engine's thread does not spend time on freeing it.
    let imported = admin.commit(deed, move |engine| {
        let report = parsed.import(engine).map_err(|refusal| Error::bad_request(refusal.reason))?;
        Ok((report, parsed))
    });
    let (report, _) = imported.await?;
    tracing::info!("imported definitions. {report}");
    for note in report.left_out.iter().take(LOGGED_NOTES_MAX) {
        tracing::warn!("import of definitions: {}", leveret_server::text::harmless(note));
    }
    let created = Vec::from_iter(report.created.iter().map(|(kind, count)| format!("{kind}={count}"))).join(", ");
    // Tools that were written for RabbitMQ expect 204, which has no body.
    let reply = if report.left_out.is_empty() && query.report != Some(true) { done(()) } else { document(report) };
    Ok(([("x-created", created)], reply).into_response())
}

async fn rehearse(admin: &Admin, parsed: ParsedDefinitions) -> Reply {
    let (outcome, parsed) =
        admin.app.ask(|engine| (import::rehearse(&mut engine.broker, &parsed.definitions), parsed)).await?;
    let Rehearsal { report, overwritten, policies } = outcome.map_err(|refusal| Error::bad_request(refusal.reason))?;
    let overwritten = overwritten.into_iter().map(|(kind, vhost, name)| Overwritten { kind: kind.into(), vhost, name });
    let preview =
        ImportPreview { overwritten: overwritten.collect(), policies: policy_trial::run(&admin.app, policies).await? };
    Ok(document(ImportReport { preview: Some(preview), ..parsed.report(report) }))
}

fn uploaded_file(headers: &HeaderMap, body: Bytes) -> Result<Bytes> {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let Some(boundary) = content_type.and_then(form::boundary) else { return Ok(body) };
    match form::field(&body, boundary, "file") {
        Ok(Some(file)) => Ok(body.slice_ref(file)),
        Ok(None) => Err(Error::bad_request("the form has no field 'file'")),
        Err(cause) => Err(Error::bad_request(format!("the form is invalid: {cause}"))),
    }
}
