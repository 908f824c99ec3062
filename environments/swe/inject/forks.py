"""The engine's side of a warm harness, which runs each request in a fork."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from environments.sandbox.files import Changes
from environments.sandbox.protocol import Mount
from environments.swe.harness import CLEAN
from environments.swe.suite import SILENCE_SECONDS, Harness, Report, cpu_allowance, start_harness
from environments.swe.testbed import Testbed


@dataclass
class Forks:
    harness: Harness
    collection: dict[str, Any]
    wall_seconds: float
    """CPU limits catch loops whatever the load. This one is for a test that waits for ever."""
    _request: object = None
    _obstacle: str | None = None

    async def edit(self, request: dict[str, Any]) -> str | None:
        """Put a `swap_request` into effect, or name the obstacle: 'syntax' or 'reimport'."""
        if request is not self._request:
            await self.harness.send(do="edit", files=request)
            self._request, self._obstacle = (
                request,
                (await self.harness.expect("edited"))["problem"],
            )
        return self._obstacle

    async def run(
        self,
        cpu_seconds: Mapping[str, float],
        *,
        lean: Collection[str] = (),
        stop_at_failure: int | None = None,
        observe: bool = False,
        watch: bool = False,
    ) -> Report:
        """Run tests, each under its limit on CPU time. Raises Ended if the harness itself dies.

        The `lean` tests may do without pytest's hooks. `observe` asks what failing tests saw, and
        `watch` what global state was left changed.
        """
        await self.harness.send(
            do="run",
            tests=list(cpu_seconds),
            cpu_seconds=cpu_seconds,
            wall_seconds=self.wall_seconds,
            stop_at_failure=stop_at_failure,
            lean=[] if observe else [test for test in cpu_seconds if test in lean],
            observe=observe,
            watch=watch,
        )
        return Report(**await self.harness.expect("report", self.wall_seconds + SILENCE_SECONDS))


@asynccontextmanager
async def start_forks(
    testbed: Testbed, edits: Changes | None = None, traced: Sequence[str] = (), hash_seed: int = 0
) -> AsyncIterator[Forks]:
    """Import and collect the suite, with probes in the `traced` files. Raises Ended on failure."""
    spec = testbed.spec(hash_seed=hash_seed)
    spec = replace(spec, edits=edits or {}, mounts=[*spec.mounts, Mount(testbed.tree, CLEAN)])
    job = {"warm": True, "traced": traced, "cpu_seconds": cpu_allowance(testbed)}
    wall_seconds = 10 + 10 * testbed.baseline.wall_seconds
    async with start_harness(testbed, spec, **job) as harness:
        yield Forks(harness, await harness.expect("collected"), wall_seconds)
