"""examples/spring-orders: the order service, and its tests of Spring AMQP."""

import shutil
from xml.etree import ElementTree

from harness import eventually
from harness.maven import ROOT, maven


def test_spring_orders(broker, api, tmp_path):
    folder = tmp_path / "spring-orders"
    shutil.copytree(ROOT / "examples/spring-orders", folder, ignore=shutil.ignore_patterns("target"))
    maven(
        folder,
        "verify",
        f"-Dspring.rabbitmq.addresses=127.0.0.1:{broker.amqp_port}",
        f"-Dmanagement.url=http://127.0.0.1:{broker.http_port}",
    )
    # Maven also succeeds if it finds no test.
    reports = [ElementTree.parse(file).getroot() for file in folder.glob("target/surefire-reports/TEST-*.xml")]
    passed = {report.get("name") for report in reports if report.get("skipped") == "0"}
    assert passed == {f"orders.{file.stem}" for file in folder.glob("src/test/**/*Test.java")} - {"orders.BrokerTest"}
    eventually(lambda: api.read("queues"), [])
