"""Undoes what tests write, so that no run in the warm process sees the files of an earlier one."""

from __future__ import annotations

import os
import shutil
import stat
from typing import Iterator

from . import CLEAN, ROOT

_REPO = ROOT.rstrip("/")


class Tidy:
    def __init__(self) -> None:
        self._scratch = ("/tmp", "/dev/shm", os.environ["HOME"])
        self._known = {path: mark for top in (_REPO, *self._scratch) for path, mark in _scan(top)}
        self._edits: dict[str, bytes] = {}
        self._writes = 0
        self._rewritten: set[str] = set()
        self._inodes = _free_inodes()

    def edit(self, edits: dict[str, bytes]) -> None:
        """Give files this content, and those that were edited last their own again."""
        last, self._edits = self._edits, edits
        for file in {*last, *edits}:
            self._put(file)
        self._inodes = _free_inodes()

    def restore(self) -> None:
        for top in self._scratch:
            self._remove_new(dict(_scan(top)))
        # In an overlay, the first write to any file takes an inode, which spares most scans.
        if _free_inodes() == self._inodes and all(map(self._is_intact, self._rewritten)):
            return
        found = dict(_scan(_REPO))
        self._remove_new(found)
        for path, mark in list(self._known.items()):
            if path.startswith(ROOT) and found.get(path) != mark:
                self._rewritten.add(path)
                self._put(path)
        self._inodes = _free_inodes()

    def _is_intact(self, path: str) -> bool:
        return os.path.lexists(path) and _mark(os.lstat(path)) == self._known[path]

    def _remove_new(self, found: dict[str, tuple[int, ...]]) -> None:
        for path in found:
            if path not in self._known:
                _remove(path)

    def _put(self, path: str) -> None:
        clean = CLEAN + path[len(ROOT) :]
        if not os.path.lexists(clean):
            return  # Collection made it.
        _remove(path)
        if os.path.isdir(clean) and not os.path.islink(clean):
            shutil.copytree(clean, path, symlinks=True)
        else:
            shutil.copy2(clean, path, follow_symlinks=False)
        if path in self._edits:
            with open(path, "wb") as file:
                file.write(self._edits[path])
            # Bytecode is trusted if size and time match, so no two versions may share a time.
            self._writes += 1
            os.utime(path, (0, int(os.stat(clean).st_mtime) + self._writes))
        self._known[path] = _mark(os.lstat(path))


def _scan(top: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    with os.scandir(top) as entries:
        for entry in list(entries):
            found = entry.stat(follow_symlinks=False)
            yield entry.path, _mark(found)
            if stat.S_ISDIR(found.st_mode):
                if found.st_mode & 0o700 != 0o700:
                    os.chmod(entry.path, 0o755)
                yield from _scan(entry.path)


def _mark(found: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(found.st_mode):
        return ()
    return found.st_mode, found.st_size, found.st_mtime_ns


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _free_inodes() -> int:
    return os.statvfs(ROOT).f_ffree
