"""What an export format is given, and what it gives back."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    include: Collection[str]
    inline_reasoning: bool


@dataclass(frozen=True)
class LeftOut:
    reason: str


Row = dict[str, Any] | LeftOut
