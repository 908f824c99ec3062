"""After kill -9 at random moments, the same command finishes with nothing lost or doubled."""

import asyncio
import json
import random
import signal
import subprocess
import time
from collections import Counter

import tracemill
from tests.support.cli import COMMAND, cli
from tests.support.processes import running, unique_sleep
from tests.support.server import agent, solver

# Small shards put many writes of shards and journals within reach of the kills.
SMALL_SHARDS = "import engine.writer as w, tracemill.cli as c; w.SHARD_ROWS = 7; c.main()"


def interrupt(arguments, ready, delay=0.0, how=signal.SIGKILL):
    command = [*COMMAND[:2], "-c", SMALL_SHARDS, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        deadline = time.monotonic() + 120
        while process.poll() is None and not ready() and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(delay)
        process.send_signal(how)
        errors = process.communicate()[1]
    assert process.returncode != 0, "it finished before the kill"
    return errors


def after_requests(server, count):
    target = len(server.requests) + count
    return lambda: len(server.requests) >= target


def asked(server):
    return Counter(json.dumps(body) for body in server.requests)


def test_math(server, tmp_path):
    rng, kills, concurrency = random.Random(0), 8, 4
    tracemill.generate(out=tmp_path / "tasks", limit=200, topic="arithmetic")
    server.respond = lambda body: asyncio.sleep(0.01, solver(body))
    arguments = ["rollout", tmp_path / "tasks", "--teacher", server.url, "--samples", 3]
    arguments += ["--concurrency", concurrency, "--out", tmp_path / "out"]
    for _ in range(kills):
        interrupt(arguments, after_requests(server, rng.randint(1, 40)), rng.random() / 100)
    assert cli(*arguments).returncode == 0
    found = list(tracemill.records(tmp_path / "out"))
    assert len(found) == len({(t.task_id, t.sample) for t in found}) == len(asked(server)) == 600
    assert {t.verdict for t in found} == {"correct"}
    assert len(server.requests) <= 600 + kills * concurrency


def test_agent_episodes(shop_tasks, server, tmp_path):
    rng, sleep, kills = random.Random(0), unique_sleep(), 4
    steps = [f"echo {n} >>notes; sleep 0.05" for n in range(8)]
    server.respond = agent(f"setsid {sleep} &", *steps)
    arguments = ["rollout", shop_tasks, "--teacher", server.url, "--limit", 4, "--concurrency", 2]
    arguments += ["--out", tmp_path / "out"]
    for _ in range(kills):
        interrupt(arguments, after_requests(server, rng.randint(3, 7)), rng.random() / 20)
    errors = interrupt(arguments, after_requests(server, 2), how=signal.SIGINT)
    assert errors.endswith("Run the same command again to resume.\n") and "Traceback" not in errors
    assert not running(sleep)
    assert cli(*arguments).returncode == 0
    found = list(tracemill.records(tmp_path / "out"))
    assert len(found) == len({t.id for t in found}) == 4
    assert all(t.patch.endswith("".join(f"+{n}\n" for n in range(8))) for t in found)
    assert len(asked(server)) == 40
    assert len(server.requests) <= 40 + (kills + 1) * 2


def test_injection(shop, shop_tasks, tmp_path):
    rng, journal = random.Random(0), tmp_path / "journal/worker-0.jsonl"

    def lines():
        return journal.read_text().splitlines() if journal.exists() else []

    arguments = ["tasks", "inject", shop, "--out", tmp_path]
    for target in (1, 6, 12):
        interrupt(arguments, lambda n=target: len(lines()) >= n, rng.random() / 20)
        assert len({line[:24] for line in lines()}) == len(lines()) >= target
    assert cli(*arguments).returncode == 0
    assert list(tracemill.records(tmp_path)) == list(tracemill.records(shop_tasks))
    assert list(tracemill.rejections(tmp_path)) == list(tracemill.rejections(shop_tasks))
