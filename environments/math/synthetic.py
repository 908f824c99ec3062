"""Seeded questions whose answers are computed, so that no benchmark can be among them."""

import math
import random
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import count

from engine.errors import TracemillError
from engine.records import Provenance, Task
from environments.math.questions import math_task

Posed = tuple[str, int | Fraction]
Topic = Callable[[random.Random, int], Posed]
"""Takes the size of the numbers to use."""

TOPICS: dict[str, Topic] = {}
_THINGS = ("pencils", "marbles", "stamps", "tiles", "buttons", "tickets", "beads", "bolts")
_PATIENCE = 2000


def topic(function: Topic) -> Topic:
    TOPICS[function.__name__] = function
    return function


@topic
def arithmetic(rng: random.Random, size: int) -> Posed:
    a, b, c = (rng.randint(2, size) for _ in range(3))
    forms = {f"{a} + {b}": a + b, f"{a + b} - {b}": a, f"{a} * {b}": a * b, f"{a * b} / {b}": a}
    forms |= {f"{a} + {b} * {c}": a + b * c, f"({a} + {b}) * {c}": (a + b) * c}
    expression = rng.choice(list(forms))
    return f"What is {expression}?", forms[expression]


@topic
def stock(rng: random.Random, size: int) -> Posed:
    boxes, each, things = rng.randint(2, size), rng.randint(2, size), rng.choice(_THINGS)
    sold = rng.randint(2, boxes * each - 1)
    question = f"A shop has {boxes} boxes of {each} {things} each and sells {sold} {things}."
    return f"{question} How many {things} are left?", boxes * each - sold


@topic
def equations(rng: random.Random, size: int) -> Posed:
    a, b, x = rng.randint(2, size), rng.randint(1, size), rng.randint(-size // 2, size)
    return f"Solve for x: {a}x + {b} = {a * x + b}.", x


@topic
def percentages(rng: random.Random, size: int) -> Posed:
    percent, whole = 5 * rng.randint(1, 19), 20 * rng.randint(1, size)
    return f"What is {percent}% of {whole}?", percent * whole // 100


@topic
def fractions(rng: random.Random, size: int) -> Posed:
    a, b = (
        Fraction(rng.randint(1, d - 1), d) for d in (rng.randint(2, size), rng.randint(2, size))
    )
    return f"What is {a} + {b}? Give the exact value.", a + b


@topic
def divisors(rng: random.Random, size: int) -> Posed:
    shared = rng.randint(2, size)
    a, b = (shared * factor for factor in rng.sample(range(1, size + 1), 2))
    if rng.random() < 0.5:
        return f"What is the greatest common divisor of {a} and {b}?", math.gcd(a, b)
    return f"What is the least common multiple of {a} and {b}?", math.lcm(a, b)


@topic
def sequences(rng: random.Random, size: int) -> Posed:
    first, step, n = rng.randint(1, size), rng.randint(2, size), rng.randint(5, size)
    start = ", ".join(str(first + step * i) for i in range(3))
    return f"An arithmetic sequence begins {start}. What is term number {n}?", first + step * (
        n - 1
    )


@topic
def geometry(rng: random.Random, size: int) -> Posed:
    width, height = rng.randint(2, size), rng.randint(2, size)
    measure, value = rng.choice([("area", width * height), ("perimeter", 2 * (width + height))])
    return (
        f"A rectangle is {width} units wide and {height} units high. What is its {measure}?",
        value,
    )


def generate(seed: int, difficulty: int, topics: list[str] | None) -> Iterator[Task]:
    """Distinct questions, for as long as the difficulty's numbers give new ones."""
    if unknown := set(topics or ()) - TOPICS.keys():
        raise TracemillError(f"There is no topic '{min(unknown)}'; use {', '.join(TOPICS)}.")
    rng, names, seen, newest = random.Random(seed), topics or list(TOPICS), set(), 0
    origins = {name: Provenance(source="synthetic", strategy=name) for name in names}
    for attempt in count():
        name = rng.choice(names)
        question, answer = TOPICS[name](rng, 10**difficulty)
        if question not in seen:
            seen.add(question)
            newest = attempt
            yield math_task(question, str(answer), origins[name])
        elif attempt - newest > _PATIENCE:
            return
