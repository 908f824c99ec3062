"""Deciding whether a candidate is a valid task, by the cheapest path that is sound for it.

swap      fork a warm pytest, swap the changed code in, run the tests that reach the statement
reimport  import the edited tree afresh: for code that cannot be swapped, or that runs at import
cold      a new pytest for every run: for a repository where the audit caught the others out
"""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from functools import partial
from itertools import dropwhile
from typing import Any, Literal

from engine.model import Model
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.forks import Forks, start_forks
from environments.swe.suite import Ended, Report, run_cold
from environments.swe.testbed import Testbed

Path = Literal["swap", "reimport", "cold"]
Run = Callable[..., Awaitable[Report]]

_SLOW_SECONDS = 0.05


class Caution(Model):
    """What audits have taught about a repository."""

    always_run: list[str] = []
    cold: bool = False


class Outcome(Model):
    path: Path
    rule: str | None = None
    """Why the candidate is rejected. None if it is valid."""
    evidence: str = ""
    failing: list[str] = []
    skipped: list[str] = []
    observations: dict[str, Any] = {}


class Validator:
    """One worker, with a warm harness of its own."""

    def __init__(
        self, testbed: Testbed, coverage: Coverage, caution: Caution, max_failing: float
    ) -> None:
        self._testbed, self._coverage, self._caution = testbed, coverage, caution
        total = len(coverage.trusted)
        self._too_many = min(max(10, int(max_failing * total)) + 1, total)
        self._slow = {test for test, took in coverage.seconds.items() if took > _SLOW_SECONDS}
        self._slow -= set(caution.always_run)
        self._stack = AsyncExitStack()
        self._warm: Forks | None = None

    async def validate(self, candidate: Candidate) -> Outcome:
        try:
            return await self._validate(candidate)
        except Ended as ended:
            await self.aclose()
            return _ended("swap", ended.how)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        self._warm = None
        await self._stack.aclose()

    async def _validate(self, candidate: Candidate) -> Outcome:
        self._warm = self._warm or await self._stack.enter_async_context(start_forks(self._testbed))
        problem = await self._warm.edit(candidate.path, candidate.data())
        if problem == "syntax":
            return Outcome(path="swap", rule="does_not_compile", evidence="The edit is not valid.")
        tests = self._coverage.trusted
        if self._caution.cold:
            cold = partial(run_cold, self._testbed, edits_of(self._testbed, candidate))
            return await self._judge("cold", cold, tests, slow=())
        if not candidate.at_import:
            reaching = self._coverage.select(candidate.path, candidate.place)
            chosen = {*reaching, *self._caution.always_run}
            tests = [test for test in tests if test in chosen]
        if problem or candidate.at_import:
            return await self._reimport(candidate, tests)
        return await self._judge("swap", partial(self._run_forked, self._warm), tests, self._slow)

    async def _reimport(self, candidate: Candidate, tests: list[str]) -> Outcome:
        try:
            async with start_forks(self._testbed, edits_of(self._testbed, candidate)) as forks:
                if missing := [test for test in tests if test not in forks.harness.collected]:
                    return _not_collected("reimport", missing)
                return await self._judge(
                    "reimport", partial(self._run_forked, forks), tests, self._slow
                )
        except Ended as ended:
            return _ended("reimport", ended.how)

    async def _run_forked(self, forks: Forks, tests: list[str], **options: Any) -> Report:
        limits = {test: round(0.3 + 5 * self._coverage.seconds[test], 2) for test in tests}
        return await forks.run(limits, **options)

    async def _judge(
        self, path: Path, run: Run, tests: list[str], slow: Collection[str]
    ) -> Outcome:
        """Find the failing tests, then check that they and the passing ones stand on their own."""
        quick = [test for test in tests if test not in slow]
        report = await run(quick, stop_at_failure=self._too_many)
        if rejection := self._rejection(path, report, quick):
            return rejection

        # What passed after a failure may have leant on state that the failure left, so it runs
        # again without it. Slow tests start here: most run once, and none for a rejected bug.
        doubted = _passed_after_a_failure(report)
        waiting = doubted.union(slow).intersection(tests)
        while waiting:
            again = await run([test for test in tests if test in waiting])
            report = Report(report.outcomes | again.outcomes, ended=again.ended)
            if rejection := self._rejection(path, report, tests):
                return rejection
            if unstable := again.lacking("passed", sorted(doubted)):
                return _order_dependent(path, unstable)
            waiting = doubted = _passed_after_a_failure(again)

        failing = [test for test in tests if report.outcomes[test] == "failed"]
        skipped = report.having("skipped")
        if not failing:
            evidence = f"None of the {len(tests)} tests that reach it fails."
            return Outcome(path=path, rule="undetected", evidence=evidence)
        if len(failing) + len(skipped) == len(self._coverage.trusted):
            return Outcome(path=path, rule="breaks_too_much", evidence="No test still passes.")
        alone = await run(failing, observe=True)
        if unstable := alone.lacking("failed", failing):
            return _order_dependent(path, unstable)
        return Outcome(path=path, failing=failing, skipped=skipped, observations=alone.observations)

    def _rejection(self, path: Path, report: Report, tests: list[str]) -> Outcome | None:
        if report.ended:
            return _ended(path, report.ended)
        if len(report.having("failed")) >= self._too_many:
            evidence = f"At least {self._too_many} tests fail."
            return Outcome(path=path, rule="breaks_too_much", evidence=evidence)
        missing = [test for test in tests if test not in report.outcomes]
        return _not_collected(path, missing) if missing else None


def edits_of(testbed: Testbed, candidate: Candidate) -> Changes:
    clean = files.read(testbed.tree, candidate.path)
    assert clean
    return {candidate.path: clean._replace(data=candidate.data())}


def _passed_after_a_failure(report: Report) -> set[str]:
    later = dropwhile(lambda test: report.outcomes[test] != "failed", report.outcomes)
    return {test for test in later if report.outcomes[test] == "passed"}


def _order_dependent(path: Path, unstable: list[str]) -> Outcome:
    evidence = f"The result of {unstable[0]} depends on which other tests run."
    return Outcome(path=path, rule="order_dependent", evidence=evidence)


def _ended(path: Path, how: str) -> Outcome:
    if how == "crash":
        return Outcome(path=path, rule="crashes", evidence="It ends pytest before the last test.")
    return Outcome(path=path, rule="hangs", evidence="A test takes far longer than on clean code.")


def _not_collected(path: Path, missing: list[str]) -> Outcome:
    return Outcome(path=path, rule="breaks_collection", evidence=f"{missing[0]} is not collected.")
