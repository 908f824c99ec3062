"""Validating bugs side by side, with the result that doing them one by one would give."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from engine.errors import InfrastructureError
from engine.executor import for_each
from engine.hashing import digest
from engine.progress import Progress
from engine.writer import RunWriter
from environments.swe.inject.candidates import Candidate
from environments.swe.inject.combine import COMBINATIONS, Combiner, check_parts
from environments.swe.inject.trial import Outcome
from environments.swe.inject.validator import Bench, Validators

_COMBINE_EVERY = 12
_LAG = 24
"""A combination draws only on bugs this far back, which have seldom to be waited for."""


@dataclass(frozen=True)
class Finding:
    candidate: Candidate
    outcome: Outcome | InfrastructureError
    reply: str | None = None
    """What a teacher wrote, if no bug could be made of it."""

    @property
    def valid(self) -> bool:
        return isinstance(self.outcome, Outcome) and not self.outcome.rule


Lead = Candidate | Callable[[], Awaitable[Candidate | Finding | None]]
"""A candidate, or a way to get one that may instead end in a rejection, or in nothing."""


@dataclass
class Search:
    run: RunWriter
    bench: Bench
    leads: Sequence[Lead]
    strategies: Collection[str]
    """Those whose bugs are wanted. Others serve only as the parts of combinations."""
    earlier: Mapping[str, list[str]]
    """The failing tests of the repository's tasks that are in the directory already."""
    limit: int | None
    workers: int
    lanes: int
    """How many leads may be under way at once. Those that wait for a teacher need no worker."""

    def __post_init__(self) -> None:
        self._needed = math.inf if self.limit is None else self.limit - len(self.earlier)
        self._version = digest(self.bench.caution.model_dump(), self.bench.coverage.trusted)
        self._combiner = Combiner(
            self.bench.testbed.recipe.id, self.strategies, self.bench.too_many
        )
        self._findings: list[asyncio.Future[Finding | None]] = []
        self._found: set[str] = set()
        self._offered = self._running = 0
        self._turn, self._combining, self._freed = asyncio.Lock(), asyncio.Lock(), asyncio.Event()

    async def findings(self, bar: Progress) -> list[Finding]:
        """The new rows that it takes, in their order, to reach the limit."""
        async with self.bench.validators(self.workers) as validators:
            await for_each(self._all_leads(), partial(self._follow, validators, bar), self.lanes)
        # Workers overshoot the limit by a few. Those wait in the journal for a higher one.
        taken: dict[str, Finding] = {}
        needed = self._needed
        for finding in filter(None, (future.result() for future in self._findings)):
            if needed > 0 and self._is_new(finding) and finding.candidate.id not in taken:
                taken[finding.candidate.id] = finding
                needed -= finding.valid
        return list(taken.values())

    def _all_leads(self) -> Iterator[Lead]:
        wanted = COMBINATIONS.keys() & set(self.strategies)
        every = 3 if len(wanted) == len(self.strategies) else _COMBINE_EVERY
        for number, lead in enumerate(self.leads, 1):
            if len(self._found) >= self._needed:
                return
            yield lead
            if wanted and number % every == 0:
                yield partial(self._combine, _LAG)
        yield from [partial(self._combine, 0)] * (_LAG // every + len(wanted)) if wanted else []

    async def _follow(self, validators: Validators, bar: Progress, lead: Lead) -> None:
        async with self._turn:  # Near the limit, leads wait, so that few replies go to waste.
            while self._running >= max(self._needed - len(self._found), self.workers):
                self._freed.clear()
                await self._freed.wait()
            if len(self._found) >= self._needed:
                return
            self._running += 1
            self._findings.append(future := asyncio.get_running_loop().create_future())
        got = lead if isinstance(lead, Candidate) else await lead()
        finding = await self._judge(validators, got) if isinstance(got, Candidate) else got
        future.set_result(finding)
        self._running -= 1
        self._freed.set()
        if finding and finding.valid and self._is_new(finding):
            self._found.add(finding.candidate.id)
            bar.advance() if self.limit and len(self._found) <= self._needed else None
        if not self.limit and finding and not finding.candidate.witnesses:
            bar.advance()

    async def _judge(self, validators: Validators, candidate: Candidate) -> Finding | None:
        if candidate.id in self.earlier:
            return Finding(candidate, Outcome(failing=self.earlier[candidate.id]))
        if self.run.is_done(candidate.id):
            return None
        if saved := dict(self.run.journal.entries(candidate.id)).get(self._version):
            return Finding(candidate, Outcome.model_validate(saved))
        try:
            outcome = await validators.validate(candidate)
            if candidate.witnesses and not outcome.rule:
                outcome = await check_parts(candidate, outcome, validators.validate)
        except InfrastructureError as error:
            return Finding(candidate, error)
        entry = [self._version, outcome.model_dump(exclude_defaults=True)]
        self.run.journal.append(candidate.id, entry)
        return Finding(candidate, outcome)

    async def _combine(self, lag: int) -> Candidate | None:
        upto = len(self._findings) - 1 - lag
        async with self._combining:
            while self._offered < upto:
                finding = await self._findings[self._offered]
                self._offered += 1
                if finding and isinstance(finding.outcome, Outcome) and finding.valid:
                    self._combiner.offer(finding.candidate, finding.outcome.failing)
            return self._combiner.pick()

    def _is_new(self, finding: Finding) -> bool:
        candidate = finding.candidate
        return candidate.strategy in self.strategies and not self.run.is_done(candidate.id)
