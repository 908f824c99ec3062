import asyncio
import gzip
import json
import random
from collections import Counter
from fractions import Fraction

import pytest

from environments.math.extraction import final_answer
from environments.math.grader import MathGrader
from environments.math.numbers import rational


@pytest.fixture(scope="module")
def grade():
    with asyncio.Runner() as runner:
        grader = MathGrader(1, cpu_seconds=3)
        yield lambda gold, solution: runner.run(grader.grade(gold, solution)).verdict
        runner.run(grader.aclose())


@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        (r"Maybe \boxed{3}. No, I slipped: \boxed{\frac{1}{2}} (see step 7).", r"\frac{1}{2}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"$\boxed{3}$ or $\boxed{4}$", "3, 4"),
        (r"So \boxed{5}. I will put it in \boxed{}.", "5"),
        (r"First \boxed{5}, but really \boxed{\frac{1}{", None),
        ("3 + 4 = 7\n#### 7", "7"),
        ("#### 1. Set up\nIt comes to 12.", "12"),
        ("The answer is 42. This took 3 steps.", "42"),
        ("**Final Answer:** $x^2 + 1$", "$x^2 + 1$"),
        ("The answer is 5, not 6.", "5"),
        ("The answer is not 5. It comes to 6.", "6"),
        ("She has 3 bags, so she pays $1,250.50.", "1,250.50"),
        ("It falls from 3 to -4 degrees.", "-4"),
        (r"With 2 sides, it is $2\sqrt{3}$.", r"2\sqrt{3}"),
        ("It is 3 or 4.", "3, 4"),
        (r"Maybe \boxed{3}. No, wait. The final answer is 7.", "7"),
        (r"\boxed{3} is my final answer: done.", "3"),
        ("The answer is 18 dollars for 2 days.", "18 dollars"),
        ("So it is 5^2", "5^2"),
        ("", None),
    ],
)
def test_the_final_answer(solution, answer):
    assert final_answer(solution) == answer


@pytest.mark.parametrize(
    ("gold", "given"),
    [
        ("1000", r"\$1{,}000.00"),
        ("７", "7"),
        ("1\xa0234.5", "1234.50"),
        ("3", "3 more apples"),
        ("4", "4 times"),
        ("0.5", r"\dfrac12"),
        ("-3/2", r"-1\frac{1}{2}"),
        ("7", r"x = 7"),
        ("5", r"5 \text{ apples}"),
        ("5 cm", r"5\,\text{centimetres}"),
        ("3000000", "3 million"),
        (r"25\%", "0.25"),
        (r"90^\circ", "90"),
        ("52_8", "52_{8}"),
        (r"\text{Evelyn}", "evelyn"),
        (r"\text{(C)}", "C"),
        (r"2\sqrt{2}", r"\sqrt{8}"),
        (r"\sqrt{1/n}", r"1/\sqrt{n}"),
        ("(x+1)^2", "x^2 + 2x + 1"),
        ("x + y - 1 = 0", "2x + 2y - 2 = 0"),
        ("1, 2", "2, 1"),
        ("100,200", "200, 100"),
        ("2i", r"2\mathrm{i}"),
        (r"\text{(C)}", r"\textbf{(C) } 12"),
        ("12", r"12^{\text{th}}"),
        ("45", r"45^\circ F"),
        ("0.3333333333333333", r"\frac13"),
        (r"\$5", "5 dollars"),
        ("60 mph", "60 miles per hour"),
        (r"9\text{ ft}^2", "9 square feet"),
        (r"\sqrt{2}", r"\sqrt{2} \text{ cm}"),
    ],
)
def test_equal(grade, gold, given):
    assert grade(gold, f"\\boxed{{{given}}}") == "correct"


@pytest.mark.parametrize(
    ("gold", "given"),
    [
        ("1/2^{99}", "1/2^{98}"),
        ("0.0000001", "0.0000004"),
        ("12345678901234567890", "12345678901234567891"),
        ("5 cm", "5 km"),
        (r"5 \text{ m}", "5 km"),
        (r"\sqrt{2} \text{ cm}", r"\sqrt{2} \text{ km}"),
        ("52_8", "52_9"),
        ("x + y - 1 = 0", "x - y + 3 = 0"),
        ("2", "2 x"),
        ("2", r"2\pi"),
        ("2", "2 or 3"),
        ("12", "1, 2"),
        ("(1, 2)", "(2, 1)"),
        ("east", "seat"),
        (r"\sqrt{x^2}", "x"),
        (r"4 \text{ red}, 6 \text{ blue}", r"4 \text{ red}, 5 \text{ blue}"),
        ("1", "1/0"),
        ("2", "2m"),
        ("3c", "3"),
        ("2", "2 xy"),
        ("2", "2 sin x"),
        ("2", "2 thirds"),
        ("2", r"2\mathrm{i}"),
        ("5", r"5 \text{ hours } 30 \text{ minutes}"),
        ("5", r"5 \text{ or more}"),
        ("5 km/h", "5 m/s"),
        ("5 cm^2", "5 cm^3"),
        ("5 gallons", "5 liters"),
        (r"\$50", "50 cents"),
        ("5 million", "5 trillion"),
        ("4:30", "2:15"),
        ("R+r", "2r"),
        ("(1/2^{99},1)", "(1/2^{98},1)"),
    ],
)
def test_different(grade, gold, given):
    assert grade(gold, f"\\boxed{{{given}}}") == "incorrect"


def test_a_time_out_is_undecided_and_the_next_answer_is_graded(grade):
    assert grade("2", r"\boxed{9^{9^{9^{9}}}}") == "undecided"
    assert grade("2", r"\boxed{\sqrt{4}}") == "correct"


def test_rationals_are_exact_in_every_spelling():
    rng = random.Random(0)
    for _ in range(500):
        top, places = rng.randint(-(10**12), 10**12), rng.randint(1, 6)
        value, bottom = Fraction(top, 10**places), 10**places
        decimal = f"{'-' * (top < 0)}{abs(top) // bottom:,}.{abs(top) % bottom:0{places}}"
        for text in (
            decimal,
            f"{top}/{bottom}",
            rf"\frac{{{top}}}{{{bottom}}}",
            f"{top}e-{places}",
        ):
            assert rational(text) == value, text


def test_all_gsm8k_labels(grade, public_data):
    with gzip.open(public_data / "gsm8k/example_model_solutions.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            gold = row["ground_truth"].rpartition("A:")[2].strip()
            for sample in (value for value in row.values() if isinstance(value, dict)):
                assert (grade(gold, sample["solution"]) == "correct") == sample["is_correct"]


def test_all_math500_reference_solutions(grade, public_data):
    with (public_data / "math500/math500.jsonl").open() as lines:
        verdicts = Counter(grade(row["answer"], row["solution"]) for row in map(json.loads, lines))
    assert verdicts == {"correct": 500}
