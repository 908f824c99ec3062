"""CPU time of this process and of all the processes that it has waited for."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Spent:
    seconds: float = 0


@contextmanager
def cpu_time() -> Iterator[Spent]:
    spent, before = Spent(), sum(os.times()[:4])
    yield spent
    spent.seconds = sum(os.times()[:4]) - before


def children_cpu(work: Callable[[], None]) -> float:
    """The CPU time of the processes that `work` runs, without this one's, which may be serving."""
    before = sum(os.times()[2:4])
    work()
    return sum(os.times()[2:4]) - before
