"""`tasks inject`"""

from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from engine.config import Resume
from engine.errors import TracemillError
from engine.progress import say
from tracemill.stages.base import (
    Executor,
    Limit,
    OneOrMore,
    Out,
    SandboxName,
    Source,
    Stage,
    Workers,
    connect_sandbox,
)
from tracemill.stages.stats import RunStats, count
from tracemill.stages.teaching import Teachers, Teaching

if TYPE_CHECKING:
    from engine.protocols import Environment
    from environments.sandbox.protocol import Backend

Style = Literal["repro", "symptom", "files", "functions", "test", "model"]
# A changed recipe is refused for each repository by itself, so that one that failed can be mended.
Choice = Annotated[str | None, Resume.FREE]


class Inject(Teaching, Stage[RunStats]):
    reads: ClassVar = "source"

    source: Annotated[list[Source], OneOrMore, Resume.FREE] = Field(
        min_length=1,
        description="folders, git URLs[@rev], pypi:NAME==VERSION, or .txt files with one on a line",
    )
    out: Out
    limit: Limit = Field(None, description="how many tasks to keep from each repository")
    strategy: Annotated[list[str], OneOrMore] = Field(
        ["procedural", "implement", "combine"],
        min_length=1,
        description="a name, MODULE:FUNCTION, procedural, combine, model or all; repeatable "
        "(default: all that need no teacher)",
    )
    statement: Annotated[list[Style], OneOrMore] = Field(
        ["repro"], min_length=1, description="how a task is told; repeat to mix (default: repro)"
    )
    install_command: Choice = Field(
        None,
        description="shell code that installs the repository (with -e) and its test dependencies",
    )
    test_command: Choice = Field(None, description="a call of pytest that selects the suite")
    python: Choice = Field(None, description="a version or a path (default: one that fits)")
    max_failing: float = Field(
        0.1,
        gt=0,
        le=1,
        description="reject a bug that fails over this share of the tests, and over 10",
    )
    exact: bool = Field(False, description="validate every bug with cold runs of the whole suite")
    teacher: Teachers = Field(
        [], description="a server's URL or local:MODEL, to repair recipes, write bugs or statements"
    )
    concurrency: Annotated[PositiveInt, Resume.FREE] = Field(64, description="requests at a time")
    scaffold: Literal["mini", "mini-text"] = Field(
        "mini", description="for agents that add features"
    )
    max_steps: PositiveInt = Field(40, description="replies for each feature")
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    @field_validator("source", mode="before")
    @classmethod
    def _one_folder(cls, source: object) -> object:
        return [source] if isinstance(source, Path) else source

    def run(self) -> RunStats:
        from engine.executor import block_on

        block_on(self._run())
        return count(self.out)

    async def _run(self) -> None:
        from engine.consultant import Consultant
        from engine.executor import cores
        from engine.writer import check_resumable, open_run
        from environments.swe.inject.injection import Settings
        from environments.swe.inject.leads import MODEL, resolve_strategies
        from environments.swe.inject.repos import inject_all, list_sources
        from environments.swe.setup import Setup

        sources, strategies = list_sources(self.source), resolve_strategies(self.strategy)
        writes = "model" in self.statement or any(name in MODEL for name in strategies)
        self._check_teacher(writes)
        check_resumable(self.out, "inject", self, {})
        backend, workers = await connect_sandbox(self.sandbox), self.workers or cores()
        async with AsyncExitStack() as stack:
            teacher = (
                await stack.enter_async_context(self.connect_teacher()) if self.teacher else None
            )
            inputs = {"model": teacher.info.model} if teacher and writes else {}
            run = stack.enter_context(open_run(self.out, "inject", "tasks", self, inputs))
            consultant = Consultant(teacher, self.sampling(), run.journal) if teacher else None
            setup = Setup(
                self.out, backend, self.python, self.install_command, self.test_command, consultant
            )
            settings = Settings(
                strategies=strategies,
                styles=self.statement,
                limit=self.limit,
                seed=self.seed,
                max_failing=self.max_failing,
                exact=self.exact,
                workers=workers,
                consultant=consultant,
                concurrency=self.concurrency,
                agents=self._agents(backend, workers) if "add_feature" in strategies else None,
                max_steps=self.max_steps,
            )
            await inject_all(run, sources, setup, settings)

    def _check_teacher(self, writes: bool) -> None:
        if self.teacher[:1] in (["oracle"], ["noop"]):
            raise TracemillError("Option 'teacher': the controls cannot write; give a model.")
        if writes and not self.teacher:
            raise TracemillError("Model strategies and model statements need --teacher.")
        if self.teacher and not writes:
            say("The teacher will only repair recipes; see --strategy all and --statement model.")

    def _agents(self, backend: "Backend", workers: int) -> "Environment":
        from environments.sandbox.protocol import Limits
        from environments.swe.environment import SweEnvironment
        from environments.swe.store import Testbeds
        from environments.swe.workspaces import Injected

        origin = Injected(Testbeds(self.out, backend), workers)
        return SweEnvironment(origin, self.scaffold, Limits(), command_seconds=60)
