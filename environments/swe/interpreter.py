"""A Python, this machine's or conda-forge's, as a sandbox sees it: at /opt/python, bare."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from engine.errors import TracemillError
from environments.sandbox.conda import FetchError, from_conda_forge
from environments.sandbox.protocol import Mount

PREFIX = "/opt/python"
OLDEST = (3, 8)
"""The harness runs on no older one."""
CONDA_FORGE = "conda-forge:"
_LIBRARY = "/opt/libpython"
_PARTS = ("lib", "lib64", "include", "ssl/cert.pem", "share/terminfo", "share/zoneinfo")
_ASK = "import json, sys; print(json.dumps([sys.base_prefix, list(sys.version_info[:3])]))"


@dataclass(frozen=True)
class Interpreter:
    prefix: Path
    release: tuple[int, ...]

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.release)

    @property
    def executable(self) -> str:
        return f"{'/usr' if self._is_system else PREFIX}/bin/python{self.version}"

    @property
    def mounts(self) -> list[Mount]:
        if self._is_system:
            return []
        parts = (f"bin/python{self.version}", *_PARTS)
        found = [
            Mount(self.prefix / p, f"{PREFIX}/{p}") for p in parts if (self.prefix / p).exists()
        ]
        return found + [Mount(path, f"{_LIBRARY}/{path.name}") for path in self._libraries]

    @property
    def hidden(self) -> list[str]:
        """Its packages, which may include a clean copy of the repository under test."""
        packages = [] if self._is_system else self.prefix.glob("lib*/python*/site-packages")
        return [
            f"{PREFIX}/{p.relative_to(self.prefix)}" for p in packages if not p.parent.is_symlink()
        ]

    @property
    def env(self) -> dict[str, str]:
        # A shared build looks for its library under the prefix that it was built for.
        return {"LD_LIBRARY_PATH": _LIBRARY} if self._libraries else {}

    @property
    def _is_system(self) -> bool:
        return self.prefix == Path("/usr")

    @property
    def _libraries(self) -> list[Path]:
        return [] if self._is_system else [*self.prefix.glob(f"lib/libpython{self.version}.so.*")]


@cache
def find_interpreter(wanted: str | None) -> Interpreter:
    """Find a Python by path, or by version, as in 3.12 or conda-forge:3.12.

    None is the one that runs tracemill. A version that the machine lacks comes from conda-forge.
    """
    own = Interpreter(Path(sys.base_prefix).resolve(), sys.version_info[:3])
    if wanted is None or wanted == own.version:
        return own
    if wanted.startswith(CONDA_FORGE):
        return conda_python(wanted.removeprefix(CONDA_FORGE))
    if re.fullmatch(r"\d+(\.\d+)+", wanted):
        return _ask(f"python{wanted}") or conda_python(wanted)
    if found := _ask(f"python{wanted}") or _ask(wanted):
        return found
    raise TracemillError(
        f"Python '{wanted}' was not found; give a version such as 3.12, or a path."
    )


@cache
def conda_python(version: str) -> Interpreter:
    """conda-forge's build of a version, such as 3.9. It brings its libraries, all but libc."""
    if not (named := re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?", version)):
        raise TracemillError(f"'{version}' is not a version of Python, such as 3.12.")
    major, minor = int(named[1]), int(named[2])
    _check_age((major, minor))
    # Naming the ABI rules out PyPy and the free-threaded builds.
    specs = [f"python {version}.*", f"python_abi {major}.{minor}.* *_cp{major}{minor}"]
    try:
        prefix = from_conda_forge(f"python-{version}", specs, f"Python {version} is needed", PREFIX)
    except FetchError as error:
        raise TracemillError(
            f"Python {version} could not be fetched from conda-forge ({error}); "
            "install it and put it on PATH."
        ) from None
    if found := _ask(str(prefix / f"bin/python{major}.{minor}")):
        return found
    raise TracemillError(f"The Python in {prefix} does not run; delete that folder.")


def _ask(command: str) -> Interpreter | None:
    """None if it is absent or does not run, as with a pyenv shim of a version not in use."""
    executable = shutil.which(command)
    asked = executable and subprocess.run([executable, "-I", "-c", _ASK], capture_output=True)
    if not asked or asked.returncode:
        return None
    try:
        prefix, release = json.loads(asked.stdout)
    except ValueError:
        return None
    _check_age(tuple(release))
    return Interpreter(Path(prefix).resolve(), tuple(release))


def _check_age(release: tuple[int, ...]) -> None:
    if release < OLDEST:
        shown = "Python {}.{} is too old; repositories need {}.{} or later."
        raise TracemillError(shown.format(*release[:2], *OLDEST))
