//! What the log says of losses.

use super::*;

fn warnings() -> Vec<String> {
    take_log().lines().filter(|line| line.contains("leveret_broker::flow::lost")).map(Into::into).collect()
}

fn assert_warned(of: &str) {
    let warnings = warnings();
    assert!(matches!(&warnings[..], [only] if only.contains(of)), "{warnings:?}");
}

#[test]
fn second_warning_of_a_loss_comes_only_after_a_minute_with_the_count() {
    let mut sim = Sim::new();
    misroute(&mut sim, "amq.direct", 0..3, 8);
    assert_warned(r#"exchange "amq.direct" in vhost "/" dropped 1 message as unroutable"#);

    sim.advance(60 * SECOND - MILLISECOND);
    // The minute is not on the wall clock.
    sim.jump(3600);
    misroute(&mut sim, "amq.direct", 3..7, 8);
    assert_eq!(warnings(), [""; 0]);
    misroute(&mut sim, "amq.topic", 7..8, 8);
    assert_warned(r#"exchange "amq.topic" in vhost "/" dropped 1 message as"#);

    sim.advance(MILLISECOND);
    misroute(&mut sim, "amq.direct", 8..10, 8);
    assert_warned(r#"exchange "amq.direct" in vhost "/" dropped 7 messages as"#);
    sim.advance(60 * SECOND);
    misroute(&mut sim, "amq.direct", 10..11, 8);
    assert_warned("dropped 2 messages as");
}
