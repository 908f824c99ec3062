"""Replaying a task from cold, against the three conditions that make it valid."""

import asyncio
from dataclasses import dataclass, field

from engine.records import SwePart
from environments.sandbox import files
from environments.swe.git import GitError
from environments.swe.patches import apply_patch
from environments.swe.suite import Report, run_cold
from environments.swe.testbed import Testbed


@dataclass(frozen=True)
class Disagreement:
    problem: str
    tests: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        more = f" and {len(self.tests) - 3} more" if len(self.tests) > 3 else ""
        return f"{self.problem}: {', '.join(self.tests[:3])}{more}" if self.tests else self.problem


class Verifier:
    def __init__(self) -> None:
        # Injected bugs share their fixed state, the clean repository, so one run speaks for all.
        self._clean_runs: dict[tuple[str, frozenset[str]], Report] = {}
        self._lock = asyncio.Lock()

    async def replay(self, testbed: Testbed, task: SwePart) -> Disagreement | None:
        broken, intact = task.fail_to_pass, task.pass_to_pass
        if not broken or not intact:
            return Disagreement("a list of tests is empty")
        try:
            buggy = apply_patch(testbed.tree, task.bug_patch)
            fixed = buggy | apply_patch(testbed.tree, task.fix_patch, buggy)
        except GitError as error:
            return Disagreement(f"a patch does not apply ({error})")
        if any(file != files.read(testbed.tree, path) for path, file in fixed.items()):
            return Disagreement("the fix does not restore the clean code")

        report = await self._run_clean(testbed, frozenset(broken + intact))
        if wrong := report.lacking("passed", broken + intact):
            return Disagreement("tests do not pass with the fix", wrong)
        # Plain pytest draws its hash seed at random, so these runs take seeds that are new.
        report = await run_cold(testbed, buggy, broken + intact, hash_seed=2)
        if wrong := report.lacking("failed", broken):
            return Disagreement("tests that the bug should break do not fail", wrong)
        report = await run_cold(testbed, buggy, intact, hash_seed=3)
        if wrong := report.lacking("passed", intact):
            return Disagreement("tests that the bug should spare do not pass", wrong)
        return None

    async def _run_clean(self, testbed: Testbed, tests: frozenset[str]) -> Report:
        key = (testbed.recipe.id, tests)
        async with self._lock:
            if key not in self._clean_runs:
                self._clean_runs[key] = await run_cold(testbed, {}, tests)
        return self._clean_runs[key]
