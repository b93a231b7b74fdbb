"""The check for circles of imports, on small crates with and without one."""

import subprocess
import sys
from pathlib import Path

import pytest

CIRCLES = Path(__file__).parents[2] / ".ci" / "circles"

# Here `queue` depends on `lane` through two re-exports, and nothing leads back.
SOUND = {
    "lib.rs": "mod lanes;\nmod queue;\npub use lanes::Lane;\npub use queue::{Queue, helper as renamed};",
    "queue.rs": "use crate::Lane;\npub struct Queue(Lane);\npub fn helper() {}",
    "lanes/mod.rs": "mod lane;\npub use lane::*;",
    "lanes/lane.rs": "pub struct Lane;\n",
}


def check(folder, added):
    for name, text in SOUND.items():
        file = folder / "src" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text + added if name == "lanes/lane.rs" else text)
    return subprocess.run([sys.executable, CIRCLES, folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("planted", "name"),
    [
        ("use crate::Queue;", "Queue"),
        ("use crate::{queue::{self}};\nfn f() { queue::helper() }", "helper"),
        ("fn f() { super::super::queue::helper() }", "helper"),
        ("fn f() { crate::renamed() }", "helper"),
        ("use crate::*;\nfn f(_: Queue) {}", "Queue"),
        ("#[cfg(test)]\nfn f<A, B>() {}\nuse crate::Queue;", "Queue"),
    ],
)
def test_a_planted_circle_is_shown_with_its_edges(tmp_path, planted, name):
    outcome = check(tmp_path, planted)
    assert outcome.returncode == 1
    assert outcome.stdout.splitlines() == [
        f"{tmp_path.name}: a circle of 2 files",
        f"  lanes/lane.rs -> queue.rs: {name}",
        "  queue.rs -> lanes/lane.rs: Lane",
    ]


@pytest.mark.parametrize(
    "harmless",
    [
        "",
        "#[cfg(test)]\nmod tests { use crate::Queue; }",
        '/// See [`crate::Queue`].\nconst QUOTE: char = \'"\';\nconst TEXT: &str = "crate::Queue";',
    ],
)
def test_re_exports_tests_and_comments_close_no_circle(tmp_path, harmless):
    outcome = check(tmp_path, harmless)
    assert (outcome.returncode, outcome.stdout, outcome.stderr) == (0, "", "")
