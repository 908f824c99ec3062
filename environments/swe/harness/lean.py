"""Runs a test without pytest's hooks and reports, which cost more than most tests do.

It keeps what can decide a result: fixtures, warning filters, and errors in logging, finalisers and
threads. Tests that a plugin has a say in do not fit, and failures are confirmed the ordinary way.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import warnings
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

import pytest

from . import ROOT

_HOOKS = ("protocol", "setup", "call", "teardown", "makereport")
_HARMLESS = ("_pytest", __package__, "pytest_cov", "pytest_timeout", "pytest_benchmark", "xdist")
_KINDS = ("Function", "TestCaseFunction")
_NEED_HOOKS = ("capsys", "capsysbinary", "capfd", "capfdbinary", "capteesys", "caplog", "subtests")
_CURRENT = "PYTEST_CURRENT_TEST"


class Lean:
    def __init__(self, session: Any) -> None:
        self._config = session.config
        self._stray: list[Any] = []
        self.fitting: set[str] = set()
        own_runner = any(sys.modules[m].__file__.startswith(ROOT) for m in ("pytest", "pluggy"))  # type: ignore[union-attr]
        if 7 <= getattr(pytest, "version_tuple", [0])[0] <= 9 and not own_runner:
            hooked = {item.path: item for item in session.items}
            plain = {path for path, item in hooked.items() if _has_no_plugin(item.ihook)}
            self.fitting = {i.nodeid for i in session.items if i.path in plain and _fits(i)}

    def run(self, item: Any, following: Any) -> str:
        state = item.session._setupstate

        def call() -> None:
            state.setup(item)
            item.runtest()

        if not item._request:
            item._initrequest()
        os.environ[_CURRENT] = f"{item.nodeid} (call)".replace("\0", "(null)")
        with self._surroundings(item):
            outcomes = [_attempt(call), _attempt(lambda: state.teardown_exact(following))]
            item._request, item.funcargs = False, None
            outcomes.append(_attempt(self._report_strays))
        os.environ.pop(_CURRENT, None)
        # unittest catches what its tests raise, and leaves it here.
        failed = "failed" in outcomes or vars(item).pop("_excinfo", None)
        return "failed" if failed else "skipped" if "skipped" in outcomes else "passed"

    def garbage_fails(self, item: Any) -> bool:
        """Whether what the tests left to the collector, such as an open file, fails a later one."""
        if not self.fitting:
            return False
        with self._surroundings(item):
            gc.collect()
            return _attempt(self._report_strays) == "failed"

    @contextmanager
    def _surroundings(self, item: Any) -> Iterator[None]:
        from _pytest.logging import catching_logs
        from _pytest.warnings import catch_warnings_for_item

        plugin = self._config.pluginmanager.get_plugin
        capture, logs = plugin("capturemanager"), plugin("logging-plugin")
        hooks = sys.unraisablehook, threading.excepthook
        with ExitStack() as stack:
            stack.enter_context(
                catch_warnings_for_item(self._config, self._config.hook, "runtest", item)
            )
            if logs:
                stack.enter_context(catching_logs(logs.report_handler, logs.log_level)).reset()
            if capture:
                capture.resume_global_capture()
                stack.callback(capture.read_global_capture)
            sys.unraisablehook = threading.excepthook = self._stray.append
            try:
                yield
            finally:
                sys.unraisablehook, threading.excepthook = hooks

    def _report_strays(self) -> None:
        while self._stray:
            in_thread = hasattr(self._stray.pop(), "thread")
            kind = "UnhandledThreadException" if in_thread else "UnraisableException"
            warnings.warn("An error was ignored.", getattr(pytest, f"Pytest{kind}Warning"), 1)


def _attempt(step: Callable[[], None]) -> str:
    try:
        step()
    except (pytest.skip.Exception, pytest.xfail.Exception):
        return "skipped"
    except BaseException:
        return "failed"
    return "passed"


def _has_no_plugin(hooks: Any) -> bool:
    callers = (getattr(hooks, f"pytest_runtest_{name}") for name in _HOOKS)
    homes = (each.function.__module__ for caller in callers for each in caller.get_hookimpls())
    return all(home.partition(".")[0] in _HARMLESS for home in homes)


def _fits(item: Any) -> bool:
    kind = type(item)
    if kind.__name__ not in _KINDS or not kind.__module__.startswith("_pytest."):
        return False
    skips = (mark.args or [mark.kwargs.get("condition", 1)] for mark in item.iter_markers("skipif"))
    may_skip = any(map(any, skips)) or any(map(item.get_closest_marker, ("skip", "xfail")))
    hooked = {*_NEED_HOOKS, "tmp_path"}.intersection(item.fixturenames)
    return not (may_skip or hooked)
