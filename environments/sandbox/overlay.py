"""What changed in an overlay, read from its upper layer once nothing can write to it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Wanted


def upper_changes(upper: Path, lower: Path, wanted: Wanted) -> Changes:
    changes: Changes = {}

    def delete_below(path: str) -> None:
        if found := files.lstat(lower, path):
            gone = files.walk(lower, top=path) if stat.S_ISDIR(found.st_mode) else [path]
            changes.update({each: None for each in gone if wanted(each, 0)})

    def visit(folder: str) -> None:
        os.chmod(upper / folder, 0o700)
        for name in sorted(os.listdir(upper / folder)):
            path = f"{folder}/{name}" if folder else name
            found = os.lstat(upper / path)
            is_folder = stat.S_ISDIR(found.st_mode)
            if not wanted(path, 0 if is_folder else found.st_size):
                continue
            if is_folder or stat.S_ISREG(found.st_mode):
                os.chmod(upper / path, found.st_mode & 0o777 | 0o400)
            if not is_folder or _is_opaque(upper / path) or files.read(lower, path):
                delete_below(path)
            if is_folder:
                visit(path)
            elif file := files.read(upper, path):  # Not a whiteout, which marks a deletion.
                changes[path] = file

    visit("")
    return {path: file for path, file in changes.items() if file != files.read(lower, path)}


def _is_opaque(folder: Path) -> bool:
    """Whether the folder was deleted and made again, which hides all that lay in it."""
    with suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False
