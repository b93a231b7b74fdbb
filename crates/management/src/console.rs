//! The web console's files.

use crate::http::{Error, Operation, Path, Reply};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::path::Component;

/// With trusted types required and no policy allowed, the browser refuses to parse any string as markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub fn operations() -> [Operation; 2] {
    [
        Operation::get("/", async |headers: HeaderMap| serve("index.html", &headers)),
        Operation::get("/console/{*path}", async |Path(path): Path<String>, headers: HeaderMap| serve(&path, &headers)),
    ]
}

fn serve(path: &str, request: &HeaderMap) -> Reply {
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("txt") => "text/plain; charset=utf-8",
        _ => return Err(Error::not_found()),
    };
    let file = read(path).ok_or_else(Error::not_found)?;
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(&file)[..12]));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::ETAG, &tag),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    Ok((headers, file).into_response())
}

/// A debug build reads the source tree at each request, so that an edit needs no build.
fn read(path: &str) -> Option<Cow<'static, [u8]>> {
    if !cfg!(debug_assertions) {
        return FILES.get_file(path).map(|file| file.contents().into());
    }
    let path = std::path::Path::new(path);
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    let folder = std::path::Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/console"));
    stays_inside.then(|| std::fs::read(folder.join(path)).ok())?.map(Cow::Owned)
}
