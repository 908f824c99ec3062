"""Git patches, made from bytes and applied strictly."""

import base64
import difflib
import hashlib
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, count
from operator import ne
from pathlib import Path
from typing import Literal, TypeVar

from environments.sandbox import files
from environments.sandbox.files import SYMLINK, Changes, File
from environments.swe.git import VERBATIM, GitError, git

Line = TypeVar("Line", str, bytes)
Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]


def make_patch(before: Callable[[str], File | None], changes: Changes) -> str:
    """The patch that turns the files that `before` reads into `changes`."""
    lines: list[str] = []
    for path, new in sorted(changes.items()):
        old = before(path)
        if old and new and (old.mode == SYMLINK) != (new.mode == SYMLINK):
            lines += [*_file_patch(path, old, None), *_file_patch(path, None, new)]
        elif old != new:
            lines += _file_patch(path, old, new)
    return "".join(lines)


def apply_patch(tree: Path, patch: str, base: Changes | None = None) -> Changes:
    """What the patch would change in the tree, as edited by `base`.

    Raises GitError unless all of it applies.
    """
    if not patch:
        return {}
    base = base or {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Attributes that a patch brings along must not convert the files that it changes.
        git(folder, "init", "--quiet", "--template=")
        files.write(folder, {".git/info/attributes": File(VERBATIM)})
        # Git lists only the new name of a file, so the old one is found by going backwards.
        ways = [(), ("-R",)] if "\nrename from " in patch or "\ncopy from " in patch else [()]
        listed = b"".join(
            git(folder, "apply", *way, "--numstat", "-z", stdin=patch.encode()) for way in ways
        ).split(b"\0")[:-1]
        paths = list(dict.fromkeys(os.fsdecode(entry.split(b"\t", 2)[2]) for entry in listed))
        if any(".git" in path.split("/") for path in paths):
            raise GitError("the patch changes .git")
        files.write(folder, {p: base[p] if p in base else files.read(tree, p) for p in paths})
        git(folder, "apply", "--whitespace=nowarn", stdin=patch.encode())
        return {path: files.read(folder, path) for path in paths}


def _file_patch(path: str, old: File | None, new: File | None) -> Iterator[str]:
    source, target = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {source} {target}\n"
    if old and new and old.mode != new.mode:
        yield f"old mode {old.mode:o}\nnew mode {new.mode:o}\n"
    elif new and not old:
        yield f"new file mode {new.mode:o}\n"
    elif old and not new:
        yield f"deleted file mode {old.mode:o}\n"
    before, after = old.data if old else b"", new.data if new else b""
    if before == after:
        return
    if not (_is_text(before) and _is_text(after)):
        yield f"index {_blob_id(old)}..{_blob_id(new)}\nGIT binary patch\n"
        yield from _literal(after)
        yield from _literal(before)
        return
    end = "\t" if " " in path else ""
    names = (source + end if old else "/dev/null", target + end if new else "/dev/null")
    yield "--- {}\n+++ {}\n".format(*names)
    for line in _hunks(_lines(before), _lines(after)):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def line_changes(old: Sequence[Line], new: Sequence[Line]) -> list[Opcode]:
    """As `difflib` gives them, but quickly where the change is small and the file is large."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    i, j = len(old) - tail, len(new) - tail
    middle = difflib.SequenceMatcher(None, old[head:i], new[head:j]).get_opcodes()
    found: list[Opcode] = [
        (tag, a + head, b + head, c + head, d + head) for tag, a, b, c, d in middle
    ]
    return [("equal", 0, head, 0, head), *found, ("equal", i, len(old), j, len(new))]


def _shared(old: Sequence[Line], new: Sequence[Line]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    matcher = difflib.SequenceMatcher[str]()
    matcher.get_opcodes = lambda: line_changes(old, new)  # type: ignore[method-assign]
    for group in matcher.get_grouped_opcodes():
        sides = (group[0][1], group[-1][2]), (group[0][3], group[-1][4])
        yield "@@ -{} +{} @@\n".format(*(f"{a + (b > a)},{b - a}" for a, b in sides))
        for tag, a, b, c, d in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[a:b])
            yield from ("+" + line for line in new[c:d] if tag != "equal")


def _lines(data: bytes) -> list[str]:
    return io.StringIO(data.decode(), newline="\n").readlines()


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


def _quoted(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return name if escaped == name else f'"{escaped}"'


def _blob_id(file: File | None) -> str:
    return (
        hashlib.sha1(b"blob %d\0%b" % (len(file.data), file.data)).hexdigest() if file else "0" * 40
    )


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), 52):
        chunk = packed[start : start + 52]
        length = chr(ord("A") + len(chunk) - 1 if len(chunk) <= 26 else ord("a") + len(chunk) - 27)
        yield f"{length}{base64.b85encode(chunk, pad=True).decode()}\n"
    yield "\n"
