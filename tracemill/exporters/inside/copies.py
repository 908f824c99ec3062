"""Removing the copies of the repository's code that the base image and dependencies hold."""

from __future__ import annotations

import os
import re
from pathlib import Path

from . import ROOT, trees

_NOT_SEARCHED = (ROOT, "/proc", "/sys", "/dev", "/opt/build")
# The standard library must stay whole, even where it has adopted the repository's code.
_STANDARD = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages)")


def remove_copies(code: dict[str, bytes], repo: str) -> None:
    project = "[-_.]".join(map(re.escape, re.split("[-_.]", repo)))
    archive = re.compile(rf"(?i)({project}|pip|setuptools)(-\d.*)?\.(whl|egg|zip|tar\.gz)")
    originals: dict[str, list[str]] = {}
    for path in code:
        originals.setdefault(os.path.basename(path), []).append(path)
    copies = []
    for folder, folders, names in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in _NOT_SEARCHED]
        for name in names:
            found = Path(folder, name)
            if archive.fullmatch(name):
                copies.append(found)
            for path in originals.get(name, ()):
                if not _STANDARD.search(str(found)) and _resembles(code[path], found):
                    whole = found.parent.name == Path(path).parent.name != ""
                    compiled = found.parent.glob(f"__pycache__/{found.stem}.*")
                    copies += [found.parent] if whole else [found, *compiled]
    for copy in copies:
        trees.remove(copy)


def _resembles(original: bytes, other: Path) -> bool:
    """Whether most of its longer lines occur in the other, as in another release."""
    if not other.is_file() or not len(original) / 3 < other.stat().st_size < 3 * len(original):
        return False
    ours = {line for line in map(bytes.strip, original.splitlines()) if len(line) > 12}
    ours = {line for line in ours if not line.startswith((b"#", b"from", b"import"))}
    shared = ours.intersection(map(bytes.strip, other.read_bytes().splitlines()))
    return len(ours) >= 3 and 2 * len(shared) > len(ours)
