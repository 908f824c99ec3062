"""The exact fast path: answers that are a rational number, perhaps with a unit or a base."""

import re
from fractions import Fraction
from typing import NamedTuple

_DECORATION = re.compile(r"\\(?:left|right|displaystyle)\b|\\[!,;: ()\[\]]|\\?\$|[~€£¥₹]|\*\*")
_TEXT = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf|mbox)\s*\{([^{}]*)\}")
_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+"
_QUANTITY = re.compile(
    rf"""(?:[a-zA-Z]\ ?=\ ?)? (?P<sign>[-+]?)\ ?
    (?: (?P<whole>\d+)?\ ?\\[dt]?frac\ ?(?:\{{(?P<top>-?\d+)\}}|(?P<t>\d))
        \ ?(?:\{{(?P<bottom>\d+)\}}|(?P<b>\d))
      | (?:(?P<mixed>\d+)\ )?(?P<over>\d+)\ ?/\ ?(?P<under>\d+)
      | (?P<decimal>{_DECIMAL})(?:[eE](?P<power>[-+]?\d{{1,3}}))? )
    (?P<unit>_\{{?\d+\}}? | \ ?(?:\\?%|°|\^\{{?\\circ\}}?)
      | \ [a-zA-Z][a-zA-Z./ ]*(?:\^\{{?[23]\}}?)?)?""",
    re.VERBOSE,
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_MEASURES = (
    "mm millimeter, cm centimeter, m meter, km kilometer, in inch inche, ft foot feet, yd yard,"
    "mi mile, mg milligram, g gram, kg kilogram, lb pound, oz ounce, ml milliliter, l liter,"
    "s sec second, min minute, h hr hour, day, week, month, year, dollar usd, cent,"
    "degree deg ° ^\\circ ^{\\circ}, radian rad, % \\% percent, am a.m, pm p.m"
)
_UNITS = {name: names.split()[0] for names in _MEASURES.split(",") for name in names.split()}
_MATH_WORDS = re.compile(
    r"\b(pi|sqrt|root|squared|cubed|factorial|or|and|to|plus|minus|times|over)\b"
)
_MEASURED = re.compile(r"(?:[^a-zA-Z\\]|\\[a-z]+\b)*?(?<=[\d} ])([a-zA-Z]+)(?:\^\{?[23]\}?)?")
_LONGEST = 400


class Quantity(NamedTuple):
    value: Fraction
    unit: str | None
    """One of the known measures, or a base. A plain noun, such as 'apples', is no unit."""
    scale: int = 1


def plain(answer: str) -> str:
    """The answer without markup that carries no meaning."""
    answer = _TEXT.sub(r" \1", answer.replace("−", "-").replace("{,}", ","))
    return " ".join(_DECORATION.sub("", answer).split()).rstrip(".").strip()


def quantity(answer: str) -> Quantity | None:
    if answer.isdecimal() and len(answer) < _LONGEST:
        return Quantity(Fraction(int(answer)), None)
    found = _QUANTITY.fullmatch(plain(answer)) if len(answer) < _LONGEST else None
    if not found:
        return None
    unit = (found["unit"] or "").strip()
    # A lone letter after a number is a variable, as in "2 x", unless it is marked up as text.
    if (
        re.fullmatch(r"([a-zA-Z]\b ?)+(\^.*)?", unit) and not _TEXT.search(answer)
    ) or _MATH_WORDS.search(unit):
        return None
    if found["decimal"]:
        value = Fraction(found["decimal"].replace(",", "")) * Fraction(10) ** int(
            found["power"] or 0
        )
    elif bottom := int(found["bottom"] or found["b"] or found["under"]):
        top = int(found["top"] or found["t"] or found["over"])
        value = int(found["whole"] or found["mixed"] or 0) + Fraction(top, bottom)
    else:
        return None
    value = -value if found["sign"] == "-" else value
    if unit.startswith("_"):
        return Quantity(value, "base " + unit.strip("_{}"))
    word = unit.lower().partition(" ")[0].rstrip(".")
    return Quantity(value, _measure(word), _SCALES.get(word, 1))


def units_differ(gold: str, given: str) -> bool:
    """Whether both answers are a constant in a known unit, and not in the same one."""
    found = [_MEASURED.fullmatch(plain(answer)) for answer in (gold, given)]
    first, second = (_measure(match[1].lower()) if match else None for match in found)
    return bool(first and second and first != second)


def _measure(word: str) -> str | None:
    return _UNITS.get(word) or _UNITS.get(word.removesuffix("s").replace("tre", "ter"))


def same_quantity(gold: Quantity, given: Quantity) -> bool:
    """A question often names the unit, so one side may leave it out, but not name another."""
    if gold.unit and given.unit and gold.unit != given.unit:
        return False
    if (gold.unit, gold.scale) == (given.unit, given.scale):
        return gold.value == given.value
    if gold.scale > 1 and given.scale > 1:
        return gold.value * gold.scale == given.value * given.scale
    return not _readings(gold).isdisjoint(_readings(given))


def _readings(amount: Quantity) -> set[Fraction]:
    """A question may ask for millions, or for a percentage, and so expect the bare number."""
    return {amount.value, amount.value / 100 if amount.unit == "%" else amount.value * amount.scale}
