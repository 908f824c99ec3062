"""Math tasks from the rows of a table."""

import math
import re
from decimal import Decimal
from typing import Any

from engine.errors import TracemillError
from engine.hashing import digest
from engine.records import MathPart, Provenance, Task, without_surrogates
from engine.tables import Row, Unusable
from environments.math.extraction import marked_answer

QUESTION_COLUMNS = ("question", "problem", "prompt", "query", "instruction", "input")
ANSWER_COLUMNS = (
    *("answer", "final_answer", "final answer", "expected_answer", "ground_truth", "target"),
    "solution",
)
_LONGEST_BARE_SOLUTION = 60


def math_task(question: str, answer: str, provenance: Provenance) -> Task:
    key = digest("math", without_surrogates(question), without_surrogates(answer))
    part = MathPart(answer=answer)
    return Task(id=key, kind="math", prompt=question, math=part, provenance=provenance)


class QuestionReader:
    def __init__(self, question_column: str | None, answer_column: str | None) -> None:
        self._names = {
            "question": (question_column.strip().lower(),) if question_column else QUESTION_COLUMNS,
            "answer": (answer_column.strip().lower(),) if answer_column else ANSWER_COLUMNS,
        }

    def is_header(self, columns: list[str]) -> bool:
        return all(set(names).intersection(columns) for names in self._names.values())

    def require_columns(self, source: str, columns: list[str]) -> None:
        for role, names in self._names.items():
            if not set(names).intersection(columns):
                raise TracemillError(
                    f"{source} has no {role} column ({' or '.join(names[:2])}); its columns are "
                    f"{', '.join(columns)}. Name the one to use with --{role}-column."
                )

    def task(self, row: Row, provenance: Provenance) -> Task:
        if row.error:
            raise Unusable("malformed", row.error)
        (_, question), (column, answer) = (self._cell(row, role) for role in self._names)
        if row.decimal_comma and re.fullmatch(r"-?\d[\d.\s]*,\d+", answer):
            fix = "write a decimal with a point, and a list with a space after each comma"
            raise Unusable("ambiguous", f"the answer {answer} may be a decimal or a list; {fix}")
        return math_task(question, _reference(answer, worked=column == "solution"), provenance)

    def _cell(self, row: Row, role: str) -> tuple[str, str]:
        for name in self._names[role]:
            if name in row.values:
                if text := _text(row.values[name], role):
                    return name, text
                break  # The next name may be another thing altogether.
        raise Unusable(f"no_{role}", f"the {role} is missing or empty")


def _text(value: Any, role: str) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict) and value.get("role") == "user":
        value = value.get("content")
    if isinstance(value, float):
        return format(Decimal(repr(value)).normalize(), "f") if math.isfinite(value) else ""
    if not isinstance(value, str | int | Decimal | None):
        raise Unusable(
            f"no_{role}", f"the {role} is a {type(value).__name__}, not text or a number"
        )
    return "" if value is None else str(value).strip()


def _reference(answer: str, *, worked: bool) -> str:
    """The final answer, where the cell holds a whole solution."""
    _, hashes, last = answer.rpartition("####")
    found = last.strip() if hashes and not re.search(r"\n\S|boxed", last) else marked_answer(answer)
    if found is None:
        is_prose = len(re.findall(r"[a-z\d$][.?!]\s+[A-Z]", answer)) > 1
        found = None if is_prose or (worked and len(answer) > _LONGEST_BARE_SOLUTION) else answer
    if not found:
        raise Unusable("no_answer", "the solution has no final answer in \\boxed{} or after ####")
    return found
