"""Finding the tests that can be trusted, by running the clean suite repeatedly."""

import re
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

from engine.progress import say
from environments.sandbox import files
from environments.swe.online import last_lines, without_secrets
from environments.swe.recipe import SetupError, Step
from environments.swe.roles import holds_moved_doctests, is_named_as_test
from environments.swe.suite import Harness, Report, cold_job, start_harness
from environments.swe.testbed import Baseline, Testbed
from environments.swe.timed import timed_functions

CLEAN_RUNS = 3
"""A test must pass this often, under different hash seeds. The last run must raise no doubt."""
_MOST_RUNS = 15
_HANG_SECONDS = 120.0
_SHORTFALL = "shortfall.log"
_LEFT_OUT = "if its source distribution leaves the tests out, give its git URL."
_LINTER = re.compile(
    r"::(black|flake-?8|flakes|isort|mypy|pep8|py(code|doc)style|pylint|pyright|ruff)\b[^.]*$",
    re.IGNORECASE,
)


class Shortfall(SetupError):
    """The testbed can be used, but only with a small part of its suite."""


async def measure_baseline(testbed: Testbed) -> Baseline:
    started = time.monotonic()
    first, report = await _run(testbed, None, seed=0)
    if not first.collected:
        raise _why_no_tests(testbed, first)
    set_aside, test_files = _sort_out(testbed, first)
    loaded = sum(not holds_moved_doctests(path) for path in test_files)
    failed, passed = (len(report.having(outcome)) for outcome in ("failed", "passed"))
    if len(first.collection_errors) > loaded or failed > passed:
        log = "\n".join([_errors(first), *_failures(report)])
        (testbed.folder / _SHORTFALL).write_bytes(log.encode(errors="replace"))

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
            raise _why_none_pass(testbed, first, report)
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
    raise SetupError(
        f"The tests of {testbed.recipe.repo} give other results on each of {_MOST_RUNS} runs; "
        "the test command must choose a stable part of the suite.",
        step=Step.PASS,
    )


def shortfall(testbed: Testbed) -> Shortfall | None:
    if not (log := testbed.folder / _SHORTFALL).exists():
        return None
    message = f"Most tests of {testbed.recipe.repo} fail or cannot be loaded."
    return Shortfall(message, log.read_text("utf-8"), Step.PASS)


def _sort_out(testbed: Testbed, harness: Harness) -> tuple[dict[str, str], set[str]]:
    """The tests that are unfit whatever their results, and the files that hold tests."""
    unfit = dict.fromkeys(harness.collection_errors, "does not import")
    test_files, paths = set(), set(files.walk(testbed.tree))
    defining = {path for path, _ in harness.collected.values()}
    code = (p for p in paths if p.endswith(".py") and (p in defining or is_named_as_test(p)))
    timed = timed_functions({p: file.data for p in code if (file := files.read(testbed.tree, p))})
    for test, (path, line) in harness.collected.items():
        own = test.partition("::")[0]
        if line is None and _LINTER.search(test):
            unfit[test] = "is a linter's check, which a correct fix may fail"
            continue
        if line is None and path not in paths:
            unfit[test] = "lies in no file of the repository"
            continue
        if line is None and path.endswith(".py") and not is_named_as_test(path):
            unfit[test] = "lies in a source file, where an agent could rewrite it"
        else:
            test_files |= {own, path} if is_named_as_test(path) else {own}
        if (path, line) in timed:
            unfit[test] = "times itself"
    return unfit, test_files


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


def _why_no_tests(testbed: Testbed, harness: Harness) -> SetupError:
    repo = testbed.recipe.repo
    if harness.collection_errors or not re.search(r"no tests ran|\d warnings? in", harness.log):
        log = next(iter(harness.collection_errors.values()), harness.log)
        message = f"The tests of {repo} cannot be loaded:\n{last_lines(log)}"
        return SetupError(message, _errors(harness) or log, Step.LOAD)
    message = (
        f"pytest found no tests in {repo}. If it has some, the test command must name them; "
        f"{_LEFT_OUT}"
    )
    return SetupError(message, harness.log, Step.FIND)


def _why_none_pass(testbed: Testbed, first: Harness, report: Report) -> SetupError:
    seen = _failures(report)
    cause = f"; the first ends in {seen[0]}" if seen else "."
    message = f"No test of {testbed.recipe.repo} passes reliably on the clean code{cause}"
    if all(holds_moved_doctests(path) for path, _ in first.collected.values()):
        message += f"\nOnly doctests were found; {_LEFT_OUT}"
    return SetupError(without_secrets(message), "\n".join([_errors(first), *seen]), Step.PASS)


def _failures(report: Report) -> list[str]:
    return [f"{test['error']}: {test['message'][:300]}" for test in report.observations.values()]


def _errors(harness: Harness) -> str:
    return "\n".join(list(harness.collection_errors.values())[:5])
