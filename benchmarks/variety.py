"""How varied the tasks of some run directories are, and how a sample of them replays from cold.

python -m benchmarks.variety [--replay N] TASKS...
"""

import argparse
import random
from collections import Counter
from pathlib import Path

import tracemill
from engine.executor import block_on, cores, for_each
from engine.records import Task
from engine.rundir import RunDir
from environments.sandbox.bubblewrap import Bubblewrap
from environments.swe.inject.candidates import editable_files, entry_reach, qualified
from environments.swe.inject.coverage import map_coverage
from environments.swe.store import Testbeds, read_source
from environments.swe.syntax import Function
from environments.swe.verify import Verifier


async def describe(folder: Path, replays: int) -> str:
    tasks: list[Task] = list(tracemill.records(folder))
    [saved] = (folder / "environments").iterdir()
    testbed = await Testbeds(folder, await Bubblewrap.connect()).get(saved.name)
    files = editable_files(testbed, read_source(saved))
    coverage = await map_coverage(testbed, list(files), cores())
    reached = {
        qualified(path, scope)
        for path, file in files.items()
        for scope in file.module.scopes
        if isinstance(scope[-1], Function) and entry_reach(path, scope[-1], coverage)
    }
    covered = reached & {name for task in tasks if task.swe for name in task.swe.functions}
    [(strategy, most)] = Counter(task.provenance.strategy for task in tasks).most_common(1)
    verifier, agreed = Verifier(), []

    async def replay(task: Task) -> None:
        assert task.swe
        if disagreement := await verifier.replay(testbed, task.swe):
            print(f"{task.id}: {disagreement}", flush=True)
        agreed.append(not disagreement)

    await for_each(random.Random(0).sample(tasks, min(replays, len(tasks))), replay, cores())
    limit = RunDir(folder).manifest().config["limit"]
    return (
        f"| {testbed.recipe.repo} | {limit or 'none'} | {len(tasks):,} "
        f"| {len(covered) / len(reached):.0%} of {len(reached):,} "
        f"| {most / len(tasks):.0%} `{strategy}` | {sum(agreed)} of {len(agreed)} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--replay", type=int, default=0, help="tasks to draw from each directory")
    given = parser.parse_args()
    print("| Repo | Limit | Tasks | Functions with a task | Commonest strategy | Agree from cold |")
    print("|---" * 6 + "|")
    for folder in given.tasks:
        print(block_on(describe(folder, given.replay)), flush=True)


if __name__ == "__main__":
    main()
