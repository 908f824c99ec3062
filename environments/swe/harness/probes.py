"""Statement coverage, from probes that are compiled into the repository's code as it is imported.

Unlike a trace function, a probe is nearly free, sees every thread and forked process, and survives
a RecursionError or another tracer. A new interpreter joins in through `child/sitecustomize.py`.
What probes cannot see is reported as opaque: source that is read as text, and any other subprocess.
"""

from __future__ import annotations

import builtins
import itertools
import json
import mmap
import os
import re
import sys
import traceback
from importlib.machinery import SourceFileLoader
from multiprocessing import util
from typing import Any

from . import CLEAN, ROOT
from .instrument import STEP, TABLE, Instrumented

_FOLDER = "/tmp/.probes/"
_STARTED, _JOINED = b"s", b"j"
_SPAWNING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_READING = ("inspect", "linecache", "tokenize", "pathlib", "pathlib._local", "pathlib._abc")
_SHOWING = (
    *("doctest", "traceback", "warnings", "_py_warnings", "importlib._bootstrap_external"),
    *("_frozen_importlib_external", "_pytest._code.source", "_pytest.doctest"),
)
_SIGNATURE = ("__defaults__", "__kwdefaults__")


class Table:
    """One process's part in the table, which has a byte for each statement and for each file."""

    def __init__(self, first_slots: dict[str, int], made: dict[str, Instrumented]) -> None:
        with open(_FOLDER + "table", "r+b") as shared:
            self.bytes = mmap.mmap(shared.fileno(), 0)
        self.collecting = False
        self.step = itertools.count().__next__
        self._first_slots, self._made = first_slots, made
        self._file_slots = {file: n - len(first_slots) for n, file in enumerate(first_slots)}
        self._log = os.open(_FOLDER + "processes", os.O_WRONLY | os.O_APPEND)
        self._write, self._absolute = os.write, os.path.abspath  # Tests patch these.
        setattr(builtins, TABLE, self.bytes)
        setattr(builtins, STEP, self.step)
        self._hook_imports()
        self._hook_multiprocessing()
        sys.addaudithook(self._audit)

    def note(self, event: bytes) -> None:
        self._write(self._log, event)

    def _hook_imports(self) -> None:
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> Any:
            file = os.path.realpath(loader.path)
            if file not in self._first_slots:
                return plain(loader, name)
            if file not in self._made:  # Read by another name, so that it does not count as opaque.
                self._made[file] = Instrumented(CLEAN + file[len(ROOT) :], self._first_slots[file])
            tree = self._made[file].tree
            return (
                compile(tree, loader.path, "exec", dont_inherit=True)
                if tree
                else plain(loader, name)
            )

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _hook_multiprocessing(self) -> None:
        """Its way to start a process raises no audit event."""
        plain = util.spawnv_passfds

        def spawn(*arguments: Any) -> Any:
            self.note(_STARTED)
            return plain(*arguments)

        util.spawnv_passfds = spawn  # type: ignore[assignment]

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            name = str(arguments[0])
            slot = self._file_slots.get(self._absolute(name)) if name.endswith(".py") else None
            if slot and not (self.collecting and _is_incidental(sys._getframe(1))):
                self.bytes[slot] = 1
        elif event in _SPAWNING:
            caller = sys._getframe(1).f_globals.get("__name__")
            if event == "subprocess.Popen" or caller != "subprocess":
                self.note(_STARTED)
        elif event == "object.__getattr__" and arguments[1] in _SIGNATURE:
            code = arguments[0].__code__
            made = self._made.get(code.co_filename)
            if made and code.co_firstlineno in made.signatures:
                self.bytes[made.signatures[code.co_firstlineno]] = 1


class Probes:
    def __init__(self, paths: list[str]) -> None:
        self.statements: list[tuple[str, int, int]] = []
        self._paths = paths
        first_slots, made = {}, {}
        for path in paths:
            first_slots[ROOT + path] = len(self.statements)
            made[ROOT + path] = Instrumented(ROOT + path, len(self.statements))
            self.statements += [(path, *place) for place in made[ROOT + path].places]
        os.mkdir(_FOLDER)
        size = len(self.statements) + len(paths)
        layout = json.dumps([sys.version, first_slots]).encode()
        for name, content in {"layout": layout, "table": bytes(size), "processes": b""}.items():
            with open(_FOLDER + name, "wb") as file:
                file.write(content)
        self._processes = os.open(_FOLDER + "processes", os.O_RDONLY)
        self._table = Table(first_slots, made)
        self._table.collecting = True
        search = [os.path.join(os.path.dirname(__file__), "child"), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, search))

    def take(self) -> dict[str, Any]:
        """Say what ran since the last call."""
        collecting, self._table.collecting = self._table.collecting, False
        table, count = self._table.bytes, len(self.statements)
        marked = [match.start() for match in re.finditer(b"\1", table)]
        table[:] = bytes(len(table))
        events = os.read(self._processes, 1 << 20)
        unseen = events.count(_STARTED) != events.count(_JOINED)
        read = [self._paths[n - count] for n in marked if n >= count]
        self._steps_before = self._table.step()
        reached = [slot for slot in marked if slot < count]
        opaque = self._paths if unseen and not collecting else read
        return {"reached": reached, "opaque": opaque, "spawned": bool(events)}

    def steps(self) -> int:
        """In a fork: how many blocks it has entered. Unlike a time, this is the same anywhere."""
        return self._table.step() - self._steps_before


def _is_incidental(frame: Any) -> bool:
    """Whether source is being read only to show a line of it, or to find tests in it."""
    callers = [
        (f.f_globals.get("__name__"), f.f_code.co_name) for f, _ in traceback.walk_stack(frame)
    ]
    for module, function in callers:
        if module in _SHOWING or (module, function) == ("inspect", "getframeinfo"):
            return True
        if module not in _READING:
            return False
    return False


def join() -> None:
    """In an interpreter that a traced test has started, mark the same table."""
    with open(_FOLDER + "layout") as file:
        version, first_slots = json.load(file)
    if version == sys.version:
        Table(first_slots, {}).note(_JOINED)
