"""Running a testbed's tests through the harness, and reading results from its own channel."""

import asyncio
import json
import secrets
import signal
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from engine.errors import SandboxError
from environments.sandbox.files import Changes
from environments.sandbox.protocol import Mount, Process, Sandbox, Spec
from environments.swe import harness
from environments.swe.online import last_lines
from environments.swe.testbed import Location, Testbed

Ending = Literal["timeout", "stalled", "crash"]
"""Out of CPU time; silent for too long, which load can also cause; or any other early end."""

_COMMAND = (
    "exec python -c \"import sys; sys.path[0] = '/opt/harness'; "
    'from tracemill_harness.main import main; main()"'
)
HARNESS_MOUNT = Mount(Path(harness.__file__).parent, "/opt/harness/tracemill_harness")
SILENCE_SECONDS = 300.0


class Ended(SandboxError):
    """The harness stopped before it answered."""

    def __init__(self, how: Ending, log: str = "") -> None:
        super().__init__(f"pytest stopped early ({how}):\n{last_lines(log)}")
        self.how, self.log = how, log


@dataclass
class Report:
    outcomes: dict[str, str] = field(default_factory=dict)
    """'passed', 'failed' or 'skipped' for each test that ran, in order."""
    seconds: dict[str, float] = field(default_factory=dict)
    cpu_seconds: float = 0
    """For a cold run, all that it took, with start-up and collection."""
    observations: dict[str, Any] = field(default_factory=dict)
    ended: Ending | None = None
    meddling: list[str] = field(default_factory=list)
    """What the repository's code did to the test runner."""
    changed: list[str] = field(default_factory=list)
    """The global state that a forked run left different."""
    reached: list[int] = field(default_factory=list)
    opaque: list[str] = field(default_factory=list)
    steps: int = 0
    """How many blocks of the repository's code a traced run entered."""
    spawned: bool = False
    trail: list[list[int]] = field(default_factory=list)
    """What each test of a traced run reached, but for the last, which has `reached`."""

    def having(self, outcome: str) -> list[str]:
        return [test for test, found in self.outcomes.items() if found == outcome]

    def lacking(self, outcome: str, tests: Collection[str]) -> list[str]:
        return [test for test in tests if self.outcomes.get(test) != outcome]


class Harness:
    def __init__(self, sandbox: Sandbox, process: Process) -> None:
        self.sandbox = sandbox
        self.token = secrets.token_hex(8)
        self.collected: dict[str, Location] = {}
        self.collection_errors: dict[str, str] = {}
        self.running: str | None = None
        self.log = ""
        self._process = process

    async def send(self, **message: Any) -> None:
        await self._process.send(json.dumps(message).encode())

    async def expect(self, event: str, silence: float = SILENCE_SECONDS) -> dict[str, Any]:
        """The fields of the next such event. Raises Ended if there is none."""
        while True:
            try:
                async with asyncio.timeout(silence):
                    line = await self._next_line()
            except TimeoutError:
                raise Ended("stalled") from None
            message: dict[str, Any] = json.loads(line)
            name = message.pop("event")
            if name == "collected":
                self.collected, self.collection_errors = message["tests"], message["errors"]
            elif name == "running":
                self.running = message["test"]
            if name == event:
                return message

    async def report(self, silence: float = SILENCE_SECONDS) -> Report:
        try:
            return Report(**await self.expect("report", silence))
        except Ended as ended:
            self.log = ended.log
            return Report(ended=ended.how)

    async def _next_line(self) -> bytes:
        while (line := await self._process.receive()) is not None:
            if line.startswith(self.token.encode()):
                return line[len(self.token) :]
        result = await self._process.result()
        if result.exit_code == 128 + signal.SIGKILL and not result.exceeded:
            raise SandboxError("The test run was killed from outside; is memory short?")
        out_of_time = result.exit_code == 128 + signal.SIGPROF
        log = f"It went over the limit on {result.exceeded}." if result.exceeded else result.output
        raise Ended("timeout" if out_of_time else "crash", log)


@asynccontextmanager
async def start_harness(testbed: Testbed, spec: Spec, **job: Any) -> AsyncIterator[Harness]:
    async with testbed.backend.open(replace(spec, mounts=[*spec.mounts, HARNESS_MOUNT])) as sandbox:
        started = Harness(sandbox, await sandbox.start(_COMMAND))
        await started.send(token=started.token, arguments=testbed.recipe.pytest()[1], **job)
        try:
            await started.expect("started")
        except Ended as ended:  # No code of the repository's has run, so the fault is not its own.
            raise SandboxError(f"pytest did not start:\n{last_lines(ended.log)}") from None
        yield started


def cold_job(
    tests: Collection[str] | None,
    cpu_seconds: float = 0,
    *,
    stop_at_failure: int | None = None,
    observe: bool = False,
) -> dict[str, Any]:
    """Run these tests, or all."""
    return {
        "warm": False,
        "tests": None if tests is None else list(tests),
        "cpu_seconds": cpu_seconds,
        "stop_at_failure": stop_at_failure,
        "observe": observe,
    }


def cpu_allowance(testbed: Testbed) -> float:
    """CPU time after which a run of the whole suite counts as hung."""
    return 10 * testbed.baseline.cpu_seconds + 20


async def run_cold(
    testbed: Testbed, edits: Changes, tests: Collection[str], hash_seed: int = 0, **options: Any
) -> Report:
    """Run tests on the edited tree, with a new pytest in a new sandbox."""
    spec = replace(testbed.spec(hash_seed=hash_seed), edits=edits)
    job = cold_job(tests, cpu_allowance(testbed), **options)
    async with start_harness(testbed, spec, **job) as started:
        return await started.report()
