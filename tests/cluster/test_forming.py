"""How nodes become a cluster, and stop being one."""

import subprocess

import pytest

from harness import TIMEOUT
from harness.broker import BINARY
from harness.cluster import SECRET, wait_for


def run(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, **options)


def refusal(node, *flags):
    result = run([*node.command(), *flags], env=node.environment())
    assert result.returncode == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_nodes_form_a_cluster_in_any_order_once_all_are_there(plan_cluster, order):
    cluster = plan_cluster()
    by_address = sorted(cluster.nodes, key=lambda node: node.peer)
    *early, last = (by_address[index] for index in order)
    for node in early:
        node.peers = [by_address[index].peer for index in order]
        node.start()
    for node in early:
        node.fails_health(f"not in a cluster yet: waiting for {last.peer}")
        # Or Kubernetes would never start the last.
        assert f"waiting for {last.peer}" in node.api.http.get(f"{node.url}/health/ready").json()["waiting"]
    cluster.start()
    assert sorted(member["role"] for member in cluster.members().values()) == ["follower", "follower", "leader"]
    assert sum(node.has_logged("founded the cluster") for node in cluster.nodes) == 1


def test_keys_in_a_file_saved_on_windows_do_what_the_flags_do(plan_cluster):
    cluster = plan_cluster()
    node = cluster.nodes[0]
    peers = "\N{FULLWIDTH COMMA}".join(node.peers)
    node.config = f"\ufeffcluster.listen = {node.peer}\r\ncluster.peers = {peers}\r\ncluster.secret = {SECRET}\r\n"
    node.peers, node.variables = [], {}
    cluster.nodes[1].variables = {"LEVERET_CLUSTER_SECRET": SECRET + "\n"}
    cluster.start()
    assert not any(it.has_logged(SECRET) for it in cluster.nodes)


def test_a_single_node_grows_into_a_cluster_with_its_data(plan_cluster):
    cluster = plan_cluster()
    # Empty nodes would pick the lowest address as the founder.
    first = max(cluster.nodes, key=lambda node: node.peer)
    first.fill_alone("old", "a", "b")
    cluster.start().channel().put("old", "c")
    first.wipe()
    assert cluster.leader().channel().drain("old") == ["a", "b", "c"]


def test_two_nodes_with_data_form_nothing_and_keep_it(plan_cluster):
    cluster = plan_cluster()
    holders = cluster.nodes[:2]
    for node in holders:
        node.fill_alone("old", node.peer)
    for node in cluster.nodes:
        node.start()
    for node in cluster.nodes:
        node.fails_health("hold data; empty the data folder of all but one")
    for node in holders:
        node.kill()
    for node in holders:
        node.peers = []
        node.start()
        assert node.channel().drain("old") == [node.peer]


def test_two_wiped_nodes_do_not_start_afresh_beside_the_survivor(cluster):
    ch = cluster.leader().channel()
    ch.put(ch.queue(name="q"), "kept")
    survivor = cluster.leader()
    wiped = cluster.followers()
    survivor.kill()
    for node in wiped:
        node.wipe()
        node.log.unlink()
    for node in wiped:
        node.start()
    for node in wiped:
        node.fails_health(f"waiting for {survivor.peer}")
    survivor.start()
    survivor.fails_health("no majority: this node reaches 1 of the cluster's 3 voters")
    for node in wiped:
        wait_for(lambda node=node: "waiting for" not in node.health().text, "it to find the survivor")
        assert node.health().status_code == 503 and not node.has_logged("founded the cluster")

    # The way out: the survivor becomes a single node, and grows again.
    survivor.stop()
    assert run([BINARY, "leave-cluster", "--data-dir", survivor.data]).returncode == 0
    assert cluster.start().channel().drain("q") == ["kept"]


def test_a_members_folder_starts_alone_only_after_leave_cluster(cluster):
    node = cluster.leader()
    ch = node.channel()
    ch.put(ch.queue(name="q"), "taken", "a", "b")
    ch.ack(ch.take("q", no_ack=False))
    ch.put("q", "c")
    leave = [BINARY, "leave-cluster", "--data-dir", node.data]
    assert "locked by another" in run(leave).stderr
    node.kill()
    node.peers = []
    assert "the data folder belongs to a cluster" in refusal(node)
    assert "is now a single node's" in run(leave, check=True).stdout
    assert "does not belong to a cluster" in run(leave).stderr
    node.start()
    assert node.status()["clustered"] is False
    node.channel().put("q", "d")
    node.kill()
    node.start()
    assert node.channel().drain("q") == ["a", "b", "c", "d"]


def test_leave_cluster_makes_no_folder(tmp_path):
    result = run([BINARY, "leave-cluster", "--data-dir", tmp_path / "typo"])
    assert result.returncode == 1 and "is not a data folder" in result.stderr
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize(
    ("secret", "peers", "cause"),
    [
        (None, "{own}", "a cluster needs a secret"),
        ("hunter2", "{own}", "at least 16 characters"),
        (SECRET, None, "needs both --cluster-listen and --cluster-peers"),
        (SECRET, "{own},127.0.0.1", 'expected HOST:PORT, as in node1:25672 or [::1]:25672, not "127.0.0.1"'),
        (SECRET, "{own},127.0.0.1:0", "expected HOST:PORT"),
        (SECRET, "{own}, {own}", "is listed twice"),
        (SECRET, ",", "expected 1 to 7 addresses"),
    ],
)
def test_a_wrong_setting_stops_the_start_and_is_named(plan_cluster, secret, peers, cause):
    node = plan_cluster().new_node()
    node.variables = {"LEVERET_CLUSTER_SECRET": secret} if secret else {}
    flags = ["--cluster-peers", peers.format(own=node.peer)] if peers else []
    report = refusal(node, "--cluster-listen", node.peer, *flags)
    assert cause in report and not (secret and secret in report)


def test_lists_that_differ_are_named(plan_cluster):
    cluster = plan_cluster()
    one, other, _ = cluster.nodes
    one.peers = [one.peer, other.peer]
    for node in cluster.nodes:
        node.start()
    one.fails_health(f"{other.peer} was given another list of peers")
    other.fails_health(f"{one.peer} was given another list of peers")


def test_a_list_of_only_the_other_nodes_is_named(plan_cluster):
    cluster = plan_cluster()
    for node in cluster.nodes:
        node.peers = [peer for peer in node.peers if peer != node.peer]
        node.start()
    for node in cluster.nodes:
        node.fails_health("none of the peers is this node; the list must include it")
