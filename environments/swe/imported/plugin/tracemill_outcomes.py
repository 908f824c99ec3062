"""A pytest plugin that writes each report to a file, so that no log has to be believed.

It runs in an imported image's own Python, 3.5 or later, and with any pytest from 3.0.
"""

import json
import os
from typing import Any

# Runs of pytest that the tests start must not load it, nor find the file.
os.environ.pop("PYTEST_PLUGINS", None)
_PATH = os.environ.pop("TRACEMILL_OUTCOMES")


class Recorder:
    def __init__(self, config: Any) -> None:
        self._shown = config.cwd_relative_nodeid
        self._file = os.open(_PATH, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._write, self._encode = os.write, json.JSONEncoder().encode  # Tests patch these.

    def pytest_runtest_logreport(self, report: Any) -> None:
        outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        is_part = type(report).__name__.lower() == "subtestreport"
        if report.failed or (not is_part and (report.when == "call" or report.skipped)):
            line = self._encode([self._shown(report.nodeid), outcome]) + "\n"
            self._write(self._file, line.encode())


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Recorder(config))
