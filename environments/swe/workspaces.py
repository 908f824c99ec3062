"""Tasks made ready to be worked on and graded, whether they were injected or imported."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

from engine.disk import scratch_dir
from engine.errors import InfrastructureError
from engine.protocols import Grade
from engine.records import SwePart, Task, Verdict
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Backend, Spec
from environments.swe.copies import find_copies
from environments.swe.git import GitError
from environments.swe.grading import PatchGrader
from environments.swe.patches import apply_patch
from environments.swe.store import Testbeds
from environments.swe.verify import Disagreement, Verifier
from environments.swe.workspace import write_workspace

T = TypeVar("T")


class Grader(Protocol):
    async def grade(self, edits: Changes) -> tuple[Verdict, str]: ...


@dataclass(frozen=True)
class Workspace:
    """One task's tree. Its samples share it, each under an overlay of its own."""

    backend: Backend
    spec: Spec
    """The agent's sandbox."""
    grader: Grader
    is_protected: Callable[[str], bool]
    apply_to_whole: Callable[[str], Changes]
    """Applies a patch to the buggy repository as it is with nothing hidden."""
    build_products: Callable[[Collection[str]], set[str]] = lambda _: set()
    """Those of these changed paths that have no place in a patch."""

    async def grade(self, edits: Changes, patch: str) -> Grade:
        verdict, evidence = await self.grader.grade(edits)
        return Grade(verdict, evidence, patch, sorted(filter(self.is_protected, edits)))


class Origin(Protocol):
    """Where the repositories of a run directory's tasks come from."""

    def workspace(self, task: SwePart) -> AbstractAsyncContextManager[Workspace]: ...

    async def replay(self, task: SwePart) -> Disagreement | None: ...


class Injected:
    def __init__(self, testbeds: Testbeds, workers: int) -> None:
        self._testbeds, self._slots = testbeds, asyncio.Semaphore(workers)
        self._verifier = Verifier()
        self._copies: dict[str, list[str]] = {}
        self._searching = asyncio.Lock()

    async def replay(self, task: SwePart) -> Disagreement | None:
        return await self._verifier.replay(await self._testbeds.get(task.environment), task)

    @asynccontextmanager
    async def workspace(self, task: SwePart) -> AsyncIterator[Workspace]:
        testbed = await self._testbeds.get(task.environment)
        expected = task.fail_to_pass + task.pass_to_pass
        if lost := [test for test in expected if test not in testbed.baseline.passing]:
            # Grading here would call every patch incorrect.
            raise InfrastructureError(f"{lost[0]} does not pass on clean code on this machine.")
        async with self._searching:
            if task.environment not in self._copies:
                self._copies[task.environment] = await find_copies(testbed)
        async with tree_folder() as tree:
            bug = await in_thread(apply_patch, testbed.tree, task.bug_patch)
            await in_thread(write_workspace, tree, testbed, task, bug)
            spec = testbed.spec(tree)
            yield Workspace(
                testbed.backend,
                replace(spec, hidden=[*spec.hidden, *self._copies[task.environment]]),
                PatchGrader(testbed, task, bug, self._slots),
                testbed.is_protected,
                partial(apply_patch, testbed.tree, base=bug),
            )


@asynccontextmanager
async def tree_folder() -> AsyncIterator[Path]:
    """A scratch folder whose removal does not stall other episodes."""
    scratch = scratch_dir()
    folder = scratch.__enter__()
    try:
        yield folder
    finally:
        await asyncio.to_thread(scratch.__exit__, None, None, None)


async def in_thread(step: Callable[..., T], *arguments: object) -> T:
    """One step in the making of a workspace. It ends before the tree can be removed."""
    running = asyncio.create_task(asyncio.to_thread(step, *arguments))
    try:
        return await asyncio.shield(running)
    except GitError as error:
        raise InfrastructureError(f"The workspace could not be made: {error}") from None
    finally:
        await asyncio.gather(running, return_exceptions=True)


@dataclass
class _Shared:
    stack: AsyncExitStack
    ready: "asyncio.Task[Workspace]"
    users: int = 0


class Workspaces:
    """Keeps a task's workspace for as long as any of its samples uses it."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._open: dict[str, _Shared] = {}

    @asynccontextmanager
    async def open(self, task: Task) -> AsyncIterator[Workspace]:
        assert task.swe
        if task.id not in self._open:
            stack = AsyncExitStack()
            making = stack.enter_async_context(self._origin.workspace(task.swe))
            self._open[task.id] = _Shared(stack, asyncio.create_task(making))
        shared = self._open[task.id]
        shared.users += 1
        try:
            yield await asyncio.shield(shared.ready)
        finally:
            shared.users -= 1
            if not shared.users:
                del self._open[task.id]
                shared.ready.cancel()
                await asyncio.gather(shared.ready, return_exceptions=True)
                await shared.stack.aclose()
