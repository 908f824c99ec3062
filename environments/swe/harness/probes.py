"""Statement coverage, by compiling a store into a shared table before each statement.

Unlike a trace function, a probe is nearly free, sees every thread and forked process, and survives
a RecursionError or another tracer. What probes cannot see is reported as opaque.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import mmap
import os
import re
import sys
from importlib.machinery import SourceFileLoader
from multiprocessing import util
from typing import Any

from . import ROOT

_TABLE = "__tracemill_probes__"
_STEP = "__tracemill_step__"
_SIGNATURE = ("__defaults__", "__kwdefaults__")
_SPAWNING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Probes:
    """The table has a byte for each statement, then for each file, then one for subprocesses.

    A function outside any other counts as a statement, which is reached when its defaults are read.
    """

    def __init__(self, paths: list[str]) -> None:
        self.statements: list[tuple[str, int, int]] = []
        self._paths = paths
        self._signatures: dict[tuple[str, int], int] = {}
        self._trees = {ROOT + path: self._instrumented(path) for path in paths}
        self._file_slots = {file: len(self.statements) + n for n, file in enumerate(self._trees)}
        self._table = mmap.mmap(-1, len(self.statements) + len(paths) + 1)
        setattr(builtins, _TABLE, self._table)
        self._step = itertools.count().__next__
        setattr(builtins, _STEP, self._step)
        self._hook_imports()
        self._hook_the_unseen()

    def take(self) -> dict[str, Any]:
        """Say what ran since the last call."""
        marked = [match.start() for match in re.finditer(b"\1", self._table)]
        spawned, count = self._table[-1], len(self.statements)
        self._table[:] = bytes(len(self._table))
        read = self._paths if spawned else [self._paths[n - count] for n in marked if n >= count]
        self._steps_before = self._step()
        reached = [slot for slot in marked if slot < count]
        return {"reached": reached, "opaque": read, "spawned": bool(spawned)}

    def steps(self) -> int:
        """In a fork: how many blocks it has entered. Unlike a time, this is the same anywhere."""
        return self._step() - self._steps_before

    def _instrumented(self, path: str) -> ast.Module:
        with open(ROOT + path, "rb") as file:
            tree = ast.parse(file.read(), ROOT + path)
        self._add_probes(tree, path, in_function=False)
        return tree

    def _add_probes(self, node: ast.AST, path: str, in_function: bool) -> None:
        if isinstance(node, _FUNCTIONS) and not in_function:
            first = min(each.lineno for each in (node, *node.decorator_list))
            self._signatures[ROOT + path, first] = len(self.statements)
            self.statements.append((path, node.lineno, node.col_offset))
            in_function = True
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, field, [])
            for child in block:
                self._add_probes(child, path, in_function)
            if in_function and block and isinstance(block[0], ast.stmt):
                documented = isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and field == "body"
                start = int(documented and ast.get_docstring(node) is not None)  # type: ignore[arg-type]
                probed = [new for old in block[start:] for new in (self._probe(path, old), old)]
                block[start:] = [_placed(f"{_STEP}()", old) for old in probed[:1]] + probed

    def _probe(self, path: str, statement: ast.stmt) -> ast.stmt:
        self.statements.append((path, statement.lineno, statement.col_offset))
        return _placed(f"{_TABLE}[{len(self.statements) - 1}] = 1", statement)

    def _hook_imports(self) -> None:
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> Any:
            file = os.path.realpath(loader.path)
            if file not in self._trees:
                return plain(loader, name)
            return compile(self._trees[file], loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _hook_the_unseen(self) -> None:
        """Notice code that starts another interpreter, or reads source text or defaults."""
        table, slots, absolute = self._table, self._file_slots, os.path.abspath

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open":
                name = str(arguments[0])
                if name.endswith(".py") and absolute(name) in slots:
                    table[slots[absolute(name)]] = 1
            elif event in _SPAWNING:
                table[-1] = 1
            elif event == "object.__getattr__" and arguments[1] in _SIGNATURE:
                code = arguments[0].__code__
                slot = self._signatures.get((code.co_filename, code.co_firstlineno))
                if slot is not None:
                    table[slot] = 1

        def spawn(*arguments: Any) -> Any:  # This way to start a process raises no audit event.
            table[-1] = 1
            return plain_spawn(*arguments)

        sys.addaudithook(audit)
        plain_spawn, util.spawnv_passfds = util.spawnv_passfds, spawn  # type: ignore[assignment]


def _placed(source: str, statement: ast.stmt) -> ast.stmt:
    new = ast.parse(source).body[0]
    for node in ast.walk(new):
        ast.copy_location(node, statement)
    return new
