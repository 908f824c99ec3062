"""`rollout`"""

from collections.abc import Iterator
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from engine.config import Resume
from tracemill.stages.base import (
    Executor,
    Limit,
    Out,
    SandboxName,
    Stage,
    Tasks,
    Workers,
)
from tracemill.stages.stats import RunStats, count
from tracemill.stages.teaching import Teaching

if TYPE_CHECKING:
    from engine.protocols import Environment
    from tracemill.stages.inputs import TaskSource


class Rollout(Teaching, Stage[RunStats]):
    reads: ClassVar = "tasks"

    tasks: Tasks
    out: Out
    samples: Annotated[PositiveInt, Resume.GROWS] = Field(1, description="trajectories per task")
    limit: Limit = Field(None, description="use only the first so many tasks")
    concurrency: Annotated[PositiveInt | None, Resume.FREE] = Field(
        None, description="episodes at a time (default: 64, and for agents at most 8 per core)"
    )
    scaffold: Literal["mini", "mini-text"] = Field(
        "mini", description="whether an agent acts by tool calls or by fenced blocks"
    )
    max_steps: PositiveInt = Field(100, description="replies per agent episode")
    command_timeout: PositiveFloat = Field(
        60, description="seconds for each of an agent's commands"
    )
    memory_mb: PositiveInt = Field(4096, description="memory for an agent's processes")
    disk_mb: PositiveInt = Field(1024, description="room for the files that an agent writes")
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    def run(self) -> RunStats:
        from engine.executor import block_on

        block_on(self._run())
        return count(self.out)

    async def _run(self) -> None:
        from engine import rollout
        from engine.executor import cores, for_each
        from engine.progress import progress
        from engine.records import StopReason, Task
        from engine.writer import check_resumable, open_run
        from tracemill.stages.inputs import open_tasks

        source = open_tasks(self.tasks, self.limit)
        inputs = {"tasks": source.fingerprint}
        check_resumable(self.out, "rollout", self, inputs)
        sampling = self.sampling()

        def missing() -> Iterator[tuple[int, Task, int]]:
            pairs = ((task, sample) for task in source.tasks for sample in range(self.samples))
            for position, (task, sample) in enumerate(pairs):
                if not run.is_done(rollout.trajectory_id(task.id, sample)):
                    yield position, task, sample

        async def play(job: tuple[int, Task, int]) -> None:
            position, task, sample = job
            done = await rollout.Rollout(
                task,
                sample,
                environments[task.kind],
                teacher,
                sampling,
                self.max_steps,
                run.journal,
            ).run()
            if done.stop_reason == StopReason.INFRASTRUCTURE:
                run.fail(done.id, done.stop_reason, done.evidence, done.model_dump_json())
            else:
                run.keep(done, position)
            bar.advance()

        async with AsyncExitStack() as stack:
            environments = {k: await self._environment(k, source, stack) for k in source.kinds}
            teacher = await stack.enter_async_context(self.connect_teacher())
            inputs["model"] = teacher.info.model
            run = stack.enter_context(open_run(self.out, "rollout", "trajectories", self, inputs))
            total = source.count * self.samples
            with progress("Rollouts", total, len(run.kept_before)) as bar:
                default = min(64, 8 * cores()) if "swe" in source.kinds else 64
                await for_each(missing(), play, min(self.concurrency or default, total))

    async def _environment(
        self, kind: str, source: "TaskSource", stack: AsyncExitStack
    ) -> "Environment":
        from engine.executor import cores

        workers = self.workers or cores()
        if kind == "math":
            from environments.math.environment import MathEnvironment
            from environments.math.grader import MathGrader

            return MathEnvironment(await stack.enter_async_context(aclosing(MathGrader(workers))))

        from environments.sandbox.protocol import Limits
        from environments.swe.environment import SweEnvironment
        from tracemill.stages.inputs import open_origin

        origin = await open_origin(source, self.sandbox, workers)
        limits = Limits(memory_bytes=self.memory_mb << 20, disk_bytes=self.disk_mb << 20)
        return SweEnvironment(origin, self.scaffold, limits, self.command_timeout)
