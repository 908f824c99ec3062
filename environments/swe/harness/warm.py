"""A pytest that imports and collects once, then runs each request in a fork of itself."""

from __future__ import annotations

import gc
import linecache
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from typing import Any, Callable

import pytest

from .channel import Channel, read_message
from .lean import Lean
from .preheat import Preheat
from .probes import Probes
from .recorder import Recorder, cpu_seconds
from .state import State
from .swap import Swapper
from .tidy import Tidy


class Warm(Recorder):
    def __init__(self, channel: Channel, probes: Probes | None) -> None:
        super().__init__(channel)
        self._probes = probes
        self._leanly: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        signal.setitimer(signal.ITIMER_PROF, 0)
        _silence_bookkeeping(session.config)
        self._tidy = Tidy()
        self._swapper = Swapper(self._tidy)
        self._preheat = Preheat()
        self._state = State()
        self._lean = Lean(session)
        linecache.clearcache()  # So that a test which reads source has to open it.
        gc.collect()
        gc.freeze()  # A collection in a fork would otherwise copy every page of the heap.
        if self._probes:
            self.announce(statements=self._probes.statements, **self._probes.take())
        else:
            self.announce()
        for request in iter(self.channel.receive, None):
            if request["do"] == "edit":
                problem = self._swapper.edit(request["files"])
                self.channel.send("edited", problem=problem)
            else:
                self.channel.send("report", **self._run_in_fork(request))
        return True

    def run_one(self, item: Any, following: Any) -> str:
        if item.nodeid not in self._leanly:
            return super().run_one(item, following)
        outcome = self._lean.run(item, following)
        return self.outcomes.setdefault(item.nodeid, outcome)  # A subtest may have reported.

    def _run_in_fork(self, request: dict[str, Any]) -> dict[str, Any]:
        limits = request["cpu_seconds"]
        _, ceiling = resource.getrlimit(resource.RLIMIT_CPU)

        trail: list[list[int]] = []

        def before(test: str) -> None:
            if self._probes and len(limits) > 1:
                trail.append(self._probes.take()["reached"])
            signal.setitimer(signal.ITIMER_PROF, limits[test])
            with suppress(ValueError):  # Unlike the timer, this limit passes on to subprocesses.
                resource.setrlimit(
                    resource.RLIMIT_CPU, (int(cpu_seconds() + limits[test]) + 2, ceiling)
                )

        def work() -> dict[str, Any]:
            self._swapper.swap()
            self._leanly = self._lean.fitting.intersection(request["lean"])
            report = self.run(request, before)
            if any(took > limits[test] for test, took in report["seconds"].items()):
                return {"ended": "timeout"}
            passed = [test for test, outcome in report["outcomes"].items() if outcome == "passed"]
            changed = self._state.changed() if request["watch"] and passed else []
            all_pass = request["watch"] and passed and len(passed) == len(report["outcomes"])
            if all_pass and self._lean.garbage_fails(self.items[passed[-1]]):
                report["outcomes"][passed[-1]] = "failed"
            steps = self._probes.steps() if self._probes else 0
            traced = {"steps": steps, "trail": trail[1:]}
            return {**report, **traced, "patterns": self._preheat.news(), "changed": changed}

        report = self._fork(work, request["wall_seconds"])
        self._preheat.learn(report.pop("patterns", []))
        self._tidy.restore()
        return {**report, **self._probes.take()} if self._probes else report

    def _fork(self, work: Callable[[], dict[str, Any]], wall_seconds: float) -> dict[str, Any]:
        ours, theirs = os.pipe()
        sys.stdout.flush()
        child = os.fork()
        if child == 0:
            try:
                os.setpgid(0, 0)
                self.channel.send_to(theirs, work())
            finally:
                os._exit(1)
        os.close(theirs)
        answered = select.select([ours], [], [], wall_seconds)[0]
        report: dict[str, Any] | None = read_message(ours) if answered else None
        os.close(ours)
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        os.kill(child, signal.SIGKILL)  # It may not have reached its group, or have left it.
        status = os.waitpid(child, 0)[1]
        timed_out = not answered or os.WTERMSIG(status) == signal.SIGPROF
        return report or {"ended": "timeout" if timed_out else "crash"}


def _silence_bookkeeping(config: Any) -> None:
    """Stop the plugins that only tally and print results from hearing of each test."""
    plugins = config.pluginmanager
    terminal = plugins.get_plugin("terminalreporter")
    for name in ("terminalreporter", "lfplugin", "nfplugin"):
        if plugins.has_plugin(name):
            plugins.unregister(name=name)
    if terminal:  # Assertion messages still ask it for its writer.
        config.get_terminal_writer = lambda: terminal._tw
