"""Each test tries a limit of docs/limits.md from both sides, on a broker that has 512 MB and another client."""

import pytest

from harness import peak_memory
from harness.clusters import plan_cluster  # noqa: F401
from harness.process import *  # noqa: F403

MEMORY_BYTES = 512_000_000
CONFIG = f"total_memory_available_override_value = {MEMORY_BYTES}\n"


def watch(channel, brokers):
    """Afterwards the bystander is still served, has lost nothing, and no broker ever outgrew its memory."""
    queue = channel.queue()
    channel.put(queue, "before")
    yield
    peaks = [peak_memory(broker) for broker in brokers]
    print("peak memory in MB:", *(peak // 1_000_000 for peak in peaks))
    channel.put(queue, "after")
    assert channel.drain(queue) == ["before", "after"]
    assert max(peaks) < MEMORY_BYTES


@pytest.fixture
def capped(broker, configure, connect):
    configure(CONFIG)
    yield from watch(connect().channel(), [broker])


@pytest.fixture
def capped_cluster(plan_cluster):  # noqa: F811
    cluster = plan_cluster(config=CONFIG)
    for _ in watch(cluster.start().channel(), cluster.nodes):
        yield cluster
