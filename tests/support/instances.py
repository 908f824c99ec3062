"""Rows of SWE-bench, SWE-smith and SWE-rebench, and local images laid out as theirs are."""

import json
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

from docker.types import Mount

from environments.sandbox.files import File
from environments.swe.patches import make_patch
from tests.support.docker import BASE_IMAGE
from tests.support.shop import write_files

CLEAN = '''"""Lengths, in the units of the old world."""


def to_feet(inches):
    whole_feet, remainder = divmod(inches, 12)
    return whole_feet + remainder / 12


def describe(inches):
    measured_in_feet = to_feet(inches)
    return f"{measured_in_feet:g} ft"
'''
BUGGY = CLEAN.replace("whole_feet + remainder / 12", "whole_feet")
OLD_TESTS = """import pytest

from ruler.units import describe


@pytest.mark.parametrize("inches, text", [(12, "1 ft"), (24, "2 ft")])
def test_whole(inches, text):
    assert describe(inches) == text


@pytest.mark.xfail
def test_metric():
    assert describe(39).endswith(" m")
"""
NEW_TEST = """from ruler.units import to_feet


def test_half_a_foot():
    assert to_feet(6) == 0.5
"""
CHECK = (
    """test "$(python -c 'from ruler.units import *; print(to_feet({}))')" {} && echo PASS: {}"""
)
UNITS = "ruler/units.py"

_SET_UP = """
    set -e
    env=/opt/miniconda3/envs/testbed
    python3 -m venv --without-pip $env
    site=$(echo $env/lib/python*/site-packages)
    cp -r /given/site/* $site
    python3 -m compileall -q $site
    mkdir /opt/miniconda3/bin
    echo 'PATH=/opt/miniconda3/envs/$1/bin:$PATH' >/opt/miniconda3/bin/activate
    mkdir -p $site/neighbour/_vendor && cp -r /given/repo/ruler $site/neighbour/_vendor
    cp -r /given/repo {workdir} && cd {workdir}
    git init -q && git config user.name a && git config user.email a@localhost
    git add . && git add -f notes.log && git commit -qm 'The fix'
    python3 -m compileall -q ruler
    cp /given/units.py ruler && git commit -qam 'The task' --allow-empty
    mkdir -p build/empty && echo compiled >build/object.o
    {extra}
"""


def diff(path, old, new):
    before, after = (text and File(text.encode()) for text in (old, new))
    return make_patch(lambda _: before, {path: after})


FIX, BUG = diff(UNITS, BUGGY, CLEAN), diff(UNITS, CLEAN, BUGGY)
_COMMON = {
    "repo": "acme/ruler",
    "problem_statement": "Half a foot is shown as none.",
    "FAIL_TO_PASS": ["tests/test_parts.py::test_half_a_foot"],
    # As the parsers that made real rows leave them: cut at a space, and with expected failures.
    "PASS_TO_PASS": ["tests/test_units.py::test_whole[12-1", "tests/test_units.py::test_metric"],
}
BENCH = _COMMON | {
    "instance_id": "acme__Ruler-7",
    "base_commit": "0" * 40,
    "patch": FIX,
    "test_patch": diff("tests/test_parts.py", None, NEW_TEST),
    "version": "1.0",
}
SMITH = _COMMON | {
    "instance_id": "acme__ruler.0a1b2c3d.func_basic__x1",
    "patch": BUG,
    "image_name": "swesmith.x86_64.acme__ruler.0a1b2c3d",
}
REBENCH = BENCH | {
    "instance_id": "acme__ruler-8",
    "docker_image": "swebench/sweb.eval.x86_64.acme_1776_ruler-7",
    "install_config": {"test_cmd": "python -m pytest -rA -q tests/test_units.py", "log_parser": "parse_log_pytest"},
}  # fmt: skip
REBENCH_V2 = BENCH | {
    "instance_id": "acme__ruler-9",
    "image_name": "rebench/acme-ruler:9",
    "test_patch": diff("checks/half.sh", None, CHECK.format(6, "= 0.5", "half") + "\n"),
    "FAIL_TO_PASS": ["half"],
    "PASS_TO_PASS": ["whole"],
    "install_config": {"test_cmd": ["cd checks", "sh whole.sh", "sh half.sh"], "log_parser": "parse_log_jq"},
}  # fmt: skip


def write_rows(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def build_image(client, folder, name, *, clean=False, workdir="/testbed"):
    """The fix is in its history, its bytecode and a neighbour. A `clean` one is SWE-smith's."""
    if client.images.list(name):
        return
    repo = {
        "ruler/__init__.py": "",
        UNITS: CLEAN,
        "tests/test_units.py": OLD_TESTS,
        "checks/whole.sh": CHECK.format(12, "!= ''", "whole"),
        ".gitignore": "build/\n*.log\n",
        "notes.log": "kept by force\n",
    }
    write_files(folder / "repo", repo | ({"tests/test_parts.py": NEW_TEST} if clean else {}))
    (folder / "units.py").write_text(CLEAN if clean else BUGGY)
    mounts = [Mount(f"/given/{name}", str(folder / name), "bind") for name in ("repo", "units.py")]
    for module in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py"):
        path = Path(find_spec(module).origin)
        path = path.parent if path.stem == "__init__" else path
        mounts.append(Mount(f"/given/site/{path.name}", str(path), "bind", read_only=True))
    extra = "mkdir build/lib && cp -r ruler build/lib" if clean else ""
    script = dedent(_SET_UP).format(workdir=workdir, extra=extra)
    container = client.containers.create(
        BASE_IMAGE, ["bash", "-c", script], mounts=mounts, network_mode="none"
    )
    try:
        container.start()
        assert container.wait()["StatusCode"] == 0, container.logs().decode()
        container.commit(*name.split(":"))
    finally:
        container.remove(force=True)
