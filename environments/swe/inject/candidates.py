"""Every bug that the strategies can put on a statement that tests reach, in a seeded order."""

import hashlib
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TypeVar

from engine.hashing import digest
from environments.swe.inject.coverage import Coverage
from environments.swe.inject.strategies import STRATEGIES
from environments.swe.syntax import Edit, Module, sites

T = TypeVar("T")


@dataclass(frozen=True)
class Candidate:
    id: str
    path: str
    place: str
    strategy: str
    at_import: bool
    module: Module
    edit: Edit

    def data(self) -> bytes:
        return self.module.edited(self.edit)


def find_candidates(
    environment: str, modules: dict[str, Module], coverage: Coverage, seed: int
) -> list[Candidate]:
    """Functions take turns, and so do a function's strategies: any first few are a fair sample.

    Statements that run at import come last, as a bug in one costs a run of the whole suite.
    """
    groups: dict[bool, dict[object, dict[str, list[Candidate]]]] = {False: {}, True: {}}
    for path, module in modules.items():
        seen = {hashlib.sha1(module.code).hexdigest()}
        for site in sites(module):
            place = f"{site.statement.lineno}:{site.statement.col_offset}"
            at_import = place in coverage.at_import[path]
            if not at_import and place not in coverage.reached[path]:
                continue
            by_strategy = groups[at_import].setdefault(site.function, defaultdict(list))
            for name, strategy in STRATEGIES.items():
                for edit in chain.from_iterable(strategy(site, node) for node in site.nodes):
                    code = module.code[: edit.start] + edit.text + module.code[edit.end :]
                    if (content := hashlib.sha1(code).hexdigest()) not in seen:
                        seen.add(content)
                        key = digest(environment, path, content)
                        candidate = Candidate(key, path, place, name, at_import, module, edit)
                        by_strategy[name].append(candidate)
    rng = random.Random(seed)

    def shuffled(items: Iterable[T]) -> list[T]:
        listed = list(items)
        rng.shuffle(listed)
        return listed

    def in_turns(lists: Iterable[list[Candidate]]) -> Iterator[Candidate]:
        return filter(None, chain.from_iterable(zip_longest(*shuffled(lists))))

    return [
        candidate
        for functions in groups.values()
        for candidate in in_turns(
            [*in_turns(map(shuffled, f.values()))] for f in functions.values()
        )
    ]
