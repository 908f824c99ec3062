import asyncio
from contextlib import aclosing

import pytest

from engine.errors import InfrastructureError
from engine.executor import block_on, for_each
from engine.progress import Progress
from engine.workers import WorkerPool


async def test_work_is_bounded_and_drawn_lazily():
    drawn, finished = [], []

    async def work(item):
        assert len(drawn) - len(finished) <= 3
        await asyncio.sleep(0)
        finished.append(item)

    await for_each((drawn.append(n) or n for n in range(20)), work, 3)
    assert sorted(finished) == list(range(20))


async def test_the_first_error_stops_the_rest():
    async def work(item):
        await asyncio.sleep(600 * item)
        raise KeyError(item)

    with pytest.raises(KeyError):
        await for_each(range(5), work, 5)


async def test_blocking_works_inside_a_running_loop():
    assert block_on(asyncio.sleep(0, "done")) == "done"


async def test_a_worker_that_spins_or_dies_is_replaced():
    async with aclosing(WorkerPool("builtins:eval", 1)) as pool:
        with pytest.raises(TimeoutError):
            await pool.call("9 ** 9 ** 9", cpu_seconds=0.2)
        with pytest.raises(InfrastructureError):
            await pool.call("__import__('os')._exit(3)", cpu_seconds=5)
        assert (
            await pool.call("__import__('time').sleep(0.4) or print('noise') or 2", cpu_seconds=0.2)
            == 2
        )


def test_the_rate_leaves_out_resumed_rows(monkeypatch):
    now = [0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    bar = Progress("Rows", total=1000, done=500)
    for _ in range(20):
        bar.advance()
    now[0] = 10
    assert bar.status() == "520/1,000, 2.0/s, 0:04:00 left"
