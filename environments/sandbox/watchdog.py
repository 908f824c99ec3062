"""Limits on a sandbox's total memory and processes, read from its own /proc.

Resource limits alone fall short: the memory limit holds per process, and root has no process limit.
"""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from environments.sandbox.protocol import Limit, Limits
from environments.sandbox.shell import Shell

SPARE_PROCESSES = 64
"""The kernel's limit is higher by this, so that the watchdog notices and names the cause."""
_INTERVAL = 0.1
_PAGE = os.sysconf("SC_PAGE_SIZE")


async def watch(proc: Path, shell: Shell, limits: Limits) -> None:
    """Enforce the limits until the sandbox holds nothing but its idle shell."""
    while True:
        await asyncio.sleep(_INTERVAL)
        running = jobs(proc)
        if not running and not shell.busy:
            return
        if limit := _exceeded(running, limits):
            shell.stop(limit)


def jobs(proc: Path) -> list[str]:
    """The folders of all processes but the shell."""
    with suppress(OSError):
        return [f"{proc}/{name}" for name in os.listdir(proc) if name.isdigit() and name != "1"]
    return []


def _exceeded(jobs: list[str], limits: Limits) -> Limit | None:
    if len(jobs) > limits.processes:
        return "processes"
    threads = resident = 0
    for job in jobs:
        if fields := _read(f"{job}/stat").rpartition(b")")[2].split():
            threads += int(fields[17])
            resident += int(fields[21]) * _PAGE
    if threads > limits.processes:
        return "processes"
    # Resident sizes count a forked page once per process. The exact figure is slower to get.
    if resident > limits.memory_bytes and sum(map(_proportional, jobs)) > limits.memory_bytes:
        return "memory"
    return None


def _proportional(job: str) -> int:
    found = re.search(rb"^Pss:\s*(\d+)", _read(f"{job}/smaps_rollup"), re.MULTILINE)
    return int(found[1]) << 10 if found else 0


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read(4096)
    return b""  # The process has ended.
