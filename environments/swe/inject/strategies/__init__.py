"""Procedural bugs. A strategy looks at one node of a site and proposes edits to it.

An edit must look like something that a person wrote, and must act only where its statement runs,
because only the tests that reach that statement are tried.
"""

from environments.swe.inject.strategies import (
    calls,
    conditions,
    definitions,
    names,
    statements,
    values,
)
from environments.swe.inject.strategies.base import STRATEGIES, propose

__all__ = [
    "STRATEGIES",
    "calls",
    "conditions",
    "definitions",
    "names",
    "propose",
    "statements",
    "values",
]
