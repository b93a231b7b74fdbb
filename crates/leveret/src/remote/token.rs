//! Reading the token that stands in for a password on the broker's own machine.

use leveret_api::TokenFile;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const BYTES_MAX: u64 = 4096;

/// Whatever listens on `port` has named `path`, and will be sent the token. So this must not yield any other file's
/// contents, nor the token of a broker on another port.
pub fn read(path: &Path, port: u16) -> io::Result<String> {
    if !path.is_absolute() || path.file_name().is_none_or(|name| name != TokenFile::NAME) || !path.metadata()?.is_file()
    {
        return Err(io::Error::other(format!("it is not a file named {}", TokenFile::NAME)));
    }
    let mut text = Vec::new();
    File::open(path)?.take(BYTES_MAX).read_to_end(&mut text)?;
    match serde_json::from_slice(&text) {
        Ok(TokenFile { token, ports }) if ports.contains(&port) => Ok(token),
        Ok(_) => Err(io::Error::other(format!("it belongs to a broker that does not listen on port {port}"))),
        Err(_) => Err(io::Error::other("it holds no token")),
    }
}
