"""The Python and Spring code on the pages under docs/, run as it stands there."""

import re
import shutil
import subprocess
import time
from itertools import pairwise
from pathlib import Path

import pika

from harness import TIMEOUT, eventually
from harness.maven import maven

ROOT = Path(__file__).resolve().parents[2]
PAGES = ["expiry", "delays", "retry", "deduplication"]
JAVA_PREAMBLE = """package docs;
import java.time.Duration;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Bean;
import org.springframework.stereotype.Component;
"""
JVM_TIMEOUT = 120


def snippets(language):
    for page in PAGES:
        text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
        [code] = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
        yield code


def check_outcome(ch, api, attempts):
    """Both languages tell the same story. `attempts` are the times, in seconds, at which the mail was tried."""
    assert (ch.take("lapsed").text, ch.drain("offers")) == ("flash", ["all day"])
    assert [item["payload"] for item in api.read("delayed", "/", "later")["items"]] == ["order-2"]
    assert ch.drain("payments") == ["first"]
    first, second = (later - earlier for earlier, later in pairwise(attempts))
    assert first >= 0.25 and second >= 0.5
    eventually(lambda: api.read("queues", "/", "mail")["books"]["acknowledged"], 1)
    assert api.read("overview")["books"]["dropped"] == {"cancelled": 1, "duplicate": 1}


def test_python_snippets(broker, ch, api):
    attempts = []

    def send_mail(body):
        attempts.append(time.monotonic())
        if len(attempts) < 3:
            raise OSError("the mail server is down")

    with pika.BlockingConnection(pika.ConnectionParameters(*broker.address)) as connection:
        for code in snippets("python"):
            exec(code, {"pika": pika, "channel": connection.channel(), "send_mail": send_mail})
        ch.put("mail", "hello")
        eventually(lambda: connection.process_data_events() or len(attempts), 3)
    check_outcome(ch, api, attempts)


def build_spring_application(folder):
    shutil.copytree(Path(__file__).with_name("spring"), folder)
    for code in snippets("java"):
        name = re.search(r"^class (\w+)", code, re.M)[1]
        (folder / f"src/main/java/docs/{name}.java").write_text(JAVA_PREAMBLE + code, encoding="utf-8")
    maven(folder, "package")
    return folder / "target/snippets.jar"


def test_spring_snippets(broker, connect, api, tmp_path):
    jar, log = build_spring_application(tmp_path / "spring"), tmp_path / "spring.log"
    command = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-jar",
        jar,
        f"--spring.rabbitmq.addresses=127.0.0.1:{broker.amqp_port}",
    ]

    def printed(prefix):
        return re.findall(f"^{prefix}(.*)\n", log.read_text(), re.M)

    with log.open("wb") as output:
        application = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + JVM_TIMEOUT
        while not printed("all sent"):
            assert application.poll() is None and time.monotonic() < deadline
            time.sleep(0.1)
        eventually(lambda: (printed("unpaid: "), len(printed("attempt at "))), (["order-3"], 3))
        check_outcome(connect().channel(), api, [int(ns) / 1e9 for ns in printed("attempt at ")])
    finally:
        application.kill()
        application.wait(TIMEOUT)
        print(log.read_text())  # shown if the test failed
