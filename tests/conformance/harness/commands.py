"""Running `leveret` as a person does, in a shell."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from .broker import BINARY
from .target import TIMEOUT

ESCAPES = "\x1b[2J\x07\x9b\u202e"
INCOMPLETE, USAGE, DATA, UNAVAILABLE, NO_PERMISSION = 2, 64, 65, 69, 77


@pytest.fixture
def shell(broker, tmp_path):
    """Runs a command with `leveret` on its path. Returns its output, or what it said of its failure."""
    (tmp_path / "leveret").symlink_to(Path(BINARY).resolve())
    variables = {"LEVERET_URL": f"http://127.0.0.1:{broker.http_port}", "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def shell(*command, status=0, stdin=b""):
        options = {"capture_output": True, "timeout": TIMEOUT, "cwd": tmp_path, "env": os.environ | variables}
        result = subprocess.run(command, input=stdin, **options)
        assert result.returncode == status, result.stderr
        assert not set((result.stdout + result.stderr).decode()) & set("\x1b\x07\x9b\u202e\r")
        return (result.stderr if status >= USAGE else result.stdout).decode()

    return shell


@pytest.fixture
def leveret(shell):
    return lambda *arguments, **options: shell("leveret", *arguments, **options)


@pytest.fixture
def data(leveret):
    return lambda *arguments, **options: json.loads(leveret(*arguments, "--json", **options))


@pytest.fixture
def obey(shell):
    """Runs the one command that some output suggests."""

    def obey(output):
        [command] = re.findall(r"^  (leveret .*)$", output, re.MULTILINE)
        return shell("bash", "-c", command)

    return obey


def payloads(listing):
    return [item["payload"] for item in listing["items"]]


def reject(ch, queue, *bodies):
    for body in bodies:
        ch.put(queue, body, message_id=body)
        ch.reject_next(queue)
    ch.sync()
