"""Procedural bugs. A strategy looks at one node of a statement and proposes edits to it."""

import ast
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from environments.swe.syntax import Edit, Positioned, Site, last_line

Edits = Iterator[Edit]
Strategy = Callable[[Site, ast.AST], Edits]

STRATEGIES: dict[str, Strategy] = {}

_ATOM = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant
_BOUNDARIES = {b"<": b"<=", b"<=": b"<", b">": b">=", b">=": b">"}
_OPPOSITES = {b"==": b"!=", b"is": b"is not", b"in": b"not in", b"<": b">", b"<=": b">="}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_ARITHMETIC = {b"+": b"-", b"-": b"+", b"*": b"+", b"/": b"*", b"//": b"%", b"|": b"&", b"&": b"|"}
_ARITHMETIC |= {b"+=": b"=", b"-=": b"+=", b"*=": b"+=", b"|=": b"&=", b"<<": b">>", b">>": b"<<"}


def strategy(function: Strategy) -> Strategy:
    STRATEGIES[function.__name__] = function
    return function


@strategy
def shift_boundary(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Compare):
        yield from _operators(site, [node.left, *node.comparators], _BOUNDARIES)


@strategy
def invert_comparison(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Compare):
        yield from _operators(site, [node.left, *node.comparators], _OPPOSITES)


@strategy
def swap_and_or(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.BoolOp):
        yield from _operators(site, node.values, {b"and": b"or", b"or": b"and"})


@strategy
def change_operator(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.BinOp) and not any(map(_is_sequence, (node.left, node.right))):
        yield from _operators(site, [node.left, node.right], _ARITHMETIC)
    elif isinstance(node, ast.AugAssign):
        yield from _operators(site, [node.target, node.value], _ARITHMETIC)


@strategy
def negate_condition(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        yield _replace(site, node, site.module.text(node).removeprefix(b"not").lstrip())
    elif isinstance(node, ast.If | ast.IfExp) and isinstance(node.test, _ATOM):
        yield _replace(site, node.test, b"not " + site.module.text(node.test))


@strategy
def drop_condition(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.BoolOp):
        module = site.module
        for left, right in pairwise(node.values):
            if module.code[module.end(left) : module.start(right)].strip() in (b"and", b"or"):
                yield Edit(module.start(left), module.start(right), b"")
                yield Edit(module.end(left), module.end(right), b"")


@strategy
def change_constant(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.UnaryOp) and site.module.text(node) == b"-1":
        yield _replace(site, node, b"0")
    elif isinstance(node, ast.Constant) and not isinstance(site.statement, ast.While):
        if isinstance(node.value, bool):
            yield _replace(site, node, b"False" if node.value else b"True")
        elif isinstance(node.value, int) and site.module.text(node).isdigit():
            yield _replace(site, node, b"%d" % (node.value + 1))
            if node.value and site.module.code[site.module.start(node) - 1] != ord("-"):
                yield _replace(site, node, b"%d" % (node.value - 1))


@strategy
def swap_operands(site: Site, node: ast.AST) -> Edits:
    ordered = ast.Add | ast.Sub | ast.Div | ast.FloorDiv  # Adding text or lists is ordered.
    if isinstance(node, ast.BinOp) and isinstance(node.op, ordered):
        yield from _exchange(site, node.left, node.right)


@strategy
def swap_arguments(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Call) and not _is_reflection(node):
        for left, right in pairwise(node.args):
            if type(left) is type(right):
                yield from _exchange(site, left, right)


@strategy
def drop_argument(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Call):
        module = site.module
        given: list[Positioned] = [*node.args, *node.keywords]
        for previous, argument in pairwise(sorted(given, key=module.start)):
            gap = module.code[module.end(previous) : module.start(argument)]
            if isinstance(argument, ast.keyword) and gap.strip() == b",":
                yield Edit(module.end(previous), module.end(argument), b"")


@strategy
def drop_conversion(site: Site, node: ast.AST) -> Edits:
    """`text.strip()` becomes `text`, and `list(items)` becomes `items`.

    Sorting stays, here and in `remove_call`: without it, results often vary with the hash seed.
    """
    if not isinstance(node, ast.Call) or node.keywords or isinstance(site.statement, ast.Raise):
        return
    if node is getattr(site.statement, "value", None) and isinstance(site.statement, ast.Expr):
        return
    name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    method = r"[lr]?strip|lower|upper|title|copy|replace|remove(pre|suf)fix|resolve"
    function = r"str|int|float|bool|list|tuple|set|dict|reversed|abs|\w*escape|(deep)?copy"
    if isinstance(node.func, ast.Attribute) and re.fullmatch(method, name):
        kept = node.func.value
    elif len(node.args) == 1 and re.fullmatch(function, name):
        kept = node.args[0]
    else:
        return
    if isinstance(kept, _ATOM):
        yield _replace(site, node, site.module.text(kept))


@strategy
def swap_branches(site: Site, node: ast.AST) -> Edits:
    module = site.module
    if isinstance(node, ast.IfExp):
        yield from _exchange(site, node.body, node.orelse)
    elif isinstance(node, ast.If) and node.orelse:
        first, second = node.body, node.orelse
        between = module.code[module.end(first[-1]) : module.start(second[0])]
        aligned = first[0].col_offset == second[0].col_offset and not _is_commented(site, first[0])
        if aligned and between.strip() == b"else:" and module.owns_its_lines(second[-1]):
            start, end = module.start(first[0]), module.end(second[-1])
            body = module.code[start : module.end(first[-1])]
            yield Edit(start, end, module.code[module.start(second[0]) : end] + between + body)


@strategy
def swap_loop_control(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Break | ast.Continue):
        yield _replace(site, node, b"continue" if isinstance(node, ast.Break) else b"break")


@strategy
def remove_assignment(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Assign | ast.AugAssign):
        yield from _remove(site)


@strategy
def remove_call(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call | ast.Await):
        sorts = getattr(getattr(node.value, "func", None), "attr", None) == "sort"
        yield from () if sorts else _remove(site)


@strategy
def remove_conditional(site: Site, node: ast.AST) -> Edits:
    if isinstance(node, ast.If) and not node.orelse:
        yield from _remove(site)


def _replace(site: Site, node: Positioned, text: bytes) -> Edit:
    return Edit(site.module.start(node), site.module.end(node), text)


def _operators(site: Site, operands: list[ast.expr], table: dict[bytes, bytes]) -> Edits:
    """The tree gives no place for an operator, but it is all that lies between two operands."""
    for left, right in pairwise(operands):
        start = site.module.end(left)
        gap = site.module.code[start : site.module.start(right)]
        operator = gap.strip(b"() \t\r\n\\")
        if operator in table:
            start += gap.index(operator)
            yield Edit(start, start + len(operator), table[operator])


def _exchange(site: Site, left: ast.expr, right: ast.expr) -> Edits:
    """Only atoms can change places with no regard to precedence."""
    if not (isinstance(left, _ATOM) and isinstance(right, _ATOM)):
        return
    module = site.module
    gap = module.code[module.end(left) : module.start(right)]
    yield Edit(module.start(left), module.end(right), module.text(right) + gap + module.text(left))


def _remove(site: Site) -> Edits:
    """Delete the statement, unless that would show, or reach beyond the tests that run it.

    It would show if it left a comment or an empty block behind. Its effect would spread if it took
    away a `yield` or a name's only binding, as both change how the whole function is compiled.
    """
    module, statement = site.module, site.statement
    inside = list(ast.walk(statement))
    others = [s for s in site.block if s is not statement and not _is_docstring(s)]
    if not others or not module.owns_its_lines(statement) or _is_commented(site, statement):
        return
    if any(
        isinstance(node, ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal) for node in inside
    ):
        return
    if bound := set(filter(None, map(_bound_name, inside))):
        outside = set(ast.walk(site.function)).difference(inside)
        used = {node.id for node in outside if isinstance(node, ast.Name)}
        if (bound & used) - set(map(_bound_name, outside)):
            return
    first, last = statement.lineno, last_line(statement)
    if last < len(module.lines) and not module.lines[last].strip():
        # Two blank lines in a row, or one that opens a block, would mark the spot.
        last += not module.lines[first - 2].strip() or statement is site.block[0]
    yield Edit(*module.line_span(first, last), b"")


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.arg if isinstance(node, ast.arg) else getattr(node, "name", None)


def _is_commented(site: Site, statement: ast.stmt) -> bool:
    return site.module.lines[statement.lineno - 2].lstrip().startswith(b"#")


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_sequence(node: ast.expr) -> bool:
    text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return text or isinstance(node, ast.JoinedStr | ast.List | ast.Tuple)


def _is_reflection(call: ast.Call) -> bool:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
    return name in ("isinstance", "issubclass", "getattr", "hasattr", "super", "cast")
