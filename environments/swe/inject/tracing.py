"""Making the coverage map.

Each test is traced in a fork of its own, so that a cache or a wide fixture is charged to every test
that needs it, not only to the first. Then all are traced in a row, which shows the statements that
a test reaches only after another, such as a cache's hit. A bug in one of those runs all tests.
"""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

from engine.disk import atomic_write, locked
from engine.errors import TracemillError
from engine.executor import for_each
from engine.progress import progress
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.forks import Forks, start_forks
from environments.swe.online import last_lines
from environments.swe.suite import Ended, Report, cpu_allowance, run_cold
from environments.swe.testbed import Testbed

K = TypeVar("K")

_FLAKY_RUNS = 100
_FLAKY_SECONDS = 5
_STEPS_PER_TEST = 2000
_SUBPROCESS_WEIGHT = 64


async def map_coverage(testbed: Testbed, paths: list[str], workers: int) -> Coverage:
    cached = testbed.folder / "coverage.json"
    if not cached.exists():
        try:
            coverage = await _Tracer(testbed, paths).trace(workers)
        except Ended as ended:
            raise TracemillError(
                f"The tests of {testbed.recipe.repo} cannot be traced:\n{last_lines(ended.log)}"
            ) from None
        with locked(testbed.folder / ".lock"), atomic_write(cached) as file:
            file.write(coverage.model_dump_json().encode())
    return Coverage.model_validate_json(cached.read_bytes())


async def find_flaky(testbed: Testbed, suspects: list[str]) -> set[str]:
    """Run tests many times on clean code. A few runs of the suite miss those that seldom fail."""
    flaky, limit = set(), cpu_allowance(testbed)
    async with start_forks(testbed) as forks:
        for test in suspects:
            deadline = time.monotonic() + _FLAKY_SECONDS
            for _ in range(_FLAKY_RUNS):
                if not (await forks.run({test: limit})).having("passed"):
                    flaky.add(test)
                if test in flaky or time.monotonic() > deadline:
                    break
    return flaky


class _Tracer:
    def __init__(self, testbed: Testbed, paths: list[str]) -> None:
        self._testbed, self._paths, self._limit = testbed, paths, cpu_allowance(testbed)
        self._bits = {test: 1 << number for number, test in enumerate(testbed.baseline.passing)}
        self._seconds: dict[str, float] = {}
        self._lean: set[str] = set()
        self._stuck: set[str] = set()
        self._reached: dict[int, int] = defaultdict(int)
        self._weights: dict[int, int] = defaultdict(int)
        self._opaque: dict[str, int] = defaultdict(int)
        self._volatile: dict[str, int] = defaultdict(int)

    async def trace(self, workers: int) -> Coverage:
        testbed, queue = self._testbed, iter(self._bits)

        async def drain(forks: Forks) -> None:
            for test in queue:
                await self._trace_alone(forks, test)
                bar.advance()

        async def work(number: int) -> None:
            if not number:
                return await drain(first)
            async with start_forks(testbed, traced=self._paths) as forks:
                return await drain(forks)

        async with start_forks(testbed, traced=self._paths) as first:
            with progress("Tracing tests", len(self._bits)) as bar:
                await for_each(range(min(workers, len(self._bits) // 50 + 1)), work, workers)
            await self._trace_in_a_row(first)
        if len(self._seconds) < len(self._bits):
            await self._retry_without_probes()
        return self._coverage(first)

    async def _trace_alone(self, forks: Forks, test: str) -> None:
        report = await forks.run({test: self._limit}, lean=[test], watch=True)
        if report.having("passed"):
            self._lean.add(test)
        elif not report.ended:
            report = await forks.run({test: self._limit}, watch=True)
        self._note(test, report, report.opaque)

    async def _trace_in_a_row(self, forks: Forks) -> None:
        limits = {test: self._limit for test in self._bits if test in self._seconds}
        report = await forks.run(limits, lean=self._lean)
        everything = sum(self._bits.values())
        for test, statements in zip(report.outcomes, [*report.trail, report.reached], strict=False):
            for statement in self._reached.keys() & statements:
                if not self._reached[statement] & self._bits[test]:
                    self._reached[statement] = everything

    async def _retry_without_probes(self) -> None:
        """A test that only the probes disturb has unknown coverage, and runs for every bug."""
        async with start_forks(self._testbed) as forks:
            for test in self._bits:
                if test not in self._seconds and test not in self._stuck:
                    self._note(test, await forks.run({test: self._limit}, watch=True), self._paths)
        seconds = self._seconds
        while lost := (await run_cold(self._testbed, {}, seconds)).lacking("passed", seconds):
            for test in lost:
                del seconds[test]

    def _note(self, test: str, report: Report, unseen: list[str]) -> None:
        if report.ended == "timeout":
            self._stuck.add(test)
        if not report.having("passed"):
            return
        self._seconds.update(report.seconds)
        bit = self._bits[test]
        weight = 1 + report.steps // _STEPS_PER_TEST + _SUBPROCESS_WEIGHT * report.spawned
        self._weights[1 << weight.bit_length() - 1] |= bit
        for statement in report.reached:
            self._reached[statement] |= bit
        for path in unseen:
            self._opaque[path] |= bit
        for label in report.changed:
            self._volatile[label] |= bit

    def _coverage(self, forks: Forks) -> Coverage:
        collection = forks.collection
        reached: dict[str, dict[str, str]] = {path: {} for path in self._paths}
        at_import: dict[str, set[str]] = {path: set() for path in self._paths}
        ran_at_import = set(collection["reached"])
        for statement, (path, line, column) in enumerate(collection["statements"]):
            if mask := self._reached.get(statement):
                reached[path][f"{line}:{column}"] = f"{mask:x}"
            if statement in ran_at_import or (mask and path in collection["opaque"]):
                at_import[path].add(f"{line}:{column}")
        return Coverage(
            tests=list(self._bits),
            seconds=self._seconds,
            reached=reached,
            opaque=_hexadecimal(self._opaque),
            at_import=at_import,
            lean=self._lean,
            weights=_hexadecimal(self._weights),
            volatile=_hexadecimal(self._volatile),
        )


def _hexadecimal(masks: Mapping[K, int]) -> dict[K, str]:
    return {key: f"{mask:x}" for key, mask in masks.items()}
