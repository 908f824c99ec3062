"""`tasks inject`"""

from pathlib import Path
from typing import ClassVar

from pydantic import Field

from engine.config import without_credentials
from tracemill.stages.base import (
    Executor,
    Limit,
    Out,
    SandboxName,
    Seed,
    Source,
    Stage,
    Workers,
    connect_sandbox,
)
from tracemill.stages.stats import RunStats, count


class Inject(Stage[RunStats]):
    reads: ClassVar = "source"

    source: Source = Field(description="a folder, a git URL[@rev] or pypi:NAME==VERSION")
    out: Out
    limit: Limit = None
    seed: Seed = 0
    install_command: str | None = Field(
        None,
        description="shell code that installs the repository (with -e) and its test dependencies",
    )
    test_command: str | None = Field(None, description="a call of pytest that selects the suite")
    python: str | None = Field(None, description="a version or a path (default: tracemill's own)")
    max_failing: float = Field(
        0.1,
        gt=0,
        le=1,
        description="reject a bug that fails over this share of the tests, and over 10",
    )
    exact: bool = Field(False, description="validate every bug with cold runs of the whole suite")
    workers: Workers = None
    sandbox: SandboxName = "bubblewrap"
    executor: Executor = "local"

    def run(self) -> RunStats:
        from engine.executor import block_on

        block_on(self._run())
        return count(self.out)

    async def _run(self) -> None:
        from engine.executor import cores
        from engine.records import Provenance
        from engine.writer import check_resumable, open_run
        from environments.swe.inject.injection import Injection
        from environments.swe.setup import Setup
        from environments.swe.sources import is_remote

        check_resumable(self.out, "inject", self, {})
        backend = await connect_sandbox(self.sandbox)
        setup = Setup(self.out, backend, self.python, self.install_command, self.test_command)
        source = await setup.fetch(self.source)
        origin = self.source if is_remote(self.source) else Path(self.source).resolve().name
        provenance = Provenance(
            source=without_credentials(origin),
            commit=source.commit,
            licence=source.snapshot.licence(),
        )
        inputs = {"source": source.snapshot.digest}
        with open_run(self.out, "inject", "tasks", self, inputs) as run:
            testbed = await setup.build(source)
            injection = Injection(
                run,
                testbed,
                provenance,
                limit=self.limit,
                seed=self.seed,
                max_failing=self.max_failing,
                exact=self.exact,
                workers=self.workers or cores(),
            )
            await injection.inject(source.snapshot)
