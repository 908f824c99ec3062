"""Run directories as the input of a later stage."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from engine.errors import TracemillError
from engine.progress import say
from engine.records import Task
from engine.rundir import Holds, Manifest, RunDir, rows


@dataclass(frozen=True)
class TaskSource:
    fingerprint: str
    count: int
    kinds: set[str]
    tasks: Iterator[Task]


def open_input(run: RunDir, holds: Holds | None, purpose: str) -> Manifest:
    manifest = run.manifest()
    if holds and manifest.holds != holds:
        raise TracemillError(f"{purpose} needs {holds}, but {run.path} holds {manifest.holds}.")
    if not manifest.complete:
        say(f"{run.path} is unfinished; going on with the rows that it has.")
    elif (found := run.counts().kept) < manifest.counts.kept:
        raise TracemillError(
            f"{run.path} should have {manifest.counts.kept:,} rows but has {found:,}; "
            "copy it again, or run its stage again."
        )
    return manifest


def open_tasks(path: Path, limit: int | None) -> TaskSource:
    run = RunDir(path)
    manifest = open_input(run, "tasks", "This command")
    kinds = Counter(row["kind"] for row in islice(rows(run.data_shards(), ["kind"]), limit))
    if not kinds:
        raise TracemillError(f"{path} has no tasks.")
    return TaskSource(
        manifest.id, kinds.total(), set(kinds), islice(run.records(Task), kinds.total())
    )
