"""Trees of files that untrusted code has shaped. Nothing here follows a symbolic link."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from engine.errors import TracemillError

REGULAR, EXECUTABLE, SYMLINK = 0o100644, 0o100755, 0o120000


class File(NamedTuple):
    data: bytes
    """The content, or a link's target."""
    mode: int = REGULAR


Changes = dict[str, File | None]
"""New content by relative path. None deletes."""


def walk(root: Path, skip: Callable[[str], bool] = lambda _: False, top: str = "") -> Iterator[str]:
    """The relative paths of all but folders, in a stable order. `skip` also prunes folders."""
    with os.scandir(root / top) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        path = f"{top}/{entry.name}" if top else entry.name
        if skip(path):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from walk(root, skip, path)
        else:
            yield path


def lstat(root: Path, path: str) -> os.stat_result | None:
    """None if the path is absent, or lies behind a link."""
    try:
        if all(stat.S_ISDIR(os.lstat(folder).st_mode) for folder in _folders(root, path)):
            return os.lstat(root / path)
    except FileNotFoundError:
        pass
    return None


def read(root: Path, path: str) -> File | None:
    """None for all but regular files and links."""
    found = lstat(root, path)
    if found and stat.S_ISLNK(found.st_mode):
        return File(os.fsencode(os.readlink(root / path)), SYMLINK)
    if found and stat.S_ISREG(found.st_mode):
        return File((root / path).read_bytes(), EXECUTABLE if found.st_mode & 0o100 else REGULAR)
    return None


def write(root: Path, changes: Changes, mtime: int | None = None) -> None:
    """Apply changes, replacing whatever stands in their way."""
    for path, file in sorted(changes.items(), key=lambda change: change[1] is not None):
        if found := lstat(root, path):
            (shutil.rmtree if stat.S_ISDIR(found.st_mode) else os.unlink)(root / path)
        if file is None:
            continue
        for folder in _folders(root, path):
            if os.path.islink(folder) or not os.path.isdir(folder):
                folder.unlink(missing_ok=True)
                folder.mkdir()
        if file.mode == SYMLINK:
            os.symlink(file.data, root / path)
        else:
            (root / path).write_bytes(file.data)
            os.chmod(root / path, stat.S_IMODE(file.mode))
        if mtime is not None:
            os.utime(root / path, (mtime, mtime), follow_symlinks=False)


def _folders(root: Path, path: str) -> Iterator[Path]:
    parts = PurePosixPath(path).parts
    if not parts or parts[0] == "/" or ".." in parts:
        raise TracemillError(f"The path {path!r} points outside its repository.")
    for part in parts[:-1]:
        root /= part
        yield root
