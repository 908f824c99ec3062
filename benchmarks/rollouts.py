"""CPU time of whole rollout commands against an instant server, start-up included.

    python -m benchmarks.rollouts

Math goes through each interface, beside a bare loop on the OpenAI SDK. Agent episodes go beside
mini-swe-agent, on the same script; only ours pays for a sandbox and for running the tests.
"""

import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tracemill
from benchmarks.cpu import children_cpu
from benchmarks.peers import peer_python, run_peer
from tests.support.server import ScriptedServer, agent

STEPS = ["ls sqlparse", "cat sqlparse/utils.py", "grep -rn 'def get_' sqlparse", "ls tests"] * 10
EPISODES = 20


def python(folder: Path, *arguments: object) -> None:
    command = [sys.executable, "-P", *map(str, arguments)]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def row(job: str, ours: Callable[[], None], peer: float) -> None:
    spent = children_cpu(ours)
    print(f"| {job} | {spent:.1f} s | {peer:.1f} s | {peer / spent:.1f}x |", flush=True)


def math(folder: Path, url: str, requests: int) -> None:
    tracemill.generate(out=folder / "tasks", limit=requests, topic="arithmetic", difficulty=4)
    (folder / "recipe.yaml").write_text(
        f"steps: {{r: {{stage: rollout, tasks: tasks, teacher: '{url}'}}}}"
    )
    peer = children_cpu(partial(run_peer, "openai_loop.py", url, requests, cwd=folder))
    for interface, arguments in {
        "command line": ["-m", "tracemill", "rollout", "tasks", "--teacher", url, "--out", "a"],
        "recipe": ["-m", "tracemill", "run", "recipe.yaml", "--out", "b"],
        "Python API": [
            "-c",
            f"import tracemill as t; t.rollout('tasks', teacher='{url}', out='c')",
        ],
    }.items():
        row(f"{requests:,} math samples, {interface}", partial(python, folder, *arguments), peer)


def agents(folder: Path, url: str) -> None:
    tracemill.inject("pypi:sqlparse==0.6.1", out=folder / "tasks", limit=EPISODES // 4)
    with tarfile.open(next(folder.glob("tasks/environments/*/source.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    peer = children_cpu(partial(run_peer, "mini_agent.py", url, EPISODES, cwd=folder / "source"))
    command = [
        "-m",
        "tracemill",
        "rollout",
        "tasks",
        "--teacher",
        url,
        "--samples",
        4,
        "--out",
        "a",
    ]
    row(f"{EPISODES} agent episodes of {len(STEPS)} steps", partial(python, folder, *command), peer)


def main() -> None:
    peer_python()
    print("| Job | tracemill | Peer | Ratio |\n|---|---|---|---|")
    with ScriptedServer() as server:
        for requests in (200, 20_000):
            with tempfile.TemporaryDirectory() as folder:
                math(Path(folder), server.url, requests)
        server.respond = agent(*STEPS)
        with tempfile.TemporaryDirectory() as folder:
            agents(Path(folder), server.url)


if __name__ == "__main__":
    main()
