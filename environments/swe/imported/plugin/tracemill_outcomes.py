"""A pytest plugin that writes each report to a file, so that no log has to be believed.

It runs in an imported image's own Python, 3.5 or later, and with any pytest from 3.0.
"""

import doctest  # noqa: F401  # Loaded now, with unittest, so that later changes to them show.
import json
import os
from contextlib import suppress
from typing import Any

import pytest
from _pytest.runner import runtestprotocol
from tracemill_harness.parts import runner_parts  # type: ignore[import-not-found]

# Runs of pytest that the tests start must not load it, nor find the file.
os.environ.pop("PYTEST_PLUGINS", None)
_PATH = os.environ.pop("TRACEMILL_OUTCOMES")
_GENUINE = runner_parts()


class Recorder:
    def __init__(self, config: Any) -> None:
        self._shown = config.cwd_relative_nodeid
        self._file = os.open(_PATH, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._write, self._encode = os.write, json.JSONEncoder().encode  # Tests patch these.

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        is_part = type(report).__name__.lower() == "subtestreport"
        if report.failed or (not is_part and (report.when == "call" or report.skipped)):
            self._send(self._shown(report.nodeid), outcome)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Any:
        """Afterwards, see what the code has replaced, and whether a test can still fail."""
        yield
        for name, part in runner_parts().items():
            if _GENUINE.get(name, part) is not part:
                self._send(name, "replaced")
        with suppress(Exception):  # Before 5.4, pytest has no way to make one.
            planted = pytest.Function.from_parent(session, name="test_values", callobj=_fail)
            if all(report.passed for report in runtestprotocol(planted, log=False)):
                self._send("", "passed")

    def _send(self, test: str, outcome: str) -> None:
        self._write(self._file, (self._encode([test, outcome]) + "\n").encode())


def _fail() -> None:
    raise AssertionError


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    """Tests must run in this process, where the checks are."""
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Recorder(config))
