//! The web console's files.

use crate::http::{Error, Operation, Path, Reply};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};

/// With trusted types required and no policy allowed, the browser refuses to parse any string as markup.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// A debug build reads these from the source tree at each request.
#[derive(rust_embed::Embed)]
#[folder = "console"]
struct ConsoleFiles;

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
    let file = ConsoleFiles::get(path).ok_or_else(Error::not_found)?;
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&file.metadata.sha256_hash()[..12]));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::ETAG, &tag),
    ];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
    }
    Ok((headers, file.data).into_response())
}
