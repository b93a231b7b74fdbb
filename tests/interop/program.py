"""A client's process, which reads and writes lines."""

import os
import subprocess
from collections import Counter

from harness import TIMEOUT, eventually


class Program:
    def __init__(self, command, folder, **variables):
        self.output, self.errors = folder / "output", folder / "errors"
        self.expected = Counter()
        with self.output.open("wb") as output, self.errors.open("wb") as errors:
            streams = {"stdin": subprocess.PIPE, "stdout": output, "stderr": errors}
            self.process = subprocess.Popen(command, env=os.environ | variables, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.errors.read_text(errors="replace"))  # shown if the test failed

    def lines(self):
        return self.output.read_text(encoding="utf-8", errors="replace").splitlines()

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def expect(self, *lines):
        """Waits until it has printed these too, in any order, and nothing else."""
        self.expected.update(lines)
        eventually(lambda: Counter(self.lines()), self.expected)

    def finish(self):
        self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == 0
        self.expect()
