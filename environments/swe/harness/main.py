"""The harness's entry point: start pytest with a plugin that takes over its test loop."""

from __future__ import annotations

import os
import signal
import sys
import unittest  # noqa: F401  # Loaded now, so that later changes to it show.
from importlib.util import find_spec

import pytest

from .channel import Channel
from .cold import Cold
from .warm import Warm

# Settings of the repository's that would reorder, parallelise, trace or cut short a run.
_OVERRIDES = [
    *("--maxfail=0", "--continue-on-collection-errors", "--rootdir=.", "--tb=native", "-q"),
    *("-o", "cache_dir=/tmp/pytest-cache", "-p", "no:randomly"),
]
_PLUGIN_OVERRIDES = {
    "xdist": ["-n0", "--dist=no"],
    "pytest_cov": ["--no-cov"],
    "pytest_benchmark": ["--benchmark-disable"],
}


def main() -> None:
    channel = Channel()
    job = channel.job
    signal.setitimer(signal.ITIMER_PROF, job["cpu_seconds"])
    arguments = job["arguments"] + _OVERRIDES
    for plugin, overrides in _PLUGIN_OVERRIDES.items():
        if find_spec(plugin):
            arguments += overrides
    loop = Warm(channel) if job["warm"] else Cold(channel)
    channel.send("started")
    sys.path[0] = os.getcwd()  # As under `python -m pytest`.
    sys.argv = ["pytest", *arguments]
    status = pytest.main(arguments, plugins=[loop])
    sys.stdout.flush()
    os._exit(status)  # A thread that a test left behind must not hold the sandbox open.
