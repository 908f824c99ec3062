"""A few lines that show a failure, cut from a test down to what the failing line depends on."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from environments.swe.syntax import Function, first_line, last_line

_LONGEST_HELPER = 12


def reproduction(tree: ast.Module, line: int, seen: dict[str, Any]) -> str | None:
    """`line` is where the test's function starts, and `seen` is what the harness observed."""
    functions = (node for node in ast.walk(tree) if isinstance(node, Function))
    function = next((f for f in functions if first_line(f) <= line <= f.lineno), None)
    ran = [s for s in function.body if first_line(s) <= (seen["line"] or 0)] if function else []
    if not function or not ran or last_line(ran[-1]) < seen["line"]:
        return None
    kept, needed = [ran[-1]], _names(ran[-1])
    arguments = {argument.arg for argument in function.args.args}
    local = arguments.union(*map(_bound, ran))
    for statement in reversed(ran[:-1]):
        # A bare call may change any object that it is given, or global state.
        acts = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        binds = _bound(statement) & needed
        touches = not isinstance(statement, ast.Assign) and _names(statement) & needed & local
        if binds or ((acts or touches or _stores_into(statement)) and not _checks(statement)):
            kept.insert(0, statement)
            needed |= _names(statement)
    members = _members(tree, function, kept)
    kept = members + kept
    needed = needed.union(*map(_names, members))
    given = sorted(arguments & needed)
    shown = [seen["parameters"].get(name, "") for name in given]
    outer = (needed - local) | {value for value in shown if value.isidentifier()}
    lines = [*map(ast.unparse, _context(tree, outer))]
    lines += [""] if lines else []
    lines += [_argument(name, seen) for name in given if name != "self"]
    code = "\n".join([*lines, *map(ast.unparse, kept)])
    for name in set[str]().union(*map(_bound, members)):
        code = re.sub(rf"(@staticmethod\n)?def {name}\((self(, )?)?", f"def {name}(", code)
        code = re.sub(rf"\bself\.{name}\b", name, code)
    return code


def _members(tree: ast.Module, method: Function, kept: list[ast.stmt]) -> list[ast.stmt]:
    """The short helpers and constants of the test's class that the lines reach through `self`."""
    used = set(re.findall(r"\bself\.(\w+)", "\n".join(map(ast.unparse, kept))))
    owners = (n for n in ast.walk(tree) if isinstance(n, ast.ClassDef) and method in n.body)
    return [s for owner in owners for s in owner.body if _bound(s) & used and _is_short(s)]


def _is_short(statement: ast.stmt) -> bool:
    return last_line(statement) - first_line(statement) < _LONGEST_HELPER


def _context(tree: ast.Module, needed: set[str]) -> Iterator[ast.stmt]:
    """The imports and short definitions of the test's module that the lines use."""
    found: list[ast.stmt] = []
    for statement in reversed(tree.body):
        if not _bound(statement) & needed:
            continue
        if isinstance(statement, ast.Import | ast.ImportFrom):
            names = [a for a in statement.names if (a.asname or a.name).partition(".")[0] in needed]
            found.append(type(statement)(**{**vars(statement), "names": names}))
        elif _is_short(statement):
            found.append(statement)
            needed = needed | _names(statement)
    return reversed(found)


def _argument(name: str, seen: dict[str, Any]) -> str:
    value = seen["parameters"].get(name)
    if value is not None and not value.startswith("<"):
        return f"{name} = {value}"
    return f"{name} = ...  # of type {seen['fixtures'].get(name, 'object')}"


def _names(statement: ast.stmt) -> set[str]:
    return {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}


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
