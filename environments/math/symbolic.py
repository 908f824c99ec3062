"""Comparing two answers with math-verify. This runs in a worker that can be killed."""

import logging
from dataclasses import replace
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify

logging.getLogger("math_verify").setLevel(logging.ERROR)
_DEFAULT = LatexExtractionConfig(boxed_match_priority=0)
# Its own removal of units would take the m off 2m, and all that follows a \\text.
_LATEX = replace(_DEFAULT, normalization_config=replace(_DEFAULT.normalization_config, units=False))
_SYMPY_ERRORS = TypeError, ValueError, AttributeError, ArithmeticError, NotImplementedError


def equivalent(gold: str, given: str) -> bool | None:
    """None if the reference answer cannot be read as mathematics."""
    expected, found = _parse(gold), _parse(given)
    if expected is None:
        return None
    if found is None:
        return False
    same = verify(expected, found, timeout_seconds=None)
    return not _provably_different(expected, found) if same else _same_under_roots(expected, found)


def _same_under_roots(expected: Any, found: Any) -> bool:
    """Whether they agree once what stands under a root on both sides is taken to be positive."""
    if not (isinstance(expected, sympy.Expr) and isinstance(found, sympy.Expr)):
        return False
    first, second = (
        {
            s
            for power in side.atoms(sympy.Pow)
            if power.exp.is_integer is False
            for s in power.base.free_symbols
        }
        for side in (expected, found)
    )
    positive = {symbol: sympy.Dummy(positive=True) for symbol in first & second}
    try:
        return bool(positive) and sympy.simplify((expected - found).subs(positive)) == 0
    except _SYMPY_ERRORS:
        return False


def _parse(answer: str) -> Any:
    found = parse("\\boxed{" + answer + "}", [_LATEX], "no_fallback", "first_match", None)
    return found[0] if found else None


def _provably_different(expected: Any, found: Any) -> bool:
    """Overrule math-verify where it rounds small numbers away or compares half an equation."""
    ordered = sympy.Tuple | sympy.Interval
    if isinstance(expected, ordered) and isinstance(found, ordered):
        return any(map(_provably_different, expected.args, found.args))
    try:
        if isinstance(expected, sympy.Eq) and isinstance(found, sympy.Eq):
            ratio = sympy.simplify((expected.lhs - expected.rhs) / (found.lhs - found.rhs))
            return bool(ratio.free_symbols) and expected.rhs == found.rhs == 0
        if expected.is_number and found.is_number:
            if any(value.has(sympy.UnevaluatedExpr) for value in (expected, found)):
                return False  # A percentage stands for its number, or a hundredth.
            exact = not (expected.has(sympy.Float) or found.has(sympy.Float))
            first, second = sympy.N(expected, 200), sympy.N(found, 200)
            tolerance = sympy.Float("1e-150" if exact else "1e-5")
            largest = max(abs(first), abs(second))
            return bool(largest > 1e-180 and abs(first - second) > tolerance * largest)
    except _SYMPY_ERRORS:
        pass
    return False


equivalent("x + 1", "1 + x")  # The first call builds the parser, which no answer should pay for.
