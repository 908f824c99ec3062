"""Agent episodes on software tasks."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from engine.disk import scratch_dir
from engine.errors import InfrastructureError
from engine.protocols import Episode, Grade, Step
from engine.records import Message, StopReason, SwePart, Task
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Limits, Sandbox
from environments.swe.copies import find_copies
from environments.swe.git import GitError
from environments.swe.grading import PatchGrader
from environments.swe.patches import apply_patch, make_patch
from environments.swe.roles import is_byproduct
from environments.swe.scaffolds import SCAFFOLDS, Scaffold
from environments.swe.store import Testbeds
from environments.swe.testbed import Testbed
from environments.swe.workspace import write_workspace

LARGEST_NEW_FILE = 2 << 20
LARGEST_PATCH = 32 << 20


@dataclass
class Workspace:
    """One task's tree. Its samples share it, each under an overlay of its own."""

    testbed: Testbed
    task: SwePart
    slots: asyncio.Semaphore
    users: int = 0
    tree: Path = field(init=False)
    grader: PatchGrader = field(init=False)
    stack: ExitStack = field(default_factory=ExitStack)

    def __post_init__(self) -> None:
        self.ready = asyncio.create_task(asyncio.to_thread(self._write))

    def _write(self) -> None:
        expected = self.task.fail_to_pass + self.task.pass_to_pass
        if lost := [test for test in expected if test not in self.testbed.baseline.passing]:
            # Grading here would call every patch incorrect.
            raise InfrastructureError(f"{lost[0]} does not pass on clean code on this machine.")
        try:
            bug = apply_patch(self.testbed.tree, self.task.bug_patch)
            self.tree = self.stack.enter_context(scratch_dir())
            write_workspace(self.tree, self.testbed, self.task, bug)
            self.grader = PatchGrader(self.testbed, self.task, bug, self.slots)
        except GitError as error:
            raise InfrastructureError(f"The workspace could not be made: {error}") from None


class SweEnvironment:
    def __init__(
        self,
        testbeds: Testbeds,
        scaffold: str,
        limits: Limits,
        command_seconds: float,
        workers: int,
    ) -> None:
        self.scaffold: str | None = scaffold
        self._scaffold = SCAFFOLDS[scaffold](command_seconds)
        self._testbeds, self._limits = testbeds, limits
        self._graders = asyncio.Semaphore(workers)
        self._workspaces: dict[str, Workspace] = {}
        self._copies: dict[Path, list[str]] = {}

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Episode]:
        assert task.swe
        testbed = await self._testbeds.get(task.swe.environment)
        if testbed.folder not in self._copies:
            self._copies[testbed.folder] = find_copies(testbed)
        async with self._workspace(task.id, testbed, task.swe) as workspace:
            spec = testbed.spec(workspace.tree)
            hidden = [*spec.hidden, *self._copies[testbed.folder]]
            async with testbed.backend.open(
                replace(spec, hidden=hidden, limits=self._limits)
            ) as box:
                yield SweEpisode(task.prompt, workspace, box, self._scaffold)

    @asynccontextmanager
    async def _workspace(
        self, key: str, testbed: Testbed, task: SwePart
    ) -> AsyncIterator[Workspace]:
        workspace = self._workspaces.get(key) or Workspace(testbed, task, self._graders)
        self._workspaces[key] = workspace
        workspace.users += 1
        try:
            await asyncio.shield(workspace.ready)
            yield workspace
        finally:
            workspace.users -= 1
            if not workspace.users:
                del self._workspaces[key]
                await asyncio.wait([workspace.ready])
                await asyncio.to_thread(workspace.stack.close)


class SweEpisode:
    def __init__(
        self, prompt: str, workspace: Workspace, sandbox: Sandbox, scaffold: Scaffold
    ) -> None:
        self.opening, self.tools = scaffold.opening(prompt), scaffold.tools
        self._workspace, self._sandbox = workspace, sandbox
        self._scaffold = scaffold

    async def step(self, message: Message) -> Step:
        return await self._scaffold.step(message, self._sandbox)

    async def grade(self, stop: StopReason) -> Grade:
        workspace = self._workspace
        edits, too_large = await self._edits()
        patch = await asyncio.to_thread(self._checked_patch, edits)
        verdict, evidence = await workspace.grader.grade(edits)
        if too_large:
            evidence += f" Left out of the patch for their size: {', '.join(too_large[:5])}."
        return Grade(
            verdict, evidence, patch, sorted(filter(workspace.testbed.is_protected, edits))
        )

    def script(self, solve: bool) -> Sequence[Message]:
        patch = self._workspace.task.fix_patch
        fix = f"git apply --whitespace=nowarn <<'END_OF_PATCH'\n{patch}END_OF_PATCH"
        return self._scaffold.script([fix] if solve else [])

    async def _edits(self) -> tuple[Changes, list[str]]:
        too_large, room = [], LARGEST_PATCH

        def wanted(path: str, size: int) -> bool:
            nonlocal room
            if is_byproduct(path):
                return False
            before = files.lstat(self._workspace.tree, path)
            growth = max(size - (before.st_size if before else 0), 0)
            # New files cannot use up the room that an edit to an existing one needs.
            if growth > (LARGEST_NEW_FILE if before else min(LARGEST_NEW_FILE, room)):
                too_large.append(path)
                return False
            room = max(room - growth, 0)
            return True

        return await self._sandbox.changes(wanted), too_large

    def _checked_patch(self, edits: Changes) -> str:
        tree = self._workspace.tree
        patch = make_patch(partial(files.read, tree), edits)
        try:
            apply_patch(tree, patch)
        except GitError as error:
            raise InfrastructureError(f"The agent's patch does not apply: {error}") from None
        return patch
