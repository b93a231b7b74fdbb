"""The Debian package at LEVERET_DEB. This installs it on the machine, as root, and removes every trace afterwards."""

import contextlib
import os
import pwd
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import requests

from harness import TIMEOUT, Client
from harness.target import free_ports

PACKAGE = os.environ.get("LEVERET_DEB")
CONFIG, DATA = Path("/etc/leveret/leveret.conf"), Path("/var/lib/leveret")
UNIT = Path("/usr/lib/systemd/system/leveret.service")

pytestmark = pytest.mark.skipif(not PACKAGE, reason="LEVERET_DEB names no package")


def run(*command, **options):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


@pytest.fixture
def installed():
    if any(path.exists() for path in (CONFIG.parent, DATA, Path("/usr/bin/leveret"))) or has_user():
        pytest.fail("this machine has a Leveret of its own, which the test would destroy")
    if Path("/run/systemd/system").exists():
        pytest.skip("systemd would start the broker on the usual ports, where the test must start it itself")
    try:
        run("dpkg", "--install", PACKAGE)
        yield
    finally:
        run("dpkg", "--purge", "leveret")
        shutil.rmtree(DATA, ignore_errors=True)
        if has_user():
            run("userdel", "leveret")


def has_user():
    return any(user.pw_name == "leveret" for user in pwd.getpwall())


def setting(name):
    return re.search(f"^{name}=(.*)", UNIT.read_text(), re.MULTILINE)[1]


@contextlib.contextmanager
def service():
    """Runs the unit's command as systemd would, but for its sandbox. Yields once the broker says that it is ready."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path := DATA / "notify"))
        path.chmod(0o666)
        manager.settimeout(TIMEOUT)
        identity = {"user": setting("User"), "group": setting("Group"), "extra_groups": []}
        place = {"cwd": setting("WorkingDirectory"), "umask": int(setting("UMask"), 8), "env": {"NOTIFY_SOCKET": path}}
        process = subprocess.Popen(setting("ExecStart").split(), **identity, **place)
        try:
            assert manager.recv(100) == b"READY=1\n"
            yield
            process.terminate()
            assert process.wait(TIMEOUT) == 0
        finally:
            process.kill()
            process.wait()
            path.unlink()


def use_free_ports():
    amqp, http = free_ports()
    CONFIG.write_text(CONFIG.read_text().replace(":5672", f":{amqp}").replace("= 15672", f"= {http}"))
    return ("127.0.0.1", amqp), f"http://127.0.0.1:{http}"


def test_lintian_has_no_complaint(tool):
    run(tool("lintian"), "--fail-on", "error,warning", PACKAGE)


@pytest.mark.usefixtures("installed")
def test_the_unit_is_valid_and_confined_and_the_manual_is_there(tool):
    assert "leveret" not in run(tool("systemd-analyze"), "verify", UNIT)
    run("systemd-analyze", "security", "--offline=true", "--threshold=15", UNIT)
    assert "--cluster-peers" in run(tool("man"), "leveret-serve")
    assert "add_user" in run("man", "leveret-ctl")
    assert (CONFIG.parent.group(), CONFIG.parent.stat().st_mode & 0o777) == ("leveret", 0o750)
    assert (DATA.owner(), DATA.stat().st_mode & 0o777) == ("leveret", 0o700)


@pytest.mark.usefixtures("installed")
def test_it_serves_and_a_message_outlives_an_upgrade_a_removal_and_a_purge():
    address, url = use_free_ports()
    with service(), requests.Session() as http:
        http.trust_env = False
        ch = Client([], address=address).channel()
        ch.put(ch.queue(name="orders"), "kept")
        ch.client.close()
        script = re.search(r'<script[^>]* src="([^"]+)"', http.get(f"{url}/", timeout=TIMEOUT).text)[1]
        assert "javascript" in http.get(f"{url}/{script}", timeout=TIMEOUT).headers["content-type"]
        assert "orders\t1" in run("/usr/bin/leveret", "ctl", "--url", url, "list_queues", cwd="/")

    edited = CONFIG.read_text()
    run("dpkg", "--install", PACKAGE)
    assert f"{DATA} may hold messages, so it is kept" in run("dpkg", "--remove", "leveret")
    assert CONFIG.read_text() == edited
    assert f"{DATA} may hold messages, so it is kept" in run("dpkg", "--purge", "leveret")
    assert not CONFIG.parent.exists()

    run("dpkg", "--install", PACKAGE)
    address, _ = use_free_ports()
    with service():
        ch = Client([], address=address).channel()
        assert ch.drain("orders") == ["kept"]
        ch.client.close()
