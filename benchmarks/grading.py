"""The math grader's accuracy on labelled public data.

    python -m benchmarks.grading FOLDER

FOLDER holds gsm8k/example_model_solutions.jsonl.gz (openai/grade-school-math),
math500/math500.jsonl (openai/prm800k) and hardverify/answers.jsonl (uw-nsl/TinyV).
"""

import asyncio
import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path
from typing import Any

import fsspec

from environments.math.grader import MathGrader


def rows(path: Path) -> list[Any]:
    with fsspec.open(path, compression="infer") as lines:
        return list(map(json.loads, lines))


def cases(folder: Path) -> Iterator[tuple[str, str, str]]:
    for row in rows(folder / "gsm8k/example_model_solutions.jsonl.gz"):
        gold = row["ground_truth"].rpartition("A:")[2].strip()
        for sample in (value for value in row.values() if isinstance(value, dict)):
            yield f"GSM8K, {'right' if sample['is_correct'] else 'wrong'}", gold, sample["solution"]
    for row in rows(folder / "math500/math500.jsonl"):
        yield "MATH-500, right", row["answer"], row["solution"]
    for row in rows(folder / "hardverify/answers.jsonl"):
        for label in ("right", "wrong"):
            yield f"HardVerify, {label}", row["answer"], f"\\boxed{{{row[label]}}}"


async def main(folder: Path) -> None:
    counts: dict[str, Counter[str]] = {}
    async with aclosing(MathGrader(1)) as grader:
        for name, gold, solution in cases(folder):
            counts.setdefault(name, Counter())[(await grader.grade(gold, solution)).verdict] += 1
    print("| Answers | correct | incorrect | undecided |\n|---|---|---|---|")
    for name, found in sorted(counts.items()):
        print(
            f"| {name} | {found['correct']:,} | {found['incorrect']:,} | {found['undecided']:,} |"
        )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
