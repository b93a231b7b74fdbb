"""The console on a cluster's follower."""

import contextlib
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from driver import both_languages
from harness.cluster import Cluster
from harness.target import OWN_PORTS
from test_pages import inspect


@pytest.fixture
def cluster():
    if not OWN_PORTS:
        pytest.skip("AMQP_URL names another broker")
    with tempfile.TemporaryDirectory(prefix="leveret-") as folder, contextlib.closing(Cluster(Path(folder))) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def broker(cluster):
    return cluster.followers()[0]


def row_of(console, node):
    return console.card("Members").get_by_role("row").filter(has_text=node.peer)


@both_languages
def test_an_administrator_changes_the_members_and_the_leader(console, cluster, broker):
    leader, other = cluster.leader(), cluster.followers()[1]
    expect(console.card("Node")).to_contain_text(broker.status()["node"])
    expect(console.main.locator(".notice")).to_contain_text(leader.status()["node"])
    inspect(console, "overview-cluster")
    console.page.set_viewport_size({"width": 1280, "height": 800})
    console.follow(console.t("See the cluster"))
    expect(row_of(console, leader)).to_contain_text(console.t("Leader"))

    new = cluster.new_node()
    cluster.nodes.append(new)
    cluster.introduce()
    new.start()
    console.press("Add a member")
    console.fill("Address", new.peer)
    console.submit("Add")
    cluster.settle()

    console.press("Make leader", row_of(console, other))
    console.press("Make leader", console.dialog)
    console.shows("Your session has ended. Log in again to go on.")
    console.log_in()
    expect(row_of(console, other).get_by_text(console.t("Leader"), exact=True)).to_be_visible()
    assert cluster.leader() is other

    new.kill()
    expect(row_of(console, new)).to_contain_text(console.t("Unreachable"))
    inspect(console, "cluster")
    console.press("Remove member", row_of(console, new))
    console.submit("Remove member")
    expect(row_of(console, new)).to_have_count(0)
    assert len(cluster.members()) == 3


def test_a_lost_majority_is_explained_and_its_return_leads_to_the_login(console, cluster, broker):
    for node in cluster.nodes:
        if node is not broker:
            node.kill()
    console.shows("The cluster has no leader, and confirms nothing. Trying again…")
    banner = console.page.locator(".away")
    expect(banner).to_contain_text("No majority: this node reaches 1 of the cluster's 3 voters")
    expect(console.main).not_to_contain_text("Alarm")
    expect(console.main.get_by_text("members are up")).to_be_hidden()
    inspect(console, "no-majority")

    cluster.start()
    console.shows("Your session has ended. Log in again to go on.")
    console.log_in()
    expect(console.page.get_by_role("dialog")).to_have_count(0)
    expect(banner).to_be_empty()
    console.shows("See the cluster")
