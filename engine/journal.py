"""Paid work, appended the moment it arrives and kept until its row is safe in a shard.

A journal is a JSON-lines file with one writer, which is sound on a network file system.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from engine.disk import atomic_write

_SYNC_SECONDS = 5.0


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[str, list[bytes]] = defaultdict(list)
        if path.exists():
            self._load()
        self._file = self._rewrite()
        self._synced = time.monotonic()

    def entries(self, key: str) -> list[Any]:
        return [orjson.loads(line)[1] for line in self._lines.get(key, ())]

    def replies(self) -> Iterator[Any]:
        """The teacher's replies, which are entered as `[number, "reply", reply]`."""
        entries = (entry for key in self._lines for entry in self.entries(key))
        return (entry[2] for entry in entries if isinstance(entry, list) and entry[1] == "reply")

    def append(self, key: str, entry: object) -> None:
        line = orjson.dumps([key, entry], option=orjson.OPT_APPEND_NEWLINE)
        self._file.write(line)
        self._file.flush()
        self._lines[key].append(line)
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def forget(self, keys: set[str]) -> None:
        """Drop the entries of finished rows, so that the journal stays small."""
        if finished := keys & self._lines.keys():
            for key in finished:
                del self._lines[key]
            self._file.close()
            self._file = self._rewrite()

    def close(self) -> None:
        self._file.close()

    def _load(self) -> None:
        with self._path.open("rb") as file:
            for line in file:
                try:
                    key, _ = orjson.loads(line)
                except (ValueError, TypeError):
                    continue  # Torn by a crash. Entries carry their position, so a gap shows.
                self._lines[key].append(line.rstrip(b"\n") + b"\n")

    def _rewrite(self) -> BinaryIO:
        with atomic_write(self._path) as file:
            for lines in self._lines.values():
                file.writelines(lines)
        return self._path.open("ab")
