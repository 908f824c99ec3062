import math
import re
from fractions import Fraction
from itertools import islice

import pytest

from environments.math.synthetic import TOPICS, generate

SOLVERS = {
    "arithmetic": lambda text, n: Fraction(eval(text[8:-1])),
    "stock": lambda text, n: n[0] * n[1] - n[2],
    "equations": lambda text, n: Fraction(n[2] - n[1], n[0]),
    "percentages": lambda text, n: Fraction(n[0] * n[1], 100),
    "fractions": lambda text, n: Fraction(n[0], n[1]) + Fraction(n[2], n[3]),
    "divisors": lambda text, n: math.gcd(*n) if "divisor" in text else math.lcm(*n),
    "sequences": lambda text, n: n[0] + (n[1] - n[0]) * (n[3] - 1),
    "geometry": lambda text, n: math.prod(n) if "area" in text else 2 * sum(n),
}


@pytest.mark.parametrize("topic", TOPICS)
@pytest.mark.parametrize("difficulty", [1, 3])
def test_each_answer_follows_from_the_questions_text(topic, difficulty):
    for task in islice(generate(0, difficulty, [topic]), 100):
        numbers = list(map(int, re.findall(r"-?\d+", task.prompt)))
        assert Fraction(task.math.answer) == SOLVERS[topic](task.prompt, numbers), task.prompt


def test_the_seed_decides():
    first, again, other = (list(islice(generate(seed, 2, None), 50)) for seed in (1, 1, 2))
    assert first == again != other


def test_questions_run_out_rather_than_repeat():
    prompts = [task.prompt for task in generate(0, 1, ["geometry"])]
    assert len(prompts) == len(set(prompts)) == 9 * 9 * 2
