"""The workspaces of imported tasks."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from engine.records import SwePart
from environments.sandbox.docker import Docker, Engine
from environments.swe.copies import copies_in_reach, read_original
from environments.swe.imported.checkout import Checkout
from environments.swe.imported.grading import ImageGrader
from environments.swe.patches import apply_patch
from environments.swe.verify import Disagreement
from environments.swe.workspaces import Workspace, in_thread, tree_folder


class Images:
    def __init__(self, engine: Engine, workers: int) -> None:
        self._engine, self._slots = engine, asyncio.Semaphore(workers)

    async def replay(self, task: SwePart) -> Disagreement | None:
        async with self._checkout(task) as (backend, checkout):
            whole = await in_thread(checkout.furnish, task)
            return await ImageGrader(backend, checkout.spec, task, whole, self._slots).replay()

    @asynccontextmanager
    async def workspace(self, task: SwePart) -> AsyncIterator[Workspace]:
        async with self._checkout(task) as (backend, checkout):
            # Another release of a file, say one that pip vendors, may well have the fix.
            originals = [read_original(checkout.tree, path) for path in task.files]
            async with self._slots:
                hidden = await copies_in_reach(
                    backend, checkout.spec, _project(task.repo), originals
                )
                whole = await in_thread(checkout.furnish, task)
            grader = ImageGrader(backend, checkout.spec, task, whole, self._slots)
            yield Workspace(
                backend,
                replace(checkout.spec, hidden=hidden),
                grader,
                grader.is_protected,
                partial(apply_patch, checkout.tree, base=whole),
                lambda paths: checkout.ignored(paths).difference(task.files),
            )

    @asynccontextmanager
    async def _checkout(self, task: SwePart) -> AsyncIterator[tuple[Docker, Checkout]]:
        assert task.imported
        backend = await asyncio.to_thread(self._engine.on, task.imported.image)
        async with tree_folder() as tree:
            async with self._slots:
                checkout = await Checkout.copy(backend, task, tree)
            yield backend, checkout


def _project(repo: str) -> str:
    """NAME, of OWNER/NAME or of SWE-smith's swesmith/OWNER__NAME.COMMIT."""
    return re.sub(r"^.*(/|__)|\.[0-9a-f]{8}$", "", repo)
