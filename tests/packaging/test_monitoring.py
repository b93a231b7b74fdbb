"""The dashboard and the alert rules, in a real Prometheus that scrapes a real cluster."""

import contextlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
import requests

from harness import TIMEOUT
from harness.cluster import Cluster, lasting_port, wait_for

MONITORING = Path(__file__).resolve().parents[2] / "packaging/monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())


class Prometheus:
    def __init__(self, folder, nodes):
        job = {"job_name": "leveret", "static_configs": [{"targets": [f"127.0.0.1:{it.http_port}" for it in nodes]}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yml")],
            "scrape_configs": [job],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self.address, self.http = f"127.0.0.1:{lasting_port()}", requests.Session()
        self.http.trust_env = False
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={self.address}"]
        self.process = subprocess.Popen(["prometheus", *options], cwd=folder)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def is_ready(self):
        with contextlib.suppress(requests.ConnectionError):
            return self.http.get(f"http://{self.address}/-/ready", timeout=TIMEOUT).ok

    def read(self, path, **parameters):
        response = self.http.get(f"http://{self.address}/api/v1/{path}", params=parameters, timeout=TIMEOUT)
        assert response.ok, response.text
        return response.json()["data"]

    def query(self, expression):
        return self.read("query", query=expression)["result"]

    def rules(self):
        return [rule for group in self.read("rules")["groups"] for rule in group["rules"]]

    def alerts(self, name):
        return [it for it in self.read("alerts")["alerts"] if it["labels"]["alertname"] == name]


@pytest.fixture(scope="module")
def watched(tool):
    tool("prometheus")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="leveret-")))
        cluster = stack.enter_context(contextlib.closing(Cluster(folder)))
        prometheus = stack.enter_context(contextlib.closing(Prometheus(folder, cluster.nodes)))
        cluster.start()
        wait_for(prometheus.is_ready, "Prometheus")
        wait_for(lambda: prometheus.query("rate(rabbitmq_queues_created_total[1m])"), "two scrapes of the leader")
        yield cluster, prometheus


def test_the_rules_pass_their_unit_tests(tool):
    subprocess.run([tool("promtool"), "check", "rules", MONITORING / "alerts.yml"], check=True)
    subprocess.run([tool("promtool"), "test", "rules", MONITORING / "alerts.test.yml"], check=True)


def test_every_metric_that_is_named_is_served(watched):
    _, prometheus = watched
    text = (MONITORING / "alerts.yml").read_text() + json.dumps(DASHBOARD)
    named = set(re.findall(r"\b(?:leveret|rabbitmq)_\w+", text))
    assert named and named - set(prometheus.read("label/__name__/values")) == set()


def test_every_query_of_the_dashboard_has_data_with_the_labels_of_its_legend(watched):
    _, prometheus = watched
    targets = [target for panel in DASHBOARD["panels"] if panel["type"] != "row" for target in panel["targets"]]
    assert targets
    for target in targets:
        expression = target["expr"].replace("$job", "leveret").replace("$__rate_interval", "1m")
        series = wait_for(lambda expression=expression: prometheus.query(expression), expression)
        assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= set(series[0]["metric"]), expression


def test_a_drop_just_after_a_failover_and_the_lost_member_are_reported(watched):
    cluster, prometheus = watched

    def summaries():
        return [it["annotations"]["summary"] for it in prometheus.alerts("LeveretMessagesDropped")]

    def drop_and_await_alert(count):
        ch = cluster.leader().channel()
        for _ in range(count):
            ch.publish("amq.direct", "nowhere")
        ch.client.close()
        summary = f"leveret dropped {count} messages as unroutable in 15 minutes"
        wait_for(lambda: summaries() == [summary], summary)

    wait_for(lambda: {rule["health"] for rule in prometheus.rules()} == {"ok"}, "every rule to be evaluated")
    assert not summaries()
    old = cluster.leader()
    drop_and_await_alert(3)
    old.stop()
    drop_and_await_alert(2)
    wait_for(lambda: [it["labels"]["member"] for it in prometheus.alerts("LeveretMemberOut")] == [old.peer], "the loss")
