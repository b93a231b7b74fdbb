"""A cluster whose disks are slow, or hang."""

import contextlib
import itertools
import time

import pytest

from rig import wait_until
from wire import Client, declare, publish

pytestmark = pytest.mark.parametrize("nodes", [3], ids=["three"], indirect=True)


def test_slow_disks_cause_no_election(broker, nodes):
    client = Client(broker.port, confirms=True)
    client.set_up(declare("q"))
    for node in nodes:
        node.slow_syncs(3500)
    client.flood(publish("", "q", 10_000), 300)
    for node in nodes:
        node.slow_syncs(0)


@pytest.mark.parametrize("sick", [0, 1], ids=["leader", "follower"])
def test_publisher_that_reconnects_goes_on_when_a_disk_hangs(nodes, sick):
    Client(nodes[0].port).set_up(declare("q", {"x-max-length": 100, "x-lost-and-found": False}))
    nodes[sick].slow_syncs(1_000_000)
    hundred, confirmed_at = publish("", "q", 10_000) * 100, [time.monotonic()]
    ports = itertools.cycle(node.port for node in nodes)
    while confirmed_at[-1] < confirmed_at[0] + 15:
        assert time.monotonic() < confirmed_at[-1] + 5
        with contextlib.suppress(OSError):
            client = Client(next(ports), confirms=True, timeout=5)
            while confirmed_at[-1] < confirmed_at[0] + 15:
                client.put(hundred, 100)
                confirmed_at.append(time.monotonic())
                time.sleep(0.04)
    print(f" longest pause: {max(map(float.__sub__, confirmed_at[1:], confirmed_at)):.1f} s;", end="")
    assert not nodes[sick].metric("leveret_cluster_is_leader")
    nodes[sick].slow_syncs(0)
    wait_until(nodes[sick].is_serving)
