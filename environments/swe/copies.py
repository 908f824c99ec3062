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

from environments.sandbox import files, system
from environments.swe.testbed import Testbed

_PATTERNS = ("*.py", "*.whl", "*.egg", "*.zip", "*.tar.gz")
# The standard library must stay whole, even where it has adopted the repository's code.
_STANDARD = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages|ensurepip/_bundled)")


def find_copies(testbed: Testbed) -> list[str]:
    """Paths in the testbed's sandbox that must be hidden from an agent."""
    spec = testbed.spec()
    own: dict[str, list[str]] = defaultdict(list)
    for path in testbed.paths:
        if path.endswith(".py") and path not in testbed.tests:
            own[PurePosixPath(path).name].append(path)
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
                for path in own[name]:
                    if _alike(testbed.tree, path, host):
                        copies += _with_bytecode(path, host, PurePosixPath(seen))
    return sorted(set(copies))


@cache
def _python_files(folder: Path) -> list[str]:
    names = [word for pattern in _PATTERNS for word in ("-o", "-name", pattern)][1:]
    command = ["find", f"{folder}/", "(", *names, ")", "-type", "f", "-printf", r"%P\0"]
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout).split("\0")[:-1]


def _alike(tree: Path, path: str, other: Path) -> bool:
    """Whether most of the file's longer lines occur in the other, as in another release."""
    file = files.read(tree, path)
    with suppress(OSError):
        if file and len(file.data) / 3 < other.stat().st_size < 3 * len(file.data):
            ours = _code_lines(file.data)
            return len(ours) >= 3 and 2 * len(ours & _code_lines(other.read_bytes())) > len(ours)
    return False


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
