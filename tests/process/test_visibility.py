"""What the lists and the metrics show to whom."""

import pytest

from harness import TIMEOUT
from harness.management import basic_auth
from harness.target import free_ports


@pytest.mark.parametrize(
    ("tags", "here", "elsewhere"),
    [
        ("management", ["own"], []),
        ("policymaker", ["own"], []),
        ("monitoring", ["other", "own"], ["far"]),
        ("administrator", ["other", "own"], ["far"]),
    ],
)
def test_consumers_are_listed_to_whoever_may_see_their_channels(api, connect, tags, here, elsewhere):
    far, login = api.vhost(), api.user("/", tags=tags)
    for queue, client in [("own", connect(**login)), ("other", connect()), ("far", connect(vhost=far))]:
        channel = client.channel()
        channel.consume(channel.queue(name=queue))

    def listed(*path):
        return sorted(consumer["queue"]["name"] for consumer in api.read("consumers", *path, auth=basic_auth(login)))

    assert (listed("/"), listed(far), listed()) == (here, elsewhere, sorted(here + elsewhere))
    totals = api.read("overview", auth=basic_auth(login))["object_totals"]
    assert totals["connections"] == totals["channels"] == totals["consumers"] == len(here + elsewhere)
    assert api.get("consumers", "missing", auth=basic_auth(login)).status_code == 404


@pytest.mark.parametrize("is_per_object", [False, True])
def test_metrics_that_name_objects_need_a_monitor_except_on_their_own_port(
    broker, configure, api, connect, is_per_object
):
    port = free_ports()[0]
    text = f"prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = {port}\n"
    configure(f"{text}prometheus.return_per_object_metrics = {is_per_object}")
    connect().channel().queue(name="payroll")
    monitor, manager = (basic_auth(api.user("/", tags=tags)) for tags in ["monitoring", "management"])

    def scrape(path, port=broker.http_port, auth=None):
        reply = api.http.get(f"http://127.0.0.1:{port}{path}", auth=auth, timeout=TIMEOUT)
        return reply.status_code, "payroll" in reply.text

    naming = ["/metrics/per-object", "/metrics/detailed?family=queue_coarse_metrics"]
    for path in naming + ["/metrics", "/metrics/"] * is_per_object:
        assert scrape(path) == scrape(path, auth=manager) == (401, False)
        assert scrape(path, auth=monitor) == scrape(path, port) == (200, True)
    assert is_per_object or scrape("/metrics") == (200, False)
