"""Worker processes for calls that may never return.

A call is limited by CPU time, so that a busy machine changes no result. The kernel enforces the
limit by killing the worker, which works even inside a C loop and even if the parent has died.
"""

import asyncio
import importlib
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from typing import Any

from engine.errors import InfrastructureError

_MEMORY_BYTES = 4 << 30


class WorkerPool:
    """Calls `module:function` on JSON values. Workers start when first needed."""

    def __init__(self, function: str, size: int) -> None:
        self._function = function
        self._slots = asyncio.Semaphore(size)
        self._idle: list[asyncio.subprocess.Process] = []

    async def call(self, *arguments: Any, cpu_seconds: float) -> Any:
        """Return the function's result, or raise TimeoutError."""
        async with self._slots:
            worker = self._idle.pop() if self._idle else await self._start()
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(json.dumps([cpu_seconds, arguments]).encode() + b"\n")
                line = await worker.stdout.readline()
            except BaseException:
                await _stop(worker)
                raise
            if line:
                self._idle.append(worker)
                return json.loads(line)
            if await worker.wait() == -signal.SIGPROF:
                raise TimeoutError
            raise InfrastructureError(
                f"A worker for {self._function} exited ({worker.returncode})."
            )

    async def aclose(self) -> None:
        while self._idle:
            await _stop(self._idle.pop())

    async def _start(self) -> asyncio.subprocess.Process:
        # -P keeps a folder of the user's that is named like one of ours from being imported.
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, self._function),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )


async def _stop(worker: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
    await worker.wait()


def _serve(target: str) -> None:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    module, _, name = target.partition(":")
    function = getattr(importlib.import_module(module), name)
    with suppress(ValueError):  # The user's own limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    for line in sys.stdin:
        cpu_seconds, arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        result = function(*arguments)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
