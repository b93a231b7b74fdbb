//! Whether the node that `-n` names is the one that the URL reaches.

use crate::failure::{CommandFailure, ExitKind, Result};
use crate::remote::{ApiClient, is_loopback};
use leveret_api::NodeName;

/// What RabbitMQ calls a node unless told otherwise. Ansible and many scripts pass it whatever the node's name.
const RABBITMQ_DEFAULT: &str = "rabbit";
const OWN_DEFAULT: &str = "leveret";

pub fn check(api: &ApiClient, wanted: &str) -> Result {
    // Both routes name the node. Only `cluster` answers without a majority, and only `node-name` answers a user who
    // may not monitor.
    let NodeName { node: reached } = match api.get(&["cluster"]) {
        Err(CommandFailure { status: Some(401), .. }) => api.get(&["node-name"]),
        reply => reply,
    }?;
    if is_same(wanted, &reached, api.host()) {
        return Ok(());
    }
    Err(ExitKind::Usage.because(format!(
        "the command is for node {wanted} (from -n or RABBITMQ_NODENAME), but {} is node {reached}. Nothing was done. \
         To reach another node, give its HTTP API in --url or LEVERET_URL.",
        api.base()
    )))
}

/// `dialled` is the host in the URL.
fn is_same(wanted: &str, reached: &str, dialled: &str) -> bool {
    let (name, host) = reached.split_once('@').unwrap_or((reached, ""));
    let (wanted_name, wanted_host) = wanted.split_once('@').unwrap_or((wanted, host));
    let has_default_name = name
        .strip_prefix(OWN_DEFAULT)
        .is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(|port| port.parse::<u16>().is_ok()));
    // Only the node's host is shortened. A user who says `mq.staging.example` does not mean any machine named `mq`.
    let short_host = host.split('.').next().unwrap_or(host);
    let is_its_host = [host, short_host, dialled].iter().any(|known| known.eq_ignore_ascii_case(wanted_host))
        || (is_loopback(wanted_host) && is_loopback(dialled));
    (wanted_name == name || (wanted_name == RABBITMQ_DEFAULT && has_default_name)) && is_its_host
}

#[cfg(test)]
mod tests {
    use super::is_same;

    #[test]
    fn a_node_is_known_by_its_own_name_or_by_rabbitmq_s_default_on_its_host() {
        for (wanted, reached, dialled, expected) in [
            ("rabbit", "leveret@web", "127.0.0.1", true),
            ("rabbit@WEB", "leveret-25673@web", "127.0.0.1", true),
            ("rabbit@web", "leveret@web.example.com", "127.0.0.1", true),
            ("rabbit@localhost", "leveret@web", "127.0.0.1", true),
            ("rabbit@mq.example.com", "leveret@3f2a", "mq.example.com", true),
            ("hare", "hare@web", "127.0.0.1", true),
            ("rabbit@staging", "leveret@web", "127.0.0.1", false),
            ("rabbit@web.staging.example", "leveret@web", "127.0.0.1", false),
            ("rabbit@localhost", "leveret@web", "web", false),
            ("rabbit", "hare@web", "127.0.0.1", false),
            ("rabbit", "leveret-test@web", "127.0.0.1", false),
            ("rabbit2", "leveret@web", "127.0.0.1", false),
            ("leveret-25673@web", "leveret@web", "127.0.0.1", false),
            ("rabbit@", "leveret@web", "127.0.0.1", false),
        ] {
            assert_eq!(is_same(wanted, reached, dialled), expected, "{wanted} for {reached} at {dialled}");
        }
    }
}
