"""Reading patches where the files that they change are not at hand."""

import re
from collections.abc import Iterator

_HUNK = re.compile(r"@@ -(\d+(?:,(\d+))?) \+(\d+(?:,(\d+))?) @@")
_NAMES = re.compile(
    r"""^diff\ --git\ "?a/.*\ "?b/(.*?)"?$
      | ^---\ .*\n\+\+\+\ "?b/(.*?)"?(?:\t.*)?\n@@""",
    re.MULTILINE | re.VERBOSE,
)
_OPPOSITES = {
    "new file mode ": "deleted file mode ",
    "deleted file mode ": "new file mode ",
    "old mode ": "new mode ",
    "new mode ": "old mode ",
}


def changed_paths(patch: str) -> list[str]:
    names = filter(None, map("".join, _NAMES.findall(patch)))
    return list(dict.fromkeys(map(_unescaped, names)))


def _unescaped(name: str) -> str:
    """Git writes the bytes of an unusual name as C does."""
    raw = re.sub(rb'\\([0-3][0-7]{2}|["\\])', _byte, name.encode())
    return raw.decode(errors="replace")


def _byte(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1].isdigit() else escape[1]


def reverse(patch: str) -> str:
    """The patch that undoes this one. Raises ValueError, with the cause, if there is none."""
    return "".join(_reversed_lines(re.findall(r"[^\n]*\n", patch)[::-1]))


def _reversed_lines(rest: list[str]) -> Iterator[str]:
    """`rest` has the next line last."""
    while rest:
        line = rest.pop()
        if hunk := _HUNK.match(line):
            yield f"@@ -{hunk[3]} +{hunk[1]} @@{line[hunk.end() :]}"
            yield from _reversed_hunk(rest, int(hunk[2] or 1), int(hunk[4] or 1))
        elif line.startswith("--- ") and rest and rest[-1].startswith("+++ "):
            yield "--- " + re.sub(r'^("?)b/', r"\1a/", rest.pop()[4:])
            yield "+++ " + re.sub(r'^("?)a/', r"\1b/", line[4:])
        elif line.startswith(("rename from ", "copy from ", "GIT binary patch", "Binary files ")):
            raise ValueError("it renames or copies a file, or changes a binary one")
        elif word := next((word for word in _OPPOSITES if line.startswith(word)), None):
            yield _OPPOSITES[word] + line.removeprefix(word)
        else:
            yield re.sub(r"^index (\w+)\.\.(\w+)", r"index \2..\1", line)


def _reversed_hunk(rest: list[str], old: int, new: int) -> Iterator[str]:
    added: list[str] = []  # Held back, so that they follow the removed lines.
    while old or new:
        line = rest.pop() if rest else ""
        sign = line[:1]
        old, new = old - (sign != "+"), new - (sign != "-")
        if sign not in (" ", "\n", "+", "-") or old < 0 or new < 0:
            raise ValueError("a hunk does not have the lines that its header counts")
        if rest and rest[-1].startswith("\\"):  # No newline at end of file.
            line += rest.pop()
        if sign == "-":
            added.append(f"+{line[1:]}")
        elif sign == "+":
            yield f"-{line[1:]}"
        else:
            yield from (*added, line)
            added.clear()
    yield from added
