"""Which tests an edit can affect, and what it costs to run them."""

import ast
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

from engine.model import Model

# Rough costs, in empty tests.
_FORKS, _IMPORT = 25, 800
_FEW = 25


@dataclass(frozen=True)
class Reach:
    """The tests that an edit can affect."""

    tests: int = 0
    """A bit mask over `Coverage.tests`."""
    at_import: bool = False
    """Whether it acts while the suite is collected, and so may affect any test."""

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.tests | other.tests, self.at_import or other.at_import)

    def __bool__(self) -> bool:
        return bool(self.tests) or self.at_import


class Coverage(Model):
    """Sets of tests are bit masks over `tests`, in hexadecimal."""

    tests: list[str]
    seconds: dict[str, float]
    """The CPU time of each test that passes alone. The others cannot be trusted."""
    reached: dict[str, dict[str, str]]
    """By file, then by 'line:column', the tests that run a statement."""
    opaque: dict[str, str]
    """By file, the tests that may depend on it in ways that probes cannot see."""
    at_import: dict[str, set[str]]
    """By file, the statements that run while the suite is collected, and so may affect any test."""
    lean: set[str]
    """The tests that pass without pytest's hooks, where they can do without them."""
    weights: dict[int, str]
    """The tests by their work, in multiples of what pytest spends on an empty one."""
    volatile: dict[str, str]
    """By name, the global state that tests change on clean code too, such as a cache."""

    @cached_property
    def trusted(self) -> list[str]:
        return [test for test in self.tests if test in self.seconds]

    def without(self, tests: Collection[str]) -> "Coverage":
        seconds = {test: took for test, took in self.seconds.items() if test not in tests}
        return Coverage.model_validate(self.model_dump() | {"seconds": seconds})

    def reach(self, path: str, statement: ast.stmt) -> Reach:
        """The tests that run a statement."""
        place = f"{statement.lineno}:{statement.col_offset}"
        reach = Reach(int(self.reached[path].get(place, "0"), 16), place in self.at_import[path])
        return reach | Reach(int(self.opaque.get(path, "0"), 16)) if reach else reach

    def select(self, reach: Reach, also: Collection[str] = ()) -> list[str]:
        bits = reversed(f"{self._with_sharers(reach.tests):0{len(self.tests)}b}")
        chosen = (t for t, bit in zip(self.tests, bits, strict=True) if bit == "1" or t in also)
        return [test for test in chosen if test in self.seconds]

    def cost(self, reach: Reach) -> float:
        """What it takes to validate an edit, as a multiple of the least that it can take."""
        tests = -1 if reach.at_import else self._with_sharers(reach.tests)
        work = sum(w * (tests & int(mask, 16)).bit_count() for w, mask in self.weights.items())
        return 1 + (work + _IMPORT * reach.at_import) / _FORKS

    def _with_sharers(self, tests: int) -> int:
        """A test can pass a bug on through a cache. Where few share one, all of them are run."""
        return reduce(or_, (sharers for sharers in self._small_groups if sharers & tests), tests)

    @cached_property
    def _small_groups(self) -> set[int]:
        groups = (int(mask, 16) for mask in self.volatile.values())
        return {sharers for sharers in groups if 1 < sharers.bit_count() <= _FEW}
