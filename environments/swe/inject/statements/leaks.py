"""What a problem statement must not give away."""

import re

from engine.records import SwePart


class Secrets:
    """The hidden tests' names, and the lines of the fix that would tell much."""

    def __init__(self, task: SwePart) -> None:
        self._names = {test.partition("[")[0].rpartition("::")[2] for test in task.fail_to_pass}
        added = re.findall(r"^\+(?!\+\+)[ \t]*(\S.{11,})", task.fix_patch, re.MULTILINE)
        self._lines = set(map(_squeezed, added))

    def leak_into(self, text: str) -> bool:
        names = (name for name in self._names if name in text)
        if any(re.search(rf"\b{re.escape(name)}\b", text) for name in names):
            return True
        squeezed = _squeezed(text)
        return any(line in squeezed for line in self._lines)


def _squeezed(text: str) -> str:
    """Rewriting a line changes its quotes and spaces, which must not hide a match."""
    return "".join(text.split()).replace('"', "'")
