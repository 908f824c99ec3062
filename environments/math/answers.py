"""An answer taken apart, and the comparisons that need no algebra."""

import re
from fractions import Fraction
from typing import NamedTuple

from environments.math.numbers import plain, rational
from environments.math.units import SCALES, Unit, same_unit, split_unit

_DELIMITERS = re.compile(r"\\?\$|(?<!\\)\\[()\[\]]|\*\*|[€£¥₹]")
_LIST_UNITS = re.compile(r"(?<=\d)[\\ ]*\\text\{[A-Za-z ]*\}(?= *,)")
_WORD = re.compile(r"\(?(yes|no|odd|[^\W\d_]{4,}|[^\W\d_]{2,}(?: [^\W\d_]+)+)\)?", re.IGNORECASE)
_CHOICE = re.compile(r"\(([A-E])\)(?: (?!.*\([A-E]\)).*)?|([A-E])")
_LITERAL = re.compile(r"0?(\d{1,2}:\d\d)|(\w+_)\{?(\d+)\}?")
_FLOAT = re.compile(r"\.\d{12,}$")


class Answer(NamedTuple):
    latex: str
    unit: Unit
    text: str
    number: Fraction | None

    @classmethod
    def read(cls, answer: str) -> "Answer":
        in_dollars = "\\$" in answer or answer.count("$") == 1
        bare = _LIST_UNITS.sub("", _DELIMITERS.sub("", answer)).strip().rstrip(".").strip()
        latex, unit = split_unit(bare)
        if in_dollars and all(word in SCALES or word == "/" for word in unit[:1]):
            scale = unit[:1] if unit[:1] != ("/",) else ()
            unit = (*scale, "dollar", *unit[len(scale) :])
        return cls(latex, unit, plain(latex), rational(latex))

    def readings(self) -> set[Fraction]:
        """A question may ask for millions, or for a percentage, and so expect the bare number."""
        assert self.number is not None
        return {
            self.number,
            self.number / 100 if self.unit[:1] == ("%",) else self.number * self.scale,
        }

    @property
    def scale(self) -> int:
        return SCALES.get(self.unit[0], 1) if self.unit else 1


def units_agree(gold: Answer, given: Answer) -> bool | None:
    return same_unit(*(answer.unit[answer.scale > 1 :] for answer in (gold, given)))


def same_literally(gold: Answer, given: Answer) -> bool | None:
    """None if it takes algebra to tell."""
    if gold.number is not None and given.number is not None:
        if (gold.scale > 1 and given.scale > 1) or gold.unit == given.unit:
            ours, theirs = {gold.number * gold.scale}, {given.number * given.scale}
        else:
            ours, theirs = gold.readings(), given.readings()
        # A reference with this many digits has been through a float.
        slack = Fraction(1, 10**11) if _FLOAT.search(gold.text) else 0
        return any(abs(a - b) <= slack * abs(a) for a in ours for b in theirs)
    if gold.scale != given.scale:
        return False
    if gold.text.replace(" ", "") == given.text.replace(" ", "") and gold.number is None:
        return True
    if gold.text.startswith("(") and (choice := _CHOICE.fullmatch(gold.text)):
        other = _CHOICE.fullmatch(given.text)
        return bool(other and (other[1] or other[2]) == choice[1])
    # Read as mathematics, 4:30 would equal 2:15, 52_8 would equal 52_9, and a word its anagrams.
    first, second = _LITERAL.fullmatch(gold.text), _LITERAL.fullmatch(given.text)
    if first and second:
        return first.groups() == second.groups()
    if word := _WORD.fullmatch(gold.text):
        return word[1].casefold() == given.text.strip("()").casefold()
    return None


def as_latex(answer: Answer, other: Answer) -> str:
    """The answer as math-verify should read it beside the other."""
    latex = answer.latex
    if ", " in other.text and re.fullmatch(r"-?\d+(,\d{3})+", latex):
        latex = latex.replace(",", ", ")  # Beside a list, 100,200 is two numbers.
    for side in (answer, other):  # math-verify folds case, so beside an r, an R needs another name.
        letters = set(re.sub(r"\\[a-zA-Z]+", "", side.latex))
        for letter in letters & {letter.upper() for letter in letters if letter.islower()}:
            latex = re.sub(rf"(?<![\\a-zA-Z]){letter}(?![a-z]{{2}}|_)", f"{letter}_{{99}}", latex)
    return latex + "\\%" * (answer.unit[:1] == ("%",))
