"""A directory of tasks needs nothing of the machine or the sandbox that made it."""

import json
import shutil

import pytest

import tracemill
from engine.disk import remove_tree
from tests.support.server import agent
from tests.support.shop import write_files

PROJECT = {
    "tally.py": """
        import six


        def total(numbers):
            return sum(numbers) + 1


        def is_text(value):
            return isinstance(value, six.text_type)
    """,
    "requirements.txt": "six\n",
    "test_tally.py": """
        import sqlite3
        import ssl

        from tally import is_text, total

        def test_total():
            assert total([1, 2]) == 4

        def test_text():
            assert is_text("a") and not is_text(b"a")
    """,
}


def test_a_copy_verifies_without_the_cache_the_source_or_the_original(tmp_path, monkeypatch):
    here, there = tmp_path / "here", tmp_path / "there"
    monkeypatch.setenv("TRACEMILL_CACHE", str(here / "cache"))
    made = tracemill.inject(write_files(here / "tally", PROJECT), out=here / "tasks", limit=2)
    copy = shutil.copytree(here / "tasks", there / "copy")
    remove_tree(here)

    monkeypatch.setenv("TRACEMILL_CACHE", str(there / "cache"))
    assert (made.kept, tracemill.verify(copy).agreed, here.exists()) == (2, 2, False)
    [saved], [built] = copy.glob("*/*/recipe.json"), there.glob("cache/*/*/recipe.json")
    assert saved.read_text() == built.read_text()
    assert any(pin.startswith("six==") for pin in json.loads(saved.read_text())["requirements"])


@pytest.mark.slow
def test_tasks_pass_between_the_sandboxes(docker_engine, server, tmp_path):
    source = write_files(tmp_path / "tally", PROJECT)
    for maker, checker in (("docker", "bubblewrap"), ("bubblewrap", "docker")):
        assert tracemill.inject(source, out=tmp_path / maker, limit=1, sandbox=maker).kept == 1
        assert tracemill.verify(tmp_path / maker, sandbox=checker).agreed == 1

    [task] = tracemill.records(tmp_path / "docker")
    server.respond = agent(
        "grep -rlF 'def is_text' /testbed /opt /tmp /home /run; git log --all --format=%s",
        f"git apply <<'END'\n{task.swe.fix_patch}END",
    )
    tracemill.rollout(
        tmp_path / "docker", teacher=server.url, out=tmp_path / "out", sandbox="docker"
    )
    [done] = tracemill.records(tmp_path / "out")
    assert "<output>\n/testbed/tally.py\nInitial commit\n</output>" in done.messages[3].content
    assert done.verdict == "correct"
