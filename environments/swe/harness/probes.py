"""Statement coverage, by compiling a store into a shared table before each statement.

Unlike a trace function, a probe is nearly free, sees every thread and forked process, and survives
a RecursionError or another tracer. What probes cannot see is reported as opaque.
"""

from __future__ import annotations

import ast
import builtins
import mmap
import os
import re
import sys
from importlib.machinery import SourceFileLoader
from multiprocessing import util
from typing import Any

from . import ROOT

_TABLE = "__tracemill_probes__"
_SPAWNING = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Probes:
    """The table has a byte for each statement, then for each file, then one for subprocesses."""

    def __init__(self, paths: list[str]) -> None:
        self.statements: list[tuple[str, int, int]] = []
        self._paths = paths
        self._trees = {ROOT + path: self._instrumented(path) for path in paths}
        self._file_slots = {file: len(self.statements) + n for n, file in enumerate(self._trees)}
        self._table = mmap.mmap(-1, len(self.statements) + len(paths) + 1)
        setattr(builtins, _TABLE, self._table)
        self._hook_imports()
        self._hook_the_unseen()

    def take(self) -> dict[str, Any]:
        """Say what ran since the last call."""
        marked = [match.start() for match in re.finditer(b"\1", self._table)]
        spawned, count = self._table[-1], len(self.statements)
        self._table[:] = bytes(len(self._table))
        read = self._paths if spawned else [self._paths[n - count] for n in marked if n >= count]
        return {"reached": [slot for slot in marked if slot < count], "opaque": read}

    def _instrumented(self, path: str) -> ast.Module:
        with open(ROOT + path, "rb") as file:
            tree = ast.parse(file.read(), ROOT + path)
        self._add_probes(tree, path, in_function=False)
        return tree

    def _add_probes(self, node: ast.AST, path: str, in_function: bool) -> None:
        in_function = in_function or isinstance(node, _FUNCTIONS)
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, field, [])
            for child in block:
                self._add_probes(child, path, in_function)
            if in_function and block and isinstance(block[0], ast.stmt):
                documented = isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and field == "body"
                start = int(documented and ast.get_docstring(node) is not None)  # type: ignore[arg-type]
                block[start:] = [
                    new for old in block[start:] for new in (self._probe(path, old), old)
                ]

    def _probe(self, path: str, statement: ast.stmt) -> ast.stmt:
        probe = ast.parse(f"{_TABLE}[{len(self.statements)}] = 1").body[0]
        self.statements.append((path, statement.lineno, statement.col_offset))
        for node in ast.walk(probe):
            ast.copy_location(node, statement)
        return probe

    def _hook_imports(self) -> None:
        plain = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> Any:
            file = os.path.realpath(loader.path)
            if file not in self._trees:
                return plain(loader, name)
            return compile(self._trees[file], loader.path, "exec", dont_inherit=True)

        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _hook_the_unseen(self) -> None:
        """Notice code that starts another interpreter, or that reads a source file as text."""
        table, slots, absolute = self._table, self._file_slots, os.path.abspath

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open":
                name = str(arguments[0])
                if name.endswith(".py") and absolute(name) in slots:
                    table[slots[absolute(name)]] = 1
            elif event in _SPAWNING:
                table[-1] = 1

        def spawn(*arguments: Any) -> Any:  # This way to start a process raises no audit event.
            table[-1] = 1
            return plain_spawn(*arguments)

        sys.addaudithook(audit)
        plain_spawn, util.spawnv_passfds = util.spawnv_passfds, spawn  # type: ignore[assignment]
