//! Nodes of different releases, each of which is a range of feature levels. Clients publish all the while.

use super::faults::{Run, is_whole};
use super::node::World;
use leveret_cluster::{Level, Levels, Status};
use leveret_store::disk::MemoryDisk;
use std::time::Duration;

/// The leader considers a rise dozens of times in this.
const A_WHILE: Duration = Duration::from_secs(3);
const TOO_OLD: &str = "its Leveret is too old for the cluster's feature level 2, as it supports 1 to 1; upgrade it";

fn plan(releases: [(Level, Level); 3]) -> Run {
    let run = Run::new(1, None);
    for (machine, (min, max)) in run.world.borrow_mut().machines.iter_mut().zip(releases) {
        machine.levels = Levels { min, max };
    }
    run
}

fn founded(releases: [(Level, Level); 3]) -> Result<Run, String> {
    let mut run = plan(releases);
    run.until("no message is confirmed", |world| is_whole(world) && !world.ledger.confirmed.is_empty())?;
    Ok(run)
}

fn restart_as(run: &mut Run, index: usize, (min, max): (Level, Level)) {
    run.world.borrow_mut().machines[index].levels = Levels { min, max };
    run.cut_power(index);
}

fn status(world: &World, index: usize) -> Option<&Status> {
    world.machines[index].status.as_ref()
}

fn is_at(world: &World, level: Level) -> bool {
    world.engine_level == level && (0..3).all(|index| status(world, index).is_some_and(|it| it.level == Some(level)))
}

fn says(world: &World, index: usize, phrase: &str) -> bool {
    status(world, index).is_some_and(|status| status.leader.as_ref().is_err_and(|cause| cause.contains(phrase)))
}

fn goes_on_confirming(run: &mut Run, count: usize) -> Result<(), String> {
    let goal = run.world.borrow().ledger.confirmed.len() + count;
    run.until("too little is confirmed", |world| world.ledger.confirmed.len() >= goal)
}

#[test]
fn the_level_rises_only_when_the_last_member_is_upgraded() -> Result<(), String> {
    let mut run = founded([(1, 1); 3])?;
    for index in 0..3 {
        run.pass(A_WHILE)?;
        assert!(is_at(&run.world.borrow(), 1));
        restart_as(&mut run, index, (1, 3));
        goes_on_confirming(&mut run, 20)?;
    }
    run.until("the level has not risen", |world| is_at(world, 3))?;
    run.audit().map(drop)
}

#[test]
fn a_cluster_is_founded_at_the_highest_level_that_all_support() -> Result<(), String> {
    let mut run = founded([(1, 4), (2, 3), (1, 2)])?;
    run.pass(A_WHILE)?;
    assert!(is_at(&run.world.borrow(), 2));
    Ok(())
}

#[test]
fn nodes_with_no_level_in_common_found_nothing_and_say_why() -> Result<(), String> {
    let cause = "waiting for c:25672: its Leveret is too new for the cluster's feature level 1";
    plan([(1, 1), (1, 2), (2, 2)]).until("the cause is not named", |world| (0..3).all(|it| says(world, it, cause)))
}

#[test]
fn a_member_that_is_out_holds_the_level_back() -> Result<(), String> {
    let mut run = founded([(1, 1), (1, 2), (1, 2)])?;
    let disk = run.world.borrow().machines[0].disk.clone();
    run.stop(0, disk);
    goes_on_confirming(&mut run, 20)?;
    run.pass(A_WHILE)?;
    assert_eq!(run.audit()?.level, 1);
    Ok(())
}

#[test]
fn a_node_that_was_downgraded_refuses_its_folder_whether_the_rise_is_in_the_log_or_the_checkpoint() -> Result<(), String>
{
    for messages in [10, 1500] {
        let mut run = founded([(1, 2), (1, 2), (1, 1)])?;
        restart_as(&mut run, 2, (1, 2));
        run.until("the level has not risen", |world| is_at(world, 2))?;
        goes_on_confirming(&mut run, messages)?;
        restart_as(&mut run, 2, (1, 1));
        assert_eq!(run.pass(A_WHILE), Err(format!("node 2 failed: this node cannot use its data folder: {TOO_OLD}")));

        // The level outlasts a power cut of all, also for releases that have dropped the one before.
        (0..3).for_each(|index| restart_as(&mut run, index, (2, 2)));
        assert_eq!(run.audit()?.level, 2);
    }
    Ok(())
}

#[test]
fn an_empty_node_that_is_too_old_is_left_out_and_once_upgraded_gets_the_level_with_its_snapshot() -> Result<(), String>
{
    let mut run = founded([(2, 2); 3])?;
    run.stop(2, MemoryDisk::with_seed(9));
    restart_as(&mut run, 2, (1, 1));
    let is_named = |world: &World| {
        status(world, 0).is_some_and(|it| it.members.iter().any(|member| member.vitals == Err(TOO_OLD.into())))
    };
    run.until("the cause is not named", |world| is_named(world) && says(world, 2, TOO_OLD))?;
    goes_on_confirming(&mut run, 200)?;
    assert_eq!(status(&run.world.borrow(), 2).unwrap().cluster, None);

    restart_as(&mut run, 2, (1, 2));
    run.until("it has not joined", |world| is_whole(world) && is_at(world, 2))?;
    run.audit().map(drop)
}

#[test]
fn a_member_that_missed_the_rise_is_sent_none_of_it_while_it_is_too_old() -> Result<(), String> {
    let mut run = founded([(1, 2), (1, 2), (1, 1)])?;
    let before = run.world.borrow().machines[2].disk.after_power_cut();
    restart_as(&mut run, 2, (1, 2));
    run.until("the level has not risen", |world| is_at(world, 2))?;
    // All restart, so that no leader remembers what node 2 had synced.
    run.stop(2, before);
    (0..3).for_each(|index| restart_as(&mut run, index, if index == 2 { (1, 1) } else { (1, 2) }));
    run.until("the cause is not named", |world| says(world, 2, TOO_OLD))?;
    goes_on_confirming(&mut run, 200)?;
    assert_eq!(status(&run.world.borrow(), 2).unwrap().level, Some(1));

    restart_as(&mut run, 2, (1, 2));
    run.until("it has not caught up", |world| is_at(world, 2))?;
    run.audit().map(drop)
}
