"""Which tests reach which statements.

Each test is traced in a fork of its own, so that a cache or a wide fixture is charged to every test
that needs it, not only to the first.
"""

import ast
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from engine.disk import atomic_write, locked
from engine.errors import TracemillError
from engine.executor import for_each
from engine.model import Model
from engine.progress import progress
from environments.swe.inject.forks import start_forks
from environments.swe.online import last_lines
from environments.swe.suite import Ended, Report, cpu_allowance, run_cold
from environments.swe.testbed import Testbed

_FLAKY_RUNS = 100
_FLAKY_SECONDS = 5
# Rough costs, in empty tests.
_FORKS, _IMPORT, _SUBPROCESS = 25, 800, 64
_STEPS_PER_TEST = 2000


@dataclass(frozen=True)
class Reach:
    """The tests that an edit can affect."""

    tests: int = 0
    """A bit mask over `Coverage.tests`."""
    at_import: bool = False
    """Whether it acts while the suite is collected, and so may affect any test."""

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.tests | other.tests, self.at_import or other.at_import)

    def __bool__(self) -> bool:
        return bool(self.tests) or self.at_import


class Coverage(Model):
    """Sets of tests are bit masks over `tests`, in hexadecimal."""

    tests: list[str]
    seconds: dict[str, float]
    """The CPU time of each test that passes alone. The others cannot be trusted."""
    reached: dict[str, dict[str, str]]
    """By file, then by 'line:column', the tests that run a statement."""
    opaque: dict[str, str]
    """By file, the tests that may depend on it in ways that probes cannot see."""
    at_import: dict[str, set[str]]
    """By file, the statements that run while the suite is collected, and so may affect any test."""
    lean: set[str]
    """The tests that pass without pytest's hooks, where they can do without them."""
    weights: dict[int, str]
    """The tests by their work, in multiples of what pytest spends on an empty one."""
    volatile: set[str]
    """The global state that tests change on clean code too, such as caches."""

    @cached_property
    def trusted(self) -> list[str]:
        return [test for test in self.tests if test in self.seconds]

    def without(self, tests: Collection[str]) -> "Coverage":
        seconds = {test: took for test, took in self.seconds.items() if test not in tests}
        return Coverage.model_validate(self.model_dump() | {"seconds": seconds})

    def reach(self, path: str, statement: ast.stmt) -> Reach:
        """The tests that run a statement."""
        place = f"{statement.lineno}:{statement.col_offset}"
        reach = Reach(int(self.reached[path].get(place, "0"), 16), place in self.at_import[path])
        return reach | Reach(int(self.opaque.get(path, "0"), 16)) if reach else reach

    def select(self, reach: Reach, also: Collection[str] = ()) -> list[str]:
        bits = reversed(f"{reach.tests:0{len(self.tests)}b}")
        chosen = (t for t, bit in zip(self.tests, bits, strict=True) if bit == "1" or t in also)
        return [test for test in chosen if test in self.seconds]

    def cost(self, reach: Reach) -> float:
        """What it takes to validate an edit, as a multiple of the least that it can take."""
        tests = -1 if reach.at_import else reach.tests
        work = sum(w * (tests & int(mask, 16)).bit_count() for w, mask in self.weights.items())
        return 1 + (work + _IMPORT * reach.at_import) / _FORKS


async def map_coverage(testbed: Testbed, paths: list[str], workers: int) -> Coverage:
    cached = testbed.folder / "coverage.json"
    if not cached.exists():
        try:
            coverage = await _trace(testbed, paths, workers)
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


async def _trace(testbed: Testbed, paths: list[str], workers: int) -> Coverage:
    tests = list(testbed.baseline.passing)
    queue = enumerate(tests)
    seconds: dict[str, float] = {}
    reached: dict[int, int] = defaultdict(int)
    opaque: dict[str, int] = defaultdict(int)
    weights: dict[int, int] = defaultdict(int)
    volatile: set[str] = set()
    stuck: set[str] = set()
    lean: set[str] = set()
    collection = {}

    def note(number: int, report: Report, unseen: list[str]) -> None:
        if report.ended == "timeout":
            stuck.add(tests[number])
        if report.having("passed"):
            volatile.update(report.changed)
            seconds.update(report.seconds)
            weight = 1 + report.steps // _STEPS_PER_TEST + _SUBPROCESS * report.spawned
            weights[1 << weight.bit_length() - 1] |= 1 << number
            for statement in report.reached:
                reached[statement] |= 1 << number
            for path in unseen:
                opaque[path] |= 1 << number

    async def trace(_: int) -> None:
        async with start_forks(testbed, traced=paths) as forks:
            collection.update(forks.collection)
            for number, test in queue:
                limits = {test: cpu_allowance(testbed)}
                report = await forks.run(limits, lean=limits, watch=True)
                if report.having("passed"):
                    lean.add(test)
                elif not report.ended:
                    report = await forks.run(limits, watch=True)
                note(number, report, report.opaque)
                bar.advance()

    with progress("Tracing tests", len(tests)) as bar:
        await for_each(range(min(workers, len(tests) // 50 + 1)), trace, workers)
    if len(seconds) < len(tests):
        # A test that only the probes disturb has unknown coverage, and runs for every bug.
        async with start_forks(testbed) as forks:
            for number, test in enumerate(tests):
                if test not in seconds and test not in stuck:
                    report = await forks.run({test: cpu_allowance(testbed)}, watch=True)
                    note(number, report, paths)
        while lost := (await run_cold(testbed, {}, seconds)).lacking("passed", seconds):
            seconds = {test: took for test, took in seconds.items() if test not in lost}

    places = [(path, f"{line}:{column}") for path, line, column in collection["statements"]]
    by_file: dict[str, dict[str, str]] = {path: {} for path in paths}
    at_import: dict[str, set[str]] = {path: set() for path in paths}
    for statement, mask in reached.items():
        path, place = places[statement]
        by_file[path][place] = f"{mask:x}"
    for path, place in (places[statement] for statement in collection["reached"]):
        at_import[path].add(place)
    masks = {path: f"{mask:x}" for path, mask in opaque.items()}
    return Coverage(
        tests=tests,
        seconds=seconds,
        reached=by_file,
        opaque=masks,
        at_import=at_import,
        weights={weight: f"{mask:x}" for weight, mask in weights.items()},
        lean=lean,
        volatile=volatile,
    )
