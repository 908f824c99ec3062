"""Runs inside an exported image, as root and in the repository's own interpreter.

It travels as one zip file, with the test harness, `roles` and `likeness`. It may use only
those and the standard library, and must work on Python 3.8.
"""

ROOT = "/testbed"
VENV = "/opt/venv"
START = "/opt/tracemill/start.tar.gz"
"""The files that the agent was given, where only root can change them."""
AGENT = "dev"
"""Owns the repository, and nothing else."""
