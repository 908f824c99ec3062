"""A few lines that show a failure, cut from a test down to what the failing line depends on."""

import ast
import copy
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from environments.swe.syntax import Function, Module, Scope, first_line, last_line

_LONGEST_HELPER = 12
_remembered = lru_cache(1 << 16)


class TestModule:
    """In its methods, `line` is where a test's function starts, and `seen` is its observation."""

    def __init__(self, module: Module) -> None:
        self._tree = module.tree
        self._functions = {
            line: scope
            for scope in module.scopes
            if isinstance(scope[-1], Function)
            for line in range(first_line(scope[-1]), scope[-1].lineno + 1)
        }

    def reproduction(self, line: int, seen: dict[str, Any]) -> str | None:
        scope = self._functions.get(line)
        ran = [s for s in scope[-1].body if first_line(s) <= (seen["line"] or 0)] if scope else []
        if not scope or not ran or last_line(ran[-1]) < seen["line"]:
            return None
        kept, needed = [ran[-1]], set(_names(ran[-1]))
        local = _arguments(scope).union(*map(_bound, ran))
        for statement in reversed(ran[:-1]):
            # A bare call may change any object that it is given, or global state.
            acts = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
            binds = _bound(statement) & needed
            touches = not isinstance(statement, ast.Assign) and _names(statement) & needed & local
            if binds or ((acts or touches or _stores_into(statement)) and not _checks(statement)):
                kept.insert(0, statement)
                needed |= _names(statement)
        return self._standalone(scope, kept, local, seen)

    def whole_test(self, line: int, seen: dict[str, Any]) -> str | None:
        """The test under a neutral name, with the values of its parameters."""
        if not (scope := self._functions.get(line)):
            return None
        test = copy.copy(scope[-1])
        assert isinstance(test, Function)
        test.name, test.decorator_list = "test_behaviour", []
        test.args = ast.arguments([], [], None, [], [], None, [])
        return self._standalone(
            scope, [test], _arguments(scope).union(*map(_bound, test.body)), seen
        )

    def _standalone(
        self, scope: Scope, kept: list[ast.stmt], local: set[str], seen: dict[str, Any]
    ) -> str:
        """The lines, after the imports, helpers and arguments that they need."""
        kept = [*_set_up(scope, kept), *kept]
        members = _members(scope, kept)
        needed = set[str]().union(*map(_names, members + kept))
        given = sorted(_arguments(scope) & needed)
        shown = [seen["parameters"].get(name, "") for name in given]
        outer = (needed - local) | {value for value in shown if value.isidentifier()}
        lines = [*_context(self._tree, outer)]
        lines += [""] if lines else []
        lines += [_argument(name, seen) for name in given if name != "self"]
        code = "\n".join([*lines, *map(_source, members + kept)])
        for name in set[str]().union(*map(_bound, members)):
            code = re.sub(rf"(@staticmethod\n)?def {name}\((self(, )?)?", f"def {name}(", code)
            code = re.sub(rf"\bself\.{name}\b", name, code)
        return code


def _arguments(scope: Scope) -> set[str]:
    assert isinstance(scope[-1], Function)
    return {argument.arg for argument in scope[-1].args.args}


def _set_up(scope: Scope, kept: list[ast.stmt]) -> list[ast.stmt]:
    """What a unittest case's `setUp` assigns, if the lines use any of it."""
    methods = (s for owner in scope[-2:-1] for s in owner.body if isinstance(s, Function))
    body = [s for method in methods if method.name == "setUp" for s in method.body]
    assigned: list[ast.stmt] = [
        s for s in body if isinstance(s, ast.Assign | ast.ClassDef | Function)
    ]
    attributes = re.findall(r"^(self\.\w+) =", "\n".join(map(_source, assigned)), re.MULTILINE)
    return assigned if any(name in _source(s) for s in kept for name in attributes) else []


def _members(scope: Scope, kept: list[ast.stmt]) -> list[ast.stmt]:
    """The short helpers and constants of the test's class that the lines reach through `self`."""
    used = set(re.findall(r"\bself\.(\w+)", "\n".join(map(_source, kept))))
    owners = [owner for owner in scope[-2:-1] if isinstance(owner, ast.ClassDef)]
    return [s for owner in owners for s in owner.body if _bound(s) & used and _is_short(s)]


def _is_short(statement: ast.stmt) -> bool:
    return last_line(statement) - first_line(statement) < _LONGEST_HELPER


def _context(tree: ast.Module, needed: set[str]) -> Iterator[str]:
    """The imports and short definitions of the test's module that the lines use."""
    found: list[str] = []
    for statement in reversed(tree.body):
        if not _bound(statement) & needed:
            continue
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names = [a for a in statement.names if (a.asname or a.name).partition(".")[0] in needed]
            found.append(ast.unparse(type(statement)(**{**vars(statement), "names": names})))
        elif _is_short(statement):
            found.append(_source(statement))
            needed = needed | _names(statement)
    return reversed(found)


def _argument(name: str, seen: dict[str, Any]) -> str:
    value = seen["parameters"].get(name)
    if value is not None and not value.startswith("<"):
        return f"{name} = {value}"
    return f"{name} = ...  # of type {seen['fixtures'].get(name, 'object')}"


@_remembered
def _source(statement: ast.stmt) -> str:
    return ast.unparse(statement)


@_remembered
def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


@_remembered
def _bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {
        (n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)
    }


def _stores_into(statement: ast.stmt) -> bool:
    targets = getattr(statement, "targets", [])
    return any(isinstance(target, ast.Attribute | ast.Subscript) for target in targets)


def _checks(statement: ast.stmt) -> bool:
    """Whether it only checks something, which passed and so adds nothing."""
    call = getattr(getattr(statement, "value", None), "func", None)
    return isinstance(statement, ast.Assert) or getattr(call, "attr", "").startswith("assert")
