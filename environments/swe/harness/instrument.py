"""Compiles probes into a file: before each statement in a function, a store into a shared table."""

from __future__ import annotations

import ast
from contextlib import suppress

TABLE, STEP = "__tracemill_probes__", "__tracemill_step__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Instrumented:
    """A function outside any other has a slot too, which stands for reading its defaults."""

    def __init__(self, file: str, first_slot: int) -> None:
        self.tree: ast.Module | None = None
        with open(file, "rb") as source, suppress(SyntaxError):  # It may be for a newer Python.
            self.tree = ast.parse(source.read(), file)
        self.places: list[tuple[int, int]] = []
        self.signatures: dict[int, int] = {}
        """The slots of those functions, by their first line."""
        self._first_slot = first_slot
        if self.tree:
            self._visit(self.tree, in_function=False)

    def _visit(self, node: ast.AST, in_function: bool) -> None:
        if isinstance(node, _FUNCTIONS) and not in_function:
            first = min(each.lineno for each in (node, *node.decorator_list))
            self.signatures[first], in_function = self._slot(node), True
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            block = getattr(node, field, [])
            for child in block:
                self._visit(child, in_function)
            if in_function and block and isinstance(block[0], ast.stmt):
                documented = isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and field == "body"
                start = int(documented and ast.get_docstring(node) is not None)  # type: ignore[arg-type]
                probed = [_placed(f"{STEP}()", first) for first in block[start : start + 1]]
                for old in block[start:]:
                    probed += [_placed(f"{TABLE}[{self._slot(old)}] = 1", old), old]
                block[start:] = probed

    def _slot(self, statement: ast.stmt) -> int:
        self.places.append((statement.lineno, statement.col_offset))
        return self._first_slot + len(self.places) - 1


def _placed(source: str, statement: ast.stmt) -> ast.stmt:
    new = ast.parse(source).body[0]
    for node in ast.walk(new):
        ast.copy_location(node, statement)
    return new
