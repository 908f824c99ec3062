"""Finding the tests that can be trusted, by running the clean suite repeatedly."""

import ast
import re
import time
from collections.abc import Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePosixPath

from engine.errors import TracemillError
from engine.progress import say
from environments.sandbox import files
from environments.swe.online import last_lines
from environments.swe.roles import is_named_as_test
from environments.swe.suite import Harness, Report, cold_job, start_harness
from environments.swe.syntax import Function, first_line, parse
from environments.swe.testbed import Baseline, Testbed

CLEAN_RUNS = 3
"""A test must pass this often, under different hash seeds. The last run must raise no doubt."""
_MOST_RUNS = 15
_HANG_SECONDS = 120.0
_CLOCK = re.compile(rb"\b(?:time|perf_counter|monotonic|default_timer)(?:_ns)?\(\)")
_UPPER_BOUND = re.compile(rb"assert\b[^\n]*<|assertLess")


async def measure_baseline(testbed: Testbed) -> Baseline:
    started = time.monotonic()
    first, report = await _run(testbed, None, seed=0)
    if not first.collected:
        raise TracemillError(_why_no_tests(testbed, first))
    set_aside, test_files = _sort_out(testbed, first)

    def trusted() -> list[str]:
        return [test for test in first.collected if test not in set_aside]

    harness, proven, meddling, clean = first, set[str](), set[str](), 0
    for number in range(1, _MOST_RUNS):
        doubts = _doubts(harness, report, trusted(), proven)
        set_aside |= doubts
        proven |= set(report.having("passed"))
        meddling |= set(report.meddling)
        clean += not report.ended
        if not trusted():
            raise TracemillError(_why_none_pass(testbed, report))
        if clean >= CLEAN_RUNS and not doubts:
            return Baseline(
                passing={test: first.collected[test] for test in trusted()},
                set_aside=set_aside,
                test_files=sorted(test_files),
                meddling=sorted(meddling),
                cpu_seconds=report.cpu_seconds,
                wall_seconds=time.monotonic() - started,
            )
        started = time.monotonic()
        harness, report = await _run(testbed, trusted(), seed=number)
    raise TracemillError(
        f"The tests of {testbed.recipe.repo} give other results on each of {_MOST_RUNS} runs; "
        "choose a stable part of the suite with --test-command."
    )


def _sort_out(testbed: Testbed, harness: Harness) -> tuple[dict[str, str], set[str]]:
    """The tests that are unfit whatever their results, and the files that hold tests."""
    unfit = dict.fromkeys(harness.collection_errors, "does not import")
    test_files = set()
    timed = cache(partial(_timed_functions, testbed))
    for test, (path, line) in harness.collected.items():
        own = test.partition("::")[0]
        if line is None and path.endswith(".py") and not is_named_as_test(path):
            unfit[test] = "lies in a source file, where an agent could rewrite it"
        else:
            test_files |= {own, path} if is_named_as_test(path) else {own}
        if line in timed(path):
            unfit[test] = "times itself"
    return unfit, test_files


def _timed_functions(testbed: Testbed, path: str) -> set[int]:
    """The first lines of functions that read a clock twice and then check an upper bound."""
    file = files.read(testbed.tree, path)
    module = parse(file.data) if file and _CLOCK.search(file.data) else None
    if not module:
        return set()
    functions = {n: module.text(n) for n in ast.walk(module.tree) if isinstance(n, Function)}
    return {
        first_line(function)
        for function, text in functions.items()
        if len(_CLOCK.findall(text)) > 1 and _UPPER_BOUND.search(text)
    }


def _doubts(harness: Harness, report: Report, tests: list[str], proven: set[str]) -> dict[str, str]:
    if report.ended:
        culprits = [harness.running] if harness.running else tests
        return dict.fromkeys(culprits, "crashes" if report.ended == "crash" else "hangs")
    reasons = {"failed": "fails", "skipped": "is skipped", None: "has an id that varies"}
    return {
        test: "is flaky"
        if test in proven and test in report.outcomes
        else reasons[report.outcomes.get(test)]
        for test in report.lacking("passed", tests)
    }


async def _run(
    testbed: Testbed, tests: Collection[str] | None, seed: int
) -> tuple[Harness, Report]:
    """The first run leaves its bytecode in the tree, which spares later ones from compiling."""
    spec = testbed.spec(hash_seed=seed)
    env = {"PYTHONDONTWRITEBYTECODE": "1" if seed else ""}
    job = cold_job(tests, observe=True)
    async with start_harness(testbed, replace(spec, env={**spec.env, **env}), **job) as harness:
        report = await harness.report(_HANG_SECONDS)
        if not harness.collected and not report.ended:
            await harness.report()  # Wait for the end of its log.
        written = {} if seed else await harness.sandbox.changes(lambda path, size: size < 1 << 24)
    bytecode = {p: f for p, f in written.items() if PurePosixPath(p).parent.name == "__pycache__"}
    files.write(testbed.tree, bytecode)
    if report.ended and harness.running:
        say(f"Setting aside {harness.running}, which does not finish.")
    return harness, report


def _why_no_tests(testbed: Testbed, harness: Harness) -> str:
    repo = testbed.recipe.repo
    if harness.collection_errors or "no tests ran" not in harness.log:
        log = next(iter(harness.collection_errors.values()), harness.log)
        return (
            f"The tests of {repo} cannot be loaded "
            f"(--install-command and --test-command set how):\n{last_lines(log)}"
        )
    return (
        f"pytest found no tests in {repo}. If they have unusual names, give --test-command; "
        "if its source distribution leaves them out, give its git URL."
    )


def _why_none_pass(testbed: Testbed, report: Report) -> str:
    seen = next(iter(report.observations.values()), None)
    cause = f"; the first ends in {seen['error']}: {seen['message'][:300]}" if seen else "."
    return f"No test of {testbed.recipe.repo} passes reliably on the clean code{cause}"
