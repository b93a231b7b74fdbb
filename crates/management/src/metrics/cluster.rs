//! The cluster, as this node sees it.

use super::text::{MetricsText, labels};
use leveret_cluster::Cluster;
use leveret_server::role;

pub fn write(text: &mut MetricsText, cluster: &Cluster) {
    let mut status = cluster.status();
    let leader = status.leader.as_ref().ok().map(|leader| leader.id);
    for (name, value, help) in [
        ("leveret_cluster_is_leader", u64::from(leader == Some(cluster.id())), "1 if this node leads"),
        ("leveret_cluster_has_leader", u64::from(leader.is_some()), "1 if this node leads, or hears a leader"),
        ("leveret_cluster_term", status.term, "Raft's term, which rises with each election"),
    ] {
        text.single(name, help, "", value);
    }
    let name = "leveret_cluster_members";
    text.head(name, "Members, whether up or not, by role");
    for wanted in ["leader", "follower", "learner"] {
        let count = status.members.iter().filter(|member| role(&status, member) == wanted).count();
        text.sample(name, &labels(&[("role", wanted)]), count);
    }

    // A node that has lost its disk shares its address, for a while, with the member that it was.
    status.members.sort_by_key(|member| (member.address.clone(), member.vitals.is_err()));
    status.members.dedup_by(|later, first| later.address == first.address);
    let name = "leveret_cluster_member_up";
    text.head(name, "1 for a member that answers this node");
    for member in &status.members {
        text.sample(name, &labels(&[("member", &member.address)]), u8::from(member.vitals.is_ok()));
    }
    let name = "leveret_cluster_member_lag_entries";
    text.head(name, "Entries of the log that a member has yet to sync. Only the leader knows");
    for member in &status.members {
        member.lag.inspect(|lag| text.sample(name, &labels(&[("member", &member.address)]), lag));
    }
}
