"""File operations that a crash cannot leave half done, and the user's cache."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Write a file that appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold an exclusive lock, which the kernel frees if the holder dies.

    Raises BlockingIOError if it is taken and `wait` is false.
    """
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


def cache_root() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TRACEMILL_CACHE") or Path(shared, "tracemill")).resolve()


def cache_dir(*parts: str) -> Path:
    path = cache_root().joinpath(*parts)
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A temporary folder in the cache. If its owner is killed, the next caller removes it."""
    root = cache_dir("scratch")
    guard = cache_root() / "scratch.lock"
    with locked(guard):
        for leftover in root.iterdir():
            with suppress(OSError), locked(leftover / "lock", wait=False):
                remove_tree(leftover)
        folder = Path(tempfile.mkdtemp(dir=root))
        claim = (folder / "lock").open("ab")
        fcntl.flock(claim, fcntl.LOCK_EX)
    with claim:
        try:
            (folder / "files").mkdir()
            yield folder / "files"
        finally:
            remove_tree(folder / "files")
            with locked(guard):
                remove_tree(folder)


def remove_tree(path: Path) -> None:
    """Remove a folder, even if a build script left parts of it read-only."""
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        subprocess.run(["chmod", "-R", "u+rwX", "--", path], check=False, capture_output=True)
        shutil.rmtree(path, ignore_errors=True)
