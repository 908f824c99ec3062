import random
from collections import Counter

import pytest

from environments.swe.inject.order import Entry, in_order


def entries(files, cost=lambda function: 1):
    return [
        Entry(item, *item[:3], cost(item[1]))
        for path, functions in files.items()
        for function in range(functions)
        for strategy, count in {"common": 20, "rare": 2, "other": 3}.items()
        for number in range(count)
        for item in [(path, f"{path}{function}", strategy, number)]
    ]


@pytest.mark.parametrize("seed", range(5))
def test_a_few_are_spread_over_files_functions_and_strategies(seed):
    given = entries({"large": 100, "small": 2, "tiny": 1})
    ordered = list(in_order(given, seed))
    assert sorted(ordered) == sorted(entry.item for entry in given)
    assert {path for path, *_ in ordered[:3]} == {"large", "small", "tiny"}
    assert len({function for _, function, *_ in ordered[:103]}) == 103
    assert max(Counter(item[2] for item in ordered[:103]).values()) <= 35
    assert ordered == list(in_order(given, seed)) != list(in_order(given, seed + 1))


def test_a_costly_function_gets_fewer_turns():
    rng = random.Random(0)
    costs = {f"a{n}": rng.choice([1, 4]) for n in range(20)}
    turns = Counter(item[1] for item in list(in_order(entries({"a": 20}, costs.get), 0))[:120])
    assert turns.keys() == costs.keys()
    assert (
        max(turns[f] for f in costs if costs[f] == 4) * 3
        <= min(turns[f] for f in costs if costs[f] == 1) + 1
    )
