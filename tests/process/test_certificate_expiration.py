"""The health check for certificates that are about to expire."""

import signal

import pytest

from harness import eventually
from harness.certificates import openssl
from harness.target import free_ports


@pytest.fixture
def check(api):
    return lambda *within: api.get("health", "checks", "certificate-expiration", *within)


def test_it_passes_without_tls_and_refuses_nonsense(check):
    assert check("100", "Years").json() == {"status": "ok"}
    assert [check(*within).status_code for within in [("soon", "days"), ("1", "moons"), ("-1", "days")]] == [400] * 3


def test_it_judges_the_certificates_that_are_in_use(broker, configure, check, tmp_path):
    def issue(name, days, key=None):
        request = ["req", "-x509", "-nodes", "-subj", "/CN=a", "-newkey", "ed25519", "-days", str(days)]
        openssl(tmp_path, *request, "-keyout", f"{key or name}.key", "-out", f"{name}.pem")

    def expiring(*within):
        [listener] = check(*within).json()["expired"]
        assert (listener["protocol"], listener["port"]) == ("amqp/ssl", port)
        return [len(listener[f"{file}_expires_on"]) for file in ("certfile", "cacertfile")]

    issue("own", 10)
    issue("trusted", 50)
    (port, _), files = free_ports(), {"certfile": "own.pem", "keyfile": "own.key", "cacertfile": "trusted.pem"}
    lines = [f"ssl_options.{key} = {tmp_path / name}" for key, name in files.items()]
    configure("\n".join([*lines, f"listeners.ssl.default = 127.0.0.1:{port}"]))
    assert [check(*it).status_code for it in [("9", "days"), ("1", "weeks"), ("11", "days")]] == [200, 200, 503]
    assert (expiring("1", "months"), expiring("2", "months")) == ([1, 0], [1, 1])

    issue("own", 400, key="other")
    broker.process.send_signal(signal.SIGHUP)
    eventually(lambda: "keeping the old certificates" in broker.log.read_text())
    assert expiring("2", "weeks") == [1, 0]
    issue("own", 400)
    broker.process.send_signal(signal.SIGHUP)
    eventually(lambda: check("2", "weeks").status_code, 200)
    assert expiring("1", "years") == [0, 1]
