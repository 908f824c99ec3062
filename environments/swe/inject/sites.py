"""The places in a module that can take a bug, and what a strategy needs to know about each."""

import ast
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from environments.swe.syntax import (
    Definition,
    Edit,
    Function,
    Module,
    Positioned,
    Scope,
    blocks,
    first_line,
)

_OWN_SCOPE = Definition | ast.Lambda | ast.comprehension


@dataclass(frozen=True)
class Context:
    """A class or function. What it learns about itself serves all its sites."""

    module: Module
    scope: Scope
    outer: "Context | None"

    @property
    def definition(self) -> Definition:
        return self.scope[-1]

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.definition))[1:]

    @cached_property
    def bindings(self) -> Counter[str]:
        return bound_names(ast.iter_child_nodes(self.definition))

    @cached_property
    def uses(self) -> Counter[str]:
        return Counter(node.id for node in self.nodes if isinstance(node, ast.Name))

    @cached_property
    def attributes(self) -> dict[tuple[str, bool], set[str]]:
        """By variable, and by whether they are called, the attributes that are read from it."""
        called = {node.func for node in self.nodes if isinstance(node, ast.Call)}
        found = defaultdict(set)
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                found[node.value.id, node in called].add(node.attr)
        return found


@dataclass(frozen=True)
class Site:
    """A statement in a function, or a definition, which is then its own context."""

    context: Context
    block: list[ast.stmt]
    statement: ast.stmt

    @property
    def module(self) -> Module:
        return self.context.module

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """The parent of each of the statement's expressions. Nested statements are other sites."""
        found: dict[ast.AST, ast.AST] = {}
        waiting: list[ast.AST] = [] if isinstance(self.statement, Definition) else [self.statement]
        for node in waiting:
            annotation = getattr(node, "annotation", None)
            # Before Python 3.12, positions inside f-strings are unreliable.
            for child in () if isinstance(node, ast.JoinedStr) else ast.iter_child_nodes(node):
                inert = isinstance(child, ast.stmt | ast.pattern | ast.expr_context)
                if not inert and child is not annotation:
                    found[child] = node
                    waiting.append(child)
        return found

    @property
    def nodes(self) -> list[ast.AST]:
        return [self.statement, *self.parents]

    def replace(self, node: Positioned, text: bytes) -> Edit:
        return Edit(self.module.start(node), self.module.end(node), text)

    def is_commented(self, statement: ast.stmt) -> bool:
        above = (self.module.lines[n].strip() for n in reversed(range(first_line(statement) - 1)))
        return next(filter(None, above), b"").startswith(b"#")

    def is_called(self, node: ast.AST) -> bool:
        return getattr(self.parents.get(node), "func", None) is node


def sites(module: Module) -> Iterator[Site]:
    def visit(node: ast.AST, context: Context | None) -> Iterator[Site]:
        for block in blocks(node):
            for child in block:
                inner = context
                if isinstance(child, Definition):
                    inner = Context(module, (*(context.scope if context else ()), child), context)
                if inner and (inner is not context or isinstance(inner.definition, Function)):
                    yield Site(inner, block, child)
                yield from visit(child, inner)

    return visit(module.tree, None)


def bound_names(nodes: Iterable[ast.AST]) -> Counter[str]:
    """How often these nodes bind each name in the scope that they lie in."""
    waiting = list(nodes)
    for node in waiting:
        waiting += () if isinstance(node, _OWN_SCOPE) else ast.iter_child_nodes(node)
    return Counter(filter(None, map(_bound_name, waiting)))


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else getattr(node, "name", None)


def last_name(node: ast.AST | None) -> str:
    """`c` for `a.b.c` or for `c`."""
    return getattr(node, "attr", None) or getattr(node, "id", "")
