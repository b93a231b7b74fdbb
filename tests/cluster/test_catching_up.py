"""A follower that is away for longer than the log lasts."""

import zlib

import pytest

from harness import eventually
from harness.traffic import Traffic

MIB = 1 << 20
LOG_SIZE, CHECKPOINT, JOURNAL_FILE = 16 * MIB, 128 * MIB, 16 * MIB


@pytest.fixture
def cluster(plan_cluster):
    # Writing this much can hold up a busy machine for longer than the default timeout.
    cluster = plan_cluster(config=f"cluster.max_log_size = {LOG_SIZE}\ncluster.election_timeout = 2000")
    cluster.start()
    return cluster


def body(number):
    return number.to_bytes(4, "big") * (MIB // 4)


def journals(node):
    return sorted(file.name for file in node.data.glob("journal-*"))


def test_a_node_far_behind_catches_up_from_a_snapshot_while_the_cluster_serves(cluster):
    leader, (behind, other) = cluster.leader(), cluster.followers()
    behind.kill()
    behind.log.unlink()
    first = journals(leader)[0]
    ch = leader.channel()
    ch.queue(name="backlog")
    count = (CHECKPOINT + 2 * LOG_SIZE) // MIB
    for number in range(count):
        ch.put("backlog", body(number))
    eventually(lambda: first in journals(leader), False)

    with Traffic(cluster) as traffic:
        behind.start()
        eventually(lambda: behind.has_logged("catching up from a snapshot"))
        # Now nothing is confirmed unless it has caught up.
        other.kill()
        traffic.flows()
        assert leader.api.post("cluster", "hand-over", json={"to": behind.peer}).status_code == 200
    assert cluster.leader() is behind
    ch = behind.channel()
    assert ch.depth("backlog") == count
    for number in range(count):
        assert zlib.crc32(ch.take("backlog").body) == zlib.crc32(body(number))


def test_a_dead_follower_does_not_make_the_journal_grow_without_bound(cluster):
    leader = cluster.leader()
    cluster.followers()[0].kill()
    ch = leader.channel()
    ch.consume(ch.queue(name="q"), no_ack=True)
    # The file that is being written, the one in which the log starts, and one while the checkpoint is taken.
    bound = LOG_SIZE + CHECKPOINT + 3 * JOURNAL_FILE
    most = 0
    for number in range(2 * bound // MIB):
        ch.put("q", body(number))
        ch.delivery()
        most = max(most, len(journals(leader)) * JOURNAL_FILE)
    assert JOURNAL_FILE < most <= bound
