"""examples/spring-orders: the order service, and its tests of Spring AMQP."""

import contextlib
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from harness import eventually
from harness.cluster import Cluster
from harness.maven import ROOT, maven


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        ROOT / "examples/spring-orders", tmp_path / "orders", ignore=shutil.ignore_patterns("target")
    )


def passed(folder):
    """Maven also succeeds if it finds no test."""
    reports = [ElementTree.parse(file).getroot() for file in folder.glob("target/surefire-reports/TEST-*.xml")]
    return {report.get("name") for report in reports if report.get("skipped") == "0"}


def test_spring_orders(broker, api, folder):
    maven(
        folder,
        "verify",
        f"-Dspring.rabbitmq.addresses=127.0.0.1:{broker.amqp_port}",
        f"-Dmanagement.url=http://127.0.0.1:{broker.http_port}",
    )
    tests = {f"orders.{file.stem}" for file in folder.glob("src/test/**/*Test.java")} - {"orders.BrokerTest"}
    assert passed(folder) == tests
    eventually(lambda: api.read("queues"), [])


def test_the_books_balance_through_a_failover(folder, tmp_path):
    def waiting(node):
        """Orders whose check is not due yet."""
        return sum(queue["messages"] for queue in node.api.read("queues") if queue["name"].endswith(".waiting"))

    with ThreadPoolExecutor() as threads, contextlib.closing(Cluster(tmp_path)) as cluster:
        leader = cluster.start()
        addresses = ",".join(f"127.0.0.1:{node.amqp_port}" for node in cluster.nodes)
        options = [f"-Dspring.rabbitmq.addresses={addresses}", "-Dorders.count=3000", "-Dorders.check-after=4s"]
        run = threads.submit(maven, folder, "test", "-Dtest=OrdersTest", *options)
        while waiting(leader) < 200:
            assert not run.done(), run.exception()
            time.sleep(0.05)
        cluster.leader().kill()
        run.result()
        assert passed(folder) == {"orders.OrdersTest"}
        eventually(lambda: cluster.leader().api.read("queues"), [])
