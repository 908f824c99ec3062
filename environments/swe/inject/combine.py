"""Harder tasks, made of two or three bugs that are each valid alone."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, islice
from operator import or_
from posixpath import dirname

from environments.swe.inject.candidates import Candidate, Part
from environments.swe.inject.trial import Outcome

_ANCHORS, _PARTNERS = 10, 300


@dataclass(frozen=True, eq=False)
class Bug:
    candidate: Candidate
    failing: frozenset[str]

    @property
    def part(self) -> Part:
        return self.candidate.parts[0]

    @property
    def path(self) -> str:
        return self.part.file.path


COMBINATIONS: dict[str, Callable[[Bug, Bug], bool]] = {
    "combine_file": lambda a, b: a.path == b.path,
    "combine_module": lambda a, b: a.path != b.path and dirname(a.path) == dirname(b.path),
    "combine_reach": lambda a, b: (
        a.path != b.path and bool(a.candidate.reach.tests & b.candidate.reach.tests)
    ),
}
"""By name, whether two bugs go together."""


class Combiner:
    """Each bug goes into one combination at most, and the kinds of combination take turns."""

    def __init__(self, environment: str, kinds: Collection[str], too_many: int) -> None:
        self._environment, self._too_many = environment, too_many
        self._kinds = deque(kind for kind in COMBINATIONS if kind in kinds)
        self._bugs: deque[Bug] = deque()
        self._made = 0

    def offer(self, candidate: Candidate, failing: Collection[str]) -> None:
        single = len(candidate.parts) == 1 and not candidate.reach.at_import
        if single and candidate.strategy != "implement":
            self._bugs.append(Bug(candidate, frozenset(failing)))

    def pick(self) -> Candidate | None:
        for _ in range(len(self._kinds)):
            kind = self._kinds[0]
            self._kinds.rotate(-1)
            for _ in range(min(_ANCHORS, len(self._bugs))):
                if len(group := self._group(kind, 3 if self._made % 4 == 3 else 2)) > 1:
                    self._made += 1
                    for bug in group:
                        self._bugs.remove(bug)
                    return self._combined(kind, group)
                self._bugs.rotate(-1)
        return None

    def _group(self, kind: str, size: int) -> list[Bug]:
        group = [self._bugs[0]]
        for bug in islice(self._bugs, 1, _PARTNERS):
            apart = all(bug.part.outermost != other.part.outermost for other in group)
            if apart and all(COMBINATIONS[kind](other, bug) for other in group):
                larger = [*group, bug]
                broken = len(frozenset().union(*(each.failing for each in larger)))
                group = larger if broken < self._too_many and all(_witnesses(larger)) else group
            if len(group) == size:
                break
        return group

    def _combined(self, kind: str, group: list[Bug]) -> Candidate:
        reach = reduce(or_, (bug.candidate.reach for bug in group))
        combined = Candidate.of(self._environment, kind, (bug.part for bug in group), reach)
        return replace(combined, witnesses=_witnesses(group))


async def check_parts(
    candidate: Candidate, outcome: Outcome, validate: Callable[[Candidate], Awaitable[Outcome]]
) -> Outcome:
    """Reject a valid combination unless every partial fix of it still fails one of its tests."""
    for part, tests in zip(candidate.parts, candidate.witnesses, strict=True):
        if tests.isdisjoint(outcome.failing):
            return _masked(f"The other parts hide the one in {part.name}.")
    for size in range(2, len(candidate.parts)):
        for left in combinations(candidate.parts, size):
            rest = await validate(replace(candidate, parts=left, witnesses=()))
            if set(rest.failing).isdisjoint(outcome.failing):
                return _masked(f"It fails no test with only {' and '.join(p.name for p in left)}.")
    return outcome


def _masked(evidence: str) -> Outcome:
    return Outcome(rule="part_does_not_matter", evidence=evidence)


def _witnesses(group: list[Bug]) -> tuple[frozenset[str], ...]:
    return tuple(
        bug.failing.difference(*(other.failing for other in group if other is not bug))
        for bug in group
    )
