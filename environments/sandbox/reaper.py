"""Removing the containers of a run that was killed.

Each container's label names the process that owns it. A small process of its own waits for that
one to end, and then removes what is left. If it is killed as well, the next run does so.
"""

import os
import select
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from docker import APIClient

OWNER, USER = "tracemill.owner", "tracemill.user"


def labels() -> dict[str, str]:
    return {OWNER: f"{os.getpid()}:{_birth(os.getpid())}", USER: _user()}


def sweep(api: "APIClient") -> None:
    from docker.errors import APIError

    for container in api.containers(all=True, filters={"label": f"{USER}={_user()}"}):
        pid, _, birth = container["Labels"].get(OWNER, "").partition(":")
        if pid.isdigit() and _birth(int(pid)) != birth:
            with suppress(APIError):  # Another sweep was first.
                api.remove_container(container["Id"], v=True, force=True)


@cache
def start(address: str) -> "subprocess.Popen[bytes]":
    owner = os.pidfd_open(os.getpid())
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, address, str(owner)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[owner],
            start_new_session=True,
        )
    finally:
        os.close(owner)


def _user() -> str:
    """Whose processes these are. Another user's, or another namespace's, may be out of sight."""
    return f"{os.geteuid()}:{os.stat('/proc/self/ns/pid').st_ino}"


def _birth(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with its id."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return None if fields[0] == b"Z" else fields[19].decode()
    return None


def _reap(address: str, owner: int) -> None:
    waiting = select.poll()
    waiting.register(owner)
    waiting.poll()
    from docker import APIClient

    with closing(APIClient(address)) as api:
        sweep(api)
        time.sleep(5)  # The engine may still have been making a container.
        sweep(api)


if __name__ == "__main__":
    _reap(sys.argv[1], int(sys.argv[2]))
