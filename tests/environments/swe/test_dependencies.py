from textwrap import dedent

import pytest

from environments.sandbox.files import File
from environments.swe.dependencies import find_requirements
from environments.swe.snapshot import Snapshot

CASES = {
    "extras": (
        {"pyproject.toml": "[project.optional-dependencies]\ntests = []\ndocs = []\ndev = []"},
        [".[tests]"],
    ),
    "groups": (
        {
            "pyproject.toml": '[dependency-groups]\nbase = ["a"]\ntest = [{include-group = "base"}, "b>1"]'
        },
        ["a", "b>1"],
    ),
    "development, without its linters": (
        {
            "pyproject.toml": '[project]\nname = "me"\n[dependency-groups]\ndev = ["ruff", "a", "me[x]"]'
        },
        ["a", ".[x]"],
    ),
    "poetry": ({"pyproject.toml": '[tool.poetry.group.test.dependencies]\na = "^1"'}, ["a"]),
    "setup.cfg": (
        {"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting = a"},
        [".[testing]"],
    ),
    "setup.py": (
        {"setup.py": "setup(extras_require={'test': x}, tests_require=['a[b]'],\n)"},
        [".[test]", "a[b]"],
    ),
    "tox.ini": (
        {
            "setup.py": "",
            "tox.ini": "[testenv]\nextras = x, y, lint\ndeps =\n a\n py27: b\n -r{toxinidir}/more.txt",
            "more.txt": "c",
        },
        ["a", "c", ".[x]", ".[y]"],
    ),
    "tox in toml": ({"pyproject.toml": '[tool.tox.env_run_base]\ndeps = ["a"]'}, ["a"]),
    "requirements as people save them": (
        {
            "setup.py": "",
            "requirements/test.txt": "\ufeff-r base.txt\r\n--index-url x\r\nb==1 \\\r\n --hash=sha256:0 # c",
            "requirements/base.txt": "a\n-r test.txt",
            "requirements/latest.txt": "z",
        },
        ["a", "b==1"],
    ),
    "no package": ({"requirements.txt": "a", "pyproject.toml": "[tool.ruff]"}, ["a"]),
    "a plugin that the settings imply": (
        {"pytest.ini": "[pytest]\naddopts = --cov=x"},
        ["pytest-cov"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_requirements_are_found(case):
    files, expected = CASES[case]
    snapshot = Snapshot({name: File(dedent(text).encode()) for name, text in files.items()})
    assert find_requirements(snapshot) == expected
