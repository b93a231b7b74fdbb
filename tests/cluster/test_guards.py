"""A follower guards its HTTP port as a single node does, though only the leader knows the users."""

import json
import socket

from requests.auth import _basic_auth_str

from harness import TIMEOUT


def test_a_request_that_a_proxy_sends_to_a_follower_is_not_local_to_the_leader(cluster):
    follower = cluster.followers()[0]
    token = json.loads((follower.data / "ctl.token").read_text())["token"]

    def status(authorization, version, *headers):
        lines = [f"GET /api/whoami HTTP/{version}", "Host: localhost", f"Authorization: {authorization}", *headers]
        with socket.create_connection(("127.0.0.1", follower.http_port), TIMEOUT) as link, link.makefile("rb") as reply:
            link.sendall("\r\n".join([*lines, "", ""]).encode())
            return int(reply.readline().split()[1])

    for login in [_basic_auth_str("guest", "guest"), f"Bearer {token}"]:
        proxied = [status(login, "1.0"), status(login, "1.1", "X-Forwarded-For: 192.0.2.1")]
        assert (status(login, "1.1"), proxied) == (200, [401, 401])


def test_metrics_that_name_objects_need_a_login_on_every_node(cluster):
    cluster.leader().channel().queue(name="payroll")
    for node in cluster.nodes:
        url = f"http://127.0.0.1:{node.http_port}/metrics/per-object"
        assert node.api.http.get(url, timeout=TIMEOUT).status_code == 401
        reply = node.api.http.get(url, auth=("guest", "guest"), timeout=TIMEOUT)
        assert (reply.status_code, "payroll" in reply.text) == (200, node is cluster.leader())
