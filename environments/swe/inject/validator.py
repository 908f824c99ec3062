"""Running a candidate's tests by the cheapest path that is sound for it.

swap      fork a warm pytest, swap the changed code in, run the tests that reach the statement
reimport  import the edited tree afresh: for code that cannot be swapped, or that runs at import
cold      a new pytest for every run: for a repository where the audit caught the others out
"""

from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from engine.model import Model
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.forks import Forks, start_forks
from environments.swe.inject.trial import Outcome, Trial, cut_short, not_collected
from environments.swe.suite import Ended, Report, run_cold
from environments.swe.testbed import Testbed

_SLOW_SECONDS = 0.05


class Caution(Model):
    """What audits have taught about a repository."""

    always_run: list[str] = []
    cold: bool = False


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
        self._warm: list[Forks] = []

    async def validate(self, candidate: Candidate) -> Outcome:
        try:
            return await self._validate(candidate)
        except Ended as ended:
            await self.aclose()
            return cut_short("swap", ended.how)
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        self._warm = []
        await self._stack.aclose()

    async def _validate(self, candidate: Candidate) -> Outcome:
        # The second harness confirms what the first finds, under another hash seed.
        for hash_seed in range(len(self._warm), 2):
            started = start_forks(self._testbed, hash_seed=hash_seed)
            self._warm.append(await self._stack.enter_async_context(started))
        first, second = self._warm
        problem = await first.edit(candidate.path, candidate.data())
        if problem == "syntax":
            return Outcome(path="swap", rule="does_not_compile", evidence="The edit is not valid.")
        trial = Trial(candidate.path, self._coverage, self._too_many)
        tests, edits = self._coverage.trusted, edits_of(self._testbed, candidate)
        if self._caution.cold:
            cold = partial(run_cold, self._testbed, edits)
            return await trial.judge("cold", cold, partial(cold, hash_seed=1), tests, slow=())
        if not candidate.at_import:
            reaching = self._coverage.select(candidate.path, candidate.place)
            chosen = {*reaching, *self._caution.always_run}
            tests = [test for test in tests if test in chosen]
        if problem or candidate.at_import:
            return await self._reimport(trial, edits, tests)

        async def confirm(tests: list[str], **options: Any) -> Report:
            await second.edit(candidate.path, candidate.data())
            return await self._run_forked(second, tests, **options)

        return await trial.judge(
            "swap", partial(self._run_forked, first), confirm, tests, self._slow
        )

    async def _reimport(self, trial: Trial, edits: Changes, tests: list[str]) -> Outcome:
        try:
            async with start_forks(self._testbed, edits) as forks:
                collected = forks.harness.collected
                if missing := [test for test in self._coverage.trusted if test not in collected]:
                    return not_collected("reimport", missing)
                run = partial(self._run_forked, forks)
                return await trial.judge("reimport", run, run, tests, self._slow)
        except Ended as ended:
            return cut_short("reimport", ended.how)

    async def _run_forked(self, forks: Forks, tests: list[str], **options: Any) -> Report:
        limits = {test: round(0.3 + 5 * self._coverage.seconds[test], 2) for test in tests}
        return await forks.run(limits, **options)


def edits_of(testbed: Testbed, candidate: Candidate) -> Changes:
    clean = files.read(testbed.tree, candidate.path)
    assert clean
    return {candidate.path: clean._replace(data=candidate.data())}
