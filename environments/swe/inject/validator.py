"""Running a candidate's tests by the cheapest path that is sound for it.

swap      fork a warm pytest, swap the changed code in, run the tests that reach it
reimport  import the edited tree afresh and run all tests: for code that runs at import, or that
          cannot be swapped
cold      a new pytest for every run: for a repository where the audit caught the others out
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from engine.model import Model
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.excerpts import swap_request
from environments.swe.inject.forks import Forks, start_forks
from environments.swe.inject.trial import Outcome, Trial, cut_short, not_collected
from environments.swe.suite import Ended, Report, run_cold
from environments.swe.testbed import Testbed

_SLOW_SECONDS = 0.05


class Caution(Model):
    """What audits have taught about a repository."""

    always_run: list[str] = []
    cold: bool = False


@dataclass(frozen=True)
class Bench:
    """What all of a repository's validators go by."""

    testbed: Testbed
    coverage: Coverage
    caution: Caution
    max_failing: float

    @cached_property
    def too_many(self) -> int:
        total = len(self.coverage.trusted)
        return min(max(10, int(self.max_failing * total)) + 1, total)

    @cached_property
    def slow(self) -> set[str]:
        slow = {test for test, took in self.coverage.seconds.items() if took > _SLOW_SECONDS}
        return slow.difference(self.caution.always_run)

    @asynccontextmanager
    async def validators(self, count: int) -> AsyncIterator["Validators"]:
        async with AsyncExitStack() as stack:
            idle: asyncio.LifoQueue[Validator] = asyncio.LifoQueue()
            for _ in range(count):
                idle.put_nowait(await stack.enter_async_context(aclosing(Validator(self))))
            yield Validators(idle)


@dataclass(frozen=True)
class Validators:
    idle: "asyncio.Queue[Validator]"

    async def validate(self, candidate: Candidate) -> Outcome:
        validator = await self.idle.get()
        try:
            return await validator.validate(candidate)
        finally:
            self.idle.put_nowait(validator)


class Validator:
    """One worker, with two warm harnesses. The second confirms under another hash seed."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._stack = AsyncExitStack()
        self._warm: dict[int, Forks] = {}

    async def validate(self, candidate: Candidate) -> Outcome:
        bench = self._bench
        trial = Trial(candidate, bench.coverage, bench.too_many)
        if bench.caution.cold:
            return await self._cold(trial)
        try:
            swapped = None if candidate.reach.at_import else await self._swap(trial)
        except Ended as ended:
            await self.aclose()
            return cut_short(ended.how)
        except BaseException:
            await self.aclose()
            raise
        return swapped or await self._reimport(trial)

    async def aclose(self) -> None:
        self._warm = {}
        await self._stack.aclose()

    async def _swap(self, trial: Trial) -> Outcome | None:
        request = swap_request(trial.candidate)

        async def prepared(hash_seed: int) -> tuple[Forks, str | None]:
            if hash_seed not in self._warm:
                started = start_forks(self._bench.testbed, hash_seed=hash_seed)
                self._warm[hash_seed] = await self._stack.enter_async_context(started)
            return self._warm[hash_seed], await self._warm[hash_seed].edit(request)

        async def run(hash_seed: int, tests: list[str], **options: Any) -> Report:
            return await self._run_forked((await prepared(hash_seed))[0], tests, **options)

        _, obstacle = await prepared(0)
        if obstacle == "syntax":
            return Outcome(rule="does_not_compile", evidence="The edit is not valid.")
        if obstacle:
            return None
        tests = self._bench.coverage.select(trial.candidate.reach, self._bench.caution.always_run)
        return await trial.judge(partial(run, 0), partial(run, 1), tests, self._bench.slow)

    async def _reimport(self, trial: Trial) -> Outcome:
        testbed, tests = self._bench.testbed, self._bench.coverage.trusted
        edits = trial.candidate.changes()
        fresh: dict[int, Forks] = {}

        async def imported(hash_seed: int) -> Forks:
            if hash_seed not in fresh:
                started = start_forks(testbed, edits, hash_seed=hash_seed)
                fresh[hash_seed] = await stack.enter_async_context(started)
            return fresh[hash_seed]

        async def run(hash_seed: int, tests: list[str], **options: Any) -> Report:
            return await self._run_forked(await imported(hash_seed), tests, **options)

        async with AsyncExitStack() as stack:
            try:
                collected = (await imported(0)).harness.collected
                if missing := [test for test in tests if test not in collected]:
                    return not_collected(missing)
                return await trial.judge(partial(run, 0), partial(run, 1), tests, self._bench.slow)
            except Ended as ended:
                return cut_short(ended.how)

    async def _cold(self, trial: Trial) -> Outcome:
        testbed, edits = self._bench.testbed, trial.candidate.changes()

        async def run(seed: int, tests: list[str], watch: bool = False, **options: Any) -> Report:
            return await run_cold(testbed, edits, tests, seed, **options)

        return await trial.judge(partial(run, 0), partial(run, 1), self._bench.coverage.trusted, ())

    async def _run_forked(self, forks: Forks, tests: list[str], **options: Any) -> Report:
        coverage = self._bench.coverage
        limits = {test: round(0.3 + 5 * coverage.seconds[test], 2) for test in tests}
        return await forks.run(limits, lean=coverage.lean, **options)
