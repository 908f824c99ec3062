"""Pythons that the machine lacks, and the choice among them."""

import pytest

from engine.errors import TracemillError
from environments.sandbox.bubblewrap import Bubblewrap
from environments.sandbox.protocol import Spec
from environments.swe.interpreter import find_interpreter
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
