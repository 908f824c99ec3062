"""`stats`, which is also the closing summary of each stage that writes a run directory."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from tracemill.stages.base import Stage, Summary, tally


class RunStats(Summary):
    path: Path
    stage: str
    holds: str
    complete: bool
    inputs: int
    kept: int
    rejected: int
    failed: int
    breakdown: dict[str, dict[str, int]]
    """Counts by verdict, stop reason, strategy, rejection rule and so on."""
    first_failure: str | None = None

    @property
    def ok(self) -> bool:
        """A few failed rows do not fail a run. Having nothing to show does."""
        return self.kept > 0

    def __str__(self) -> str:
        lines = [
            f"{self.path}: {self.kept:,} {self.holds} kept, {self.rejected:,} rejected, "
            f"{self.failed:,} failed{'' if self.complete else ' (unfinished)'}",
            *(f"  {name}: {tally(counts)}" for name, counts in self.breakdown.items()),
        ]
        if self.first_failure:
            lines.append(f"  first failure: {self.first_failure}")
            lines.append("  Run the same command again to retry the rows that failed.")
        return "\n".join(lines)


class Counted(RunStats):
    @property
    def ok(self) -> bool:
        return True


class Stats(Stage[RunStats]):
    reads: ClassVar = "directory"

    directory: Path = Field(description="a run directory")

    def run(self) -> RunStats:
        return Counted(**dict(count(self.directory)))


def count(path: Path) -> RunStats:
    from engine.rundir import RunDir, rows

    run = RunDir(path)
    manifest = run.manifest()
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    if manifest.holds == "tasks":
        for row in rows(run.data_shards(), ["kind", "provenance"]):
            groups["sources"][row["provenance"]["source"]] += 1
            groups["kinds"][row["kind"]] += 1
            if strategy := row["provenance"]["strategy"]:
                groups["strategies"][strategy] += 1
        if len(groups["sources"]) < 2:
            del groups["sources"]
        for name, tokens in manifest.cost if manifest.cost.prompt_tokens else ():
            groups["tokens"][name.removesuffix("_tokens")] = tokens
    else:
        solved: dict[str, bool] = defaultdict(bool)
        columns = ["task_id", "verdict", "stop_reason", "usage", "teacher"]
        for row in rows(run.data_shards(), columns):
            teacher = row["teacher"]
            groups["teachers"][teacher["model"] + " (control)" * teacher["control"]] += 1
            groups["verdicts"][row["verdict"]] += 1
            groups["stop_reasons"][row["stop_reason"]] += 1
            for name, tokens in row["usage"].items():
                groups["tokens"][name.removesuffix("_tokens")] += tokens
            solved[row["task_id"]] |= row["verdict"] == "correct"
        for done in solved.values():
            groups["tasks"]["solved" if done else "unsolved"] += 1
    for row in rows(run.rejected_shards() + run.failed_shards(), ["outcome", "rule"]):
        groups[row["outcome"]][row["rule"]] += 1
    failures = (row["evidence"] for row in rows(run.failed_shards(), ["evidence"]))
    return RunStats(
        path=path,
        stage=manifest.stage,
        holds=manifest.holds,
        complete=manifest.complete,
        **dict(run.counts()),
        breakdown={name: dict(counts) for name, counts in groups.items()},
        first_failure=next(failures, None),
    )
