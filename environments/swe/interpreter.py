"""A Python of this machine's, as a sandbox sees it: at /opt/python, without its packages."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from engine.errors import TracemillError
from environments.sandbox.protocol import Mount

PREFIX = "/opt/python"
_LIBRARY = "/opt/libpython"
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
        parts = (f"bin/python{self.version}", "lib", "lib64", "include")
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
    """Find a Python by path or by version, such as 3.12. None is the one that runs tracemill."""
    own = Interpreter(Path(sys.base_prefix).resolve(), sys.version_info[:3])
    if wanted in (None, own.version):
        return own
    assert wanted
    executable = shutil.which(f"python{wanted}") or shutil.which(wanted)
    asked = executable and subprocess.run([executable, "-Ic", _ASK], capture_output=True)
    if not asked or asked.returncode:
        raise TracemillError(f"Python '{wanted}' was not found; install it and put it on PATH.")
    prefix, release = json.loads(asked.stdout)
    if release < [3, 8]:
        raise TracemillError(f"Python '{wanted}' is too old; repositories need 3.8 or later.")
    return Interpreter(Path(prefix).resolve(), tuple(release))
