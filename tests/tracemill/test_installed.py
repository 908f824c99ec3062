"""The main job, from an installation outside the checkout, as a user who is not root."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from engine.disk import remove_tree
from tests.support.server import agent

ROOT = Path(__file__).parents[2]
NOBODY = 65534

pytestmark = pytest.mark.slow


@pytest.fixture
def home():
    folder = Path(tempfile.mkdtemp(prefix="tracemill user "))
    yield folder
    remove_tree(folder)


def readable_python():
    """One that a user other than its owner can run."""
    for candidate in (Path(sys.executable).resolve(), Path("/usr/bin/python3")):
        check = [candidate, "-c", "import sys; sys.exit(sys.version_info < (3, 11))"]
        open_to_all = all(parent.stat().st_mode & 1 for parent in candidate.parents)
        if candidate.exists() and (os.geteuid() or open_to_all) and not subprocess.call(check):
            return candidate
    pytest.skip("there is no Python 3.11 that another user can run")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_three_commands(home, server, origin, tmp_path):
    def run(*command, **options):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    uv, source = find_uv_bin(), tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "__pycache__"))
    if origin == "wheel":
        run(uv, "build", "--wheel", "--out-dir", tmp_path, source)
        [package] = tmp_path.glob("*.whl")
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in ("init", "add .", "commit -m all"):
            run("git", *identity, *step.split(), cwd=source)
        package = f"git+file://{source}"
    run(uv, "venv", "--python", readable_python(), home / "venv")
    run(
        uv, "pip", "install", "--link-mode=copy", "--compile-bytecode", "-p", home / "venv", package
    )

    env = {**os.environ, "HOME": str(home), "PATH": "/usr/bin:/bin"}
    for name in ("TRACEMILL_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        env.pop(name, None)
    user = {}
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def tracemill(command):
        return run(home / "venv/bin/tracemill", *command.split(), cwd=home, env=env, **user)

    first = tracemill("tasks inject pypi:sqlparse==0.6.1 --out runs/tasks --limit 1")
    assert "getting conda-forge's build" in first.stderr or shutil.which("bwrap")
    tracemill("export runs/tasks --format swesmith --out tasks.jsonl")
    bug = json.loads((home / "tasks.jsonl").read_text())["patch"]
    server.respond = agent(f"git apply -R <<'EOF'\n{bug}EOF", "mkdir d; touch d/f; chmod 0 d/f d")
    tracemill(f"rollout runs/tasks --teacher {server.url} --samples 2 --out runs/rollouts")
    assert "2 rows written" in tracemill("export runs/rollouts --format trl --out sft.jsonl").stdout
