//! A member whose disk is put back to an earlier state.

use super::faults::{Run, is_whole};
use std::time::Duration;

#[test]
fn a_follower_restored_from_a_copy_gives_up_its_vote_and_rejoins_as_a_new_member() -> Result<(), String> {
    for seed in 0..4 {
        let mut run = Run::new(seed, None);
        run.until("no message is confirmed", |world| is_whole(world) && world.ledger.confirmed.len() > 20)?;
        let follower = run.world.borrow().machines.iter().position(|machine| !machine.is_leading).unwrap();
        let id = |run: &Run| run.world.borrow().machines[follower].process.as_ref().unwrap().1;
        let (old_id, copy) = (id(&run), run.world.borrow().machines[follower].disk.after_power_cut());
        run.cut_power(follower);
        run.pass(Duration::from_secs(2))?;

        run.stop(follower, copy);
        run.heal();
        let failure = run.pass(Duration::from_secs(5)).expect_err("it went on as if nothing was lost");
        assert!(failure.starts_with(&format!("node {follower} failed: this node has lost entries")), "{failure}");
        run.cut_power(follower);
        run.until("it does not vote again", is_whole)?;
        assert_ne!(id(&run), old_id);
        run.audit()?;
    }
    Ok(())
}
