"""The harness's entry point: start pytest with a plugin that takes over its test loop."""

from __future__ import annotations

import doctest  # noqa: F401  # Loaded now, with unittest, so that later changes to them show.
import os
import signal
import sys
import traceback
from importlib.util import find_spec

from . import ROOT
from .channel import Channel
from .probes import Probes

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
    probes = Probes(job["traced"]) if job.get("traced") else None  # pytest may import the code.
    _import_pytest(channel)
    import pytest

    from .cold import Cold
    from .warm import Warm

    loop = Warm(channel, probes) if job["warm"] else Cold(channel)
    channel.send("started")
    sys.path[0] = os.getcwd()  # As under `python -m pytest`.
    sys.argv = ["pytest", *arguments]
    status = pytest.main(arguments, plugins=[loop])
    sys.stdout.flush()
    os._exit(status)  # A thread that a test left behind must not hold the sandbox open.


def _import_pytest(channel: Channel) -> None:
    """pytest may depend on the repository. An error in that code is not the sandbox's fault."""
    try:
        import pytest  # noqa: F401
    except BaseException as error:
        if ROOT in "".join(traceback.format_exception(type(error), error, error.__traceback__)):
            channel.send("started")
        raise
