//! Exporting and importing definitions, of the whole broker or of one virtual host.

use super::extract::{Path, Query, Scope, read_body};
use super::openapi::Aliases;
use super::{Admin, Error, Reply, Result, Routes, document, done};
use crate::definitions::{self, BYTES_MAX};
use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::IntoResponse;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use std::convert::Infallible;
use utoipa::IntoParams;
use utoipa_axum::routes;

const ESCAPED_IN_FILE_NAMES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// The reply has them all. The log would only lose other lines to a flood.
const LOGGED_NOTES_MAX: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes_also(routes!(export, import), &["/api/definitions/{vhost}"])
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Saving {
    /// Makes a browser save the reply under this file name
    download: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Reporting {
    /// Answers 200 with the report, even if nothing was left out
    report: Option<bool>,
}

/// Export definitions
#[utoipa::path(get, path = "/api/definitions", params(Saving))]
async fn export(admin: Admin, Path(Scope { vhost }): Path<Scope>, Query(saving): Query<Saving>) -> Reply {
    if let Some(vhost) = vhost.clone() {
        admin.read(move |engine| engine.vhost(&vhost).map(drop).ok_or(Error::bad_request("vhost_not_found"))).await?;
    }
    let json = definitions::export(&admin.app.engine, vhost.as_deref()).await.ok_or_else(|| admin.app.no_engine())?;
    let mut reply = ([(header::CONTENT_TYPE, "application/json")], json).into_response();
    if let Some(name) = saving.download {
        let disposition = format!("attachment; filename={}", utf8_percent_encode(&name, ESCAPED_IN_FILE_NAMES));
        let disposition = HeaderValue::try_from(disposition).expect("it is printable ASCII");
        reply.headers_mut().insert(header::CONTENT_DISPOSITION, disposition);
    }
    Ok(reply)
}

/// Import definitions, whole or not at all
#[utoipa::path(
    post,
    path = "/api/definitions",
    params(Reporting),
    request_body(content = Object, description = "A definitions file, alone or in the field `file` of a form"),
    responses(
        (status = 204, description = "Imported. The header `X-Created` says how many of each thing are new"),
        (status = 200, description = "The counts `created` and `existing`, and what was left out as `unsupported`"),
    ),
)]
async fn import(
    admin: Admin,
    Path(Scope { vhost }): Path<Scope>,
    Query(wish): Query<Reporting>,
    headers: HeaderMap,
    body: Body,
) -> Reply {
    if let Some(vhost) = &vhost {
        admin.enter(vhost).await?;
    }
    let file = uploaded_file(&headers, read_body(body, BYTES_MAX).await?).await?;
    // A large file takes a while, and this thread serves every other request.
    let parsed = tokio::task::spawn_blocking(move || definitions::parse(&file, vhost.as_deref()));
    let parsed = parsed.await.map_err(|_| Error::stopping())?.map_err(Error::bad_request)?;
    // `parsed` comes back, so that the engine's thread does not spend time on freeing it.
    let imported = admin.change(move |engine, _| {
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
    let reply =
        if report.left_out.is_empty() && wish.report != Some(true) { done(()) } else { document(json!(report)) };
    Ok(([("x-created", created)], reply).into_response())
}

async fn uploaded_file(headers: &HeaderMap, body: Bytes) -> Result<Bytes> {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let Ok(boundary) = multer::parse_boundary(content_type.unwrap_or_default()) else { return Ok(body) };
    let invalid = |error: multer::Error| Error::bad_request(format!("the form is invalid: {error}"));
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    while let Some(field) = form.next_field().await.map_err(invalid)? {
        if field.name() == Some("file") {
            return field.bytes().await.map_err(invalid);
        }
    }
    Err(Error::bad_request("the form has no field 'file'"))
}
