"""One Docker container, whose first process is the shell.

The shell is reached through named pipes, not through the engine, so a command costs no request.
Once both ends are open the pipes lose their names, and all but the output their permissions.
"""

import asyncio
import os
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.errors import DockerException
from docker.types import Mount

from engine.disk import scratch_dir
from engine.errors import SandboxError
from environments.sandbox import reaper
from environments.sandbox.live import LiveSandbox, exit_of
from environments.sandbox.protocol import Spec
from environments.sandbox.shell import LONGEST_LINE, Streams, Wires, driver_script, hang_up, ulimit
from environments.sandbox.system import BASE_ENV
from environments.sandbox.watchdog import SPARE_PROCESSES

_PIPES = "/run/sandbox"
_CONTROL, _CHANNEL = (3, 4), (5, 6)
_REDIRECTIONS = {"output": "&>", "commands": "3<", "statuses": "4>", "told": "5<", "said": "6>"}


class Container:
    """Leaving the stack removes it."""

    def __init__(self, api: APIClient, image: str, stack: AsyncExitStack) -> None:
        self._api, self._image, self._stack = api, image, stack
        self._name = f"tracemill-{secrets.token_hex(8)}"

    async def launch(self, spec: Spec, mounts: list[Mount], tmpfs: dict[str, str]) -> LiveSandbox:
        with scratch_dir() as pipes, ExitStack() as stand_ins:
            # Until the shell has opened its ends, these keep ours from blocking or seeing an end.
            for name in _REDIRECTIONS:
                os.mkfifo(pipes / name, 0o600)
                stand_ins.callback(os.close, os.open(pipes / name, os.O_RDWR))
            sandbox = LiveSandbox(spec, await self._wires(pipes), self._stack)
            mounts = [*mounts, Mount(_PIPES, str(pipes), "bind", read_only=True)]
            starting = asyncio.create_task(asyncio.to_thread(self._start, spec, mounts, tmpfs))
            self._stack.push_async_callback(self._remove, starting)
            self.details = await asyncio.shield(starting)
            pid = self._pid()
            await _ready_or_dead(sandbox, pid, stand_ins.close)
            sandbox.adopt(pid)
            for name in _REDIRECTIONS.keys() - {"output"}:
                os.chmod(pipes / name, 0)
        return sandbox

    def _start(self, spec: Spec, mounts: list[Mount], tmpfs: dict[str, str]) -> dict[str, Any]:
        limits = spec.limits
        opening = " ".join(f"{arrow}{_PIPES}/{name}" for name, arrow in _REDIRECTIONS.items())
        script = f"exec {opening}; {driver_script(_CONTROL, _CHANNEL, ulimit(limits))}"
        # The engine's limits are looser than the watchdog's, which can say which one was hit.
        memory = 2 * limits.memory_bytes + limits.disk_bytes
        host = self._api.create_host_config(
            mounts=mounts,
            tmpfs=tmpfs,
            read_only=True,
            network_mode="host" if spec.network else "none",
            ipc_mode="none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=limits.processes + SPARE_PROCESSES,
            init=False,
        )
        self._api.create_container(
            self._image,
            name=self._name,
            labels=reaper.labels(),
            entrypoint=["bash", "--norc", "-c", script],
            environment=BASE_ENV | dict(spec.env),
            user=f"{os.geteuid()}:{os.getegid()}",
            working_dir=spec.workdir,
            hostname="sandbox",
            network_disabled=not spec.network,
            healthcheck={"test": ["NONE"]},
            host_config=host,
            use_config_proxy=False,  # The client's proxy settings may hold a password.
        )
        self._api.start(self._name)
        return dict(self._api.inspect_container(self._name))

    def _pid(self) -> int:
        """The engine's word is checked, as the process will be sent signals."""
        pid: int = self.details["State"]["Pid"]
        with suppress(OSError):
            if self.details["Id"] in Path(f"/proc/{pid}/cgroup").read_text():
                return pid
        raise SandboxError("its shell ended at once, or the engine is not on this machine")

    async def _remove(self, starting: "asyncio.Task[dict[str, Any]]") -> None:
        await asyncio.gather(starting, return_exceptions=True)
        with suppress(DockerException, OSError):  # The reaper will try again.
            await asyncio.to_thread(self._api.remove_container, self._name, v=True, force=True)

    async def _wires(self, pipes: Path) -> Wires:
        output = os.open(pipes / "output", os.O_RDONLY)
        self._stack.callback(os.close, output)
        control = await self._streams(pipes / "statuses", pipes / "commands")
        return Wires(control, await self._streams(pipes / "said", pipes / "told"), output)

    async def _streams(self, incoming: Path, outgoing: Path) -> Streams:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(LONGEST_LINE)
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), incoming.open("rb", 0)
        )
        self._stack.callback(reading.close)
        writing, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing.open("wb", 0)
        )
        writer = asyncio.StreamWriter(writing, protocol, None, loop)
        self._stack.callback(hang_up, writer)
        return reader, writer


async def _ready_or_dead(sandbox: LiveSandbox, pid: int, close_pipes: Callable[[], None]) -> None:
    """Wait for the shell. If it dies, closing the pipes' other ends makes the wait fail."""
    death = asyncio.create_task(exit_of(os.pidfd_open(pid)))
    death.add_done_callback(lambda _: close_pipes())
    try:
        await asyncio.sleep(0)  # A task that never began would not close its descriptor.
        await sandbox.shell.ready()
    finally:
        death.cancel()
