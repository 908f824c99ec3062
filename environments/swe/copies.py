"""Finding copies of a repository's code among the system's programs and its own dependencies.

Packages vendor one another, so an agent could otherwise read the fix from a neighbour.
"""

import os
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from environments.sandbox import files, system
from environments.swe.testbed import Testbed

_PATTERNS = ("*.py", "*.whl", "*.egg", "*.zip", "*.tar.gz")
# The standard library must stay whole, even where it has adopted the repository's code.
_STANDARD = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages|ensurepip/_bundled)")


class Original(NamedTuple):
    path: str
    size: int
    lines: set[bytes]

    def resembles(self, other: Path) -> bool:
        """Whether most of its longer lines occur in the other, as in another release."""
        with suppress(OSError):
            if self.size / 3 < other.stat().st_size < 3 * self.size:
                theirs = map(bytes.strip, other.read_bytes().splitlines())
                return 2 * len(self.lines.intersection(theirs)) > len(self.lines)
        return False


def find_copies(testbed: Testbed) -> list[str]:
    """Paths in the testbed's sandbox that must be hidden from an agent."""
    spec = testbed.spec()
    own: dict[str, list[Original]] = defaultdict(list)
    for path in testbed.paths:
        if path.endswith(".py") and path not in testbed.tests:
            file = files.read(testbed.tree, path)
            if file and len(lines := _code_lines(file.data)) >= 3:
                own[PurePosixPath(path).name].append(Original(path, len(file.data), lines))
    project = re.sub(r"[-_.]", "[-_.]", testbed.recipe.repo)
    archive = re.compile(
        rf"({project}|pip|setuptools)(-\d.*)?\.(whl|egg|zip|tar\.gz)", re.IGNORECASE
    )
    hidden = tuple(f"{path}/" for path in (*system.private_paths(), *spec.hidden))

    copies = []
    for mount in (*system.programs(), *spec.mounts):
        for relative in _python_files(mount.source):
            seen, name = f"{mount.target}/{relative}", relative.rpartition("/")[2]
            if archive.fullmatch(name):
                copies.append(seen)
            elif name in own and not seen.startswith(hidden) and not _STANDARD.search(seen):
                host = mount.source / relative
                for original in own[name]:
                    if original.resembles(host):
                        copies += _with_bytecode(original.path, host, PurePosixPath(seen))
    return sorted(set(copies))


@cache
def _python_files(folder: Path) -> list[str]:
    names = [word for pattern in _PATTERNS for word in ("-o", "-name", pattern)][1:]
    command = ["find", f"{folder}/", "(", *names, ")", "-type", "f", "-printf", r"%P\0"]
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout).split("\0")[:-1]


def _code_lines(data: bytes) -> set[bytes]:
    lines = (line.strip() for line in data.splitlines())
    return {
        line for line in lines if len(line) > 12 and not line.startswith((b"#", b"from", b"import"))
    }


def _with_bytecode(path: str, host: Path, seen: PurePosixPath) -> list[str]:
    if seen.parent.name == PurePosixPath(path).parent.name:
        return [str(seen.parent)]
    compiled = host.parent.glob(f"__pycache__/{host.stem}.*")
    return [str(seen), *(str(seen.parent / "__pycache__" / file.name) for file in compiled)]
