"""Grading an imported task, in a fresh container with its tests as the row has them.

A row was validated elsewhere, perhaps with a network, so nothing is taken on trust. No verdict is
given unless the row's own fix passes here, and none is `correct` if the unmended code passes too.
"""

import asyncio
import re
import signal
import sys
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from posixpath import basename, dirname

from engine.errors import SandboxError
from engine.records import SwePart, Verdict
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Backend, Limit, Limits, Spec
from environments.swe.git import GitError
from environments.swe.imported.diffs import changed_paths
from environments.swe.imported.runners import (
    Outcomes,
    Ungradable,
    find_runner,
    is_source_doctest,
    test_files,
)
from environments.swe.patches import apply_patch
from environments.swe.roles import is_named_as_test, is_test_setting
from environments.swe.verify import Disagreement

LONGEST_RUN = 1800.0
"""Seconds for the tests with the row's own fix. A patch gets ten times what that took."""
SHORTEST_ALLOWANCE = 300.0

_LIMITS = Limits(8 << 30, processes=4096, disk_bytes=8 << 30, captured_bytes=64 << 20)
_OTHER_TESTS = re.compile(r"(^|/)(__tests__|spec)/|[._](test|spec)\.\w+$")
_RUNNER = {*sys.stdlib_module_names, "pytest", "_pytest", "pluggy", "tracemill_outcomes"}


@dataclass(frozen=True)
class Run:
    outcomes: Outcomes
    seconds: float
    exceeded: Limit | None
    last_line: str

    @property
    def replaced(self) -> set[str]:
        return {name for name, outcome in self.outcomes.items() if outcome == "replaced"}

    def lacking(self, wanted: Outcomes) -> list[str]:
        """Only a pass counts, or an expected failure where the row's own fix has one too."""
        return [t for t, best in wanted.items() if self.outcomes.get(t) not in ("passed", best)]


@dataclass(frozen=True)
class Standard:
    """How the row's tests end with its own fix, under the names that they have here."""

    broken: Outcomes
    intact: Outcomes
    seconds: float
    replaced: set[str]


class ImageGrader:
    """`spec` shows the agent's tree, and `whole` brings back what was taken out of it."""

    def __init__(
        self, backend: Backend, spec: Spec, task: SwePart, whole: Changes, slots: asyncio.Semaphore
    ) -> None:
        assert task.imported
        self._backend, self._spec, self._slots = backend, replace(spec, limits=_LIMITS), slots
        self._task, self._whole, self._test_patch = task, whole, task.imported.test_patch
        self._patched_tests = set(changed_paths(self._test_patch))
        listed = filterfalse(is_source_doctest, task.fail_to_pass + task.pass_to_pass)
        self._listed_tests = set(test_files(list(listed)))
        self._runs: dict[object, Run] = {}
        self._locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    def is_protected(self, path: str) -> bool:
        """What the row's own fix changes is code, whatever its name."""
        if path in self._task.files:
            return False
        if path in self._patched_tests or path in self._listed_tests or is_test_setting(path):
            return True
        # A library may have a package named `test`, as Django has.
        beside_fix = dirname(path) in map(dirname, self._task.files) and is_named_as_test(
            dirname(path)
        )
        if (
            beside_fix
            and not is_named_as_test(basename(path))
            and files.lstat(self._spec.tree, path)
        ):
            return not path.endswith(".py")
        top = path.partition("/")[0]
        shadows = top.removesuffix(".py") in _RUNNER and not files.lstat(self._spec.tree, top)
        return shadows or is_named_as_test(path) or bool(_OTHER_TESTS.search(path))

    async def grade(self, edits: Changes) -> tuple[Verdict, str]:
        try:
            standard = await self._standard()
            wanted = standard.broken | standard.intact
            allowed = {path: file for path, file in edits.items() if not self.is_protected(path)}
            run = await self._run(allowed, standard)
            if meddling := run.replaced - standard.replaced:
                return Verdict.INCORRECT, f"The code replaces {min(meddling)} in the test runner."
            if wrong := run.lacking(wanted):
                return _failure(run, wrong[0])
            unmended = await self._run({}, standard)
            if not unmended.lacking(standard.broken):
                raise Ungradable("The tests that the bug should break pass without any fix.")
        except Ungradable as reason:
            return Verdict.UNGRADED, str(reason)
        return Verdict.CORRECT, f"All {len(wanted)} tests passed."

    async def replay(self) -> Disagreement | None:
        try:
            standard = await self._standard()
        except Ungradable as reason:
            return Disagreement(str(reason))
        unmended = await self._run({}, standard)
        failing = set(unmended.lacking(standard.broken))
        names = _Names(standard.broken)
        if wrong := [test for test in self._task.fail_to_pass if failing.isdisjoint(names[test])]:
            return Disagreement("tests that the bug should break do not fail", wrong)
        if wrong := unmended.lacking(standard.intact):
            return Disagreement("tests that the bug should spare do not pass", wrong)
        return None

    async def _standard(self) -> Standard:
        if all(map(is_source_doctest, self._task.fail_to_pass)):
            raise Ungradable("Only doctests fail, and they lie in code that a patch may rewrite.")
        run = await self._run(self._fix, None)
        good = {
            t: outcome for t, outcome in run.outcomes.items() if outcome in ("passed", "xfailed")
        }
        names, failure = _Names(run.outcomes), "With the row's own fix,"
        if run.exceeded:
            raise Ungradable(f"{failure} the tests go over the limit on {run.exceeded}.")
        if not run.outcomes:
            raise Ungradable(f"{failure} no test reports an outcome: {run.last_line}")
        for test in self._task.fail_to_pass + self._task.pass_to_pass:
            if good.keys().isdisjoint(names[test]):
                outcome = run.outcomes.get(test, "not run")
                raise Ungradable(f"{failure} {test} does not pass here: {outcome}.")
        broken, intact = (
            {name: good[name] for test in tests for name in names[test] if name in good}
            for tests in (self._task.fail_to_pass, self._task.pass_to_pass)
        )
        intact = {test: outcome for test, outcome in intact.items() if test not in broken}
        return Standard(broken, intact, run.seconds, run.replaced)

    async def _run(self, edits: Changes, standard: Standard | None) -> Run:
        """Samples that end in the same code share one run."""
        key = frozenset(edits.items())
        async with self._locks[key]:
            if key not in self._runs:
                limit = max(10 * standard.seconds, SHORTEST_ALLOWANCE) if standard else LONGEST_RUN
                run = await self._run_once(edits, limit)
                # If only tests that the bug never broke have failed, it may be by accident.
                if standard and run.lacking(standard.intact) and not run.lacking(standard.broken):
                    run = await self._run_once(edits, limit)
                self._runs[key] = run
        return self._runs[key]

    async def _run_once(self, edits: Changes, seconds: float) -> Run:
        runner = await asyncio.to_thread(find_runner, self._task)  # Its parsers are slow to load.
        tests = {} if runner.brings_tests else self._applied("test patch", self._test_patch)
        spec = replace(self._spec, edits=self._whole | edits | tests)
        async with self._slots:
            started = time.monotonic()
            outcomes, result = await runner.run(self._backend, spec, seconds)
        if result.exit_code == 128 + signal.SIGKILL and not result.exceeded:
            raise SandboxError("The test run was killed from outside; is memory short?")
        last_line = result.output.strip().rpartition("\n")[2][-300:]
        return Run(outcomes, time.monotonic() - started, result.exceeded, last_line)

    @cached_property
    def _fix(self) -> Changes:
        return self._applied("fix", self._task.fix_patch)

    def _applied(self, name: str, patch: str) -> Changes:
        try:
            return apply_patch(self._spec.tree, patch, self._whole)
        except GitError as error:
            raise Ungradable(f"The row's {name} does not apply to its image: {error}") from None


class _Names:
    """The tests that a row's name stands for.

    The parsers that made the rows cut or rewrote some of pytest's parameters. Such a name stands
    for the cases that begin with it or, failing that, for every case of its function.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        self._functions: dict[str, list[str]] = defaultdict(list)
        for test in outcomes:
            self._functions[_function(test)].append(test)
        self._exact = outcomes.keys()

    def __getitem__(self, name: str) -> list[str]:
        if name in self._exact:
            return [name]
        cases = self._functions[_function(name)]
        return [case for case in cases if case.startswith(name)] or cases


def _function(test: str) -> str:
    return test.replace("::()", "").partition("[")[0] if "::" in test else test


def _failure(run: Run, test: str) -> tuple[Verdict, str]:
    if run.exceeded == "time":
        return Verdict.UNDECIDED, "The tests ran out of time, which a busy machine can also cause."
    if run.exceeded:
        return Verdict.INCORRECT, f"The tests went over the limit on {run.exceeded}."
    return Verdict.INCORRECT, f"{test}: {run.outcomes.get(test, 'not run')}."
