"""A disk that stops answering: the node says so, and a leader gives way."""

import subprocess
import sys

import pytest

from harness.cluster import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")

# Syncs wait for as long as the file that HANG names exists.
SHIM = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
int fdatasync(int file) {
    while (access(getenv("HANG"), F_OK) == 0) usleep(10000);
    return syscall(SYS_fdatasync, file);
}
"""


@pytest.fixture
def hangs(tmp_path):
    """hangs(node) prepares a node that has not started, and returns the file that makes its disk hang."""
    library = tmp_path / "shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-o", library, "-"], input=SHIM, text=True, check=True)

    def hangs(node):
        switch = tmp_path / str(node.amqp_port)
        node.variables |= {"LD_PRELOAD": str(library), "HANG": str(switch)}
        return switch

    return hangs


def metric(node, name):
    lines = node.api.http.get(f"{node.url}/metrics").text.splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name))


def probes(node):
    return [node.api.http.get(f"{node.url}/health{path}").status_code for path in ("/live", "/ready", "")]


def test_a_single_node_says_that_its_disk_hangs(plan_cluster, hangs):
    node = plan_cluster().nodes[0]
    node.peers, switch = [], hangs(node)
    node.start()
    ch = node.channel()
    queue = ch.queue(durable=True)
    switch.touch()
    ch.send_message("", queue)
    wait_for(lambda: probes(node) == [200, 503, 503], "the checks to fail")
    assert "has not finished a write" in node.health().json()["reason"]
    assert metric(node, "leveret_sync_wait_seconds") >= 3
    wait_for(lambda: node.has_logged("has not finished a write"), "the log")
    switch.unlink()
    wait_for(lambda: probes(node) == [200, 200, 200], "the checks to pass")
    assert "slow_disk" in [finding["check"] for finding in node.api.read("doctor", "/")["items"]]


def test_a_leader_whose_disk_hangs_gives_way(plan_cluster, hangs):
    cluster = plan_cluster()
    switches = {node: hangs(node) for node in cluster.nodes}
    cluster.start()
    sick, others = cluster.leader(), cluster.followers()
    ch = sick.channel()
    queue = ch.queue(durable=True)
    ch.put(queue, "before")
    switches[sick].touch()
    ch.send_message("", queue, "in doubt")
    wait_for(lambda: any(metric(node, "leveret_cluster_is_leader") for node in others), "a successor")
    ch = others[0].channel()
    ch.put(queue, "after")
    assert ch.drain(queue) in (["before", "after"], ["before", "in doubt", "after"])
    switches[sick].unlink()
    cluster.settle()
