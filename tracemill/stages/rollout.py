"""`rollout`"""

import os
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, nullcontext
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from engine.config import Resume, without_credentials
from engine.errors import missing_extra
from tracemill.stages.base import (
    Executor,
    Limit,
    OneOrMore,
    Out,
    SandboxName,
    Seed,
    Stage,
    Tasks,
    Workers,
    connect_sandbox,
)
from tracemill.stages.stats import RunStats, count

if TYPE_CHECKING:
    from engine.protocols import Environment, Teacher


class Rollout(Stage[RunStats]):
    reads: ClassVar = "tasks"

    tasks: Tasks
    # A server may move between runs. The model's name is what must stay, and is fingerprinted.
    teacher: Annotated[list[str], OneOrMore, Resume.FREE] = Field(
        min_length=1,
        description="a server's URL (repeat for replicas), local:MODEL, oracle or noop",
    )
    out: Out
    model: Annotated[str | None, Resume.FREE] = Field(
        None, description="the model to ask for (default: the one that the server lists)"
    )
    samples: Annotated[PositiveInt, Resume.GROWS] = Field(1, description="trajectories per task")
    limit: Limit = Field(None, description="use only the first so many tasks")
    concurrency: Annotated[PositiveInt | None, Resume.FREE] = Field(
        None, description="episodes at a time (default: 64, and for agents at most 8 per core)"
    )
    temperature: float | None = Field(None, ge=0, description="(default: the teacher's)")
    top_p: float | None = Field(None, gt=0, le=1, description="(default: the teacher's)")
    max_tokens: PositiveInt | None = Field(None, description="per reply (default: the teacher's)")
    seed: Seed = 0
    scaffold: Literal["mini", "mini-text"] = Field(
        "mini", description="whether an agent acts by tool calls or by fenced blocks"
    )
    max_steps: PositiveInt = Field(100, description="replies per agent episode")
    command_timeout: PositiveFloat = Field(
        60, description="seconds for each of an agent's commands"
    )
    memory_mb: PositiveInt = Field(4096, description="memory for an agent's processes")
    disk_mb: PositiveInt = Field(1024, description="room for the files that an agent writes")
    retries: Annotated[NonNegativeInt, Resume.FREE] = Field(6, description="after a passing fault")
    request_timeout: Annotated[PositiveFloat, Resume.FREE] = Field(
        3600, description="seconds to wait for one reply"
    )
    api_key_env: Annotated[str, Resume.FREE] = Field(
        "OPENAI_API_KEY",
        pattern=r"^[A-Z_][A-Z0-9_]*$",
        description="the variable that holds the key",
    )
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    @field_validator("teacher")
    @classmethod
    def _known(cls, teachers: list[str]) -> list[str]:
        other = [name for name in teachers if not name.startswith(("http://", "https://"))]
        if other and len(teachers) > 1:
            raise ValueError("only the URLs of servers can be repeated")
        if other and other[0] not in ("oracle", "noop") and not other[0].startswith("local:"):
            shown = without_credentials(other[0])
            raise ValueError(f"'{shown}' is not an http:// URL, local:MODEL, oracle or noop")
        return teachers

    def run(self) -> RunStats:
        from engine.executor import block_on

        block_on(self._run())
        return count(self.out)

    async def _run(self) -> None:
        from engine import rollout
        from engine.executor import cores, for_each
        from engine.progress import progress
        from engine.records import Sampling, StopReason, Task
        from engine.writer import check_resumable, open_run
        from tracemill.stages.inputs import open_tasks

        source = open_tasks(self.tasks, self.limit)
        inputs = {"tasks": source.fingerprint}
        check_resumable(self.out, "rollout", self, inputs)
        sampling = Sampling(**self.model_dump(include=set(Sampling.model_fields)))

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
            workers = self.workers or cores()
            environments = {k: await self._environment(k, workers, stack) for k in source.kinds}
            teacher = await stack.enter_async_context(self._teacher())
            inputs["model"] = teacher.info.model
            run = stack.enter_context(open_run(self.out, "rollout", "trajectories", self, inputs))
            total = source.count * self.samples
            with progress("Rollouts", total, len(run.kept_before)) as bar:
                default = min(64, 8 * cores()) if "swe" in source.kinds else 64
                await for_each(missing(), play, min(self.concurrency or default, total))

    async def _environment(self, kind: str, workers: int, stack: AsyncExitStack) -> "Environment":
        if kind == "math":
            from environments.math.environment import MathEnvironment
            from environments.math.grader import MathGrader

            return MathEnvironment(await stack.enter_async_context(aclosing(MathGrader(workers))))

        from environments.sandbox.protocol import Limits
        from environments.swe.environment import SweEnvironment
        from environments.swe.store import Testbeds

        testbeds = Testbeds(self.tasks, await connect_sandbox(self.sandbox))
        limits = Limits(memory_bytes=self.memory_mb << 20, disk_bytes=self.disk_mb << 20)
        return SweEnvironment(testbeds, self.scaffold, limits, self.command_timeout, workers)

    def _teacher(self) -> "AbstractAsyncContextManager[Teacher]":
        from teachers.controls import CONTROLS, Control

        name = self.teacher[0]
        if name in CONTROLS:
            return nullcontext(Control(name))
        if name.startswith("local:"):
            try:
                from teachers.local import load
            except ModuleNotFoundError:
                raise missing_extra("local", "A local teacher") from None
            return load(name.removeprefix("local:"))

        from teachers.server import ServerSettings, connect

        key = os.environ.get(self.api_key_env, "").strip()
        return connect(
            ServerSettings(self.teacher, self.model, key, self.retries, self.request_timeout)
        )
