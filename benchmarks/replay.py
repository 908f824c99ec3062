"""Replay a random sample of tasks from cold, as `tasks verify` replays all of them.

python -m benchmarks.replay --sample N TASKS...
"""

import argparse
import random
from pathlib import Path

import tracemill
from engine.executor import block_on, cores, for_each
from engine.records import Task
from environments.sandbox.bubblewrap import Bubblewrap
from environments.swe.store import Testbeds
from environments.swe.verify import Verifier


async def replay_some(folder: Path, sample: int) -> str:
    testbeds, verifier = Testbeds(folder, await Bubblewrap.connect()), Verifier()
    tasks, agreed = list(tracemill.records(folder)), []

    async def replay(task: Task) -> None:
        assert task.swe
        if problem := await verifier.replay(await testbeds.get(task.swe.environment), task.swe):
            print(f"{task.id}: {problem}", flush=True)
        agreed.append(not problem)

    await for_each(random.Random(0).sample(tasks, min(sample, len(tasks))), replay, cores())
    return f"{folder}: {sum(agreed):,} of {len(agreed):,} agree"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, required=True, help="tasks from each directory")
    given = parser.parse_args()
    for folder in given.tasks:
        print(block_on(replay_some(folder, given.sample)), flush=True)


if __name__ == "__main__":
    main()
