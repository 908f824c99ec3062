"""Taking a new body for a function from text that a model or a user's strategy wrote.

The signature, decorators and docstring stay as they are. New comments are dropped, as they would
point at the bug, and so that the patch stays small, old comments and blank lines are kept.
"""

import ast
import io
import re
import tokenize
from itertools import takewhile

from environments.swe.inject.candidates import Part, SourceFile
from environments.swe.inject.sites import bound_names
from environments.swe.inject.strategies.definitions import replace_body
from environments.swe.patches import line_changes
from environments.swe.syntax import (
    Edit,
    Function,
    Module,
    Scope,
    first_line,
    is_docstring,
    last_line,
    parse,
)

_TELLTALE = re.compile(
    rb"(?<![a-z])(bug(gy|s)?|subtle|intentional(ly)?|mistake|wrong|faulty|off.by.one)(?![a-z])",
    re.IGNORECASE,
)


class Unusable(Exception):
    """With the rule of the rejection, and the evidence."""


def source_of(module: Module, function: Function, *edits: Edit) -> str:
    start, end = module.line_span(first_line(function), last_line(function))
    text = module.excerpt(start, max([end, *(edit.end for edit in edits)]), *edits)
    kept = set() if edits else _text_rows(module, function)
    lines = enumerate(text.splitlines(), first_line(function))
    indent = module.indent(function)
    return "".join(f"{(s if n in kept else s.removeprefix(indent)).decode()}\n" for n, s in lines)


def graft(file: SourceFile, scope: Scope, text: str) -> Part:
    module, function = file.module, scope[-1]
    assert isinstance(function, Function)
    donor, new = _find(function.name, text)
    if _meaning(new) == _meaning(function):
        raise Unusable("unchanged", "The function does just what it did.")
    [whole] = replace_body(module, function, [])
    old = module.code[whole.start : whole.end].splitlines()
    used = {node.id for node in ast.walk(new) if isinstance(node, ast.Name)}
    if lost := used & bound_names(donor.tree.body).keys() - bound_names(module.tree.body).keys() - {
        new.name
    }:
        raise Unusable("malformed", f"It needs {min(lost)}, which lies outside the function.")
    lines = _body(donor, new, _indents(module, function), b"\n".join(old))
    if len(_TELLTALE.findall(b"\n".join(lines))) > len(_TELLTALE.findall(b"\n".join(old))):
        raise Unusable("telltale", "Its names or strings speak of a bug.")
    merged = []
    for tag, a, b, c, d in line_changes(old, lines):
        notes = list(takewhile(lambda line: line.strip()[:1] in (b"", b"#"), old[a:b]))
        merged += (notes if tag != "equal" and (c == d or lines[c].strip()) else []) + lines[c:d]
    edit = whole._replace(text=b"".join(line + module.newline for line in merged))
    try:
        module.edited(edit)
    except UnicodeEncodeError:
        raise Unusable("malformed", "It has characters that the file's encoding lacks.") from None
    return Part(file, scope, edit)


def can_take_a_body(module: Module, scope: Scope) -> bool:
    *outer, function = scope
    if not isinstance(function, Function) or any(isinstance(each, Function) for each in outer):
        return False
    return any(replace_body(module, function, []))


def _find(name: str, text: str) -> tuple[Module, Function]:
    """The last definition of this name, in the text's code blocks or in the text as a whole."""
    blocks = re.findall(r"^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", text, re.DOTALL | re.MULTILINE)
    for block in reversed([text, *blocks]):
        module = parse(block.encode()) or parse(b"if 1:\n" + block.encode())
        for scope in reversed(module.scopes) if module else ():
            if module and scope[-1].name == name and can_take_a_body(module, scope):
                assert isinstance(scope[-1], Function)
                return module, scope[-1]
    raise Unusable("malformed", f"It holds no valid definition of {name}.")


def _body(
    donor: Module, function: Function, indents: tuple[bytes, bytes], old: bytes
) -> list[bytes]:
    """The body's lines with these indents, and with no note that `old` lacks."""
    [whole] = replace_body(donor, function, [])
    first = donor.code.count(b"\n", 0, whole.start) + 1
    lines = dict(enumerate(donor.code[whole.start : whole.end].splitlines(), first))
    for token in tokenize.generate_tokens(io.StringIO(donor.code.decode()).readline):
        row, column = token.start
        if token.type == tokenize.COMMENT and row in lines and token.string.encode() not in old:
            lines[row] = token.line[:column].rstrip().encode()
            if not lines[row]:
                del lines[row]
    for node in ast.walk(function):
        if isinstance(node, ast.Expr) and _is_new_note(donor, node, old):
            for row in range(node.lineno, last_line(node) + 1):
                lines.pop(row, None)
    (own, own_step), (indent, step) = _indents(donor, function), indents
    verbatim = _text_rows(donor, function)
    for row, line in lines.items():
        if row not in verbatim and line.startswith(own):
            code = line.lstrip() if row + 1 in verbatim else line.strip()
            levels, rest = divmod(len(line) - len(line.lstrip()) - len(own), len(own_step))
            lines[row] = code and indent + step * levels + b" " * rest + code
    return b"\n".join(lines.values()).strip(b"\n").split(b"\n")


def _is_new_note(donor: Module, statement: ast.Expr, old: bytes) -> bool:
    is_text = isinstance(statement.value, ast.Constant) and isinstance(statement.value.value, str)
    return is_text and donor.text(statement).splitlines()[0] not in old


def _indents(module: Module, function: Function) -> tuple[bytes, bytes]:
    """That of the body, and one level's worth."""
    indent = module.indent(_statements(function)[0])
    return indent, indent[function.col_offset :] or b" "


def _text_rows(module: Module, function: Function) -> set[int]:
    """The lines that begin inside a string, whose spaces are part of its value."""
    nodes = (node for statement in _statements(function) for node in ast.walk(statement))
    strings = (node for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr))
    long = (node for node in strings if module.text(node).endswith((b'"""', b"'''")))
    return {row for node in long for row in range(node.lineno + 1, last_line(node) + 1)}


def _statements(function: Function) -> list[ast.stmt]:
    return function.body[is_docstring(function.body[0]) :]


def _meaning(function: Function) -> list[str]:
    return list(map(ast.dump, _statements(function)))
