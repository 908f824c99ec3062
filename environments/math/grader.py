"""Grading a final answer: as a number, then as text, then symbolically."""

import re

from engine.protocols import Grade
from engine.records import Verdict
from engine.workers import WorkerPool
from environments.math.extraction import final_answer
from environments.math.numbers import plain, quantity, same_quantity, units_differ

_LONGEST_ANSWER = 2000
# math-verify drops all that follows a unit, so the units inside a list must go first.
_MARKUP = re.compile(r"(?<!\\)\$|(?<!\\)\\[()\[\]]|(?<=\d)[\\ ]*\\text\{[A-Za-z ]*\}(?= *,)")
_WORDS = re.compile(r"\(?([^\W\d_]{2,}(?:[ -][^\W\d_]+)*|(?<=\()[A-Ea-e])\)?")


class MathGrader:
    def __init__(self, workers: int, cpu_seconds: float = 5.0) -> None:
        self._pool = WorkerPool("environments.math.symbolic:equivalent", workers)
        self._cpu_seconds = cpu_seconds

    async def grade(self, gold: str, solution: str) -> Grade:
        given = final_answer(solution)
        if given is None:
            return Grade(Verdict.INCORRECT, "There is no final answer.")
        evidence = f"The answer is {given[:200]}, and the reference is {gold[:200]}."
        try:
            same = await self._same(gold, given)
        except TimeoutError:
            return Grade(Verdict.UNDECIDED, f"{evidence} Comparing them ran out of time.")
        if same is None:
            return Grade(Verdict.UNDECIDED, f"{evidence} They cannot be compared as mathematics.")
        return Grade(Verdict.CORRECT if same else Verdict.INCORRECT, evidence)

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _same(self, gold: str, given: str) -> bool | None:
        expected, found = quantity(gold), quantity(given)
        if expected and found:
            return same_quantity(expected, found)
        texts = plain(gold), plain(given)
        if texts[0].replace(" ", "") == texts[1].replace(" ", "") and not (expected or found):
            return True
        # Read as mathematics, a word is a product of letters and equals each of its anagrams.
        word = _WORDS.fullmatch(texts[0])
        if word and (
            len(word[1]) > 3 or "\\text" in gold or word[1].lower() in ("yes", "no", "odd")
        ):
            return word[1].casefold() == texts[1].strip("()").casefold()
        if len(given) > _LONGEST_ANSWER:
            return None
        if units_differ(gold, given):
            return False
        latex = [_MARKUP.sub("", answer).strip().rstrip(".") for answer in (gold, given)]
        same: bool | None = await self._pool.call(*latex, cpu_seconds=self._cpu_seconds)
        return same
