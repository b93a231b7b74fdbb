"""Maven, with its downloads under target/."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD_TIMEOUT = 900  # the first one downloads everything


def maven(folder, *arguments):
    command = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={ROOT / 'target/maven'}", *arguments]
    subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, check=True, timeout=BUILD_TIMEOUT)
