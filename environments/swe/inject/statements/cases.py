"""Failures as a user could report them, from what the failing tests saw."""

import builtins
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from environments.sandbox import files
from environments.swe.inject.statements.leaks import Secrets
from environments.swe.inject.statements.reproduction import TestModule
from environments.swe.syntax import parse
from environments.swe.testbed import Testbed

_LONGEST_CODE = 2500
_LONGEST_MESSAGE = 700
_CHECK = re.compile("assert|raises|warns|approx")
# These differ from run to run, and a temporary folder is named after its test.
_ACCIDENTS = {
    r" at 0x[0-9a-f.]+": "",
    r"(?<=\.\.\.)[0-9a-fx]{3,}(?=>)": "",
    r" id='\d+'": "",
    r"/tmp/(pytest-of-\w+/pytest-\d+/[\w-]+|tmp\w{8})": "/tmp/work",
    r"\n *(Use -v to get more diff|\.\.\.Full output truncated.*)": "",
}


@dataclass(frozen=True)
class Case:
    code: str | None
    error: str
    message: str

    def __str__(self) -> str:
        return f"{self.code or ''}\n{self.error}: {self.message}"

    def weight(self) -> tuple[bool, bool, int]:
        """Lowest for a short case that a reader can run as it stands."""
        code = self.code or ""
        return not code, bool(re.search(r"= \.\.\.|\bself\b", code)), len(code + self.message)

    @property
    def calls(self) -> list[str]:
        """The names that its last lines call."""
        names = re.findall(r"(?<!def )\b([A-Za-z]\w{2,})\(", self.code or "")
        own = (name for name in names if not hasattr(builtins, name) and not _CHECK.match(name))
        return list(dict.fromkeys(own))[-3:]


class Cases:
    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self._module = cache(self._parse)

    def best(
        self, observations: Iterable[tuple[str, Any]], secrets: Secrets, count: int, *, whole: bool
    ) -> list[Case]:
        """The clearest failures that give nothing away. `whole` shows whole tests, renamed."""
        safe = (
            next((c for c in self._ways(*each, whole) if not secrets.leak_into(str(c))), None)
            for each in observations
        )
        cases = sorted(dict.fromkeys(filter(None, safe)), key=Case.weight)[:count]
        return [case for case in cases if case.code] or cases[:1]

    def _ways(self, test: str, seen: dict[str, Any], whole: bool) -> list[Case]:
        """Ways to tell of one failure, from the fullest to the barest."""
        path, line = self._testbed.baseline.passing[test]
        code = "".join(seen.get("session", ())).rstrip()
        if line and (module := self._module(path)):
            code = (module.whole_test if whole else module.reproduction)(line, seen) or ""
        shown = _steady(code) if 0 < len(code) <= _LONGEST_CODE else None
        message = _steady(seen["message"]).strip()
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + " ..."
        return [Case(c, seen["error"], m) for c in (shown, None) for m in (message, "")]

    def _parse(self, path: str) -> TestModule | None:
        file = files.read(self._testbed.tree, path)
        module = parse(file.data) if file else None
        return TestModule(module) if module else None


def _steady(text: str) -> str:
    for pattern, replacement in _ACCIDENTS.items():
        text = re.sub(pattern, replacement, text)
    return text
