"""Finding copies of a repository's code in its tree, its dependencies and the system.

Packages vendor one another, so an agent could otherwise read the fix from a neighbour.
"""

import asyncio
import os
import subprocess
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Protocol

from environments.sandbox import files, system
from environments.sandbox.protocol import Backend, Mount, Spec
from environments.swe.likeness import Copies, Original
from environments.swe.testbed import Testbed

_ARCHIVES = (".whl", ".egg", ".zip", ".pyz", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


class Tree(Protocol):
    @property
    def tree(self) -> Path: ...

    @property
    def paths(self) -> list[str]: ...


def read_original(tree: Path, path: str) -> Original:
    return Original(path, file.data if (file := files.read(tree, path)) else b"")


async def find_copies(testbed: Testbed) -> list[str]:
    """Paths in the testbed's sandbox that must be hidden from an agent."""
    own = [path for path in testbed.paths if path.endswith(".py") and path not in testbed.tests]
    originals = [read_original(testbed.tree, path) for path in own]
    return await copies_in_reach(testbed.backend, testbed.spec(), testbed.recipe.repo, originals)


async def copies_in_reach(
    backend: Backend, spec: Spec, project: str, originals: list[Original]
) -> list[str]:
    """Where a sandbox has these files, or an archive of the project, outside its tree."""
    copies = Copies(project, originals)
    private = () if backend.image else system.private_paths()
    hidden = tuple(f"{path}/" for path in (*private, *spec.hidden, spec.workdir))

    def search(mount: Mount) -> Iterator[str]:
        for relative in _python_files(mount.source):
            if not (seen := f"{mount.target}/{relative}").startswith(hidden):
                yield from copies.at(seen, mount.source / relative)

    async with backend.programs() as programs:
        found = chain.from_iterable(map(search, (*programs, *spec.mounts)))
        return sorted(await asyncio.to_thread(set, found))


def copies_in_tree(testbed: Tree, path: str) -> Iterator[str]:
    """Archives of a file, and versions of it that the repository keeps outside its package."""
    original, name = read_original(testbed.tree, path), PurePosixPath(path)
    package = next((p for p in reversed(name.parents) if f"{p}/__init__.py" in testbed.paths), None)
    for other in testbed.paths:
        host = testbed.tree / other
        if other == path or host.is_symlink():
            continue
        if other.endswith(_ARCHIVES):
            if any(PurePosixPath(member).name == name.name for member in _members(host)):
                yield other
        elif name.stem in host.name and original.resembles(host):
            live = package and PurePosixPath(other).is_relative_to(package)
            if not live or not other.endswith(".py"):
                yield other


def _members(archive: Path) -> list[str]:
    with suppress(OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error):
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                return zipped.namelist()
        with tarfile.open(archive) as tarred:
            return tarred.getnames()
    return []


def _python_files(folder: Path) -> list[str]:
    names = [word for end in (".py", *_ARCHIVES) for word in ("-o", "-name", f"*{end}")][1:]
    command = ["find", f"{folder}/", "(", *names, ")", "-type", "f", "-printf", r"%P\0"]
    return os.fsdecode(subprocess.run(command, capture_output=True).stdout).split("\0")[:-1]
