"""Pythons that the machine lacks, and the choice among them."""

import pytest

from engine.errors import TracemillError
from environments.sandbox.bubblewrap import Bubblewrap
from environments.sandbox.files import File
from environments.sandbox.protocol import Spec
from environments.swe.interpreter import find_interpreter
from environments.swe.snapshot import Snapshot
from environments.swe.versions import first_python, other_python
from tests.support.repos import CALC, build
from tests.support.shop import write_files

PROBE = """
import ctypes, curses, lzma, sqlite3, ssl, sys, sysconfig
assert ssl.create_default_context().cert_store_stats()["x509_ca"]
curses.setupterm("xterm", 1)
print(sys.version_info[:2], sys.prefix, sysconfig.get_config_var("INCLUDEPY"))
"""


@pytest.mark.slow
async def test_conda_forge_stands_in_for_a_shim_that_does_not_run(tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/python3.8": "#!/bin/sh\nexit 127", "tree/probe.py": PROBE})
    (tmp_path / "bin/python3.8").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    python = find_interpreter.__wrapped__("3.8")
    assert python == find_interpreter("conda-forge:3.8")
    spec = Spec(tmp_path / "tree", mounts=python.mounts, hidden=python.hidden, env=python.env)
    async with (await Bubblewrap.connect()).open(spec) as sandbox:
        result = await sandbox.run(f"{python.executable} probe.py", 60)
    assert result.output == "(3, 8) /opt/python /opt/python/include/python3.8\n"


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ("2.7", "Python 2.7 is too old"),
        ("conda-forge:latest", "'latest' is not a version"),
        ("/absent/python", "was not found"),
        ("/bin/true", "was not found"),
        pytest.param("3.99", "could not be fetched from conda-forge", marks=pytest.mark.slow),
    ],
)
def test_a_python_that_cannot_be_had(wanted, cause):
    with pytest.raises(TracemillError, match=cause):
        find_interpreter(wanted)


def snapshot(files):
    return Snapshot({name: File(text.encode()) for name, text in files.items()})


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, find_interpreter(None).version),
        ({"PKG-INFO": "Requires-Python: >=3.7,<3.10"}, "3.9"),
        ({"pyproject.toml": "[project]\nrequires-python = '>=3.25'"}, "3.25"),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.25'"}, "3.25"),
        ({"setup.cfg": "[options]\npython_requires = ~=3.9.4"}, "conda-forge:3.9"),
        ({"setup.py": "setup(python_requires='==3.8.*')"}, "3.8"),
        ({"PKG-INFO": "Requires-Python: 3.6 or so"}, find_interpreter(None).version),
    ],
)
def test_the_first_python(files, expected):
    assert first_python(snapshot(files)) == expected


@pytest.mark.parametrize(
    ("files", "log", "expected"),
    [
        ({}, "No module named 'numpy'", None),
        ({}, "No module named 'imp'", "3.11"),
        ({}, "cannot import name 'Mapping' from 'collections' (/usr/lib)", "3.9"),
        ({}, "and a==1 depends on Python>=3.13, we can conclude", "3.13"),
        ({"setup.py": "'Programming Language :: Python :: 3.5',"}, "", "3.8"),
        ({"tox.ini": "[tox]\nenvlist = py{27,39,310}-a, pypy3"}, "", "3.10"),
        ({"tox.ini": "[tox]\nenvlist = py39, py313"}, "", None),
        ({"PKG-INFO": "Requires-Python: >=3.12"}, "No module named 'imp'", None),
    ],
)
def test_the_python_to_try_next(files, log, expected):
    assert other_python(snapshot(files), "3.12", log) == expected


async def test_a_suite_that_mostly_fails_is_tried_on_the_python_that_its_errors_name(tmp_path):
    calc = "import inspect\ndef names(): return inspect.getargspec(names).args"
    tests = "from calc import *\ndef test_a(): pass\ndef test_b(): names()\ndef test_c(): names()"
    files = {
        "calc.py": calc,
        "test_calc.py": tests,
        "PKG-INFO": "Requires-Python: !=3.9.*,!=3.10.*",
    }
    testbed = await build(write_files(tmp_path / "repo", files), tmp_path / "run")
    assert (testbed.recipe.python, len(testbed.baseline.passing)) == ("3.8", 3)


async def test_an_old_repository_gets_the_python_and_the_pytest_of_its_day(tmp_path, capsys):
    files = {
        "calc.py": "from fractions import gcd\n" + CALC["calc.py"],
        "test_calc.py": "import calc\nSET = []\ndef setup(): SET.append(1)\ndef test_a(): assert SET",
        "tox.ini": "[tox]\nenvlist = py27, py36",
    }
    repo = write_files(tmp_path / "repo", files)
    testbed = await build(repo, tmp_path / "run")
    assert (testbed.recipe.python, [*testbed.baseline.passing]) == ("3.8", ["test_calc.py::test_a"])
    assert "Trying Python 3.8, pytest<8" in capsys.readouterr().err
    assert (await build(repo, tmp_path / "run")).recipe == testbed.recipe
    assert capsys.readouterr().err == ""
