"""Running tracemill as a user does."""

import subprocess
import sys

COMMAND = [sys.executable, "-P", "-m", "tracemill"]


def cli(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def refusal(*arguments, **options):
    """What a command that must fail says on standard error."""
    done = cli(*arguments, **options)
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr
