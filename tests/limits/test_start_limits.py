"""The limits on what the broker reads as it starts."""

import subprocess

import pytest

KIB, MIB = 1 << 10, 1 << 20


def peers(count):
    addresses = ",".join(f"127.0.0.1:{port}" for port in range(1, count + 1))
    return f"cluster.listen = 127.0.0.1:1\ncluster.secret = {'s' * 16}\ncluster.peers = {addresses}"


@pytest.mark.parametrize(
    ("within", "past", "cause"),
    [
        ("#" * MIB, "#" * 32 * MIB, "at most 1048576 bytes"),
        ("heartbeat = 5\n" * 19_999, "\n" * MIB, "at most 20000 lines"),
        ("loopback_users." + "u" * 255 + " = true", "k" * 512 * KIB + " = 1", "expected key = value"),
        ("default_pass = " + "x" * 16 * KIB, "default_pass = " + "x" * 512 * KIB, "at most 16384 bytes"),
        (peers(7), peers(500), "1 to 7 addresses"),
    ],
    ids=["bytes", "lines", "key", "value", "members"],
)
def test_configuration(broker, configure, refusal, within, past, cause):
    configure(within, start=False)
    check = subprocess.run([*broker.command(), "--check"], env=broker.environment(), capture_output=True, text=True)
    assert check.returncode == 0, check.stderr
    configure(past, start=False)
    assert cause in refusal()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("load_definitions = {0}", "at most 64 MiB"),
        ("listeners.ssl.1 = 127.0.0.1:0\nssl_options.certfile = {0}\nssl_options.keyfile = {0}", "4194304 bytes"),
    ],
    ids=["definitions", "certificate"],
)
def test_file_of_a_terabyte(configure, refusal, tmp_path, config, cause):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(1 << 40)
    configure(config.format(tmp_path / "huge"), start=False)
    assert cause in refusal()
