import argparse
import ast
import difflib
import inspect
import random
import textwrap

import pytest

from environments.swe.inject.strategies import STRATEGIES
from environments.swe.syntax import Module, sites


def mutants(data, name):
    module = Module(data)
    for site in sites(module):
        for node in site.nodes:
            yield from map(module.edited, STRATEGIES[name](site, node))


def bodies(name, body):
    source = "def f(a, b):\n" + textwrap.indent(body, "    ") + "\n"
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
        ("negate_condition", "return not (a or b)", ["return (a or b)"]),
        ("negate_condition", "if a: return", ["if not a: return"]),
        ("drop_condition", "return a and b", ["return b", "return a"]),
        (
            "change_constant",
            "return a[-1], True",
            ["return a[0], True", "return a[-2], True", "return a[-1], False"],
        ),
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
    assert bodies(name, body) == expected


def test_encoding_and_line_ends_survive():
    for mark, codec in ((b"# coding: latin-1\r\n", "latin-1"), (b"\xef\xbb\xbf", "utf-8")):
        source = mark + "def f(a):\r\n\treturn 'é', a < a".encode(codec)
        assert list(mutants(source, "shift_boundary")) == [source.replace(b"<", b"<=")]


@pytest.mark.parametrize("name", STRATEGIES)
def test_edits_of_real_code_are_valid_and_local(name):
    rng = random.Random(name)
    found = [
        (source, mutant)
        for source in (inspect.getsource(module).encode() for module in (argparse, difflib))
        for mutant in mutants(source, name)
    ]
    assert found
    for source, mutant in rng.sample(found, min(len(found), 8)):
        ast.parse(mutant)
        assert mutant.count(b"pass\n") <= source.count(b"pass\n")
        assert abs(len(mutant) - len(source)) < 2000
