"""`grade`"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from engine.config import without_credentials
from engine.errors import InfrastructureError, TracemillError
from tracemill.stages.base import Executor, Out, SandboxName, Source, Stage, Tasks, Workers
from tracemill.stages.stats import RunStats, count

if TYPE_CHECKING:
    from engine.records import Task
    from environments.swe.predictions import Prediction


class Grade(Stage[RunStats]):
    reads: ClassVar = "tasks"

    tasks: Tasks
    predictions: Source = Field(
        description="a file of instance_id and model_patch, as JSONL, a list or a dict"
    )
    out: Out
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    def run(self) -> RunStats:
        from engine.executor import block_on

        block_on(self._run())
        return count(self.out)

    async def _run(self) -> None:
        from engine import protocols
        from engine.executor import cores, for_each
        from engine.progress import progress
        from engine.rollout import trajectory_id
        from engine.tables import Unusable, open_table
        from engine.writer import check_resumable, open_run
        from environments.swe.predictions import ID, PATCH, Prediction, one_per_row
        from environments.swe.workspaces import Workspaces
        from tracemill.stages.inputs import Rejects, open_origin, open_tasks, task_ids

        source = open_tasks(self.tasks, None)
        if source.kinds != {"swe"}:
            raise TracemillError(f"Patches need software tasks, and {self.tasks} has questions.")
        table = open_table(self.predictions, lambda columns: ID in columns)
        rows = list(one_per_row(table.rows))
        if not any(ID in row.values and PATCH in row.values for row in rows):
            cause = f" ({rows[0].place}: {rows[0].error})" if rows and rows[0].error else ""
            shown = without_credentials(self.predictions)
            raise TracemillError(f"{shown} has no row with {ID} and {PATCH}{cause}.")
        inputs = {"tasks": source.fingerprint, "predictions": table.fingerprint}
        check_resumable(self.out, "grade", self, inputs)
        workers, ids = self.workers or cores(), task_ids(self.tasks)
        workspaces = Workspaces(await open_origin(source, self.sandbox, workers))
        by_task: dict[str, list[Prediction]] = defaultdict(list)

        def missing() -> Iterator[tuple[int, "Task", int, "Prediction"]]:
            jobs = ((task, *each) for task in source.tasks for each in enumerate(by_task[task.id]))
            for position, (task, sample, prediction) in enumerate(jobs):
                if not run.is_done(trajectory_id(task.id, sample)):
                    yield position, task, sample, prediction

        async def judge(job: tuple[int, "Task", int, "Prediction"]) -> None:
            position, task, sample, prediction = job
            key = trajectory_id(task.id, sample)
            try:
                if not (saved := run.journal.entries(key)):
                    saved = [asdict(await prediction.grade(task, workspaces))]
                    run.journal.append(key, saved[0])
            except InfrastructureError as error:
                run.fail(key, "infrastructure", str(error), prediction.instance_id)
            else:
                run.keep(prediction.trajectory(task, sample, protocols.Grade(**saved[0])), position)
            bar.advance()

        with open_run(self.out, "grade", "trajectories", self, inputs) as run:
            rejects = Rejects(run)
            for number, row in enumerate(rows, 1):
                try:
                    read = Prediction.read(row)
                    # Exports name a task REPO.ID.
                    key = ids.get(read.instance_id) or ids.get(read.instance_id.rpartition(".")[2])
                    if not key:
                        raise Unusable("unknown_id", f"there is no task {read.instance_id}")
                except Unusable as problem:
                    rejects.add(number, row, problem)
                else:
                    by_task[key].append(read)
            total = sum(map(len, by_task.values()))
            with progress("Grading", total, len(run.kept_before)) as bar:
                await for_each(missing(), judge, 2 * workers)
