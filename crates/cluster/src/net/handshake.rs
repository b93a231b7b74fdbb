//! Each side proves that it has the secret, by signing a challenge of the other's.
//!
//! The node that connects goes first. So whoever can merely reach the port gets nothing to test guesses against.

use super::link::Link;
use super::{Answer, PROTOCOL_VERSION};
use crate::Connection;
use crate::local::Local;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use std::io;

const MAGIC: [u8; 8] = *b"LEVERETP";

type Nonce = [u8; 32];
type Proof = [u8; 32];

struct Transcript<'a> {
    secret: &'a str,
    nonces: [Nonce; 2],
    binding: Vec<u8>,
}

impl Transcript<'_> {
    /// The role keeps one side's proof from serving as the other's.
    fn signed_by(&self, role: &[u8; 6]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.secret.as_bytes()).expect("a key may have any length");
        mac.chain_update(role).chain_update(self.nonces.as_flattened()).chain_update(&self.binding)
    }

    fn proof(&self, role: &[u8; 6]) -> Proof {
        self.signed_by(role).finalize().into_bytes().into()
    }

    fn check(&self, role: &[u8; 6], proof: Proof) -> Answer<()> {
        self.signed_by(role).verify_slice(&proof).map_err(|_| "the two nodes have different cluster secrets".into())
    }
}

pub(super) async fn dial(local: &Local, address: &str) -> io::Result<Link> {
    let Connection { stream, binding } = local.host.connect(address).await?;
    let (mut link, own) = (Link::new(stream), local.host.random());
    link.send(&(MAGIC, PROTOCOL_VERSION, own)).await?;
    let transcript =
        Transcript { secret: &local.settings.secret, nonces: [own, link.receive_answer().await?], binding };
    link.send(&transcript.proof(b"client")).await?;
    transcript.check(b"server", link.receive_answer().await?).map_err(io::Error::other)?;
    link.trust();
    Ok(link)
}

pub(super) async fn greet(local: &Local, Connection { stream, binding }: Connection) -> io::Result<Link> {
    let (mut link, own) = (Link::new(stream), local.host.random());
    let (magic, version, theirs): ([u8; 8], u32, Nonce) = link.receive().await?;
    let welcome = match version {
        _ if magic != MAGIC => return Err(io::Error::other("it is not a Leveret node")),
        PROTOCOL_VERSION => Ok(own),
        _ => Err(format!("the two nodes speak versions {version} and {PROTOCOL_VERSION} of the cluster's protocol")),
    };
    link.send(&welcome).await?;
    let transcript =
        Transcript { secret: &local.settings.secret, nonces: [theirs, welcome.map_err(io::Error::other)?], binding };
    let proof = transcript.check(b"client", link.receive().await?).map(|()| transcript.proof(b"server"));
    link.send(&proof).await?;
    proof.map_err(io::Error::other)?;
    link.trust();
    Ok(link)
}
