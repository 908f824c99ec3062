"""The bubblewrap back end: namespaces and an overlay, with no daemon and no root."""

import asyncio
import json
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from pathlib import Path

from engine.disk import scratch_dir
from engine.errors import SandboxError, TracemillError
from environments.sandbox import arguments, system
from environments.sandbox.binary import find_bubblewrap
from environments.sandbox.live import LiveSandbox, exit_of
from environments.sandbox.protocol import Mount, Sandbox, Spec
from environments.sandbox.shell import LONGEST_LINE, Streams, Wires, driver_script, hang_up, ulimit

_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    image = None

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
            try:
                sandbox = await _Launch(stack).start(self.binary, spec)
            except (OSError, SandboxError) as error:
                raise SandboxError(f"The sandbox did not start ({error}).") from None
            yield sandbox

    @asynccontextmanager
    async def programs(self) -> AsyncIterator[list[Mount]]:
        yield system.programs()


class _Launch:
    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self._adopted = False

    async def start(self, binary: Path, spec: Spec) -> LiveSandbox:
        with ExitStack() as theirs:
            control, their_control = await self._socket_pair(theirs)
            channel, their_channel = await self._socket_pair(theirs)
            output, their_output = self._pipe(theirs)
            info, their_info = self._pipe(theirs)
            variables = os.memfd_create("variables")
            theirs.callback(os.close, variables)
            os.pwrite(variables, arguments.variables(spec), 0)
            limits = f"{ulimit(spec.limits)} {arguments.process_ulimit(spec.limits)}"
            script = driver_script((their_control,) * 2, (their_channel,) * 2, limits)
            self._process = subprocess.Popen(
                arguments.command_line(binary, spec, their_info, variables, script),
                stdin=subprocess.DEVNULL,
                stdout=their_output,
                stderr=their_output,
                pass_fds=(their_control, their_channel, their_info, variables),
                env=system.BASE_ENV,
                cwd="/",
                start_new_session=True,
            )
        self._stack.push_async_callback(self._reap)
        sandbox = LiveSandbox(spec, Wires(control, channel, output), self._stack)
        await sandbox.shell.ready()

        pid = json.loads(os.read(info, 4096))["child-pid"]
        sandbox.adopt(pid)
        self._adopted = True
        parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
        sandbox.furnish(Path(f"/proc/{parent}/root{arguments.scratch()}/upper"))
        return sandbox

    async def _reap(self) -> None:
        """Bubblewrap ends by itself after its shell, and so passes on the CPU time that it used."""
        if not self._adopted:
            self._process.kill()
        try:
            if self._process.poll() is None:
                await exit_of(os.pidfd_open(self._process.pid))
        finally:
            self._process.wait()

    async def _socket_pair(self, theirs: ExitStack) -> tuple[Streams, int]:
        ours, other = socket.socketpair()
        theirs.enter_context(other)
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=LONGEST_LINE)
        self._stack.callback(hang_up, writer)
        return (reader, writer), other.fileno()

    def _pipe(self, theirs: ExitStack) -> tuple[int, int]:
        ours, other = os.pipe()
        self._stack.callback(os.close, ours)
        theirs.callback(os.close, other)
        return ours, other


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
