"""Removing the copies of the repository's code that the base image and dependencies hold."""

from __future__ import annotations

import os
from pathlib import Path

from environments.swe.likeness import Copies, Original

from . import ROOT, trees

_NOT_SEARCHED = (ROOT, "/proc", "/sys", "/dev", "/opt/build")


def remove_copies(code: dict[str, bytes], repo: str) -> None:
    copies, found = Copies(repo, (Original(path, data) for path, data in code.items())), []
    for folder, folders, names in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in _NOT_SEARCHED]
        for name in names:
            found += copies.at(os.path.join(folder, name), Path(folder, name))
    for copy in found:
        trees.remove(Path(copy))
