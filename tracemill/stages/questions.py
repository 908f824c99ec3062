"""`tasks import` and `tasks generate`"""

from itertools import chain, islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field

from engine.config import without_credentials
from engine.errors import TracemillError
from engine.progress import progress, say
from tracemill.stages.base import Limit, OneOrMore, Out, Seed, Source, Stage
from tracemill.stages.stats import RunStats, count

if TYPE_CHECKING:
    from environments.math.questions import QuestionReader
    from environments.swe.imported.rows import InstanceReader

_LOOK_AHEAD = 100


class Import(Stage[RunStats]):
    reads: ClassVar = "source"

    source: Source = Field(
        description="JSONL, JSON, CSV or Parquet by path, glob or URL; or a Hub OWNER/NAME[:SUBSET]"
    )
    kind: Literal["math", "swe"] = Field(description="what sort of tasks the rows are")
    out: Out
    limit: Limit = None
    question_column: str | None = Field(None, description="if it is not 'question' or 'problem'")
    answer_column: str | None = Field(None, description="if it is not 'answer'")
    split: str = Field("train", description="which split of a Hub dataset")
    licence: str | None = Field(None, description="the data's licence, to record with each task")

    def run(self) -> RunStats:
        from engine.records import Provenance
        from engine.tables import Unusable, is_hub_id, open_table
        from engine.writer import open_run
        from tracemill.stages.inputs import Rejects

        shown = without_credentials(self.source)
        reader = self._reader()
        table = open_table(self.source, reader.is_header, self.split)
        first = list(islice(table.rows, _LOOK_AHEAD))
        if not first:
            raise TracemillError(f"{shown} has no rows.")
        if all(row.error for row in first):
            raise TracemillError(f"No row can be read; {first[0].place}: {first[0].error}.")
        reader.require_columns(shown, list(dict.fromkeys(c for row in first for c in row.values)))
        origin = shown if is_hub_id(shown) or "://" in shown else PurePosixPath(shown).name
        provenance = Provenance(source=origin, licence=self.licence)

        seen: set[str] = set()
        with (
            open_run(self.out, "import", "tasks", self, {"source": table.fingerprint}) as run,
            progress("Tasks", self.limit) as bar,
        ):
            rejects = Rejects(run)
            for number, row in enumerate(chain(first, table.rows), 1):
                try:
                    task = reader.task(row, provenance)
                    if task.id in seen:
                        raise Unusable("duplicate", f"it repeats task {task.id}")
                except Unusable as problem:
                    rejects.add(number, row, problem)
                    continue
                seen.add(task.id)
                run.keep(task)
                bar.advance()
                if len(seen) == self.limit:
                    break
        return count(self.out)

    def _reader(self) -> "QuestionReader | InstanceReader":
        if self.kind == "math":
            from environments.math.questions import QuestionReader

            return QuestionReader(self.question_column, self.answer_column)
        if self.question_column or self.answer_column:
            raise TracemillError("--question-column and --answer-column are for --kind math.")
        from environments.swe.imported.rows import InstanceReader

        return InstanceReader()


class Generate(Stage[RunStats]):
    kind: Literal["math"] = Field("math", description="what sort of tasks to make")
    out: Out
    limit: Limit = 1000
    seed: Seed = 0
    difficulty: int = Field(2, ge=1, le=9, description="about how many digits the numbers have")
    topic: Annotated[list[str] | None, OneOrMore] = Field(
        None, description="only this topic, such as arithmetic or equations; repeatable"
    )

    def run(self) -> RunStats:
        from engine.writer import open_run
        from environments.math.synthetic import generate

        if self.limit is None:
            raise TracemillError("Option 'limit': the generator needs one, as it has no end.")
        tasks = islice(generate(self.seed, self.difficulty, self.topic), self.limit)
        with (
            open_run(self.out, "generate", "tasks", self, {}) as run,
            progress("Tasks", self.limit) as bar,
        ):
            for task in tasks:
                run.keep(task)
                bar.advance()
        if bar.done < self.limit:
            say(f"There are only {bar.done:,} distinct questions; raise --difficulty for more.")
        return count(self.out)
