//! The values that a cluster needs, and whether they fit together.

use super::ClusterConfig;
use super::value::{Parsed, expected};
use anyhow::{Result, ensure};
use leveret_cluster::MEMBERS_MAX;

/// Whoever poses as a node is sent a proof of the secret, and can then try guesses at leisure.
const SECRET_CHARS_MIN: usize = 16;

/// Normalises an address, so that every node spells it alike.
pub fn peer_address(text: &str) -> Result<String, String> {
    let address = text.trim().to_lowercase();
    let is_host = |host: &str| {
        let is_name = host.len() <= 253 && host.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
        let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        !host.is_empty() && (is_name || ipv6.is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok()))
    };
    match address.rsplit_once(':').map(|(host, port)| (host, port.parse::<u16>())) {
        Some((host, Ok(port @ 1..))) if is_host(host) => Ok(format!("{host}:{port}")),
        _ => Err(format!("expected HOST:PORT, as in node1:25672 or [::1]:25672, not {:?}", text.trim())),
    }
}

pub(super) fn peers(list: &str) -> Result<Vec<String>, String> {
    let words = list.split([',', '，', ' ']).filter(|word| !word.is_empty());
    let mut peers = words.map(peer_address).collect::<Result<Vec<_>, _>>()?;
    peers.sort();
    match peers.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("{} is listed twice", pair[0])),
        None if !(1..=MEMBERS_MAX).contains(&peers.len()) => Err(format!("expected 1 to {MEMBERS_MAX} addresses")),
        None => Ok(peers),
    }
}

/// Trims the secret. One that was read from a file often ends with a line break on one node and not on another.
pub(super) fn secret(text: String) -> Parsed<String> {
    let secret = Some(text.trim()).filter(|secret| secret.chars().count() >= SECRET_CHARS_MIN);
    secret.map(Into::into).ok_or_else(|| expected(format_args!("a secret of at least {SECRET_CHARS_MIN} characters")))
}

pub(super) fn check(cluster: &ClusterConfig) -> Result<()> {
    let is_wanted = cluster.listen.is_some();
    ensure!(is_wanted != cluster.peers.is_empty(), "a cluster needs both --cluster-listen and --cluster-peers");
    ensure!(
        !is_wanted || !cluster.secret.is_empty(),
        "a cluster needs a secret, the same on every node: set LEVERET_CLUSTER_SECRET or cluster.secret"
    );
    Ok(())
}
