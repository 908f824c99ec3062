"""`python -IS tools.zip COMMAND <JOB`, where the job is a JSON object."""

from __future__ import annotations

import json
import os
import sys

from .building import finish_environment, finish_task
from .grading import grade

_COMMANDS = {"environment": finish_environment, "task": finish_task, "grade": grade}


def main() -> None:
    os.umask(0o022)
    _COMMANDS[sys.argv[1]](json.load(sys.stdin.buffer))
