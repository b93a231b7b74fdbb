//! Each side proves that it has the key, by signing the keying material of the TLS session that carries the link.
//!
//! Whoever stands between two nodes has one session with each, so a proof is of no use to pass on or to keep. The node
//! that connects goes first, so whoever can merely reach the port gets nothing to test guesses against.

use super::Answer;
use super::link::Link;
use crate::format::encode;
use crate::local::Local;
use crate::{Connection, Levels};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::io;

const MAGIC: [u8; 8] = *b"LEVERETP";
/// Of the two proofs only, which are in postcard's encoding. Feature levels govern all that follows them.
const VERSION: u32 = 2;

type Proof = [u8; 32];

/// What the node that was called says once both have proved the key.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub levels: Levels,
}

struct Session<'a> {
    key: &'a [u8; 32],
    binding: [u8; 32],
}

impl Session<'_> {
    /// The role keeps one side's proof from serving as the other's.
    fn signed_by(&self, role: &[u8; 6]) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.key).expect("a key may have any length");
        mac.chain_update(role).chain_update(self.binding)
    }

    fn proof(&self, role: &[u8; 6]) -> Proof {
        self.signed_by(role).finalize().into_bytes().into()
    }

    fn check(&self, role: &[u8; 6], proof: Proof) -> Answer<()> {
        let differ = |_| "the two nodes have different cluster secrets, or something between them ends TLS".into();
        self.signed_by(role).verify_slice(&proof).map_err(differ)
    }
}

pub(super) async fn dial(local: &Local, address: &str) -> io::Result<(Link, Hello)> {
    let Connection { stream, binding } = local.host.connect(address).await?;
    let (mut link, session) = (Link::new(stream), Session { key: &local.settings.key, binding });
    link.send_bytes(encode(&(MAGIC, VERSION, session.proof(b"client"))).into()).await?;
    let answer: Answer<Proof> = receive(&mut link).await?;
    // The refusal is a stranger's text, on its way to the log.
    let proof = answer.map_err(|refusal| io::Error::other(refusal.replace(char::is_control, " ")))?;
    session.check(b"server", proof).map_err(io::Error::other)?;
    link.trust();
    let hello = link.receive().await?;
    Ok((link, hello))
}

pub(super) async fn greet(local: &Local, Connection { stream, binding }: Connection) -> io::Result<Link> {
    let (mut link, session) = (Link::new(stream), Session { key: &local.settings.key, binding });
    let answer = match receive(&mut link).await? {
        (MAGIC, VERSION, proof) => session.check(b"client", proof).map(|()| session.proof(b"server")),
        (MAGIC, version, _) => {
            Err(format!("the two nodes speak versions {version} and {VERSION} of the cluster's protocol"))
        }
        _ => return Err(io::Error::other("it is not a Leveret node")),
    };
    link.send_bytes(encode(&answer).into()).await?;
    answer.map_err(io::Error::other)?;
    link.trust();
    link.send(&Hello { levels: local.settings.levels }).await?;
    Ok(link)
}

async fn receive<T: DeserializeOwned>(link: &mut Link) -> io::Result<T> {
    postcard::from_bytes(&link.receive_bytes().await?).map_err(|_| io::Error::other("it is not a Leveret node"))
}
