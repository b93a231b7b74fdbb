"""Who counts as local, and what a guesser meets. crates/broker/src/access tests the waits on a virtual clock."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from requests.auth import _basic_auth_str

from harness import TIMEOUT, Connection, Wire, connection_error, eventually
from harness.client import ConnectionClosed
from harness.management import basic_auth

GUEST = {"Authorization": _basic_auth_str("guest", "guest")}


@pytest.fixture
def status(broker):
    def status(path, headers, version="1.1"):
        headers = {"Host": f"127.0.0.1:{broker.http_port}", **headers}
        lines = [f"GET {path} HTTP/{version}", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        with socket.create_connection(("127.0.0.1", broker.http_port), TIMEOUT) as link, link.makefile("rb") as reply:
            link.sendall("\r\n".join(lines).encode())
            return int(reply.readline().split()[1])

    return status


def test_behind_a_proxy_on_this_machine_neither_guest_nor_the_token_counts(broker, api, status):
    token = {"Authorization": f"Bearer {json.loads((broker.data / 'ctl.token').read_text())['token']}"}
    other = {"Authorization": _basic_auth_str(*basic_auth(api.user(tags="monitoring")))}

    def statuses(headers, version="1.1"):
        asked = [("/api/whoami", other), ("/api/whoami", GUEST), ("/api/whoami", token), ("/api/ctl-token-file", {})]
        with ThreadPoolExecutor() as pool:
            return list(
                pool.map(lambda it: status(it[0], it[1] | headers, version), [*asked, ("/metrics/detailed", GUEST)])
            )

    for host in ["localhost", "LOCALHOST.:8080", "mq.localhost", "[::1]:15672", "127.0.0.2", "0.0.0.0:15672"]:
        assert statuses({"Host": host}) == [200] * 5, host
    proxied = [{name: "127.0.0.1"} for name in ["X-Forwarded-For", "X-Real-IP", "X-Forwarded-Host"]]
    proxied += [{"Forwarded": "for=192.0.2.1"}, {"Via": "1.1 edge"}]
    for headers in proxied + [{"Host": host} for host in ["mq.example", "localhost.example", "192.0.2.1:15672"]]:
        assert statuses(headers) == [200, 401, 401, 403, 401], headers
    assert statuses({}, version="1.0") == [200, 401, 401, 403, 401]
    eventually(lambda: "not a local request: its Host header" in broker.log.read_text())


def test_a_cookie_of_guest_does_not_count_through_a_proxy(api):
    assert api.post("session").status_code == 204
    script = {"X-Requested-With": "script"}
    assert api.read("whoami", auth=None, headers=script)["name"] == "guest"
    assert api.get("whoami", auth=None, headers=script | {"X-Forwarded-For": "192.0.2.1"}).status_code == 401


def test_with_the_proxy_protocol_the_clients_own_address_counts(broker, configure, api, monkeypatch):
    monkeypatch.setattr(broker, "_answers", lambda: "connect to" in broker.log.read_text())
    configure("proxy_protocol = true")

    def log_in(address, **login):
        wire = Wire(broker.address)
        try:
            wire.write(f"PROXY TCP4 {address} 192.0.2.1 9 5672\r\n".encode())
            wire.start()
            return wire.log_in(**login)
        finally:
            wire.drop()

    assert isinstance(log_in("127.0.0.1"), Connection.Tune)
    assert isinstance(log_in("192.0.2.7", **api.user("/")), Connection.Tune)
    with connection_error(403, None):
        log_in("192.0.2.7")
    eventually(lambda: "192.0.2.7:9 -> 192.0.2.1:5672: login refused" in broker.log.read_text())
    direct = Wire(broker.address)
    with pytest.raises((EOFError, ConnectionError)):
        direct.start()
    direct.drop()


def test_amqp_and_http_share_one_count_and_the_right_password_still_gets_in(api, connect):
    login = api.user("/", tags="management")

    def by_amqp(password):
        try:
            connect(user=login["user"], password=password).close()
        except ConnectionClosed:
            return False
        return True

    def by_http(password):
        return api.post("session", auth=(login["user"], password)).ok

    started = time.monotonic()
    assert not any(way(str(guess)) for guess, way in enumerate([by_amqp, by_http, by_amqp, by_http, by_amqp]))
    for turn, (way, password) in enumerate([(by_http, "5"), (by_amqp, "6"), (by_http, None), (by_amqp, None)], 1):
        assert way(password or login["password"]) == (password is None)
        assert time.monotonic() - started >= turn


def test_a_password_that_is_changed_while_its_login_waits_does_not_get_in(broker, api):
    login = api.user("/")
    wires = [Wire(broker.address) for _ in range(9)]
    for wire, password in zip(wires, [*"01234567", login["password"]], strict=True):
        wire.start()
        properties = {"capabilities": {"authentication_failure_close": True}}
        wire.send(Connection.StartOk(properties, "PLAIN", f"\0{login['user']}\0{password}", "en_US"))
    api.write("users", login["user"], json={"password": "new", "tags": ""})
    for wire in wires:
        with connection_error(403, None):
            wire.read_method()
        wire.drop()
