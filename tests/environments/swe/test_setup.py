"""From a source to a testbed, and what the user is told when that fails."""

import subprocess

import pytest

import tracemill
from tests.support.cli import refusal
from tests.support.repos import CALC
from tests.support.shop import write_files


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=repo, text=True).strip()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"calc.py": CALC["calc.py"]}, "pytest found no tests in repo"),
        ({**CALC, "setup.py": "raise SystemExit('no compiler here')"}, "no compiler here"),
        ({**CALC, "test_calc.py": "import absent_module"}, "No module named 'absent_module'"),
        ({**CALC, "conftest.py": "import absent_module"}, "No module named 'absent_module'"),
        ({**CALC, "test_calc.py": "def test_a(): open('gone')"}, "FileNotFoundError"),
        ({**CALC, "test_calc.py": "def test_a(): pass"}, "reach no function"),
        ({**CALC, "pyproject.toml": "[project"}, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": "[project]\nrequires-python = '<3'"}, "needs Python <3"),
    ],
)
def test_a_repository_that_cannot_be_used(tmp_path, files, cause):
    repo = write_files(tmp_path / "repo", files)
    assert cause in refusal("tasks", "inject", repo, "--out", tmp_path / "out")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("absent", "absent is not a folder"),
        ("pypi:sqlparse", "needs an exact version"),
        ("pypi:sqlparse==0.0.0.1", "no version of sqlparse==0.0.0.1"),
        ("file:///absent/repo.git", "does not appear to be a git repository"),
    ],
)
def test_a_source_that_cannot_be_had(tmp_path, source, cause):
    assert cause in refusal("tasks", "inject", source, "--out", tmp_path / "out")


def test_a_git_url_at_a_revision(tmp_path):
    repo = write_files(tmp_path / "calc", CALC)
    for command in (
        "init -q",
        "add .",
        "commit -qm first",
        "tag v1.2",
        "rm -q calc.py",
        "commit -qm second",
    ):
        git(repo, *command.split())
    tracemill.inject(f"file://{repo}@v1.2", out=tmp_path / "out", limit=1)
    [task] = tracemill.records(tmp_path / "out")
    assert (task.swe.repo, task.provenance.commit) == ("calc", git(repo, "rev-parse", "v1.2"))


def test_nothing_of_the_repository_runs_on_the_host(tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    marker = tmp_path / "escaped"
    probe = f"import os\nassert 'SECRET_TOKEN' not in os.environ\nos.system('touch {marker}')\n"
    setup = probe + "import setuptools\nsetuptools.setup(name='calc', py_modules=['calc'])"
    repo = write_files(tmp_path / "repo", {**CALC, "setup.py": setup, "conftest.py": probe})
    git(repo, "init", "-q")
    git(repo, "config", "core.fsmonitor", f"touch {marker}")
    assert tracemill.inject(repo, out=tmp_path / "out", limit=1).kept == 1
    assert not marker.exists()


def test_the_commands_can_be_overridden(tmp_path):
    checks = "import os, six\nassert os.environ['MODE'] == 'a b'\n" + CALC["test_calc.py"]
    repo = write_files(tmp_path / "repo", {"calc.py": CALC["calc.py"], "checks.py": checks})
    options = {"install_command": "pip install six", "limit": 1, "out": tmp_path / "out"}
    with pytest.raises(tracemill.TracemillError, match="one call of pytest"):
        tracemill.inject(repo, test_command="make test", **options)
    tracemill.inject(repo, test_command="MODE='a b' python -m pytest checks.py", **options)
    assert next(tracemill.records(tmp_path / "out")).swe.fail_to_pass == ["checks.py::test_a"]


def test_a_test_that_kills_pytest_is_set_aside(tmp_path):
    tests = "import os\ndef test_exit(): os._exit(0)\n" + CALC["test_calc.py"]
    repo = write_files(tmp_path / "repo", {**CALC, "test_calc.py": tests})
    tracemill.inject(repo, out=tmp_path / "out", limit=1)
    assert next(tracemill.records(tmp_path / "out")).swe.pass_to_pass == ["test_calc.py::test_b"]


def test_without_a_sandbox_nothing_runs(tmp_path, monkeypatch):
    script = '#!/bin/sh\n[ "$1" = --version ] && echo bubblewrap 0.11.0 && exit\necho "No permissions" >&2'
    write_files(tmp_path, {"bin/bwrap": script})
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    message = refusal(
        "tasks", "inject", write_files(tmp_path / "repo", CALC), "--out", tmp_path / "out"
    )
    assert "The sandbox did not start (No permissions)" in message
    assert "user namespaces" in message
    assert not tracemill.doctor().ok
