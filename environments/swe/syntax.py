"""A Python file as bytes and as a syntax tree, for edits that change no other byte."""

import ast
import io
import itertools
import threading
import tokenize
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Positioned = ast.expr | ast.stmt | ast.keyword
Scope = tuple[Definition, ...]
"""A definition, last, after those that enclose it."""

# On Python 3.11, two threads that parse at once can raise a SystemError.
_PARSING = threading.Lock()


class Edit(NamedTuple):
    start: int
    end: int
    text: bytes


class Module:
    """Offsets count UTF-8 bytes, as the parser's columns do, whatever the file's encoding."""

    def __init__(self, data: bytes) -> None:
        self._encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(self._encoding)
        with _PARSING, warnings.catch_warnings(action="ignore"):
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

    def indent(self, statement: ast.stmt) -> bytes:
        return self.lines[statement.lineno - 1][: statement.col_offset]

    @cached_property
    def newline(self) -> bytes:
        return b"\r\n" if self.lines and self.lines[0].endswith(b"\r\n") else b"\n"

    @cached_property
    def scopes(self) -> list[Scope]:
        return list(definitions(self.tree))

    def owns_its_lines(self, statement: ast.stmt) -> bool:
        start, end = self.line_span(statement.lineno, last_line(statement))
        before, after = (
            self.code[start : self.start(statement)],
            self.code[self.end(statement) : end],
        )
        return not before.strip() and after.strip()[:1] in (b"", b"#")

    def edited(self, *edits: Edit) -> bytes:
        return self.excerpt(0, len(self.code), *edits).decode().encode(self._encoding)

    def excerpt(self, start: int, end: int, *edits: Edit) -> bytes:
        """A stretch of the code, with edits that lie within it."""
        pieces = []
        for edit in sorted(edits):
            pieces += [self.code[start : edit.start], edit.text]
            start = edit.end
        return b"".join([*pieces, self.code[start:end]])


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


def definitions(node: ast.AST, outer: Scope = ()) -> Iterator[Scope]:
    """Each class and function, after those that it lies in."""
    for block in blocks(node):
        for child in block:
            scope = (*outer, child) if isinstance(child, Definition) else outer
            yield from [scope] if scope is not outer else []
            yield from definitions(child, scope)


def blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """The lists of statements directly within a node."""
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = [getattr(node, "body", None), *(clause.body for clause in clauses)]
    return filter(None, [*found, getattr(node, "orelse", None), getattr(node, "finalbody", None)])


def is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
