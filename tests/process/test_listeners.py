"""Addresses, the log's first lines, and the health check."""

import re
import socket

import pika
import pytest
import requests

from harness import TIMEOUT

LISTENERS = pytest.mark.parametrize(("option", "protocol"), [("amqp_listen", "AMQP"), ("http_listen", "HTTP")])


def get(url):
    with requests.Session() as http:
        http.trust_env = False  # no proxy
        return http.get(url, timeout=TIMEOUT)


@LISTENERS
def test_a_port_in_use_is_refused(broker, refusal, option, protocol):
    broker.stop()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot listen for {protocol} on {address}: Address already in use" in refusal(**{option: address})


@LISTENERS
@pytest.mark.parametrize("address", ["127.0.0.1", "5672", "127.0.0.1:70000", "127.0.0.1:amqp"])
def test_a_bad_address_is_refused(broker, refusal, option, protocol, address):
    broker.stop()
    assert f"cannot listen for {protocol} on {address}: " in refusal(**{option: address})


def test_the_log_says_where_the_data_is_and_how_to_connect(broker):
    log = broker.log.read_text()
    assert str(broker.data) in log
    assert f"http://127.0.0.1:{broker.http_port}/health" in log
    url = re.search(r"amqp://\S+", log)[0]
    assert url == f"amqp://guest:guest@127.0.0.1:{broker.amqp_port}/"
    pika.BlockingConnection(pika.URLParameters(url)).close()


def test_a_log_that_is_not_a_terminal_has_no_colour_codes(broker):
    assert "\x1b" not in broker.log.read_text()


def test_the_health_check_passes_without_a_login(broker):
    response = get(f"http://127.0.0.1:{broker.http_port}/health")
    assert (response.status_code, response.json()) == (200, {"status": "ok"})
