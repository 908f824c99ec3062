"""What a problem statement must not give away."""

import re
from collections.abc import Iterable


class Secrets:
    """The names of the hidden tests and their classes, and the lines of the fix that tell much."""

    def __init__(self, tests: Iterable[str], fix: Iterable[str]) -> None:
        self._names = {name for test in tests for name in test.partition("[")[0].split("::")[1:]}
        code = (re.sub(r"\s+#\s.*", "", line).strip() for line in fix)
        self._lines = {_squeezed(line) for line in code if len(line) >= 12}

    def leak_into(self, text: str) -> bool:
        names = (name for name in self._names if name in text)
        if any(re.search(rf"\b{re.escape(name)}(?![A-Za-z])", text) for name in names):
            return True
        squeezed = _squeezed(text)
        return any(line in squeezed for line in self._lines)


def _squeezed(text: str) -> str:
    """Rewriting a line changes its quotes and spaces, which must not hide a match."""
    return "".join(text.split()).replace('"', "'")
