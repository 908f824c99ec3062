"""A repository's files at one moment, and their form as an archive."""

import configparser
import gzip
import hashlib
import io
import os
import re
import tarfile
import tomllib
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from functools import cached_property
from pathlib import Path
from typing import Any

from engine.disk import atomic_write
from engine.errors import TracemillError
from environments.sandbox.files import EXECUTABLE, REGULAR, SYMLINK, File

MAX_BYTES = 512 << 20


@dataclass(frozen=True)
class Snapshot:
    files: dict[str, File]

    @cached_property
    def digest(self) -> str:
        total = hashlib.sha256()
        for path, file in sorted(self.files.items()):
            total.update(b"%b\0%o\0%d\0" % (os.fsencode(path), file.mode, len(file.data)))
            total.update(file.data)
        return total.hexdigest()[:20]

    def text(self, path: str) -> str:
        file = self.files.get(path)
        return file.data.decode("utf-8-sig", "replace") if file else ""

    def toml(self, path: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(path))
        except tomllib.TOMLDecodeError as error:
            raise TracemillError(f"The repository's {path} is not valid TOML: {error}.") from None

    def ini(self, path: str) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with suppress(configparser.Error):
            parser.read_string(self.text(path))
        return {section: dict(parser[section]) for section in parser.sections()}

    def is_package(self) -> bool:
        project = self.toml("pyproject.toml")
        return "setup.py" in self.files or bool(project.keys() & {"project", "build-system"})

    def metadata(self, field: str) -> str | None:
        """A field of the package's metadata, such as 'name' or 'requires-python'."""
        declared = self.toml("pyproject.toml").get("project", {}).get(field)
        built = HeaderParser().parsestr(self.text("PKG-INFO"))[field]
        return declared if isinstance(declared, str) else built

    def licence(self) -> str | None:
        """The licence that the package declares, in its own words."""
        named = self.metadata("license-expression") or self.metadata("license")
        if named and len(named) <= 60 and named != "UNKNOWN":
            return named
        declared = "".join(map(self.text, ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py")))
        found = re.search(r"License :: OSI Approved :: ([^\n\r\"']+)", declared)
        return found[1] if found else None

    def save(self, path: Path) -> None:
        with (
            atomic_write(path) as raw,
            gzip.GzipFile("", "wb", 6, raw, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as archive,
        ):
            for name, file in sorted(self.files.items()):
                member = tarfile.TarInfo(f"source/{name}")
                if file.mode == SYMLINK:
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(file.data)
                else:
                    member.size, member.mode = len(file.data), file.mode & 0o777
                archive.addfile(member, io.BytesIO(file.data))


def unpack(data: bytes) -> dict[str, File]:
    """The files of a tar or zip archive, below its one top folder."""
    members = _zip_members(data) if data.startswith(b"PK") else _tar_members(data)
    return {path: file for name, file in members if (path := name.partition("/")[2])}


def check_size(sizes: Iterable[int]) -> None:
    total = 0
    for size in sizes:
        total += size
        if total > MAX_BYTES:
            raise TracemillError(f"The repository is over the limit of {MAX_BYTES >> 20} MiB.")


def _tar_members(data: bytes) -> Iterator[tuple[str, File]]:
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        check_size(member.size for member in archive)
        for member in archive:
            name = member.name.removeprefix("./")
            if member.issym():
                yield name, File(os.fsencode(member.linkname), SYMLINK)
            elif content := archive.extractfile(member):
                yield name, File(content.read(), EXECUTABLE if member.mode & 0o100 else REGULAR)


def _zip_members(data: bytes) -> Iterator[tuple[str, File]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_size(member.file_size for member in archive.infolist())
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, File(archive.read(member))
