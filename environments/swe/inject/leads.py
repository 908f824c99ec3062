"""All the bugs that are to be tried in a repository, from every chosen strategy, in order."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from pkgutil import resolve_name

from engine.consultant import Consultant
from engine.errors import TracemillError
from environments.swe.inject.authored.feature import FeatureAgent
from environments.swe.inject.authored.graft import can_take_a_body
from environments.swe.inject.authored.rewriting import Rewrite, Subject, ask_teacher, ask_user
from environments.swe.inject.candidates import Candidate, SourceFile, entry_reach, find_candidates
from environments.swe.inject.combine import COMBINATIONS
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.order import Entry, in_order
from environments.swe.inject.search import Lead
from environments.swe.inject.strategies import STRATEGIES
from environments.swe.syntax import last_line

PROCEDURAL = tuple(name for name in STRATEGIES if name != "implement")
MODEL = ("lm_modify", "lm_rewrite", "add_feature")
GROUPS = {"procedural": PROCEDURAL, "combine": tuple(COMBINATIONS), "model": MODEL}
GROUPS["all"] = (*STRATEGIES, *COMBINATIONS, *MODEL)

_UNAIDED = (*STRATEGIES, *COMBINATIONS)
_MODEL_SHARE = 4
_SUBJECT_LINES = range(3, 150)
_FEATURE_EVERY = 10


def resolve_strategies(names: Iterable[str]) -> dict[str, Rewrite | None]:
    """Expand groups, and import users' own strategies."""
    chosen: dict[str, Rewrite | None] = {}
    for name in names:
        if ":" in name:
            try:
                chosen[name] = resolve_name(name)
            except (ImportError, AttributeError, ValueError) as error:
                raise TracemillError(f"Strategy {name} cannot be imported: {error}.") from None
        elif name in GROUPS or name in GROUPS["all"]:
            chosen |= dict.fromkeys(GROUPS.get(name, [name]))
        else:
            close = difflib.get_close_matches(name, [*GROUPS, *GROUPS["all"]], n=1, cutoff=0)
            raise TracemillError(f"There is no strategy '{name}'; did you mean '{close[0]}'?")
    return chosen


@dataclass(frozen=True)
class Leads:
    environment: str
    files: Mapping[str, SourceFile]
    coverage: Coverage
    strategies: Mapping[str, Rewrite | None]
    consultant: Consultant | None
    agent: FeatureAgent | None

    def in_order(self, seed: int) -> list[Lead]:
        names = set(self.strategies)
        if names & COMBINATIONS.keys() and names <= {*COMBINATIONS, "implement", "add_feature"}:
            names.update(PROCEDURAL)  # None of the chosen gives parts to combine.
        found = find_candidates(self.environment, self.files.values(), self.coverage, names)
        candidates = {candidate.id: candidate for candidate in found}
        subjects = list(self._subjects()) if self.strategies.keys() - _UNAIDED else []
        for (name, rewrite), subject in product(self.strategies.items(), subjects):
            for candidate in ask_user(rewrite, name, subject) if rewrite else ():
                candidates.setdefault(candidate.id, candidate)
        entries = [*map(self._entry, candidates.values()), *self._questions(subjects)]
        return list(in_order(entries, seed))

    def _entry(self, candidate: Candidate) -> Entry[Lead]:
        part, cost = candidate.parts[0], self.coverage.cost(candidate.reach)
        return Entry(candidate, part.file.path, part.name, candidate.strategy, cost)

    def _subjects(self) -> Iterator[Subject]:
        for path, file in self.files.items():
            for scope in file.module.scopes:
                length = last_line(scope[-1]) - scope[-1].lineno + 1
                fits = length in _SUBJECT_LINES and can_take_a_body(file.module, scope)
                if fits and (reach := entry_reach(path, scope[-1], self.coverage)):
                    yield Subject(self.environment, file, scope, reach)

    def _questions(self, subjects: list[Subject]) -> Iterator[Entry[Lead]]:
        """One of each kind for every function, and one feature for every few."""
        for number, subject in enumerate(subjects):
            where, cost = (subject.file.path, subject.name), self.coverage.cost(subject.reach)
            for name in ("lm_modify", "lm_rewrite"):
                if self.consultant and name in self.strategies:
                    lead = partial(ask_teacher, self.consultant, name, subject)
                    yield Entry(lead, *where, name, cost, _MODEL_SHARE)
            if self.agent and number % _FEATURE_EVERY == 0:
                yield Entry(partial(self.agent.attempt, subject), *where, "add_feature", cost)
