"""Data folders, and the commands that read and make them."""

import json
import shutil
import subprocess

from .broker import BINARY
from .target import TIMEOUT


def leveret(*arguments, status=0):
    """Checks a command's exit status, and returns all that it printed."""
    run = subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=6 * TIMEOUT)
    assert run.returncode == status, run.stdout + run.stderr
    return run.stdout + run.stderr


def check(folder, *options, status=0):
    return json.loads(leveret("check", "--json", "--data-dir", folder, *options, status=status))


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def flip(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def run_on(broker, folder):
    """Starts the broker again on a folder, which must be sound, in place of its own."""
    broker.kill()
    check(folder)
    shutil.rmtree(broker.data)
    folder.rename(broker.data)
    broker.start()
