"""Agent episodes on software tasks."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from engine.errors import InfrastructureError
from engine.protocols import Episode, Grade, Step
from engine.records import Message, StopReason, Task
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Limits, Sandbox
from environments.swe.git import GitError
from environments.swe.patches import apply_patch, make_patch
from environments.swe.roles import is_byproduct
from environments.swe.scaffolds import SCAFFOLDS, Scaffold
from environments.swe.workspaces import Origin, Workspace, Workspaces

LARGEST_NEW_FILE = 2 << 20
LARGEST_PATCH = 32 << 20


class SweEnvironment:
    def __init__(
        self, origin: Origin, scaffold: str, limits: Limits, command_seconds: float
    ) -> None:
        self.scaffold: str | None = scaffold
        self._scaffold = SCAFFOLDS[scaffold](command_seconds)
        self._workspaces, self._limits = Workspaces(origin), limits

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Episode]:
        async with (
            self._workspaces.open(task) as workspace,
            workspace.backend.open(replace(workspace.spec, limits=self._limits)) as sandbox,
        ):
            yield SweEpisode(task, workspace, sandbox, self._scaffold)


class SweEpisode:
    def __init__(
        self, task: Task, workspace: Workspace, sandbox: Sandbox, scaffold: Scaffold
    ) -> None:
        assert task.swe
        self.opening = scaffold.opening(task.prompt, workspace.spec.workdir)
        self.tools = scaffold.tools
        self._fix, self._tree = task.swe.fix_patch, workspace.spec.tree
        self._workspace, self._sandbox, self._scaffold = workspace, sandbox, scaffold

    async def step(self, message: Message) -> Step:
        return await self._scaffold.step(message, self._sandbox)

    async def grade(self, stop: StopReason) -> Grade:
        edits, too_large = await self._edits()
        patch = await asyncio.to_thread(self._checked_patch, edits)
        grade = await self._workspace.grade(edits, patch)
        if not too_large:
            return grade
        note = f"Left out of the patch for their size: {', '.join(too_large[:5])}."
        return replace(grade, evidence=f"{grade.evidence} {note}")

    def script(self, solve: bool) -> Sequence[Message]:
        fix = f"git apply --whitespace=nowarn <<'END_OF_PATCH'\n{self._fix}END_OF_PATCH"
        return self._scaffold.script([fix] if solve else [])

    async def _edits(self) -> tuple[Changes, list[str]]:
        built = self._workspace.build_products(await self._changed_paths())
        too_large, room = [], LARGEST_PATCH

        def wanted(path: str, size: int) -> bool:
            nonlocal room
            if is_byproduct(path) or path in built:
                return False
            before = files.lstat(self._tree, path)
            growth = max(size - (before.st_size if before else 0), 0)
            # New files cannot use up the room that an edit to an existing one needs.
            if growth > (LARGEST_NEW_FILE if before else min(LARGEST_NEW_FILE, room)):
                too_large.append(path)
                return False
            room = max(room - growth, 0)
            return True

        return await self._sandbox.changes(wanted), too_large

    async def _changed_paths(self) -> list[str]:
        """The files that were written or deleted, found without reading any."""
        unread = []

        def is_empty(path: str, size: int) -> bool:
            if size:
                unread.append(path)
            return not size and not is_byproduct(path)

        return [*await self._sandbox.changes(is_empty), *unread]

    def _checked_patch(self, edits: Changes) -> str:
        patch = make_patch(partial(files.read, self._tree), edits)
        try:
            apply_patch(self._tree, patch)
        except GitError as error:
            raise InfrastructureError(f"The agent's patch does not apply: {error}") from None
        return patch
