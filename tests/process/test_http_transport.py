"""How requests travel: a browser's preflight, an uploaded form, and a command behind a proxy."""

import base64
import json
import select
import socket
import socketserver
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from harness import TIMEOUT
from harness.broker import BINARY


def test_a_preflight_allows_credentials_only_to_an_origin_that_is_named(configure, api):
    configure("""
        management.cors.allow_origins.1 = https://ops.example
        management.cors.allow_origins.2 = *
        management.cors.max_age = 60
    """)
    asked = {"access-control-request-method": "PUT", "access-control-request-headers": "authorization"}
    for origin, credentials in ("https://ops.example", "true"), ("https://other.example", None):
        headers = api.request("OPTIONS", "whoami", auth=None, headers=asked | {"origin": origin}).headers
        assert (headers["access-control-allow-origin"], headers["access-control-max-age"]) == (origin, "60")
        assert headers["access-control-allow-headers"] == "authorization"
        assert headers.get("access-control-allow-credentials") == credentials


def test_definitions_may_come_in_the_field_file_of_a_form(api):
    definitions = json.dumps({"queues": [{"vhost": "/", "name": "uploaded"}]})
    assert api.post("definitions", files={"other": definitions}).json()["reason"] == "the form has no field 'file'"
    assert api.post("definitions", files={"note": "x", "file": ("a;b.json", definitions)}).status_code == 204
    assert [queue["name"] for queue in api.read("queues")] == ["uploaded"]


@pytest.fixture
def proxy(api):
    """Joins every tunnel to the broker's HTTP port, and keeps the head of each request for one in `heads`."""

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            server.heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with socket.create_connection(("127.0.0.1", urlsplit(api.base).port)) as broker:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {broker: self.request, self.request: broker}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.heads = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_command_reaches_another_machine_through_the_proxy_and_its_own_directly(api, proxy):
    api.write("users", "ops", json={"password": "secret", "tags": "administrator"})
    environment = {"HTTP_PROXY": f"http://gate:key@127.0.0.1:{proxy.server_address[1]}"}
    for address, tunnels in (urlsplit(api.base).netloc, 0), ("broker.invalid:15672", 1):
        command = [BINARY, "ctl", "list_vhosts", "--silent", "--url", f"http://ops:secret@{address}"]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
        assert (run.stdout, run.stderr, len(proxy.heads)) == ("/\n", "", tunnels)
    assert proxy.heads[0].startswith("CONNECT broker.invalid:15672 ")
    assert base64.b64encode(b"gate:key").decode() in proxy.heads[0]
