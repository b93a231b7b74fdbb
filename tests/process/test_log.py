"""The log says who closed a connection and why, keeps secrets, and keeps users' text as text."""

import base64
import json
import re
import subprocess
from urllib.parse import quote

import pytest

from harness import Connection, Queue, Wire, channel_error, connection_error, eventually, frame
from harness.management import PASSWORD

STAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z"


@pytest.fixture(params=["plaintext", "json"])
def messages(request, broker, configure):
    """Starts a broker that logs all it can, and returns a function that reads its whole lines' messages."""
    configure(f"log.console.formatter = {request.param}\nlog.console.level = debug")

    def message(line):
        if request.param == "plaintext":
            return re.fullmatch(rf"{STAMP} \[(?:debug|info|warning|error)\] (.*)", line)[1]
        record = json.loads(line)
        assert re.fullmatch(STAMP, record["time"]) and record["level"] in ("debug", "info", "warning", "error")
        return record["msg"]

    return lambda: [message(line) for line in broker.log.read_text().split("\n")[:-1]]


def logged(messages, *phrases):
    eventually(lambda: any(all(phrase in message for phrase in phrases) for message in messages()))


def name_of(client):
    return "{}:{} -> {}:{}".format(*client.socket.getsockname(), *client.socket.getpeername())


def test_each_way_to_close_names_the_connection_and_the_cause(messages, connect, api):
    polite, rude, faulty, unwanted = clients = [connect(connection_name="billing") for _ in range(4)]
    clients.append(connect(connection_name="billing", heartbeat=1))
    names = [name_of(client) for client in clients]
    polite.close()
    rude.drop()
    faulty.write(frame(1, 7, b"\0\x3c\0\x6e\1"))
    api.delete("connections", name_of(unwanted), headers={"X-Reason": "a new release"})
    causes = [
        'closed by the client: 200 "bye"',
        "the client closed its socket without connection.close",
        "CHANNEL_ERROR",
        "CONNECTION_FORCED - a new release",
        "heartbeat",
    ]
    for name, cause in zip(names, causes, strict=True):
        logged(messages, name, 'user "guest", vhost "/", name "billing"', cause)
    logged(messages, f"DELETE /api/connections/{quote(names[3])}", 'user="guest"')


def test_a_closed_channel_and_a_refused_login_are_logged_with_their_cause(messages, connect):
    with channel_error(404, Queue.Declare):
        connect().channel().inspect("missing")
    logged(messages, "closing channel 1", "no queue 'missing'")
    with connection_error(403, None):
        connect(user="nobody")
    logged(messages, 'login refused for user "nobody"')


def test_no_secret_reaches_the_log(broker, messages, connect, api):
    login = api.user("/", tags="management")
    connect(**login).close()
    with connection_error(403, None):
        connect(user=login["user"], password=PASSWORD + "?")
    api.get("whoami", auth=(login["user"], PASSWORD + "?"))
    api.put("users", "other", json={"password": [PASSWORD]})
    wire = Wire(broker.address)
    wire.start()
    wire.send(Connection.StartOk({}, "PLAIN", PASSWORD, "en_US"))
    wire.read_until_closed()
    wire.drop()
    secrets = [
        PASSWORD,
        base64.b64encode(f"{login['user']}:{PASSWORD}?".encode()).decode(),
        api.read("users", login["user"])["password_hash"],
        json.loads((broker.data / "ctl.token").read_text())["token"],
    ]
    broker.stop()
    assert messages()[-1] == "stopped"
    assert [secret for secret in secrets if secret in broker.log.read_text()] == []


def test_users_text_cannot_forge_a_line_or_drive_a_terminal(broker, messages, connect):
    text = '订单 /%"\n[error] forged\r\x1b[2J'
    with connection_error(403, None):
        connect(user=text)
    with channel_error(404, Queue.Declare):
        connect(connection_name=text).channel().inspect(text)
    quoted = r'"订单 /%\"\n[error] forged\r\u{1b}[2J"'
    logged(messages, f"login refused for user {quoted}")
    logged(messages, "closing channel", f"name {quoted}")
    assert not re.search(rb"[\r\x1b]", broker.log.read_bytes())


def test_levels_are_set_for_each_category(broker, configure, connect):
    configure("log.connection.level = warning")
    connect().close()
    connect().drop()
    eventually(lambda: "without connection.close" in broker.log.read_text())
    assert "connect to" in broker.log.read_text() and "opened" not in broker.log.read_text()


def test_a_log_file_rotates_by_size_and_survives_being_moved(broker, configure, connect):
    file = broker.log.with_name("日志") / "rabbit.log"
    configure(f"log.file = {file}\nlog.file.rotation.size = 2000\nlog.file.rotation.count = 2")
    for _ in range(60):
        connect().close()
    eventually(lambda: sorted(it.suffix for it in file.parent.glob("*.log.*")), [".0", ".1"])
    configure(f"log.file = {file}")
    file.rename(file.with_name("moved"))
    broker.stop()
    assert file.read_text().endswith("stopped\n")
    assert broker.log.read_text() == ""


def test_a_log_that_nobody_reads_holds_up_no_client(broker, connect):
    broker.stop()
    with subprocess.Popen(broker.command(), env=broker.environment(), stderr=subprocess.PIPE) as broker.process:
        try:
            assert any(b"connect to" in line for line in broker.process.stderr)
            for _ in range(500):  # several times what a pipe holds
                connect(connection_name="x" * 250).close()
            assert connect().channel().publish("", "nowhere").acked
        finally:
            broker.kill()
