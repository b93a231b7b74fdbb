"""What is asked of one node by name, and whether the cluster is whole."""

from harness.cluster import wait_for


def name_of(node):
    return node.api.read("node-name")["node"]


def size_check(node):
    return node.api.get("health", "checks", "reached-target-cluster-size", auth=None)


def test_command_must_name_the_node_that_it_reaches_with_or_without_a_majority(cluster):
    leader, (follower, other) = cluster.leader(), cluster.followers()
    leader.channel().queue(name="q")
    own, leaders = name_of(follower), name_of(leader)
    assert follower.ctl("-n", own, "-s", "list_queues", "name") == "q\n"
    assert [node.ctl("-s", "list_queues", "name", "--local") for node in (leader, follower)] == ["q\n", ""]
    follower.ctl("-n", leaders, "ping", status=64)
    leader.kill()
    other.kill()
    follower.fails_health("reaches 1 of")
    follower.ctl("-n", own, "cluster_status")
    follower.ctl("-n", leaders, "cluster_status", status=64)


def test_target_size_is_reached_only_while_every_member_runs(cluster):
    asked, out = cluster.followers()
    name = name_of(out)
    assert size_check(asked).status_code == 200
    assert asked.api.read("nodes", name, "memory")["memory"]["total"]["rss"] > 0
    out.kill()
    wait_for(lambda: size_check(asked).status_code == 503, "the member to be missed")
    assert [size_check(asked).json()[key] for key in ("online", "target")] == [2, 3]
    assert asked.api.read("nodes", name, "memory") == {"memory": "not_available"}
