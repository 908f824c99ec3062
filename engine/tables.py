"""Rows from users' files: JSON lines, JSON, CSV and Parquet, compressed or not, or a Hub dataset.

A row that cannot be read comes back with its place and the cause, and the rows after it follow.
"""

import csv
import glob
import hashlib
import io
import itertools
import json
import lzma
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.utils import infer_compression

from engine.config import without_credentials
from engine.errors import TracemillError, missing_extra
from engine.hashing import digest

IsHeader = Callable[[list[str]], bool]

_HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?")
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_VALUE = re.compile(r"[^\s\ufeff]")
_TITLE_LINES = 20
_UNREADABLE = OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    values: dict[str, Any]
    """By column name, trimmed and in lower case."""
    error: str | None = None
    raw: str | None = None
    decimal_comma: bool = False
    """Whether the file looks saved in a locale that writes 12,5 for twelve and a half."""
    original: dict[str, Any] = field(default_factory=dict)
    """The values, under their names as the file spells them."""


class Unusable(Exception):
    """A row makes no record. The arguments are the rule and the evidence."""


@dataclass(frozen=True)
class Table:
    fingerprint: str
    rows: Iterator[Row]


def is_hub_id(source: str) -> bool:
    return bool(_HUB_ID.fullmatch(source)) and not _suffix(source) and not Path(source).exists()


def open_table(source: str, is_header: IsHeader, split: str = "train") -> Table:
    """Open a path, glob, URL or Hub id. `is_header` finds a CSV's header beneath any titles."""
    if is_hub_id(source):
        name, _, subset = source.partition(":")
        return _hub_table(name, subset or None, split)
    files = _find(source)
    hashes = []
    for file in files:
        with file.fs.open(file.path, "rb") as stored:
            hashes.append(hashlib.file_digest(stored, "sha256").hexdigest())
    rows = itertools.chain.from_iterable(_read(file, is_header) for file in files)
    return Table(digest(hashes), rows)


def _find(source: str) -> list[Any]:
    shown = without_credentials(source)
    if Path(source).is_dir():
        raise TracemillError(f"{shown} is a folder; name a file, or a pattern like '*.jsonl'.")
    try:
        if Path(source).is_file() and glob.has_magic(source):
            files = [fsspec.open(source, compression="infer", expand=False)]
        else:
            files = list(fsspec.open_files(source, compression="infer"))
        found = files and all(file.fs.exists(file.path) for file in files)
    except (ImportError, ValueError, OSError) as error:
        raise TracemillError(f"Cannot open {shown}: {without_credentials(str(error))}") from None
    if not found:
        raise TracemillError(f"There is no file {shown}.")
    for file in files:
        if not _suffix(file.path):
            raise TracemillError(f"{_name(file)} is not a {', '.join(_SUFFIXES)} file.")
    return files


def _name(file: Any) -> str:
    return without_credentials(file.path).removeprefix(f"{Path.cwd()}/")


def _suffix(path: str) -> str | None:
    name = PurePosixPath(without_credentials(path).lower())
    suffix = name.with_suffix("").suffix if infer_compression(name.name) else name.suffix
    return suffix if suffix in _SUFFIXES else None


def _read(file: Any, is_header: IsHeader) -> Iterator[Row]:
    name, suffix = _name(file), _suffix(file.path)
    try:
        with file as stream:
            if suffix == ".parquet":
                batches = pq.ParquetFile(stream).iter_batches(1024)
                yield from _numbered(name, (row for batch in batches for row in batch.to_pylist()))
                return
            text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
            if suffix in (".csv", ".tsv"):
                yield from _csv_rows(name, text, is_header)
            else:
                yield from _json_rows(name, text)
    except UnicodeDecodeError:
        raise TracemillError(f"{name} is not UTF-8 text; save it as UTF-8.") from None
    except _UNREADABLE as error:
        raise TracemillError(f"{name} is damaged or cut short: {error}") from None


def _json_rows(name: str, text: IO[str]) -> Iterator[Row]:
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    for index, (number, line) in enumerate(lines):
        if index == 0 and _starts_document(line):
            yield from _document_rows(name, "\n" * (number - 1) + line + text.read())
            return
        place = f"{name} line {number}"
        try:
            # Joining files leaves the byte-order mark of each at the start of a line.
            yield make_row(place, json.loads(line.lstrip("\ufeff")))
        except json.JSONDecodeError as error:
            yield Row(place, {}, f"not valid JSON ({error.msg}, column {error.colno})", line)


def _starts_document(line: str) -> bool:
    """Whether this first line opens a list of rows, or an object that is spread over lines."""
    return bool(re.match(r"\s*(\[\s*($|[{\]])|\{\s*$)", line))


def _document_rows(name: str, text: str) -> Iterator[Row]:
    values, end = [], 0
    while start := _VALUE.search(text, end):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            place = f"{name} line {error.lineno}"
            raise TracemillError(f"{place} is not valid JSON: {error.msg}.") from None
        values += value if isinstance(value, list) else [value]
    return _numbered(name, iter(values))


def _csv_rows(name: str, text: IO[str], is_header: IsHeader) -> Iterator[Row]:
    csv.field_size_limit(1 << 30)
    top = list(itertools.islice(text, _TITLE_LINES))
    splits = [
        (number, delimiter, [column_name(cell) for cell in cells])
        for number, line in enumerate(top)
        for delimiter in ",;\t|"
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not splits:
        return
    # With no header in sight, take the first line, and let the caller say which column it lacks.
    first = max((s for s in splits if s[0] == splits[0][0]), key=lambda split: len(split[2]))
    above, delimiter, header = next((s for s in splits if is_header(s[2])), first)
    if twice := next((cell for cell in header if cell and header.count(cell) > 1), None):
        raise TracemillError(f"{name} has two columns named '{twice}'.")
    [spelled] = csv.reader([top[above]], delimiter=delimiter, skipinitialspace=True)
    lines = enumerate(itertools.chain(top[above + 1 :], text), above + 2)
    for number, raw, cells in _csv_records(lines, delimiter):
        place = f"{name} line {number}"
        if cells is None:
            yield Row(place, {}, "a quote is not closed where its cell ends", raw)
        elif any(cell.strip() for cell in cells[len(header) :]):
            problem = (
                f"{len(cells)} cells under {len(header)} columns; is a {delimiter!r} unquoted?"
            )
            yield Row(place, {}, problem, raw)
        elif any(cell.strip() for cell in cells) and list(map(column_name, cells)) != header:
            values = dict(itertools.zip_longest(header, cells[: len(header)]))
            original = dict(zip(spelled, cells, strict=False))
            yield Row(place, values, raw=raw, decimal_comma=delimiter == ";", original=original)


def _csv_records(
    lines: Iterator[tuple[int, str]], delimiter: str
) -> Iterator[tuple[int, str, list[str] | None]]:
    """Each record's first line, text and cells. A stray quote costs only the line that it is on."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> str:
        taken.append(again.popleft() if again else next(lines))
        return taken[-1][1].replace("\r\n", "\n")

    while True:
        taken.clear()
        reader = csv.reader(
            iter(take, None), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            yield *taken[0], None
        else:
            yield taken[0][0], "".join(line for _, line in taken), cells


def _hub_table(name: str, subset: str | None, split: str) -> Table:
    try:
        import datasets
    except ImportError:
        raise missing_extra("hub", f"There is no file {name}, and a Hub dataset") from None
    try:
        dataset = datasets.load_dataset(name, subset, split=split)
    except Exception as error:  # The library has no base class for its errors.
        cause = " ".join(str(error).split())
        raise TracemillError(f"{name} is no file, and did not load from the Hub: {cause}") from None
    return Table(dataset._fingerprint, _numbered(name, iter(dataset)))


def _numbered(name: str, values: Iterator[Any]) -> Iterator[Row]:
    return (make_row(f"{name} row {number}", value) for number, value in enumerate(values, 1))


def make_row(place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        return Row(place, {}, "not a JSON object", json.dumps(value))
    return Row(place, {column_name(key): cell for key, cell in value.items()}, original=value)


def column_name(name: str) -> str:
    return name.strip().lower()
