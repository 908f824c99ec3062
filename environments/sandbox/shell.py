"""A sandbox's live shell: one bash that runs each command in a subshell.

Bash is process 1, so no signal from inside can kill it. Commands and exit codes travel on a line
that commands do not inherit, so output cannot forge them, and a background job that keeps the
output pipe open delays nothing.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from engine.errors import SandboxError
from environments.sandbox.protocol import Limit, Limits, Result

LONGEST_LINE = 64 << 20
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Wires(NamedTuple):
    """Our ends of the shell's descriptors."""

    control: Streams
    channel: Streams
    """The standard input and output of a `Conversation`."""
    output: int


def hang_up(writer: asyncio.StreamWriter) -> None:
    if not writer.is_closing():
        writer.transport.abort()


def ulimit(limits: Limits) -> str:
    return f"-c 0 -d {limits.memory_bytes >> 10} -f {limits.disk_bytes >> 10}"


def driver_script(control: tuple[int, int], channel: tuple[int, int], ulimit: str) -> str:
    """The shell's program. It is one line, so that errors count lines as `bash -c` does.

    Commands run in the foreground, because the `wait` builtin now and then misses an exit. The
    trap kills until nothing is left, because a killed process can still finish a write, which would
    show in the next command's output.
    """
    (commands, statuses), (told, said) = control, channel
    steps = f"""
        exec 2>/dev/null; trap : INT; trap 'while kill -9 -1; do :; done' USR1;
        echo ready >&{statuses};
        while read -r _talk _size <&{commands} && LC_ALL=C read -r -N $_size _code <&{commands}; do
            (
                ulimit {ulimit}; exec 2>&1 {commands}<&- {statuses}<&-;
                if ((_talk)); then exec <&{told} >&{said}; fi;
                exec {told}<&- {said}<&-; eval -- "$_code"
            );
            _status=$?;
            if ((_talk)); then kill -9 -1; exec {told}<&- {said}<&-; fi;
            echo $_status >&{statuses};
        done
    """
    return " ".join(steps.split())


class Capture:
    """The start and the end of a command's output, in bounded memory."""

    def __init__(self, size: int) -> None:
        self.total = 0
        self._half = size // 2
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._kept += chunk
        del self._kept[self._half : max(self._half, len(self._kept) - self._half)]

    def result(self, exit_code: int, exceeded: Limit | None) -> Result:
        text = self._kept.decode(errors="replace")
        return Result(text, exit_code, self.total - len(self._kept), exceeded)


class Shell:
    def __init__(
        self, control: Streams, output: int, limits: Limits, kill_jobs: Callable[[], None]
    ) -> None:
        os.set_blocking(output, False)
        self.busy = False
        (self._statuses, self._commands), self._output = control, output
        self._limits, self.kill_jobs = limits, kill_jobs
        self._capture = Capture(limits.captured_bytes)
        self._exceeded: Limit | None = None

    async def ready(self) -> None:
        if await self._status() != b"ready\n":
            self._drain()
            raise SandboxError(self._capture.result(1, None).output.strip() or "bash did not start")

    async def run(self, command: str, seconds: float | None, *, talk: bool = False) -> Result:
        if "\0" in command:
            return Result("bash: a command cannot contain a null byte\n", 2)
        loop = asyncio.get_running_loop()
        self._drain()  # What background jobs printed since the last command.
        self._capture, self.busy = Capture(self._limits.captured_bytes), True
        timer = loop.call_later(seconds, self.stop, "time") if seconds else None
        loop.add_reader(self._output, self._drain)
        try:
            code = f"{command}\n".encode()
            with suppress(ConnectionError):
                self._commands.write(b"%d %d\n%b" % (talk, len(code), code))
                await self._commands.drain()
            async with asyncio.timeout(seconds and seconds + 60):
                status = await self._status()
        except TimeoutError:
            raise SandboxError("The sandbox's shell stopped answering.") from None
        finally:
            self.busy = False
            loop.remove_reader(self._output)
            if timer:
                timer.cancel()
        if not status.strip().isdigit():
            raise SandboxError("The sandbox died while it ran a command.")
        self._drain()
        exceeded, self._exceeded = self._exceeded, None
        return self._capture.result(int(status), exceeded)

    def stop(self, limit: Limit) -> None:
        """Kill everything but the shell. The running command, or else the next, reports why."""
        self._exceeded = self._exceeded or limit
        self.kill_jobs()

    async def _status(self) -> bytes:
        try:
            return await self._statuses.readline()
        except ConnectionError:
            return b""

    def _drain(self) -> None:
        # One read empties a pipe of any allowed size; a loop could be held by a fast writer.
        with suppress(BlockingIOError):
            self._capture.add(os.read(self._output, 1 << 20))
        if self.busy and self._capture.total > self._limits.output_bytes:
            self.stop("output")


class Conversation:
    """The `Process` of a shell."""

    def __init__(
        self, shell: Shell, command: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self._reader, self._writer, self._kill = reader, writer, shell.kill_jobs
        self._end = asyncio.create_task(shell.run(command, None, talk=True))

    async def send(self, line: bytes) -> None:
        with suppress(ConnectionError):  # `receive` reports the end.
            self._writer.write(line + b"\n")
            await self._writer.drain()

    async def receive(self) -> bytes | None:
        try:
            return (await self._reader.readuntil())[:-1]
        except (asyncio.IncompleteReadError, ConnectionError):
            return None
        except asyncio.LimitOverrunError:
            raise SandboxError("A sandboxed process sent a line that is too long.") from None

    async def result(self) -> Result:
        return await asyncio.shield(self._end)

    async def aclose(self) -> None:
        # Once the shell has reaped the command, `time` and batch systems see the CPU that it used.
        self._kill()
        hang_up(self._writer)
        try:
            await asyncio.wait([self._end], timeout=1)
        finally:
            self._end.cancel()
            await asyncio.gather(self._end, return_exceptions=True)
