"""Bugs in what a function computes."""

import ast
import re

from environments.swe.inject.sites import Site, last_name
from environments.swe.inject.strategies.base import (
    ATOM,
    Edits,
    both_ways,
    change_operators,
    drop_either,
    exchange,
    strategy,
)
from environments.swe.syntax import Edit

_OPERATORS = both_ways({b"+": b"-", b"|": b"&", b"<<": b">>", b"//": b"%"})
_OPERATORS |= {b"*": b"+", b"/": b"*", b"**": b"*", b"^": b"|"}
_OPERATORS |= {b"+=": b"=", b"-=": b"+=", b"*=": b"+=", b"|=": b"&=", b"//=": b"%="}
_SEPARATORS = {" ": "", "": " ", ", ": ",", ",": ", ", "\n": " ", ": ": ":", ".": "_", "_": "-"}
_WORD = re.compile(r"[\w.-]{1,20}")


@strategy(ast.BinOp, ast.AugAssign)
def change_operator(site: Site, node: ast.BinOp | ast.AugAssign) -> Edits:
    if isinstance(node, ast.AugAssign):
        yield from change_operators(site, [node.target, node.value], _OPERATORS)
    elif not any(map(_is_sequence, (node.left, node.right))):
        yield from change_operators(site, [node.left, node.right], _OPERATORS)


@strategy(ast.BinOp)
def swap_operands(site: Site, node: ast.BinOp) -> Edits:
    joins = isinstance(node.op, ast.Add) and not any(map(_is_number, (node.left, node.right)))
    if joins or isinstance(node.op, ast.Sub | ast.Div | ast.FloorDiv | ast.Pow):
        yield from exchange(site, node.left, node.right)


@strategy(ast.BinOp)
def break_chain(site: Site, node: ast.BinOp) -> Edits:
    """`a + b + c` loses a term."""
    if not (isinstance(node.op, ast.Mod) and _is_sequence(node.left)):
        edits = list(drop_either(site, node.left, node.right))
        keeps_sense = isinstance(node.op, ast.Add | ast.Mult | ast.BitOr | ast.BitAnd)
        yield from edits if keeps_sense and not _is_number(node.right) else edits[1:]


@strategy(ast.Constant, ast.UnaryOp)
def change_constant(site: Site, node: ast.Constant | ast.UnaryOp) -> Edits:
    parent = site.parents.get(node)
    negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub)
    if negated or isinstance(parent, ast.While | ast.Slice):
        return
    for value in other_values(site, node):
        if not _repeats_another_bug(site, node, value):
            yield site.replace(node, repr(value).encode())


@strategy(ast.Constant)
def change_string(site: Site, node: ast.Constant) -> Edits:
    """Another separator, or another of the function's keys. Prose stays: no one could guess it."""
    text, value = site.module.text(node), node.value
    if not isinstance(value, str) or isinstance(site.statement, ast.Raise):
        return
    if text[:1] not in b"'\"" or text[1:-1] != value.encode("unicode_escape"):
        return
    if site.parents[node] is site.statement and isinstance(site.statement, ast.Expr):
        return
    other = _SEPARATORS.get(value)
    if other is None and _WORD.fullmatch(value):
        words = [n for n in site.context.nodes if isinstance(n, ast.Constant) and n.value != value]
        near = sorted(words, key=lambda word: abs(word.lineno - node.lineno))
        texts = (word.value for word in near if isinstance(word.value, str))
        other = next((t for t in texts if t.isascii() and _WORD.fullmatch(t)), None)
    if other is not None:
        yield site.replace(node, text[:1] + other.encode("unicode_escape") + text[-1:])


@strategy(ast.Slice)
def change_slice(site: Site, node: ast.Slice) -> Edits:
    module = site.module
    for bound in filter(None, (node.lower, node.upper)):
        if values := other_values(site, bound):
            yield from (site.replace(bound, b"%d" % value if value else b"") for value in values)
        elif isinstance(bound, ATOM) and not isinstance(bound, ast.Constant):
            yield site.replace(bound, module.text(bound) + b" + 1")
    if not node.step and bool(node.lower) != bool(node.upper):
        text = module.text(node).strip()
        yield site.replace(
            node, b":" + text[:-1].strip() if node.lower else text[1:].strip() + b":"
        )


@strategy(ast.Return)
def change_return(site: Site, node: ast.Return) -> Edits:
    """Forget to return a call's result, return a pair the wrong way round, or return the input."""
    module, value, function = site.module, node.value, site.context.definition
    if value is None or isinstance(value, ast.Constant) or isinstance(function, ast.ClassDef):
        return
    if isinstance(value, ast.Tuple) and len(value.elts) > 1:
        yield from exchange(site, *value.elts[-2:])
        return
    given = [a.arg for a in function.args.args if a.arg not in ("self", "cls")]
    used = {name.id for name in ast.walk(value) if isinstance(name, ast.Name)}
    bare = module.code[module.start(node) : module.start(value)].strip() == b"return"
    if isinstance(value, ast.Call | ast.Await) and bare and node is function.body[-1]:
        yield Edit(module.start(node), module.start(value), b"")
    elif node is not function.body[-1] and bare:
        yield site.replace(value, b"None")
    alike = given and (given[0] in used or isinstance(value, ast.Name))
    if alike and bare and last_name(value) != given[0]:
        yield site.replace(value, given[0].encode())


def other_values(site: Site, node: ast.expr) -> list[int]:
    """The opposite of a Boolean, or the neighbours of an integer."""
    text = site.module.text(node)
    if text in (b"True", b"False"):
        return [text == b"False"]
    if not re.fullmatch(rb"-?\d+", text):
        return []
    return [int(text) + 1, int(text) - 1] if int(text) else [1]


def _repeats_another_bug(site: Site, node: ast.expr, value: int) -> bool:
    """`n > 0` for `n > 1` is `shift_boundary`'s bug, and `n + 0` for `n + 1` is `break_chain`'s."""
    parent = site.parents.get(node)
    if isinstance(parent, ast.Compare) and parent.comparators[-1] is node:
        lowers = isinstance(parent.ops[-1], ast.Gt | ast.LtE)
        raises = isinstance(parent.ops[-1], ast.Lt | ast.GtE)
        return lowers if value < ast.literal_eval(node) else raises
    if isinstance(parent, ast.BinOp | ast.AugAssign):
        return value in ((0,) if isinstance(parent.op, ast.Add | ast.Sub) else (0, 1))
    return False


def _is_number(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, int | float)


def _is_sequence(node: ast.expr) -> bool:
    text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return text or isinstance(node, ast.JoinedStr | ast.List | ast.Tuple)
