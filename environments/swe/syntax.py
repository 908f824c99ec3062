"""A Python file as bytes and as a syntax tree, for edits that change no other byte."""

import ast
import io
import itertools
import tokenize
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Positioned = ast.expr | ast.stmt | ast.keyword


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes


class Module:
    """Offsets count UTF-8 bytes, as the parser's columns do, whatever the file's encoding."""

    def __init__(self, data: bytes) -> None:
        self._encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(self._encoding)
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text)
        self.code = text.encode()
        self.lines = self.code.splitlines(keepends=True)
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]

    def start(self, node: Positioned) -> int:
        return self._starts[node.lineno - 1] + node.col_offset

    def end(self, node: Positioned) -> int:
        return self._starts[last_line(node) - 1] + (node.end_col_offset or 0)

    def text(self, node: Positioned) -> bytes:
        return self.code[self.start(node) : self.end(node)]

    def line_span(self, first: int, last: int) -> tuple[int, int]:
        return self._starts[first - 1], self._starts[last]

    def owns_its_lines(self, statement: ast.stmt) -> bool:
        start, end = self.line_span(statement.lineno, last_line(statement))
        before, after = (
            self.code[start : self.start(statement)],
            self.code[self.end(statement) : end],
        )
        return not before.strip() and after.strip()[:1] in (b"", b"#")

    def edited(self, *edits: Edit) -> bytes:
        code = self.code
        for edit in sorted(edits, reverse=True):
            code = code[: edit.start] + edit.text + code[edit.end :]
        return code.decode().encode(self._encoding)


def parse(data: bytes) -> Module | None:
    """None if the file is not Python that this interpreter can read."""
    try:
        return Module(data)
    except (SyntaxError, ValueError, RecursionError):
        return None


def first_line(statement: ast.stmt) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def last_line(node: Positioned) -> int:
    return node.end_lineno or node.lineno


@dataclass(frozen=True)
class Site:
    """One statement in a function."""

    module: Module
    function: Function
    block: list[ast.stmt]
    statement: ast.stmt

    @cached_property
    def nodes(self) -> list[ast.AST]:
        """The statement and its expressions, without the statements nested in it."""
        return list(_own_nodes(self.statement))


def sites(module: Module) -> Iterator[Site]:
    def visit(node: ast.AST, function: Function | None) -> Iterator[Site]:
        function = node if isinstance(node, Function) else function
        for field in ("body", "handlers", "cases", "orelse", "finalbody"):
            block = getattr(node, field, [])
            for child in block:
                definition = isinstance(child, Function | ast.ClassDef)
                if function and isinstance(child, ast.stmt) and not definition:
                    yield Site(module, function, block, child)
                yield from visit(child, function)

    return visit(module.tree, None)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    annotation = getattr(node, "annotation", None)
    for child in ast.iter_child_nodes(node):
        # Before Python 3.12, positions inside f-strings are unreliable.
        if (
            not isinstance(child, ast.stmt | ast.JoinedStr | ast.pattern)
            and child is not annotation
        ):
            yield from _own_nodes(child)
