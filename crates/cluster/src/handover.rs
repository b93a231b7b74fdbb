//! Passing the lead to another voter.

use crate::{Cluster, Leader, Member};
use tokio::time::timeout;

impl Cluster {
    /// The voter that would take over: the one at `address`, or else the one that lags least.
    pub fn successor(&self, address: Option<&str>) -> Result<Leader, String> {
        self.check_leads()?;
        let voters = self.status().members.into_iter().filter(|member| member.is_voter);
        let mut voters: Vec<_> =
            voters.filter(|voter| address.is_none_or(|address| voter.address == address)).collect();
        voters.retain(|voter| address.is_some() || voter.id != self.local.id);
        match voters.into_iter().min_by_key(|voter| (voter.vitals.is_err(), voter.lag)) {
            Some(Member { vitals: Err(cause), address, .. }) => Err(format!("the node at {address} is out: {cause}")),
            Some(Member { id, address, .. }) => Ok(Leader { id, address }),
            None => {
                Err(address.map_or("there is no other voter".into(), |it| format!("no voter has the address {it}")))
            }
        }
    }

    /// Returns once another node leads. Finish the term first, so that its clients get their confirms.
    pub async fn hand_over(&self, successor: &Leader) -> Result<(), String> {
        self.raft().trigger().transfer_leader(successor.id).await.map_err(|error| error.to_string())?;
        let mut leader = self.leader();
        let moved = leader.wait_for(|leader| leader.as_ref().is_some_and(|leader| leader.id != self.local.id));
        let moved = timeout(3 * self.local.settings.lease(), moved).await;
        moved.map(drop).map_err(|_| format!("the node at {} did not take over in time", successor.address))
    }
}
