"""One cold run of the tests, whose results come on the harness's own channel."""

from __future__ import annotations

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import ROOT, VENV, trees

# Neither root, for whom tests of permissions fail, nor the agent, whose processes may live on.
_TESTER = "nobody"
_LAUNCH = (
    "import sys; sys.path[0] = sys.argv.pop(); from tracemill_harness.main import main; main()"
)


def run_tests(tree: trees.Tree, job: dict[str, Any]) -> tuple[set[str], str]:
    """Put the tree in place. Returns the tests that pass, and why none counts if that is so."""
    trees.write(ROOT, tree)
    trees.hand_over(ROOT, _TESTER)
    with tempfile.TemporaryDirectory() as home:
        events = _events(home, job)
        log = Path(home, "log").read_bytes()[-4000:].decode(errors="replace")
    trees.remove(Path("/tmp/pytest-cache"))  # It names the hidden tests.
    if "started" not in events:  # No code of the repository's has run, so the fault is not its own.
        sys.exit("\n# ".join(["pytest did not start:", *log.splitlines()]))
    if "report" not in events:
        return set(), f"pytest stopped early, or ran out of CPU time.\n{log}"
    report = events["report"]
    meddling = set(report["meddling"]).difference(job["meddling"])
    if meddling:
        return set(), f"The code tampers with the test runner: {min(meddling)}."
    return {test for test, outcome in report["outcomes"].items() if outcome == "passed"}, ""


def _events(home: str, job: dict[str, Any]) -> dict[str, Any]:
    """The last message of each kind that the harness sends."""
    events = {}
    tools, token = shutil.copy(sys.argv[0], home), secrets.token_hex(8)
    trees.hand_over(home, _TESTER)
    ours, theirs = socket.socketpair()
    with theirs, Path(home, "log").open("wb") as log:
        process = subprocess.Popen(
            [f"{VENV}/bin/python", "-c", _LAUNCH, tools],
            cwd=ROOT,
            env={**os.environ, "HOME": home, "TMPDIR": home, **job["env"]},
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=log,
            preexec_fn=_become_tester,
        )
    try:
        with ours, ours.makefile("rb") as lines, suppress(ConnectionError):
            ours.sendall(json.dumps({**job["harness"], "token": token}).encode() + b"\n")
            for line in lines:
                if line.startswith(token.encode()):
                    message = json.loads(line[len(token) :])
                    events[message["event"]] = message
                if "report" in events:
                    break
        if "report" not in events and _was_killed(process):
            sys.exit("pytest was killed from outside; is memory short?")
        return events
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, 9)
        process.wait()


def _was_killed(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):  # The code may only have closed the channel.
        return process.wait(5) == -signal.SIGKILL
    return False


def _become_tester() -> None:
    tester = pwd.getpwnam(_TESTER)
    os.setsid()
    os.setgroups([])
    os.setgid(tester.pw_gid)
    os.setuid(tester.pw_uid)
