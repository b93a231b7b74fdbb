"""Nodes that die, lose their disks, freeze or are cut off from the majority."""

import contextlib

import pytest

from harness import QUORUM, Basic, Queue, Tx, connection_error, eventually
from harness.cluster import wait_for
from harness.held import Held, payloads
from harness.traffic import CUT, Traffic

HOUR = 3_600_000


def until_cut(ch):
    """The names of what the channel is sent before its connection ends, which it must."""
    with contextlib.suppress(ConnectionError, *CUT[1:]):
        ch.client.wait_for_close()
        pytest.fail("the connection stayed open")
    return [event.NAME for event in ch.inbox]


def test_the_load_would_show_a_loss(cluster):
    with pytest.raises(AssertionError, match="confirmed, and lost"), Traffic(cluster):
        cluster.leader().channel().take(Traffic.QUEUE)


def test_each_node_in_turn_loses_its_disk_under_load(cluster):
    with Traffic(cluster) as traffic:
        spared = list(cluster.nodes)
        while spared:
            leader = cluster.leader()
            node = leader if leader in spared else spared[0]
            spared.remove(node)
            old_ids = {member["id"] for member in cluster.members().values()}
            node.wipe()
            traffic.flows()
            cluster.start()
            assert cluster.members()[node.peer]["id"] not in old_ids
            traffic.flows()


def test_all_nodes_are_killed_at_once_under_load(cluster):
    ids = {address: member["id"] for address, member in cluster.members().items()}
    with Traffic(cluster) as traffic:
        for _ in range(2):
            for node in cluster.nodes:
                node.process.kill()
            for node in cluster.nodes:
                node.kill()
            cluster.start()
            traffic.flows()
    assert {address: member["id"] for address, member in cluster.members().items()} == ids


def test_a_leader_that_was_frozen_confirms_nothing_stale(cluster):
    old = cluster.leader()
    durable, transient, unroutable, declaring = (old.channel() for _ in range(4))
    durable.put(durable.queue(name="durable"), "before")
    transient.put(transient.queue(name="transient", durable=False), "before")
    committing = old.connect().channel(confirm=False)
    committing.call(Tx.Select())
    passed = cluster.followers()[0].channel()

    old.freeze()
    assert until_cut(passed) == []
    ch = cluster.followers()[0].channel()
    ch.put("durable", "after")
    ch.bind("durable", "amq.direct", "new")
    durable.send_message("", "durable", "stale", delivery_mode=2)
    transient.send_message("", "transient", "stale")
    unroutable.send_message("amq.direct", "new", "stale")
    declaring.send(Queue.Declare(queue="stale", durable=True))
    committing.send_message("", "durable", "stale", delivery_mode=2)
    committing.send(Tx.Commit())
    old.resume()

    assert [until_cut(it) for it in (durable, transient, unroutable, declaring, committing)] == [[]] * 5
    cluster.settle()
    ch = old.channel()
    assert ch.drain("durable") == ["before", "after"] and not ch.exists("stale")


def test_a_leader_is_frozen_and_resumed_under_load(cluster):
    with Traffic(cluster):
        old = cluster.leader()
        old.freeze()
        cluster.leader().channel().put(cluster.leader().channel().queue(), "served meanwhile")
        old.resume()
        cluster.settle()


def test_topology_users_and_policies_fail_over(cluster):
    old = cluster.leader()
    vhost = old.api.vhost()
    login = old.api.user(vhost) | {"vhost": vhost}
    old.api.policy(vhost, {"max-length": 1, "overflow": "reject-publish"}, "^short$")
    ch = old.channel(**login)
    ch.bind_exchange(ch.exchange("topic", name="outer"), ch.exchange("fanout", name="inner"), "a.#")
    ch.bind(ch.queue(QUORUM, name="short"), "inner")
    ch.call(Queue.Delete(queue=ch.queue(name="deleted")))
    definitions = old.api.read("definitions")

    old.wipe()
    node = cluster.followers()[0]
    assert node.api.read("definitions") == definitions
    ch = node.channel(**login)
    acked = [ch.publish("outer", "a.b").acked for _ in range(3)]
    assert acked[0] and not acked[-1]


def test_acknowledged_messages_stay_gone_and_unacknowledged_ones_come_back_flagged(cluster):
    old = cluster.leader()
    ch = old.channel()
    ch.put(ch.queue(name="q"), "done", "held")
    ch.ack(ch.take("q", no_ack=False))
    ch.take("q", no_ack=False)
    ch.put("q", "waiting")
    old.wipe()
    ch = cluster.leader().channel()
    held = ch.take("q")
    assert (held.text, held.redelivered, ch.drain("q")) == ("held", True, ["waiting"])


def test_delays_retries_keys_and_lost_and_found_fail_over(cluster):
    old = cluster.leader()
    ch = old.channel()
    ch.bind(ch.queue(name="due"), ch.exchange("x-delayed-message", {"x-delayed-type": "direct"}, name="delayed"))
    ch.publish("delayed", "", "later", headers={"x-delay": HOUR}, message_id="later")

    waits = {"type": "all", "min": 1, "max": HOUR, "multiplier": HOUR}
    ch.queue({f"x-delayed-retry-{name}": value for name, value in waits.items()}, name="jobs")
    for body, failures in [("long", 2), ("short", 1)]:
        ch.put("jobs", body)
        for _ in range(failures):
            ch.reject_next("jobs", requeue=True)

    ch.bind(ch.queue(name="payments"), ch.exchange("x-message-deduplication", name="once"))
    ch.publish("once", "", "first", message_id="key")
    assert ch.drain("payments") == ["first"]

    ch.publish("amq.direct", "nowhere", "stray")
    lost = Held(old.api).await_lost(1)
    ch.publish("delayed", "", "soon", headers={"x-delay": 700})

    old.wipe()
    node = cluster.followers()[0]
    ch, held = node.channel(), Held(node.api)
    assert ch.drain("due", at_least=1) == ["soon"]
    assert payloads(held.find(message_id="later")) == ["later"]

    job = ch.take("jobs")
    assert (job.text, job.headers["x-delivery-count"]) == ("short", 1)
    assert node.api.read("queues", "/", "jobs")["messages_retrying"] == 1

    for body, key in [("first", "key"), ("other", "other key")]:
        assert ch.publish("once", "", body, message_id=key).acked
    assert ch.drain("payments") == ["other"]

    assert held.lost() == lost
    assert held.replay(ids=[lost[0]["id"]], to_queue="due") == (1, 0)
    assert ch.drain("due") == ["stray"]


def test_queues_that_are_not_durable_work_in_each_term_of_one_node(cluster):
    node, other = cluster.leader(), cluster.followers()[0]
    # Enough that some of it goes to disk.
    bodies = [f"{number} " + "x" * (256 << 10) for number in range(40)]
    for _ in range(3):
        ch = node.channel()
        assert not ch.exists("scratch")
        ch.put(ch.queue(name="scratch", durable=False), *bodies, "left behind")
        assert [ch.take("scratch").text for _ in bodies] == bodies
        ch.client.close()
        for successor in (other, node):
            assert cluster.leader().api.post("cluster", "hand-over", json={"to": successor.peer}).status_code == 200
            eventually(cluster.leader, successor)


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_without_a_majority_a_node_confirms_nothing_says_why_and_recovers(cluster, role):
    last = cluster.leader() if role == "leader" else cluster.followers()[0]
    ch = last.channel()
    ch.put(ch.queue(name="q"), "before")
    others = [node for node in cluster.nodes if node is not last]
    for node in others:
        node.kill()
    with contextlib.suppress(ConnectionError):
        ch.send_message("", "q", "unconfirmed", delivery_mode=2)
    assert Basic.Ack.NAME not in until_cut(ch)

    reason = "no majority: this node reaches 1 of the cluster's 3 voters"
    last.fails_health(reason)
    assert last.api.http.get(f"{last.url}/health/ready").status_code == 503
    with connection_error(320, ..., reason):
        last.connect()
    response = last.api.get("queues")
    assert response.status_code == 503 and reason in response.json()["reason"]

    others[0].start()
    cluster.leader()
    wait_for(lambda: last.health().status_code == 200, "its health")
    ch = last.channel()
    ch.put("q", "after")
    assert ch.drain("q") in (["before", "after"], ["before", "unconfirmed", "after"])
