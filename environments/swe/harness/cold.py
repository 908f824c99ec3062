"""One plain run of the suite, with a record of how the code under test meddles with pytest."""

from __future__ import annotations

from contextlib import suppress
from types import FunctionType
from typing import Any, Iterator

import pytest

from . import ROOT
from .channel import Channel
from .parts import runner_parts
from .recorder import Recorder, cpu_seconds


class Cold(Recorder):
    def __init__(self, channel: Channel) -> None:
        super().__init__(channel)
        self._genuine = runner_parts()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        self.announce()
        report = self.run(self.channel.job, lambda test: self.channel.send("running", test=test))
        meddling = [*self._replacements(), *(self._canary(session) if self.items else ())]
        self.channel.send("report", meddling=meddling, cpu_seconds=cpu_seconds(), **report)
        return True

    def _replacements(self) -> Iterator[str]:
        for name, part in runner_parts().items():
            if self._genuine.get(name, part) is not part or self._is_planted(name, part):
                yield f"it replaces {name}"

    def _is_planted(self, name: str, part: Any) -> bool:
        """A repository that pytest depends on has run before the genuine parts were noted."""
        own = type(part) is FunctionType and part.__code__.co_filename.startswith(ROOT)
        return own and name in self._genuine and not name.startswith("pluggy.")

    def _canary(self, session: Any) -> Iterator[str]:
        with suppress(Exception):  # A repository's hooks may insist that a test has a module.
            canary = pytest.Function.from_parent(session, name="test_values", callobj=_must_fail)
            if self.run_one(canary, None) == "passed":
                yield "it lets a failing test pass"


def _must_fail() -> None:
    raise AssertionError
