"""Runs pytest inside a sandbox, in the repository's own interpreter.

It may use only the standard library and pytest, and must work on Python 3.8.
"""

ROOT = "/testbed/"
CLEAN = "/opt/clean/"
"""Where a warm process finds the untouched tree."""
