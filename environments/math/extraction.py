"""Finding the final answer in a solution. Nothing else in it is graded."""

import re
from collections.abc import Iterator

_BOX = re.compile(r"\\(?:boxed|fbox)\s*(\{)|\\boxed +([^\s${}]+)")
_BRACES = re.compile(r"\\.|[{}]", re.DOTALL)
_JOINING = re.compile(r"(?:[\s$,;]|\\[()\[\], ]|\\q?quad|\\text\{|\}|and|or|[a-z](?:_\d)? ?=)*")
_DECLARED = re.compile(
    r"(?:(?:^| )####(?= *[-+$\\(\d.])(?! *\d+\. +\D)|^A:"
    r"|\banswer\**(?: is\b(?! not)| ?:|\s*=)[:*]*)\s*(\S.*)",
    re.IGNORECASE | re.MULTILINE,
)
_MATH = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|\$(?! )([^$\n]+?)(?<! )\$(?!\d)", re.DOTALL
)
_NUMBER = re.compile(
    r"(?:(?<![\w)])[-−]\$?)?(?<![\w.^])(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:/\d+|\^\d+)?"
)
_PROSE = re.compile(r"(?<![\\\w{])[A-Za-z]{2,} +[A-Za-z$\d]|[.!] +[A-Z]")
_HEDGE = re.compile(r"\d\W* or \W*\d")
_FINAL = re.compile(r"final answer|####", re.IGNORECASE)
_TAIL = 4000


def final_answer(solution: str) -> str | None:
    """What is marked as the answer or, failing that, the last value stated."""
    if (marked := marked_answer(solution)) is not None:
        return marked or None
    tail = solution[-_TAIL:].strip()
    return _last_value(tail) or (tail if 0 < len(tail) < 40 else None)


def marked_answer(solution: str) -> str | None:
    """The last box, unless a final answer is declared after it; else the last declaration."""
    boxed, end = _last_box(solution)
    tail = solution[end:][-_TAIL:]
    if boxed is not None and not _FINAL.search(tail):
        return boxed
    declared = _DECLARED.findall(tail)
    stated = _stated(declared[-1], tail) if declared else None
    return stated if boxed is None or (stated and re.search(r"\d", stated)) else boxed


def _stated(line: str, tail: str) -> str | None:
    line = line.replace("**", "").strip().rstrip(".")
    if line in ("$$", "\\["):
        return _last_value(tail)
    sentence: str = re.split(r"(?<=[.!]) +(?=[A-Z])|,? (?:because|since|as|which|not)\b", line)[0]
    if not _PROSE.search(_MATH.sub("x", sentence)) or _HEDGE.search(sentence):
        return sentence.rstrip(".!")
    # After a leading value, a preposition starts on the circumstances: "18 dollars for 2 days".
    if re.match(r"[-$\\\d]", sentence) and "=" not in sentence:
        return re.split(r" (?:for|in|after|over|on|at|of|with|when|if|from|by) ", sentence)[0]
    return _last_value(sentence) or sentence


def _last_box(solution: str) -> tuple[str | None, int]:
    """Boxes side by side, as in "\\boxed{1} or \\boxed{2}", are one answer of several parts."""
    parts: list[str] = []
    previous_end = 0
    for start, end, content in _boxes(solution):
        if not content and solution[end - 1] == "}":
            continue  # An empty box repeats the instruction.
        gap = solution[previous_end:start]
        joined = len(gap) < 40 and _JOINING.fullmatch(gap) and "\n\n" not in gap
        parts = [*parts, content] if joined else [content]
        previous_end = end
    return ", ".join(dict.fromkeys(parts)) if parts else None, previous_end


def _boxes(solution: str) -> Iterator[tuple[int, int, str]]:
    position = 0
    while box := _BOX.search(solution, position):
        position, content = box.end(), (box[2] or "").rstrip(".")
        if box[1]:
            depth, position = 0, len(solution)  # A box that never closes holds no answer.
            for brace in _BRACES.finditer(solution, box.start(1)):
                depth += {"{": 1, "}": -1}.get(brace[0], 0)
                if depth == 0:
                    position, content = brace.end(), solution[box.end() : brace.start()]
                    break
        yield box.start(), position, content.strip()


def _last_value(text: str) -> str | None:
    formula = max(_MATH.finditer(text), key=re.Match.end, default=None)
    numbers = list(_NUMBER.finditer(text, formula.end() if formula else 0))
    if len(numbers) > 1 and _HEDGE.fullmatch(text, numbers[-2].end() - 1, numbers[-1].start() + 1):
        return f"{numbers[-2][0]}, {numbers[-1][0]}"
    if numbers:
        return numbers[-1][0]
    return next(filter(None, formula.groups())).strip() if formula else None
