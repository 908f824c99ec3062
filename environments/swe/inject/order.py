"""The order in which bugs are tried, such that any first few are varied and cheap to validate.

Functions take turns, as in fair queuing: each gets the same share of the CPU. So every
function is served, but a bug that most of the suite reaches, which is slow to validate and seldom
makes a good task, waits longer. Costs are counts and not times, so the order is the same anywhere.
"""

import heapq
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Entry(Generic[T]):
    item: T
    path: str
    function: str
    strategy: str
    cost: float
    """As a multiple of the cheapest possible."""
    share: int = 1
    """How many turns its strategy gets, for one of the others'."""


def in_order(entries: Iterable[Entry[T]], seed: int) -> Iterator[T]:
    rng = random.Random(seed)
    shuffled = list(entries)
    rng.shuffle(shuffled)
    queues: dict[str, dict[str, list[Entry[T]]]] = {}
    for entry in sorted(shuffled, key=lambda entry: -round(entry.cost)):
        queues.setdefault(entry.function, defaultdict(list))[entry.strategy].append(entry)
    used: Counter[str] = Counter()
    heap: list[tuple[float, float, Entry[T]]] = []

    def schedule(function: str, now: float) -> None:
        """A function's next bug is of the strategy that has had the fewest turns, for its cost."""
        if heads := [queue[-1] for queue in queues[function].values() if queue]:
            entry = min(heads, key=lambda e: (used[e.strategy] + 1) * e.cost / e.share)
            used[queues[function][entry.strategy].pop().strategy] += 1
            heapq.heappush(heap, (now + entry.cost, rng.random(), entry))

    # A file's functions start one after another, so that a large file crowds out no small one.
    started: Counter[str] = Counter()
    for function, path in {entry.function: entry.path for entry in shuffled}.items():
        schedule(function, started[path] / (started[path] + 4))
        started[path] += 1
    while heap:
        now, _, entry = heapq.heappop(heap)
        yield entry.item
        schedule(entry.function, now)
