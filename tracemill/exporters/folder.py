"""A folder that an export writes. It appears whole, and replaces only an earlier export."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from engine.disk import locked, remove_tree
from engine.errors import TracemillError
from environments.sandbox import files
from environments.swe.sources import EXPORT_LISTING


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.paths: list[str] = []
        self._shared: dict[object, tuple[str, list[str]]] = {}

    def create(self, path: str) -> BinaryIO:
        self.paths.append(path)
        return (self.root / path).open("xb")

    def add(self, folder: str, contents: Mapping[str, bytes]) -> None:
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, data in contents.items():
            with self.create(os.path.join(folder, name)) as file:
                file.write(data)
                # Containers read these as other users, whatever the umask is here.
                os.fchmod(file.fileno(), 0o755 if name.endswith(".sh") else 0o644)

    def share(self, folder: str, contents: Callable[[], Mapping[str, bytes]]) -> None:
        """Add files that many folders hold. They are made once, and take up space once."""
        if contents not in self._shared:
            made = contents()
            self.add(folder, made)
            self._shared[contents] = folder, list(made)
            return
        first, names = self._shared[contents]
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        for name in names:
            source, target = f"{self.root}/{first}/{name}", f"{self.root}/{folder}/{name}"
            try:
                os.link(source, target)
            except OSError:  # The file system has no hard links, or this file has too many.
                shutil.copy(source, target)
                self._shared[contents] = folder, names
            self.paths.append(f"{folder}/{name}")


@contextmanager
def atomic_folder(path: Path) -> Iterator[Folder]:
    _check_replaceable(path)
    work = path.with_name(f".{path.name}.partial")
    work.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(work / "lock", wait=False))
        except BlockingIOError:
            raise TracemillError(f"Another export is writing {path}.") from None
        stack.callback(remove_tree, work)
        for leftover in ("new", "old"):
            remove_tree(work / leftover)
        folder = Folder(work / "new")
        folder.root.mkdir()
        yield folder
        (folder.root / EXPORT_LISTING).write_text("\n".join([EXPORT_LISTING, *folder.paths, ""]))
        _check_replaceable(path)
        if path.exists():
            path.rename(work / "old")
        folder.root.rename(path)


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise TracemillError(f"{path} is a file, but this export needs a folder there.")
    if Path.cwd().is_relative_to(path):
        raise TracemillError(f"{path} would be replaced whole; name a folder inside it.")
    listing = path / EXPORT_LISTING
    written = set(listing.read_text().splitlines()) if listing.is_file() else set()
    if foreign := next((found for found in files.walk(path) if found not in written), None):
        raise TracemillError(
            f"{path} holds {foreign}, which no export wrote; move it, or name another folder."
        )
