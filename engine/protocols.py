"""Where environments and teachers meet. Neither imports the other."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from engine.model import Model
from engine.records import (
    Message,
    Sampling,
    StopReason,
    Task,
    TeacherInfo,
    Tool,
    Usage,
    Verdict,
)


@dataclass(frozen=True, slots=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[Tool]
    sampling: Sampling
    affinity: str
    """Requests with one affinity share a prefix, and belong on one replica."""
    script: Callable[[bool], Sequence[Message]]
    """`Episode.script`. Only the controls call it."""


class Reply(Model):
    message: Message
    truncated: bool = False
    usage: Usage = Usage()


class Teacher(Protocol):
    info: TeacherInfo

    async def reply(self, request: Request) -> Reply:
        """Answer, or raise ContextOverflow, TeacherError (this row) or TracemillError (all)."""


class Step(Model):
    """An environment's answer to one reply."""

    observations: list[Message] = []
    stop: StopReason | None = None
    malformed: bool = False


@dataclass(frozen=True, slots=True)
class Grade:
    verdict: Verdict
    evidence: str = ""
    patch: str | None = None
    protected_edits: list[str] = field(default_factory=list)


class Episode(Protocol):
    opening: Sequence[Message]
    tools: Sequence[Tool]

    async def step(self, message: Message) -> Step:
        """Carry out the teacher's actions."""

    async def grade(self, stop: StopReason) -> Grade:
        """Judge the end state. No step follows."""

    def script(self, solve: bool) -> Sequence[Message]:
        """Replies that submit the reference answer, or that submit nothing."""


class Environment(Protocol):
    scaffold: str | None

    def open(self, task: Task) -> AbstractAsyncContextManager[Episode]:
        """Start an episode. Leaving the context frees all that it holds."""
