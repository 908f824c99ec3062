"""`tasks verify`"""

from contextlib import aclosing
from typing import ClassVar

from pydantic import Field

from engine.errors import InfrastructureError
from tracemill.stages.base import (
    Executor,
    Limit,
    SandboxName,
    Stage,
    Summary,
    Tasks,
    Workers,
)


class Verification(Summary):
    agreed: int
    disagreements: dict[str, str]
    failed: dict[str, str]
    """Tasks that could not be replayed, through no fault of their own."""

    @property
    def ok(self) -> bool:
        return not self.disagreements and not self.failed

    def __str__(self) -> str:
        problems = self.disagreements | self.failed
        total = (
            f"Replayed {self.agreed + len(problems):,} tasks from cold: {self.agreed:,} agree, "
            f"{len(self.disagreements):,} disagree, {len(self.failed):,} could not run."
        )
        return "\n".join([total, *(f"  {task}: {why}" for task, why in sorted(problems.items()))])


class Verify(Stage[Verification]):
    reads: ClassVar = "tasks"

    tasks: Tasks
    limit: Limit = Field(None, description="replay only the first so many")
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    def run(self) -> Verification:
        from engine.executor import block_on

        return block_on(self._run())

    async def _run(self) -> Verification:
        from engine.executor import cores, for_each
        from engine.progress import progress
        from engine.records import Task
        from environments.math.grader import MathGrader
        from tracemill.stages.inputs import open_origin, open_tasks

        source = open_tasks(self.tasks, self.limit)
        workers = self.workers or cores()
        grader = MathGrader(workers)
        if "swe" in source.kinds:
            origin = await open_origin(source, self.sandbox, workers)
        disagreements, failed = {}, {}

        async def problem(task: Task) -> object:
            if task.swe:
                return await origin.replay(task.swe)
            assert task.math
            grade = await grader.grade(task.math.answer, f"\\boxed{{{task.math.answer}}}")
            return None if grade.verdict == "correct" else "its own answer is not graded correct"

        async def replay(task: Task) -> None:
            try:
                if found := await problem(task):
                    disagreements[task.id] = str(found)
            except InfrastructureError as error:
                failed[task.id] = str(error)
            bar.advance()

        async with aclosing(grader):
            with progress("Replaying", source.count) as bar:
                await for_each(source.tasks, replay, workers)
        agreed = bar.done - len(disagreements) - len(failed)
        return Verification(agreed=agreed, disagreements=disagreements, failed=failed)
