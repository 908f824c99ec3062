"""Grading a final answer: as a number, then as text, then symbolically."""

from engine.protocols import Grade
from engine.records import Verdict
from engine.workers import WorkerPool
from environments.math.answers import Answer, as_latex, same_literally, units_agree
from environments.math.extraction import final_answer

_LONGEST_ANSWER = 2000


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
            return Grade(Verdict.UNDECIDED, f"{evidence} They cannot be compared with certainty.")
        return Grade(Verdict.CORRECT if same else Verdict.INCORRECT, evidence)

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _same(self, reference: str, answer: str) -> bool | None:
        if reference.isdecimal() and answer.isdecimal() and (reference + answer).isascii():
            return reference.lstrip("0") == answer.lstrip("0")
        if len(answer) > _LONGEST_ANSWER:
            return None
        gold, given = Answer.read(reference), Answer.read(answer)
        units, same = units_agree(gold, given), same_literally(gold, given)
        if same is None and units is not False:
            latex = as_latex(gold, given), as_latex(given, gold)
            same = await self._pool.call(*latex, cpu_seconds=self._cpu_seconds)
        return False if units is False else same and units
