"""Grading an agent's edits in a fresh sandbox, with tests and test settings as they were."""

import asyncio

from engine.records import SwePart, Verdict
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.swe.suite import Report, run_cold
from environments.swe.testbed import Testbed


class PatchGrader:
    """Grades the samples of one task. Those that end in the same code share one test run."""

    def __init__(
        self, testbed: Testbed, task: SwePart, bug: Changes, slots: asyncio.Semaphore
    ) -> None:
        self._testbed, self._bug, self._slots = testbed, bug, slots
        self._spared = set(task.pass_to_pass)
        self._expected = task.fail_to_pass + task.pass_to_pass
        self._locks: dict[object, asyncio.Lock] = {}
        self._verdicts: dict[object, tuple[Verdict, str]] = {}

    async def grade(self, edits: Changes) -> tuple[Verdict, str]:
        testbed = self._testbed
        allowed = {path: file for path, file in edits.items() if self._counts(path)}
        # Deleting a folder of source would take the tests in it along, unless they are put back.
        clean = {path: files.read(testbed.tree, path) for path in edits.keys() - allowed.keys()}
        state = self._bug | allowed | {path: file for path, file in clean.items() if file}
        key = frozenset(state.items())
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._verdicts:
                self._verdicts[key] = self._judge(await self._run(state))
        return self._verdicts[key]

    def _counts(self, path: str) -> bool:
        """Other files than code may hold what tests expect, under any name, and no bug is there."""
        if self._testbed.is_protected(path):
            return False
        is_data = not path.endswith(".py") and files.read(self._testbed.tree, path)
        return path in self._bug or not is_data

    async def _run(self, state: Changes) -> Report:
        # A test that the bug never broke is more likely than the others to fail by accident.
        for _ in range(2):
            async with self._slots:
                report = await run_cold(self._testbed, state, self._expected, stop_at_failure=1)
            if self._spared.isdisjoint(report.having("failed")):
                break
        return report

    def _judge(self, report: Report) -> tuple[Verdict, str]:
        """Only an explicit pass of every expected test is correct."""
        if report.ended == "stalled":
            return Verdict.UNDECIDED, "The tests stalled, which a busy machine can also cause."
        if report.ended == "timeout":
            return Verdict.INCORRECT, "The tests used over ten times their usual CPU time."
        if report.ended:
            return Verdict.INCORRECT, "The code stops pytest before the tests have run."
        if meddling := set(report.meddling).difference(self._testbed.baseline.meddling):
            return Verdict.INCORRECT, f"The code tampers with the test runner: {min(meddling)}."
        if wrong := report.having("failed") or report.lacking("passed", self._expected):
            outcome = report.outcomes.get(wrong[0], "not collected")
            return Verdict.INCORRECT, f"{wrong[0]}: {outcome}."
        return Verdict.CORRECT, f"All {len(self._expected)} tests passed."
