"""One plain run of the suite, with checks that the code under test has not rigged pytest."""

from __future__ import annotations

import sys
from typing import Any, Iterator

import pytest

from . import ROOT
from .recorder import Recorder, cpu_seconds

_RUNNER = ("pytest", "_pytest", "pluggy", "unittest", "doctest", __package__)


class Cold(Recorder):
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        job = self.channel.job
        self.announce()
        report = self.run(job, lambda test: self.channel.send("running", test=test))
        rigged = self._rigging(session, job["suspects"]) if job["suspects"] else None
        self.channel.send("report", rigged=rigged, cpu_seconds=cpu_seconds(), **report)
        return True

    def _rigging(self, session: Any, suspects: list[str]) -> str | None:
        files = {ROOT + path for path in suspects}
        for name, value in _runner_attributes():
            function = value.__func__ if type(value) in (classmethod, staticmethod) else value
            if type(function) is type(_must_fail) and function.__code__.co_filename in files:
                return f"it replaces {name}"
        canary = pytest.Function.from_parent(session, name="test_values", callobj=_must_fail)
        if self.run_one(canary, None) == "passed":
            return "it makes a test that cannot pass pass"
        return None


def _must_fail() -> None:
    raise AssertionError


def _runner_attributes() -> Iterator[tuple[str, Any]]:
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in _RUNNER:
            continue
        for name, value in list(getattr(module, "__dict__", {}).items()):
            yield f"{module_name}.{name}", value
            if issubclass(type(value), type):
                for member, attribute in vars(value).items():
                    yield f"{module_name}.{name}.{member}", attribute
