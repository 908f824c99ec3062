"""A problem statement without a model, from what the failing tests saw.

It names no hidden test, shows no line of the fix, and knows nothing of the strategy.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from engine.prompts import template
from engine.records import SwePart
from environments.sandbox import files
from environments.swe.inject.reproduction import reproduction
from environments.swe.syntax import parse
from environments.swe.testbed import Testbed

_CASES = 2
_LONGEST_CODE = 2500
_LONGEST_MESSAGE = 700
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

    def weight(self) -> tuple[bool, bool, int]:
        """Lowest for a short case that a reader can run as it stands."""
        code = self.code or ""
        return not code, bool(re.search(r"= \.\.\.|\bself\b", code)), len(code + self.message)


class Statements:
    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self._syntax = cache(self._parse)

    def write(self, task: SwePart, observations: dict[str, Any]) -> str:
        secrets = _secrets(task)
        by_function: dict[object, Case] = {}
        for test, seen in observations.items():
            for case in self._cases(test, seen):
                if not any(secret.search(f"{case.code}\n{case.message}") for secret in secrets):
                    by_function.setdefault(test.partition("[")[0], case)
                    break
        cases = sorted(dict.fromkeys(by_function.values()), key=Case.weight)[:_CASES]
        cases = [case for case in cases if case.code] or cases[:1]
        return template(__package__, "statement.j2").render(repo=task.repo, cases=cases).strip()

    def _cases(self, test: str, seen: dict[str, Any]) -> list[Case]:
        """Ways to tell of one failure, from the fullest to the barest."""
        path, line = self._testbed.baseline.passing[test]
        tree = self._syntax(path) if line else None
        code = reproduction(tree, line, seen) if tree and line else None
        code = _steady(code) if code and len(code) <= _LONGEST_CODE else None
        message = _steady(seen["message"]).strip()
        if len(message) > _LONGEST_MESSAGE:
            message = message[:_LONGEST_MESSAGE] + " ..."
        return [Case(c, seen["error"], m) for c in (code, None) for m in (message, "")]

    def _parse(self, path: str) -> ast.Module | None:
        file = files.read(self._testbed.tree, path)
        module = parse(file.data) if file else None
        return module.tree if module else None


def _steady(text: str) -> str:
    for pattern, replacement in _ACCIDENTS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _secrets(task: SwePart) -> list[re.Pattern[str]]:
    """Patterns for the hidden tests' names, and for the lines of the fix that would tell much."""
    names = {test.partition("[")[0].rpartition("::")[2] for test in task.fail_to_pass}
    added = re.findall(r"^\+(?!\+\+)[ \t]*(\S.{11,})", task.fix_patch, re.MULTILINE)
    return [*(re.compile(rf"\b{re.escape(name)}\b") for name in names), *map(_loosely, added)]


def _loosely(line: str) -> re.Pattern[str]:
    """Rewriting a test's lines changes their quotes and spaces, which must not hide a match."""
    characters = ("[\"']" if c in "\"'" else re.escape(c) for c in line if not c.isspace())
    return re.compile(r"\s*".join(characters))
