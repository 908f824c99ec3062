"""The bubblewrap back end: namespaces and an overlay, with no daemon and no root."""

import asyncio
import json
import os
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path

from engine.disk import scratch_dir
from engine.errors import SandboxError, TracemillError
from environments.sandbox import arguments, files
from environments.sandbox.binary import find_bubblewrap
from environments.sandbox.files import Changes
from environments.sandbox.overlay import upper_changes
from environments.sandbox.protocol import HOME, WORKDIR, Process, Result, Sandbox, Spec, Wanted
from environments.sandbox.shell import LONGEST_LINE, Conversation, Shell, driver_script
from environments.sandbox.watchdog import jobs, watch

BASE_ENV = {
    "HOME": HOME,
    "USER": "sandbox",
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
}
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    def __init__(self, binary: Path) -> None:
        self.binary = binary

    @classmethod
    async def connect(cls) -> "Bubblewrap":
        """Get a back end that is shown to work here, or refuse and say how to mend it."""
        backend = cls(find_bubblewrap())
        try:
            with scratch_dir() as empty:
                async with backend.open(Spec(empty)):
                    return backend
        except SandboxError as error:
            raise TracemillError(f"{error} {_remedy()}") from None

    @asynccontextmanager
    async def open(self, spec: Spec) -> AsyncIterator[Sandbox]:
        async with AsyncExitStack() as stack:
            sandbox = _Sandbox(spec, stack)
            try:
                await sandbox.launch(self.binary)
            except (OSError, SandboxError) as error:
                raise SandboxError(f"The sandbox did not start ({error}).") from None
            yield sandbox


class _Sandbox:
    def __init__(self, spec: Spec, stack: AsyncExitStack) -> None:
        self._spec, self._stack = spec, stack
        self._driver: int | None = None
        self._watchdog: asyncio.Task[None] | None = None

    async def launch(self, binary: Path) -> None:
        limits = self._spec.limits
        with ExitStack() as theirs:
            control, their_control = self._socket_pair(theirs)
            self._channel, their_channel = self._socket_pair(theirs)
            output, their_output = self._pipe(theirs)
            info, their_info = self._pipe(theirs)
            script = driver_script(their_control, their_channel, arguments.ulimit(limits))
            self._process = subprocess.Popen(
                arguments.command_line(binary, self._spec, their_info, script),
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=(their_control, their_channel, their_info),
                env=BASE_ENV | dict(self._spec.env),
                cwd="/",
                start_new_session=True,
            )
        self._stack.push_async_callback(self._end)
        self._shell = Shell(control, output, limits, self._kill_jobs)
        await self._shell.ready()

        pid = json.loads(os.read(info, 4096))["child-pid"]
        self._driver = os.pidfd_open(pid)
        self._root = Path(f"/proc/{pid}/root")
        parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
        # This descriptor keeps the upper layer readable after the last process has died.
        self._upper = os.open(f"/proc/{parent}/root{arguments.scratch()}/upper", os.O_PATH)
        self._stack.callback(os.close, self._upper)
        files.write(self._root / WORKDIR.lstrip("/"), self._spec.edits)

    async def run(self, command: str, seconds: float) -> Result:
        self._watch()
        return await self._shell.run(command, seconds)

    async def start(self, command: str) -> Process:
        self._watch()
        streams = await asyncio.open_unix_connection(sock=self._channel, limit=LONGEST_LINE)
        conversation = Conversation(self._shell, command, *streams)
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
            watching = watch(self._root / "proc", self._shell, self._spec.limits)
            self._watchdog = asyncio.create_task(watching)

    def _kill_jobs(self) -> None:
        """The shell's trap kills all at once, but runs only after the command has been killed."""
        self._signal(signal.SIGUSR1)
        for job in jobs(self._root / "proc") if self._driver is not None else ():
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
        if self._driver is None:
            self._process.kill()
        else:
            self._signal(signal.SIGKILL)
            os.close(self._driver)
            self._driver = None
        try:
            if self._process.poll() is None:
                await _exit_of(self._process.pid)
        finally:
            self._process.wait()

    def _socket_pair(self, theirs: ExitStack) -> tuple[socket.socket, int]:
        ours, other = socket.socketpair()
        return self._stack.enter_context(ours), theirs.enter_context(other).fileno()

    def _pipe(self, theirs: ExitStack) -> tuple[int, int]:
        ours, other = os.pipe()
        self._stack.callback(os.close, ours)
        theirs.callback(os.close, other)
        return ours, other


async def _exit_of(pid: int) -> None:
    loop, exited = asyncio.get_running_loop(), asyncio.Event()
    handle = os.pidfd_open(pid)
    loop.add_reader(handle, exited.set)
    try:
        await exited.wait()
    finally:
        loop.remove_reader(handle)
        os.close(handle)


def _remedy() -> str:
    if arguments.kernel() < (5, 11):
        return "Overlays without root need Linux 5.11 or later."
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return (
            "AppArmor forbids user namespaces here; allow them with "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    return (
        "It needs bash and user namespaces: `sysctl user.max_user_namespaces` must be above 0, "
        "and a container must run with --privileged."
    )
