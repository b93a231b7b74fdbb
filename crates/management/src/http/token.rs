//! The secret that lets `leveret ctl` in without a password, for whoever can read the broker's own files.

use super::origin;
use anyhow::Context;
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_api::TokenFile;
use leveret_server::Node;
use leveret_store::disk::private_file;
use serde_json::json;
use std::fs;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use subtle::ConstantTimeEq;

pub struct CtlToken {
    secret: String,
    pub path: PathBuf,
}

impl CtlToken {
    /// Makes a new token, and writes it to the data folder.
    pub fn issue(node: &Node) -> anyhow::Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        let path = std::path::absolute(node.data_dir.join(TokenFile::NAME)).context("cannot find the data folder")?;
        let secret = BASE64_URL_SAFE_NO_PAD.encode(random);
        let listeners = node.listeners.iter().filter(|listener| matches!(listener.protocol, "http" | "https"));
        let ports: Vec<_> = listeners.map(|listener| listener.address.port()).collect();
        // A full disk must not prevent a start.
        if let Err(error) = write_private(&path, &json!(TokenFile { token: secret.clone(), ports }).to_string()) {
            tracing::warn!("cannot write {}, so `leveret ctl` will need a password: {error}", path.display());
        }
        Ok(Self { secret, path })
    }

    /// The token counts only in a request from the broker's own machine.
    pub fn is_carried_by(&self, headers: &HeaderMap, peer: SocketAddr) -> bool {
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let offered = authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        origin::remoteness(headers, peer).is_none()
            && offered.is_some_and(|(_, offered)| self.secret.as_bytes().ct_eq(offered.trim().as_bytes()).into())
    }
}

/// Always makes a new file: an old one may have a wider mode, or be open in another process.
fn write_private(path: &Path, text: &str) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => private_file().write(true).create_new(true).open(path)?.write_all(text.as_bytes()),
    }
}
