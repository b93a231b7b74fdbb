"""RabbitMQ's Java client, amqplib and amqp091-go, each in a small program of the same shape."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness.maven import BUILD_TIMEOUT, ROOT, maven
from program import Program

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    shutil.copytree(HERE / "java", folder, dirs_exist_ok=True)
    maven(folder, "compiler:compile", "dependency:copy-dependencies")
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{folder}/target/classes:{folder}/target/dependency/*", "Client"]


@pytest.fixture(scope="module")
def node():
    subprocess.run([HERE / "node/install"], check=True, timeout=BUILD_TIMEOUT)
    return ["env", f"NODE_PATH={ROOT / 'target/node/node_modules'}", "node", HERE / "node/client.cjs"]


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "client"
    subprocess.run(["go", "build", "-o", binary], cwd=HERE / "go", check=True, timeout=BUILD_TIMEOUT)
    return [binary]


@pytest.fixture
def client(request, broker, tmp_path):
    url = f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}/%2F"
    with Program([*request.getfixturevalue(request.param), url], tmp_path) as client:
        client.expect("ready")
        yield client


@pytest.mark.parametrize("client", ["java", "node", "go"], indirect=True)
def test_publishes_confirms_consumes_and_recovers(client, broker, connect):
    ch = connect().channel()
    ch.bind(ch.queue({"x-max-length": 0, "x-overflow": "reject-publish"}), "amq.direct", "full")

    for end_broker in (broker.kill, broker.stop):
        client.tell("amq.direct work 订单")
        client.expect("confirmed 订单", "received 订单")
        client.tell("amq.direct full refused")
        client.expect("nacked refused")
        client.tell("amq.direct work held")
        client.expect("confirmed held", "received held")
        end_broker()
        broker.start()
        client.expect("ready", "redelivered held")

    client.tell("amq.direct work last")
    client.expect("confirmed last", "received last")
    client.finish()
    assert connect().channel().drain("work") == []


@pytest.mark.parametrize("client", ["java"], indirect=True)
def test_a_mandatory_publish_returns_until_an_alternate_exchange_takes_it(client, ch, api):
    alternate = ch.exchange("fanout", internal=True)
    caught = ch.bound_queue(alternate)
    plain, guarded = ch.exchange(), ch.exchange(arguments={"alternate-exchange": alternate})

    client.tell(f"{plain} mistyped astray")
    client.expect("returned 312 NO_ROUTE astray", "confirmed astray")
    # A return precedes its confirm, so one would have been printed by then.
    client.tell(f"{guarded} mistyped by-argument")
    client.expect("confirmed by-argument")
    api.policy("/", {"alternate-exchange": alternate}, pattern=f"^{plain}$")
    client.tell(f"{plain} mistyped by-policy")
    client.expect("confirmed by-policy")
    assert ch.drain(caught) == ["by-argument", "by-policy"]
