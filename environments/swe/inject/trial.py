"""Which runs of its tests it takes to show that a bug makes a valid task."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any, Literal

from engine.model import Model
from environments.swe.inject.coverage import Coverage
from environments.swe.suite import Report

Path = Literal["swap", "reimport", "cold"]
Run = Callable[..., Awaitable[Report]]


class Outcome(Model):
    path: Path
    rule: str | None = None
    """Why the candidate is rejected. None if it is valid."""
    evidence: str = ""
    failing: list[str] = []
    skipped: list[str] = []
    unstable: list[str] = []
    observations: dict[str, Any] = {}


@dataclass(frozen=True)
class Trial:
    file: str
    coverage: Coverage
    too_many: int

    async def judge(
        self, path: Path, run: Run, confirm: Run, tests: list[str], slow: Collection[str]
    ) -> Outcome:
        """Find the failing tests, then check that they and the passing ones stand on their own."""
        quick = [test for test in tests if test not in slow]
        report = await run(quick, stop_at_failure=self.too_many)
        if rejection := self._rejection(path, report, quick):
            return rejection

        # What passed after a failure may have leant on state that the failure left, so it runs
        # again without it. Slow tests start here: most run once, and none for a rejected bug.
        doubted = _passed_after_a_failure(report)
        waiting = doubted.union(slow).intersection(tests)
        while waiting:
            again = await confirm([test for test in tests if test in waiting])
            changed = report.changed + again.changed
            report = Report(report.outcomes | again.outcomes, ended=again.ended, changed=changed)
            if rejection := self._rejection(path, report, tests):
                return rejection
            if unstable := again.lacking("passed", sorted(doubted)):
                return _unstable(path, unstable)
            waiting = doubted = _passed_after_a_failure(again)

        failing = [test for test in tests if report.outcomes[test] == "failed"]
        spared = [t for t in self.coverage.trusted if report.outcomes.get(t, "passed") == "passed"]
        if not failing:
            evidence = f"None of the {len(tests)} tests that reach it fails."
            return Outcome(path=path, rule="undetected", evidence=evidence)
        if not spared:
            return Outcome(path=path, rule="breaks_too_much", evidence="No test still passes.")
        alone = await confirm(failing, observe=True)
        unstable = alone.lacking("failed", failing)
        if not unstable and self._leaks(report.changed):
            whole = await confirm(spared, stop_at_failure=1)
            unstable = whole.having("failed") or whole.lacking("passed", spared)
        if unstable:
            return _unstable(path, unstable)
        skipped = report.having("skipped")
        return Outcome(path=path, failing=failing, skipped=skipped, observations=alone.observations)

    def _leaks(self, changed: list[str]) -> bool:
        """Whether the bug may have left state that breaks tests which never reach it.

        The state of a file that was imported only during the run is unknown.
        """
        return self.file in changed or not self.coverage.volatile.issuperset(changed)

    def _rejection(self, path: Path, report: Report, tests: list[str]) -> Outcome | None:
        if report.ended:
            return cut_short(path, report.ended)
        if len(report.having("failed")) >= self.too_many:
            evidence = f"At least {self.too_many} tests fail."
            return Outcome(path=path, rule="breaks_too_much", evidence=evidence)
        missing = [test for test in tests if test not in report.outcomes]
        return not_collected(path, missing) if missing else None


def cut_short(path: Path, how: str) -> Outcome:
    if how == "crash":
        return Outcome(path=path, rule="crashes", evidence="It ends pytest before the last test.")
    return Outcome(path=path, rule="hangs", evidence="A test takes far longer than on clean code.")


def not_collected(path: Path, missing: list[str]) -> Outcome:
    return Outcome(path=path, rule="breaks_collection", evidence=f"{missing[0]} is not collected.")


def _unstable(path: Path, tests: list[str]) -> Outcome:
    evidence = f"The result of {tests[0]} varies with the other tests that run, or by chance."
    return Outcome(path=path, rule="unstable", evidence=evidence, unstable=tests[:3])


def _passed_after_a_failure(report: Report) -> set[str]:
    later = dropwhile(lambda test: report.outcomes[test] != "failed", report.outcomes)
    return {test for test in later if report.outcomes[test] == "passed"}
