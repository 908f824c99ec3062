"""Which runs of its tests it takes to show that a bug makes a valid task."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

from engine.model import Model
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.location import traceback_hits
from environments.swe.suite import Report

Run = Callable[..., Awaitable[Report]]

_OBSERVED = 12


class Outcome(Model):
    rule: str | None = None
    """Why the candidate is rejected. None if it is valid."""
    evidence: str = ""
    failing: list[str] = []
    skipped: list[str] = []
    unstable: list[str] = []
    observations: dict[str, Any] = {}
    traceback_hits_bug: bool = False


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    coverage: Coverage
    too_many: int

    async def judge(
        self, run: Run, confirm: Run, tests: list[str], slow: Collection[str]
    ) -> Outcome:
        """Find the failing tests, then check that they and the passing ones stand on their own."""
        quick = [test for test in tests if test not in slow]
        report = await run(quick, stop_at_failure=self.too_many) if quick else Report()
        if rejection := self._rejection(report, quick):
            return rejection
        doubted = set(report.having("passed"))
        # Slow tests wait, so that most run once, and none for a bug that breaks too much.
        if len(quick) < len(tests) and not report.having("failed"):
            rest = [test for test in tests if test in slow]
            later = await run(rest, stop_at_failure=self.too_many, watch=True)
            report, doubted = _merged(report, later), doubted | _passed_after_a_failure(later)
            if rejection := self._rejection(report, tests):
                return rejection
        if not report.having("failed"):
            evidence = f"None of the {len(tests)} tests that reach it fails."
            return Outcome(rule="undetected", evidence=evidence)

        # A test may have passed by luck, or on state that a failure left, so it runs again.
        untried = [test for test in tests if test not in report.outcomes]
        waiting = doubted.union(untried)
        while waiting:
            again = await confirm([test for test in tests if test in waiting], watch=True)
            report = _merged(report, again)
            if rejection := self._rejection(report, tests):
                return rejection
            if unstable := again.lacking("passed", sorted(doubted)):
                return _unstable(unstable)
            waiting = doubted = _passed_after_a_failure(again)
        late = [test for test in untried if report.outcomes[test] == "failed"]
        if late and (unstable := (await run(late)).lacking("failed", late)):
            return _unstable(unstable)
        return await self._confirm_failures(confirm, report, tests)

    async def _confirm_failures(self, confirm: Run, report: Report, tests: list[str]) -> Outcome:
        failing = [test for test in tests if report.outcomes[test] == "failed"]
        spared = [t for t in self.coverage.trusted if report.outcomes.get(t, "passed") == "passed"]
        if not spared:
            return Outcome(rule="breaks_too_much", evidence="No test still passes.")
        alone = await confirm(failing, observe=True)
        unstable = alone.lacking("failed", failing)
        if not unstable and self._leaks(report.changed):
            whole = await confirm(spared, stop_at_failure=1)
            unstable = whole.having("failed") or whole.lacking("passed", spared)
        if unstable:
            return _unstable(unstable)
        frames = [frame for seen in alone.observations.values() for frame in seen.pop("frames")]
        return Outcome(
            failing=failing,
            skipped=report.having("skipped"),
            observations=self._varied(alone.observations),
            traceback_hits_bug=traceback_hits(self.candidate, frames),
        )

    def _leaks(self, changed: list[str]) -> bool:
        """Whether the bug may have left state that breaks tests which never reach it.

        The state of a file that was imported only during the run is unknown, and so is whether a
        test has altered a cached object of which it should have had a copy.
        """
        late = not self.candidate.by_file.keys().isdisjoint(changed)
        shares = bool(changed) and any(part.drops_a_copy for part in self.candidate.parts)
        return late or shares or not self.coverage.volatile.keys() >= set(changed)

    def _varied(self, observations: dict[str, Any]) -> dict[str, Any]:
        """A few failures of different test functions, for each part of the bug."""
        kept = []
        for tests in self.candidate.witnesses or [frozenset(observations)]:
            own = (test for test in reversed(observations) if test in tests)
            kept += sorted({test.partition("[")[0]: test for test in own}.values())[:_OBSERVED]
        return {test: observations[test] for test in kept}

    def _rejection(self, report: Report, tests: list[str]) -> Outcome | None:
        if report.ended:
            return cut_short(report.ended)
        if len(report.having("failed")) >= self.too_many:
            return Outcome(rule="breaks_too_much", evidence=f"At least {self.too_many} tests fail.")
        missing = [test for test in tests if test not in report.outcomes]
        return not_collected(missing) if missing else None


def cut_short(how: str) -> Outcome:
    if how == "crash":
        return Outcome(rule="crashes", evidence="It ends pytest before the last test.")
    return Outcome(rule="hangs", evidence="A test takes far longer than on clean code.")


def not_collected(missing: list[str]) -> Outcome:
    return Outcome(rule="breaks_collection", evidence=f"{missing[0]} is not collected.")


def _unstable(tests: list[str]) -> Outcome:
    evidence = f"The result of {tests[0]} varies with the other tests that run, or by chance."
    return Outcome(rule="unstable", evidence=evidence, unstable=tests[:3])


def _merged(first: Report, second: Report) -> Report:
    outcomes, changed = first.outcomes | second.outcomes, first.changed + second.changed
    return Report(outcomes, ended=second.ended, changed=changed)


def _passed_after_a_failure(report: Report) -> set[str]:
    later = dropwhile(lambda test: report.outcomes[test] != "failed", report.outcomes)
    return {test for test in later if report.outcomes[test] == "passed"}
