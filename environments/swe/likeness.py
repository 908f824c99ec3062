"""What counts as a copy of a repository's code. Exported images take this module along."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

# The standard library must stay whole, even where it has adopted the repository's code.
_STANDARD = re.compile(r"/lib(64)?/python[\d.]+/(?!site-packages|dist-packages|ensurepip/_bundled)")


class Original:
    def __init__(self, path: str, data: bytes) -> None:
        self.path, self._size = PurePosixPath(path), len(data)
        lines = (line for line in map(bytes.strip, data.splitlines()) if len(line) > 12)
        self._lines = {line for line in lines if not line.startswith((b"#", b"from", b"import"))}

    def resembles(self, other: Path) -> bool:
        """Whether most of its longer lines occur in the other, as in another release."""
        with suppress(OSError):
            if len(self._lines) >= 3 and self._size / 3 < other.stat().st_size < 3 * self._size:
                theirs = map(bytes.strip, other.read_bytes().splitlines())
                return 2 * len(self._lines.intersection(theirs)) > len(self._lines)
        return False


class Copies:
    def __init__(self, project: str, originals: Iterable[Original]) -> None:
        spelled = "[-_.]".join(map(re.escape, re.split(r"[-_.]", project)))
        self._archive = re.compile(
            rf"(?i)({spelled}|pip|setuptools)(-\d.*)?\.(whl|egg|zip|tar\.gz)"
        )
        self._by_name: dict[str, list[Original]] = {}
        for original in originals:
            self._by_name.setdefault(original.path.name, []).append(original)

    def at(self, seen: str, host: Path) -> list[str]:
        """What must go on account of the file that lies at `host`, and shows as `seen`."""
        name = seen.rpartition("/")[2]
        if self._archive.fullmatch(name) or (name.endswith((".whl", ".egg")) and self._packs(host)):
            return [seen]
        for original in self._by_name.get(name, ()):
            if not _STANDARD.search(seen) and original.resembles(host):
                folder = PurePosixPath(seen).parent
                if folder.name == original.path.parent.name != "":
                    return [str(folder)]
                compiled = host.parent.glob(f"__pycache__/{host.stem}.*")
                return [seen, *(f"{folder}/__pycache__/{file.name}" for file in compiled)]
        return []

    def _packs(self, wheel: Path) -> bool:
        """A project need not be published under its repository's name."""
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
            return any(
                original.path.parts[-2:] == member.parts[-2:]
                for member in map(PurePosixPath, archive.namelist())
                for original in self._by_name.get(member.name, ())
            )
        return False
