"""A scaffold is how an agent is prompted, how it acts and what it is shown."""

from collections.abc import Callable, Sequence
from typing import Protocol

from engine.protocols import Step
from engine.records import Message, Tool
from environments.sandbox.protocol import WORKDIR, Sandbox
from environments.swe.scaffolds.mini import Mini, MiniText


class Scaffold(Protocol):
    tools: Sequence[Tool]

    def opening(self, problem: str, workdir: str = WORKDIR) -> Sequence[Message]: ...

    async def step(self, message: Message, sandbox: Sandbox) -> Step: ...

    def script(self, commands: Sequence[str]) -> Sequence[Message]:
        """Replies that run these shell commands and then submit."""


SCAFFOLDS: dict[str, Callable[[float], Scaffold]] = {"mini": Mini, "mini-text": MiniText}
"""Each takes the time limit of a command."""
