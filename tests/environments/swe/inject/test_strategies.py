import argparse
import ast
import asyncio.locks
import difflib
import enum
import inspect
import random
import textwrap
from collections import defaultdict

import pytest

from environments.swe.inject.sites import sites
from environments.swe.inject.strategies import STRATEGIES, propose
from environments.swe.syntax import Module


def mutants(data, name):
    module = Module(data)
    edits = (edit for site in sites(module) for by, edit in propose(site) if by == name)
    return list(dict.fromkeys(map(module.edited, edits)))


def bodies(name, body):
    source = "async def f(a, b):\n" + textwrap.indent(body, "    ") + "\n"
    found = mutants(source.encode(), name)
    return [textwrap.dedent(data.decode().partition("\n")[2]).rstrip() for data in found]


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        ("shift_boundary", "return 'é' < (a)  # <", ["return 'é' <= (a)  # <"]),
        ("invert_comparison", "return a is not b", ["return a is b"]),
        ("swap_and_or", "return (a\n  and b)", ["return (a\n  or b)"]),
        ("change_operator", "a -= b * b", ["a += b * b", "a -= b + b"]),
        ("change_operator", "return 'x' + a", []),
        ("negate_condition", "return not (a or b)", ["return a or b"]),
        ("negate_condition", "return g() and not (a or b)", ["return g() and (a or b)"]),
        ("drop_conversion", "return int(a) != a", []),
        ("remove_assignment", "n = 0\ndef g():\n    nonlocal n\n    n += 1", []),
        ("remove_call", "h()\n# why\n\ng()\nreturn a", ["# why\n\ng()\nreturn a"]),
        ("remove_conditional", "if a:\n    g()\n    # why\nelse:\n    h()", []),
        ("negate_condition", "if a: return", ["if not a: return"]),
        ("drop_condition", "return a and b", ["return b", "return a"]),
        (
            "change_constant",
            "return a[-1], True",
            ["return a[-1], False", "return a[0], True", "return a[-2], True"],
        ),
        ("change_constant", "return a > 1", ["return a > 2"]),
        ("change_constant", "return a + 1", ["return a + 2"]),
        ("swap_operands", "return a + 1", []),
        ("swap_arguments", "return max(a, b), g('key', 1)", []),
        ("negate_condition", "return g() if a else b", []),
        ("invert_comparison", "return not a == b", []),
        ("drop_conversion", "a = a.strip()", []),
        ("drop_conversion", "return f'{a!r}'", ["return f'{a}'"]),
        ("drop_argument", "return g(a, b)", ["return g(a)"]),
        ("drop_argument", "return getattr(a, b)", []),
        ("drop_await", "await g(a)", ["g(a)"]),
        (
            "similar_call",
            "return a.lstrip(min(b))",
            ["return a.rstrip(min(b))", "return a.lstrip(max(b))"],
        ),
        ("break_chain", "return a - b - 1", ["return a - b", "return a - 1"]),
        ("break_chain", "return (a + b) * 2", ["return b * 2", "return a * 2"]),
        ("change_slice", "return a[1:]", ["return a[2:]", "return a[:]", "return a[:1]"]),
        (
            "change_string",
            "return ', '.join(a['x'] + b['y'])",
            [
                "return ','.join(a['x'] + b['y'])",
                "return ', '.join(a['y'] + b['y'])",
                "return ', '.join(a['x'] + b['x'])",
            ],
        ),
        ("change_string", "raise Error('x', 'y')", []),
        ("change_return", "return g(a)", ["g(a)", "return a"]),
        ("change_return", "return a, b", ["return b, a"]),
        ("change_exception", "raise KeyError(a)", ["raise IndexError(a)"]),
        ("change_exception", "raise a", []),
        (
            "change_exception",
            "try: g()\nexcept (A, B): h()",
            ["try: g()\nexcept B: h()", "try: g()\nexcept A: h()"],
        ),
        ("wrong_variable", "if g():\n    c = 1\nreturn h(a)", ["if g():\n    c = 1\nreturn h(b)"]),
        ("wrong_variable", "return a == b", []),
        (
            "wrong_attribute",
            "g(a.low)\nreturn a.high",
            ["g(a.high)\nreturn a.high", "g(a.low)\nreturn a.low"],
        ),
        ("shuffle_statements", "a.sort()\ng(a)\nh(b)", ["g(a)\na.sort()\nh(b)"]),
        ("shuffle_statements", "c = 1\ng(c)", []),
        ("remove_loop", "for x in a:\n    g(x)\nreturn b", ["return b"]),
        ("remove_loop", "for x in a:\n    g(x)\n    # done\nreturn b", []),
        ("remove_loop", "for x in a:\n    g(x)\nreturn x", []),
        ("remove_wrapper", "with a:\n    g()\n\n    h()", ["g()\n\nh()"]),
        ("remove_wrapper", "with a as f:\n    g(f)", []),
        ("remove_wrapper", "try:\n    g()\nexcept E as e:\n    h(e)", ["g()"]),
        ("remove_conditional", "if a:\n    g()\nelse:\n    h()", ["if a:\n    g()"]),
        (
            "implement",
            "'Doc.'\n# how\nc = a\nc += b\nreturn c\n# end",
            ["'Doc.'\nraise NotImplementedError"],
        ),
        ("implement", "return a", []),
        ("change_constant", "x: Literal[1] = f'{a + 1}'", []),
        ("swap_operands", "return a - b.c", ["return b.c - a"]),
        ("swap_operands", "return a - b * 2", []),
        ("swap_arguments", "return g(a, b)", ["return g(b, a)"]),
        ("swap_arguments", "return isinstance(a, b)", []),
        ("drop_argument", "return g(a, key=b)", ["return g(a)"]),
        ("drop_conversion", "return list(a.strip())", ["return a.strip()", "return list(a)"]),
        ("swap_branches", "if a:\n    g()\nelse:\n    h()", ["if a:\n    h()\nelse:\n    g()"]),
        ("swap_loop_control", "for x in a:\n    break", ["for x in a:\n    continue"]),
        ("remove_assignment", "a = g(a)  # why\nreturn a", ["return a"]),
        ("remove_assignment", "x = g(a)\nreturn x", []),
        ("remove_call", "g()", []),
        ("remove_call", "# why\ng()\nreturn a", []),
        ("remove_conditional", "if a:\n    return\n\nreturn b", ["return b"]),
        ("remove_conditional", "if a:\n    yield\nreturn", []),
    ],
)
def test_edits(name, body, expected):
    assert sorted(bodies(name, body)) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("change_default", "def f(a=None, *, b=True): g()", ["def f(a=None, *, b=False): g()"]),
        ("remove_base", "class A(B): x = 1", ["class A: x = 1"]),
        ("remove_base", "class A(B, Generic[T]): x = 1", ["class A(Generic[T]): x = 1"]),
        (
            "remove_method",
            "class A:\n  def f(s): 1\n\n  def __len__(s): 2\n",
            ["class A:\n  def f(s): 1\n"],
        ),
        ("shuffle_methods", "class A:\n  def f(s): 1\n  def g(s): 2\n", []),
        (
            "shuffle_methods",
            "class A:\n  @hook\n  def f(s): 1\n  @hook\n  def g(s): 2\n",
            ["class A:\n  @hook\n  def g(s): 2\n  @hook\n  def f(s): 1\n"],
        ),
    ],
)
def test_edits_of_definitions(name, source, expected):
    assert [data.decode() for data in mutants(source.encode(), name)] == expected


def test_encoding_and_line_ends_survive():
    for mark, codec in ((b"# coding: latin-1\r\n", "latin-1"), (b"\xef\xbb\xbf", "utf-8")):
        source = mark + "def f(a):\r\n\treturn 'é', a < a".encode(codec)
        assert list(mutants(source, "shift_boundary")) == [source.replace(b"<", b"<=")]


def test_edits_of_real_code_are_valid_and_leave_no_mark():
    found = defaultdict(list)
    for real in (argparse, difflib, asyncio.locks, enum):
        module = Module(inspect.getsource(real).encode())
        for site in sites(module):
            for name, edit in propose(site):
                found[name].append((module, edit))
    assert found.keys() == STRATEGIES.keys()
    for name, edits in found.items():
        for module, edit in random.Random(name).sample(edits, min(len(edits), 5)):
            mutant = module.edited(edit)
            ast.parse(mutant)
            for mark in (b"pass\n", b"\n\n\n\n", b" \n"):
                assert mutant.count(mark) <= module.code.count(mark), (name, edit)
