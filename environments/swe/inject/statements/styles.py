"""Telling a task's failures in one of several styles."""

from collections.abc import Sequence
from typing import Any

from engine.consultant import Consultant
from engine.errors import ContextOverflow
from engine.hashing import digest
from engine.prompts import render
from engine.records import Message, SwePart
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.location import fixed_lines
from environments.swe.inject.statements.cases import Case, Cases
from environments.swe.inject.statements.leaks import Secrets
from environments.swe.testbed import Testbed

_FALLBACK = "repro"
_CASES, _EXAMPLES = 2, 4
_REPORT_LENGTHS = range(80, 6000)


class Statements:
    def __init__(
        self, testbed: Testbed, styles: Sequence[str], consultant: Consultant | None
    ) -> None:
        self._cases, self._styles, self._consultant = Cases(testbed), styles, consultant

    async def write(
        self, candidate: Candidate, task: SwePart, observations: dict[str, Any]
    ) -> tuple[str, str]:
        """The statement, and the style that it came out in."""
        secrets = Secrets(task.fail_to_pass, fixed_lines(candidate))
        if candidate.strategy == "implement":
            cases = self._cases.best(observations.items(), secrets, _EXAMPLES, whole=False)
            path, _, function = candidate.parts[0].name.partition("::")
            return _render("implement", task.repo, cases, function, path), "implement"

        style = self._styles[int(digest(candidate.id), 16) % len(self._styles)]
        # Each part of a combination gets a case, so that none has to be found by chance.
        groups, count = candidate.witnesses or [observations], 1 if candidate.witnesses else _CASES
        cases = [
            case
            for tests in groups
            for seen in [[each for each in observations.items() if each[0] in tests]]
            for case in self._cases.best(seen, secrets, count, whole=style == "test")
        ]
        has_code = bool(cases) and all(case.code for case in cases)
        if style == "model" and has_code:
            report = await self._report(candidate.id, task.repo, cases)
            if report and not secrets.leak_into(report):
                return report, style
        if not cases:  # With no failure that is safe to show, the place is all there is to go by.
            style = "functions" if task.functions else "files"
        hints = {"files": task.files, "functions": task.functions}.get(style)
        if style == "model" or hints == [] or (style == "test" and not has_code):
            style = _FALLBACK
        return _render("bug", task.repo, cases, style, hints), style

    async def _report(self, key: str, repo: str, cases: list[Case]) -> str | None:
        """The teacher sees only what a user would, so it has no fix to hint at."""
        assert self._consultant
        question = _render("request", repo, cases)
        try:
            reply = await self._consultant.ask(
                f"report-{digest(key, [case.code for case in cases])}",
                [Message(role="user", content=question)],
            )
        except ContextOverflow:
            return None
        report = reply.message.content.strip()
        whole = not reply.truncated and len(report) in _REPORT_LENGTHS
        grounded = all(any(name in report for name in c.calls or [c.error]) for c in cases)
        echoes = question[-60:] in report
        return report if whole and grounded and "```" in report and not echoes else None


def _render(macro: str, *arguments: object) -> str:
    return render(__package__, "statement.j2", macro, *arguments)
