"""A started sandbox, whichever back end started it.

Its shell is a process of this machine and of this user. So its files and processes are read through
/proc, and its limits are enforced from outside, by code that nothing in it can reach.
"""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path

from engine.errors import SandboxError
from environments.sandbox import files
from environments.sandbox.files import Changes
from environments.sandbox.overlay import upper_changes
from environments.sandbox.protocol import Process, Result, Spec, Wanted
from environments.sandbox.shell import Conversation, Shell, Wires
from environments.sandbox.watchdog import jobs, watch


class LiveSandbox:
    def __init__(self, spec: Spec, wires: Wires, stack: AsyncExitStack) -> None:
        self._spec, self._stack, self._channel = spec, stack, wires.channel
        self.shell = Shell(wires.control, wires.output, spec.limits, self._kill_jobs)
        self._driver: int | None = None
        self._watchdog: asyncio.Task[None] | None = None

    def adopt(self, pid: int) -> None:
        """Take charge of the shell, which is ready and has this id outside the sandbox."""
        self._driver = os.pidfd_open(pid)
        self._stack.push_async_callback(self._end)
        self.root = Path(f"/proc/{pid}/root")

    def furnish(self, upper: Path) -> None:
        """Make the spec's edits, in an overlay with this upper layer."""
        # This descriptor keeps the layer readable after the last process has died.
        self._upper = os.open(upper, os.O_PATH)
        self._stack.callback(os.close, self._upper)
        files.write(self.root / self._spec.workdir.lstrip("/"), self._spec.edits)

    async def run(self, command: str, seconds: float) -> Result:
        self._watch()
        return await self.shell.run(command, seconds)

    async def start(self, command: str) -> Process:
        self._watch()
        conversation = Conversation(self.shell, command, *self._channel)
        self._stack.push_async_callback(conversation.aclose)
        return conversation

    async def changes(self, wanted: Wanted) -> Changes:
        await self._end()
        try:
            return upper_changes(Path(f"/proc/self/fd/{self._upper}"), self._spec.tree, wanted)
        except (OSError, RecursionError) as error:
            raise SandboxError(f"The workspace could not be read: {error}") from None

    def _watch(self) -> None:
        if self._watchdog is None or self._watchdog.done():
            watching = watch(self.root / "proc", self.shell, self._spec.limits)
            self._watchdog = asyncio.create_task(watching)

    def _kill_jobs(self) -> None:
        """The shell's trap kills all at once, but runs only after the command has been killed."""
        self._signal(signal.SIGUSR1)
        for job in jobs(self.root / "proc") if self._driver is not None else ():
            with suppress(OSError), ExitStack() as stack:
                handle = os.open(job, os.O_DIRECTORY)
                stack.callback(os.close, handle)
                signal.pidfd_send_signal(handle, signal.SIGKILL)

    def _signal(self, number: int) -> None:
        if self._driver is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(self._driver, number)

    async def _end(self) -> None:
        """Kill process 1. The kernel reports its exit only once all the others are gone."""
        if self._watchdog:
            self._watchdog.cancel()
        self._signal(signal.SIGKILL)
        driver, self._driver = self._driver, None
        if driver is not None:
            await exit_of(driver)


async def exit_of(pidfd: int) -> None:
    """Wait for a process to end, and close its descriptor."""
    loop, exited = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, exited.set)
    try:
        await exited.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)
