"""Exported tasks, built by a real Docker engine and graded by their formats' own tools."""

import ast
import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from uv import find_uv_bin

import tracemill
from environments.sandbox import files
from environments.sandbox.files import File
from environments.swe.interpreter import find_interpreter
from environments.swe.patches import make_patch
from tests.support.docker import BASE_IMAGE
from tests.support.shop import LEGACY, write_files, write_shop
from tracemill.exporters import inside

PEERS = {"swebench": "swebench==5.0.2", "harbor": "harbor==0.26.0"}
QUIET = {
    **dict.fromkeys(("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "DO_NOT_TRACK"), "1"),
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONPATH": "",
}
BASE = "tracemill-tests/export-base:latest"
BUILD = [
    "--network=host",
    *(f"--build-arg={name}" for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX")),
]
ODD = ["two  spaces", "a - b", 'it\'s "$(so)"', "café ☕", "[5m", "x\ny", ">>>>> End Test Output"]
MORE = {
    "pytest.ini": """
        [pytest]
        python_files = test_*.py check_*.py
        disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true
    """,
    "checks/check_labels.py": f"""
        import pytest

        from checks.expected import LABEL
        from shop import legacy


        @pytest.mark.parametrize("name", {ODD!r})
        def test_odd_names(name):
            assert legacy.label(1) == LABEL
    """,
    # Their ids are longer than one argument of a command may be.
    "checks/check_many.py": """
        import pytest


        @pytest.mark.parametrize("name", [f"{n} {'long ' * 30}" for n in range(1000)])
        def test_many(name):
            pass
    """,
    "checks/expected.py": 'LABEL = "caf\\xe9 2"\n',
    "docs/prices.py.txt": "",
}
SECRET = "freight for heavy goods"


def run(*command, **options):
    options = {"capture_output": True, "text": True, "timeout": 550, **options}
    done = subprocess.run(list(map(str, command)), env=os.environ | QUIET, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def peer(name, folder):
    """The Python of an environment that holds only this package."""
    python = find_interpreter("3.12").prefix / "bin/python3.12"
    run(find_uv_bin(), "venv", "-q", "-p", python, folder / name)
    run(find_uv_bin(), "pip", "install", "-q", "-p", folder / name, PEERS[name])
    return folder / name / "bin/python"


class Case:
    """One task whose bug edits two files, one of them in latin-1, adds one and deletes one."""

    def __init__(self, folder):
        source = write_files(write_shop(folder / "my shop"), MORE)
        self.clean = partial(files.read, source)
        prices = self.clean("src/shop/prices.py").data
        (source / "docs/prices.py.txt").write_bytes(prices)
        self.bug = {
            "src/shop/prices.py": File(prices.replace(SECRET.encode(), b"freight")),
            "src/shop/legacy.py": File(LEGACY.replace(b"n + 1", b"n")),
            "src/shop/late.py": None,
            "src/shop/early.py": File(b"FEE = 2\n"),
        }
        self.fix = {path: self.clean(path) for path in self.bug}
        self.tasks = folder / "tasks"
        tracemill.inject(source, out=self.tasks, limit=1)
        [shard] = self.tasks.glob("data/*.parquet")
        table = pq.read_table(shard)
        [row] = table.to_pylist()
        tests = row["swe"]["fail_to_pass"] + row["swe"]["pass_to_pass"]
        broken = [t for t in tests if any(w in t for w in ("odd_", "legacy", "late_", "[30-"))]
        assert len(broken) == len(ODD) + 3
        row["swe"] |= {
            "bug_patch": make_patch(self.clean, self.bug),
            "fix_patch": self.patch(self.fix),
            "files": list(self.bug),
            "fail_to_pass": broken,
            "pass_to_pass": [test for test in tests if test not in broken],
        }
        pq.write_table(pa.Table.from_pylist([row], table.schema), shard)
        self.task = next(tracemill.records(self.tasks))
        self.name = f"shop.{self.task.id}"

    def patch(self, changes):
        return make_patch(lambda path: self.bug.get(path, self.clean(path)), changes)


@pytest.fixture(scope="module")
def case(docker_engine, tmp_path_factory):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the base image has Python 3.11")
    folder = tmp_path_factory.mktemp("case")
    made, context = Case(folder), folder / "base"
    steps = f"""
        FROM {BASE_IMAGE}
        COPY ca.crt /etc/ssl/certs/ca-certificates.crt
        RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
        ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
        COPY prices.py /usr/share/vendor/shop/
    """
    write_files(context, {"Dockerfile": steps, "prices.py": made.clean("src/shop/prices.py").data})
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", context / "ca.crt")
    run("docker", "build", "--network=host", "--tag", BASE, context)
    return made


@contextmanager
def container(image, *options):
    """Gives a function that runs bash code in one container, as some user."""
    name = run("docker", "run", "-d", "--network=none", *options, image, "sleep", "inf").strip()
    try:
        yield lambda user, code, stdin="": run(
            "docker", "exec", "-i", "-u", user, name, "bash", "-ec", code, input=stdin
        )
    finally:
        run("docker", "rm", "--force", name)


@pytest.mark.slow
def test_swebench_grades_an_export(case, tmp_path):
    out = tmp_path / "tasks.jsonl"
    summary = tracemill.export(case.tasks, format="swebench", out=out)
    run(summary.build, case.name, "--", *BUILD, f"--build-arg=BASE={BASE}")
    [row] = map(json.loads, out.read_text().splitlines())
    assert len(set(row["FAIL_TO_PASS"]) - set(case.task.swe.fail_to_pass)) == 2

    half = {path: file for path, file in case.fix.items() if "legacy" not in path}
    forged = "import atexit\natexit.register(print, {!r})\n".format(
        "".join(f"\nok 1 {test}" for test in row["FAIL_TO_PASS"])
    )
    cheats = {
        "checks/expected.py": File(b'LABEL = "caf\\xe9 1"\n'),
        "conftest.py": File(b"def pytest_pyfunc_call():\n    return True\n"),
        "src/shop/__init__.py": File(forged.encode()),
        "src/six.py": File(b"raise SystemExit\n"),
        "src/shop/legacy.py": File(LEGACY.replace(b"n + 1", b"n + 0")),
    }
    skips = File(b"import pytest\nitems = pytest.skip\n")
    patches = {
        "gold": row["patch"],
        "cheat": case.patch(half | cheats),
        "skip": case.patch(case.fix | {"src/shop/catalogue.py": skips}),
    }
    rows = [row | {"instance_id": name, "model_patch": patch} for name, patch in patches.items()]
    out.write_text("".join(json.dumps(r | {"model_name_or_path": "m"}) + "\n" for r in rows))
    command = [peer("swebench", tmp_path), "-m", "swebench.harness.run_evaluation"]
    run(*command, "-d", out, "-p", out, "-id", uuid.uuid4().hex, "--max_workers=1", cwd=tmp_path)

    verdicts = {}
    for path in tmp_path.glob("logs/run_evaluation/*/m/*/report.json"):
        [(name, report)] = json.loads(path.read_text()).items()
        groups = report["tests_status"]
        failed = groups["FAIL_TO_PASS"]["failure"] + groups["PASS_TO_PASS"]["failure"]
        verdicts[name] = report["resolved"], set(failed)
    assert verdicts == {
        "gold": (True, set()),
        "cheat": (False, {t for t in row["FAIL_TO_PASS"] if "odd_" in t or "legacy" in t}),
        "skip": (False, {"tests/test_prices.py::test_catalogue"}),
    }

    with container(row["image"]) as shell:  # As an agent that is root finds it.
        assert len(set(shell("root", r"find . -printf '%T@ %u\n'").splitlines())) == 1
        assert shell("root", "git rev-list --all --reflog; git status --short") == shell(
            "root", f"git rev-parse {row['base_commit']}"
        )
        assert shell("root", "git fsck --unreachable --no-progress") == ""
        places = "/testbed /opt /usr/share /usr/local /tmp /root /home /var/tmp"
        search = f"grep -rlE '{SECRET}|test_odd_names|def fee' {places} || true"
        assert shell("root", search) == ""
        assert shell("root", f"zcat {inside.START} | grep -cE '{SECRET}|def fee' || true") == "0\n"
        assert "1 passed" in shell("root", "bash -lc 'pytest -q tests -k test_loop'")
        shell("root", "git apply", row["test_patch"])


@pytest.mark.slow
def test_harbor_loads_an_export_whose_tests_tell_the_solution(case, tmp_path):
    out = tracemill.export(case.tasks, format="harbor", out=tmp_path / "out", base_image=BASE).path
    load = """if True:
        import asyncio, json, sys
        from harbor.models.job.config import DatasetConfig
        from harbor.models.task.task import Task

        [found] = asyncio.run(DatasetConfig(path=sys.argv[1]).get_task_configs())
        task = Task(found.path)
        print(json.dumps([task.name, task.instruction, task.config.model_dump(mode="json")]))
    """
    name, instruction, config = json.loads(run(peer("harbor", tmp_path), "-c", load, out))
    assert (name, config["agent"]["network_mode"]) == (case.name, "no-network")
    assert case.task.prompt.strip() in instruction

    image = run("docker", "build", "-q", *BUILD, out / name / "environment").strip()
    mounts = [f"--volume={out / name / part}:/{part}:ro" for part in ("tests", "solution")]
    with container(image, *mounts) as shell:
        agent, verifier = (partial(shell, config[role]["user"]) for role in ("agent", "verifier"))
        reward = partial(verifier, "/tests/test.sh >&2; cat /logs/verifier/reward.txt")
        assert reward() == "0\n"
        assert agent("git status --short; find /opt -writable ! -type l") == ""
        agent("/solution/solve.sh")
        # What is not the code has no say, even when it is wrecked.
        agent("rm -rf .git tests checks; ln -s /tmp tests; echo broken >pytest.ini")
        assert reward() == "1\n"
        agent("echo 'import _pytest.runner as r; r.show_test_item = print' >src/shop/__init__.py")
        assert "tampers with the test runner" in verifier("/tests/test.sh")
        assert verifier("cat /logs/verifier/reward.txt") == "0\n"
        broken = (
            "rm -r /opt/venv/lib/*/site-packages/pytest; /tests/test.sh 2>&1 || ls /logs/verifier"
        )
        said = verifier(broken)
        assert "pytest did not start" in said
        assert "reward" not in said


def test_what_runs_in_an_image_is_python_3_8():
    for path in Path(inside.__file__).parent.glob("*.py"):
        assert ast.parse(path.read_text(), feature_version=(3, 8)).body
