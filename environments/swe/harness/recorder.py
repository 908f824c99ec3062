"""The pytest plugin that runs tests and records how they went, from pytest's own reports."""

from __future__ import annotations

import resource
from typing import Any, Callable, Iterator

import pytest

from . import ROOT
from .channel import Channel
from .observe import function_code, observe


class Recorder:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.items: dict[str, Any] = {}
        self._errors: dict[str, str] = {}
        self.outcomes: dict[str, str] = {}
        self._observations: dict[str, Any] = {}
        self._observing = False

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._errors[report.nodeid] = str(report.longrepr)[-2000:]

    def pytest_collection_finish(self, session: Any) -> None:
        self.items = {item.nodeid: item for item in session.items}
        for item in session.items:
            item._repr_failure_py = _no_traceback

    def announce(self, **fields: Any) -> None:
        tests = {test: _location(item) for test, item in self.items.items()}
        self.channel.send("collected", tests=tests, errors=self._errors, **fields)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Iterator[None]:
        yield  # Only now does `call` hold the error of a unittest case.
        if self._observing and call.excinfo:
            self._observations.setdefault(item.nodeid, observe(item, call.excinfo))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.outcomes[report.nodeid] = "failed"
        elif report.skipped and self.outcomes.get(report.nodeid) != "failed":
            self.outcomes[report.nodeid] = "skipped"  # Even if it is only one of its subtests.
        elif report.passed and report.when == "call" and not hasattr(report, "wasxfail"):
            self.outcomes.setdefault(report.nodeid, "passed")

    def run(self, request: dict[str, Any], before: Callable[[str], None]) -> dict[str, Any]:
        """Run the requested tests in the order of collection."""
        wanted = self.items if request["tests"] is None else set(request["tests"])
        items = [item for test, item in self.items.items() if test in wanted]
        self._observing = request["observe"]
        seconds, failures = {}, 0
        for item, following in zip(items, [*items[1:], None]):
            before(item.nodeid)
            started = cpu_seconds()
            outcome = self.run_one(item, following)
            seconds[item.nodeid] = cpu_seconds() - started
            failures += outcome == "failed"
            if failures == request["stop_at_failure"]:
                break
        self._observing = False
        outcomes = {test: self.outcomes[test] for test in seconds}
        return {"outcomes": outcomes, "seconds": seconds, "observations": self._observations}

    def run_one(self, item: Any, following: Any) -> str:
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        return self.outcomes.setdefault(item.nodeid, "skipped")


def cpu_seconds() -> float:
    """With that of subprocesses, and from a clock that tests do not freeze."""
    usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(used.ru_utime + used.ru_stime for used in usage)


def _no_traceback(*_: Any, **__: Any) -> str:
    """Stands in for pytest's failure report, which costs more than most tests and goes unread."""
    return "failed"


def _location(item: Any) -> tuple[str, int | None]:
    """The file that defines a test, and the line if the test is a function."""
    code = function_code(item)
    if code and code.co_filename.startswith(ROOT):
        return code.co_filename[len(ROOT) :], code.co_firstlineno
    return item.nodeid.partition("::")[0], None
