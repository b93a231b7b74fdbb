//! Each side proves that it has the key, by signing the keying material of the TLS session that carries the link.
//!
//! Whoever stands between two nodes has one session with each, so a proof is of no use to pass on or to keep. The node
//! that connects goes first, so whoever can merely reach the port gets nothing to test guesses against.

use super::link::PeerLink;
use super::message::Answer;
use crate::format::encode;
use crate::local::Local;
use crate::{Levels, PeerConnection};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::io;

const MAGIC: [u8; 8] = *b"LEVERETP";
/// The version of the handshake alone, which is in postcard's encoding. Feature levels govern all that follows it.
const VERSION: u32 = 2;

type Proof = [u8; 32];

/// What the node that was called says once both have proved the key.
#[derive(Serialize, Deserialize)]
pub(super) struct Hello {
    pub levels: Levels,
}

struct Prover<'a> {
    key: &'a [u8; 32],
    binding: [u8; 32],
}

impl Prover<'_> {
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

pub(super) async fn dial(local: &Local, address: &str) -> io::Result<(PeerLink, Hello)> {
    let PeerConnection { stream, binding } = local.host.connect(address).await?;
    let (mut link, prover) = (PeerLink::new(stream), Prover { key: &local.settings.key, binding });
    link.send_bytes(encode(&(MAGIC, VERSION, prover.proof(b"client"))).into()).await?;
    let answer: Answer<Proof> = receive(&mut link).await?;
    // The refusal comes from a stranger and ends up in the log, so it may hold no control character.
    let proof = answer.map_err(|refusal| io::Error::other(refusal.replace(char::is_control, " ")))?;
    prover.check(b"server", proof).map_err(io::Error::other)?;
    link.trust();
    let hello = link.receive().await?;
    Ok((link, hello))
}

pub(super) async fn greet(local: &Local, PeerConnection { stream, binding }: PeerConnection) -> io::Result<PeerLink> {
    let (mut link, prover) = (PeerLink::new(stream), Prover { key: &local.settings.key, binding });
    let answer = match receive(&mut link).await? {
        (MAGIC, VERSION, proof) => prover.check(b"client", proof).map(|()| prover.proof(b"server")),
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

async fn receive<T: DeserializeOwned>(link: &mut PeerLink) -> io::Result<T> {
    postcard::from_bytes(&link.receive_bytes().await?).map_err(|_| io::Error::other("it is not a Leveret node"))
}
