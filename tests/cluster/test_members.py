"""Adding and removing members, handing over the lead, and nodes that must be kept out."""

import subprocess
import time

import pytest

from harness import connection_error, eventually
from harness.cluster import wait_for
from harness.held import refused
from harness.traffic import Traffic, take_all


def add(node, address, **options):
    return node.api.put("cluster", "members", address, **options)


def remove(node, address, **options):
    return node.api.delete("cluster", "members", address, **options)


def hand_over(node, **body):
    return node.api.post("cluster", "hand-over", json=body)


def test_a_fourth_node_joins_and_a_follower_and_then_the_leader_leave_under_load(cluster):
    with Traffic(cluster) as traffic:
        new = cluster.new_node()
        new.peers = [*cluster.nodes[0].peers, new.peer]
        new.start()
        for _ in range(2):
            assert add(cluster.followers()[0], new.peer).status_code == 204
        cluster.nodes.append(new)
        leader = cluster.settle()

        for leaving in (next(node for node in cluster.followers() if node is not new), leader):
            response = remove(new, leaving.peer)
            assert response.status_code == 204, response.text
            cluster.nodes.remove(leaving)
            cluster.settle()
            eventually(lambda node=leaving: node.health().status_code, 503)
            leaving.stop()
            traffic.flows()


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_node_that_was_removed_says_so(cluster, role):
    node = cluster.leader() if role == "leader" else cluster.followers()[0]
    assert remove(node, node.peer).status_code == 204
    node.fails_health("not a member of the cluster")


def test_a_change_that_cannot_work_is_refused_with_its_cause(cluster):
    leader, (dead, alive) = cluster.leader(), cluster.followers()
    absent = cluster.new_node().peer
    refused(add(alive, absent), 400, f"cannot add the node at {absent}")
    refused(add(alive, "127.0.0.1"), 400, "expected HOST:PORT")
    refused(add(alive, f"localhost:{dead.cluster_port}"), 400, f"it is a member already, as {dead.peer}")
    refused(remove(alive, absent), 400, f"no member has the address {absent}")
    refused(hand_over(alive, to=absent), 400, f"no voter has the address {absent}")
    watcher = leader.api.user(tags="monitoring")
    for change in (add, remove):
        assert change(alive, dead.peer, auth=(watcher["user"], watcher["password"])).status_code == 401

    dead.kill()
    eventually(lambda: cluster.members()[dead.peer]["running"], False)
    refused(remove(alive, alive.peer), 400, "only 1 of the 2 voters that would remain are up")
    refused(hand_over(alive, to=dead.peer), 400, f"the node at {dead.peer} is out")
    assert set(cluster.members()) == {node.peer for node in cluster.nodes}

    assert remove(alive, dead.peer).status_code == 204
    cluster.nodes.remove(dead)
    cluster.settle()


def test_a_hand_over_goes_to_the_node_that_is_named_and_tells_the_clients(cluster):
    leader, (asked, successor) = cluster.leader(), cluster.followers()
    client = leader.connect()
    assert hand_over(asked, to=leader.peer).json() == {"leader": leader.peer}
    client.channel().sync()
    assert hand_over(asked, to=successor.peer).json() == {"leader": successor.peer}
    with connection_error(320, None):
        client.wait_for_close()
    assert cluster.leader() is successor


def test_a_rolling_restart_flags_no_message_that_was_never_delivered(cluster):
    ch = cluster.leader().channel()
    bodies = [str(number) for number in range(50)]
    ch.put(ch.queue(name="q"), *bodies)
    ch.take("q", no_ack=False)
    ch.client.close()
    with Traffic(cluster) as traffic:
        for _ in cluster.nodes:
            leader = cluster.leader()
            leader.stop()
            assert leader.process.returncode == 0 and not leader.has_logged("without handing over")
            traffic.flows()
            cluster.start()
    found = [(message.text, message.redelivered) for message in take_all(cluster.leader(), "q")]
    assert found == [(body, body == "0") for body in bodies]


def from_another_cluster(node):
    peers, node.peers = node.peers, [node.peer]
    node.start()
    wait_for(node.status, "a cluster of one")
    ch = node.channel()
    ch.put(ch.queue(name="own"), "theirs")
    ch.client.close()
    node.stop()
    node.peers = peers


def with_another_secret(node):
    node.variables = {"LEVERET_CLUSTER_SECRET": "a secret of somebody else"}


STRANGERS = {
    "it belongs to another cluster": from_another_cluster,
    "the two nodes have different cluster secrets": with_another_secret,
    "it holds data of its own": lambda node: node.fill_alone("own", "theirs"),
}


@pytest.mark.parametrize("cause", STRANGERS)
def test_a_stranger_at_a_members_address_is_refused_and_harms_nothing(cluster, cause):
    leader, stranger = cluster.leader(), cluster.followers()[0]
    ch = leader.channel()
    ch.put(ch.queue(name="q"), "before")
    member = cluster.members()[stranger.peer]["id"]

    # Away from the member's port, so that the cluster does not take it in while it is empty.
    stranger.wipe()
    twin = cluster.new_node()
    twin.peers = stranger.peers
    STRANGERS[cause](twin)
    twin.start()
    refused(add(leader, twin.peer), 400, cause)
    twin.kill()
    twin.cluster_port = stranger.cluster_port
    twin.start()

    def listed():
        return [it for it in leader.api.read("cluster")["members"] if it["address"] == stranger.peer]

    wait_for(lambda: cause in (listed()[0]["trouble"] or ""), "the leader to name the cause")
    assert [(it["id"], it["running"]) for it in listed()] == [(member, False)]
    ch.put("q", "after")
    assert ch.drain("q") == ["before", "after"] and not ch.exists("own")

    if STRANGERS[cause] is not with_another_secret:
        twin.kill()
        twin.peers = [twin.peer] if STRANGERS[cause] is from_another_cluster else []
        twin.cluster_port = int(twin.peer.rpartition(":")[2])
        twin.start()
        ch = twin.channel()
        assert ch.drain("own") == ["theirs"] and not ch.exists("q")


def test_a_wiped_node_whose_list_is_out_of_date_rejoins_and_founds_nothing(cluster):
    node = cluster.followers()[0]
    ch = node.channel()
    ch.put(ch.queue(name="orders"), "kept")
    for peers in [[node.peer], [node.peer, cluster.new_node().peer]]:
        node.wipe()
        node.log.unlink()
        node.peers = peers
        cluster.start()
        assert not node.has_logged("founded the cluster")
        assert node.channel().depth("orders") == 1


def test_a_snapshot_with_a_rotten_message_is_refused(cluster):
    leader, (sound, new) = cluster.leader(), cluster.followers()
    ch = leader.channel()
    ch.put(ch.queue(name="orders"), *["x" * 100_000] * 20)
    segment = wait_for(lambda: max(leader.data.glob("segment-*"), default=None), "a segment")
    wait_for(lambda: segment.stat().st_size > 2_000_000, "the whole segment")
    wait_for(lambda: (leader.data / "checkpoint").stat().st_mtime >= segment.stat().st_mtime, "its checkpoint")
    with segment.open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"y")
    new.wipe()
    new.start()
    wait_for(lambda: leader.has_logged(f"has refused this node's snapshot: {segment.name}: damaged"), "the refusal")

    # Its disk is no concern of the others while nothing reaches it.
    new.kill()
    new.config = "disk_free_limit.absolute = 1000TB"
    new.start()
    wait_for(lambda: any(it["alarms"] for it in leader.api.read("cluster")["members"]), "its alarm")
    time.sleep(1)
    ch.put(ch.queue(), "not blocked")
    new.kill()
    new.config = ""
    new.start()

    assert hand_over(leader, to=sound.peer).status_code == 200
    cluster.settle()
    assert hand_over(sound, to=new.peer).status_code == 200
    assert {message.text for message in map(new.channel().take, ["orders"] * 20)} == {"x" * 100_000}


def test_a_bad_definitions_file_stops_a_node_at_its_start_and_not_when_it_leads(cluster, tmp_path):
    node, file = cluster.followers()[0], tmp_path / "definitions.json"
    node.stop()
    node.config = f"load_definitions = {file}\n"
    refused = subprocess.run(node.command(), env=node.variables, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1 and f"cannot read definitions from {file}" in refused.stderr
    file.write_text('{"queues": [{"name": "q", "vhost": "no such host", "durable": true, "auto_delete": false}]}')
    leader = cluster.start()
    assert hand_over(leader, to=node.peer).status_code == 200
    node.channel().queue(name="served")
    assert node.has_logged("leading without that")
