"""What every sandbox back end provides. `tests/environments/sandbox` holds them to it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from environments.sandbox.files import Changes

WORKDIR = "/testbed"
HOME = "/home/sandbox"

Limit = Literal["time", "memory", "processes", "output"]
Wanted = Callable[[str, int], bool]
"""Given a path and its size in bytes, whether to read it. A refused folder is not entered."""


@dataclass(frozen=True)
class Limits:
    memory_bytes: int = 4 << 30
    processes: int = 512
    disk_bytes: int = 1 << 30
    output_bytes: int = 64 << 20
    """A command that prints more is stopped."""
    captured_bytes: int = 256 << 10
    """Of what a command prints, this much is kept: half from the start, half from the end."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False


@dataclass(frozen=True)
class Spec:
    tree: Path
    """Shown at `workdir`, and never modified."""
    edits: Changes = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    hidden: Sequence[str] = ()
    """Paths in the sandbox that are to appear empty."""
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    limits: Limits = Limits()
    workdir: str = WORKDIR


@dataclass(frozen=True, slots=True)
class Result:
    output: str
    """Standard output and error, interleaved."""
    exit_code: int
    dropped_bytes: int = 0
    """How much is missing from the middle of the output."""
    exceeded: Limit | None = None
    """The limit for which every process in the sandbox was killed."""


class Process(Protocol):
    """A running command, with its standard input and output as lines."""

    async def send(self, line: bytes) -> None: ...

    async def receive(self) -> bytes | None:
        """The next line, or None once the command has ended."""

    async def result(self) -> Result:
        """Wait for the end. The output is the command's standard error."""


class Sandbox(Protocol):
    async def run(self, command: str, seconds: float) -> Result:
        """Run bash code in a subshell at the tree. Files and background jobs outlast it."""

    async def start(self, command: str) -> Process:
        """Start the sandbox's last command, with no time limit, and talk to it."""

    async def changes(self, wanted: Wanted) -> Changes:
        """End every process, then say what has changed in the tree. No command follows."""


class Backend(Protocol):
    @property
    def image(self) -> str | None:
        """The id of the image whose programs a sandbox gets, or None for this machine's."""

    def programs(self) -> AbstractAsyncContextManager[list[Mount]]:
        """Where those programs can be read from outside, and where a sandbox sees them."""

    def open(self, spec: Spec) -> AbstractAsyncContextManager[Sandbox]:
        """Start a sandbox, or raise SandboxError. Nothing of it outlives the context."""
