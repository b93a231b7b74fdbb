"""A disk that stops answering: the node says so, and a leader gives way."""

import pytest
from pika.spec import Basic

from harness.client import BODY, HEADER, METHOD, ConnectionClosed, content_header, frame, method_payload
from harness.cluster import wait_for


def metric(node, name):
    lines = node.api.http.get(f"{node.url}/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name))


def probes(node):
    return [node.api.http.get(f"{node.url}/health{path}").status_code for path in ("/live", "/ready", "")]


def test_a_single_node_says_that_its_disk_hangs(plan_cluster, disk_of):
    node = plan_cluster().nodes[0]
    node.peers, disk = [], disk_of(node)
    node.start()
    ch = node.channel()
    queue = ch.queue(durable=True)
    disk.hang()
    ch.send_message("", queue)
    wait_for(lambda: probes(node) == [200, 503, 503], "the checks to fail")
    assert "has not finished a write" in node.health().json()["reason"]
    assert metric(node, "leveret_sync_wait_seconds") >= 3
    wait_for(lambda: node.has_logged("has not finished a write"), "the log")
    disk.delay_syncs(0)
    wait_for(lambda: probes(node) == [200, 200, 200], "the checks to pass")
    assert "slow_disk" in [finding["check"] for finding in node.api.read("doctor", "/")["items"]]


@pytest.fixture
def slowable(plan_cluster, disk_of):
    cluster = plan_cluster()
    disks = {node: disk_of(node) for node in cluster.nodes}
    cluster.start()
    return cluster, disks


def test_a_leader_whose_disk_hangs_gives_way(slowable):
    cluster, disks = slowable
    sick, others = cluster.leader(), cluster.followers()
    ch = sick.channel()
    queue = ch.queue(durable=True)
    ch.put(queue, "before")
    disks[sick].hang()
    ch.send_message("", queue, "in doubt")
    wait_for(lambda: any(metric(node, "leveret_cluster_is_leader") for node in others), "a successor")
    ch = others[0].channel()
    ch.put(queue, "after")
    assert ch.drain(queue) in (["before", "after"], ["before", "in doubt", "after"])
    wait_for(lambda: sick.has_logged("lost the lead"), "its engine to end")
    sick.channel().put(queue, "passed on")
    assert probes(sick) == [200, 503, 503]
    disks[sick].delay_syncs(0)
    cluster.settle()


def give_way(sick, disk, others):
    disk.hang()
    sick.channel().send_message("", "anything", delivery_mode=2)
    wait_for(lambda: sick.has_logged("publishers on"), "the leader to give way")
    wait_for(lambda: any(metric(node, "leveret_cluster_is_leader") for node in others), "a successor")


def test_a_publisher_with_confirms_keeps_its_connection(slowable):
    cluster, disks = slowable
    sick, others = cluster.leader(), cluster.followers()
    queue, channels = sick.channel().queue(), [sick.channel(), others[0].channel()]
    publish = method_payload(Basic.Publish(routing_key=queue))
    for ch in channels:
        ch.put(queue, "before")
        body = frame(BODY, ch.number, b"in") + frame(BODY, ch.number, b" halves")
        ch.client.write(frame(METHOD, ch.number, publish) + frame(HEADER, ch.number, content_header(9)) + body[:14])
    give_way(sick, disks[sick], others)
    for ch in channels:
        ch.client.write(body[14:])
        assert ch.next(Basic.Ack).delivery_tag == 2
    disks[sick].delay_syncs(0)
    cluster.settle()
    for ch in channels:
        ch.put(queue, "after")
    assert channels[0].drain(queue) == ["before"] * 2 + ["in halves"] * 2 + ["after"] * 2


def test_each_publish_of_a_connection_that_is_passed_on_has_one_true_answer(slowable):
    cluster, disks = slowable
    sick, count = cluster.leader(), 0
    channels = [node.channel() for node in cluster.nodes * 7]
    queues = [ch.queue() for ch in channels]
    disks[sick].hang()

    def publish_and_look():
        nonlocal count
        has_given_way = sick.has_logged("publishers on")
        for ch, queue in zip(channels, queues, strict=True):
            ch.send_message("", queue, str(count))
        count += 1
        return has_given_way

    wait_for(publish_and_look, "the leader to give way")
    answers = [ch.confirms(count) for ch in channels]
    assert not all(map(all, answers))
    for ch, queue, acked in zip(channels, queues, answers, strict=True):
        stored = [int(body) for body in ch.drain(queue)]
        assert acked[0] and acked[-1] and stored == sorted(set(stored))
        assert {number for number in range(count) if acked[number]} <= set(stored)
    disks[sick].delay_syncs(0)


def test_a_connection_that_relies_on_more_is_closed(slowable):
    cluster, disks = slowable
    sick = cluster.leader()
    consumer, declarer, unconfirmed = sick.channel(), sick.channel(), sick.connect().channel(confirm=False)
    consumer.consume(consumer.queue())
    declarer.queue(exclusive=True)
    give_way(sick, disks[sick], cluster.followers())
    for ch in (consumer, declarer, unconfirmed):
        with pytest.raises(ConnectionClosed, match="lost the lead"):
            ch.client.wait_for_close()
    disks[sick].delay_syncs(0)
