"""Finding the processes that a test has started."""

import secrets
from contextlib import suppress
from pathlib import Path


def unique_sleep():
    return f"sleep 600.{secrets.randbelow(10**9)}"


def running(command):
    wanted = command.replace(" ", "\0").encode() + b"\0"
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes() == wanted:
                return True
    return False
