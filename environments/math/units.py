"""The unit or noun that follows a value in an answer."""

import re
from itertools import pairwise

Unit = tuple[str, ...]

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
SCALES |= {"trillion": 10**12}
_MEASURES = (
    "mm millimeter, cm centimeter, m meter, km kilometer, inch inche in, ft foot feet, yd yard,"
    "mi mile, mg milligram, g gram, kg kilogram, lb pound, oz ounce, ton, ml milliliter, l liter,"
    "gallon gal, quart, pint, cup, s sec second, min minute, h hr hour, day, week, month, year,"
    "dollar usd, cent, euro, degree deg °, radian rad, % percent, am a.m, pm p.m,"
    "/ per, ^2 square sq, ^3 cubic"
)
_NAMES = {name: names.split()[0] for names in _MEASURES.split(",") for name in names.split()}
_SPEEDS = {"mph": "mi / h", "kph": "km / h"}
_KNOWN = {*_NAMES.values(), *SCALES}

_TEXT = r"\\(?:text|textrm|mathrm|mbox)\s*\{([^{}]*)\}"
_GAP = r"(?:\s|\\[,;: !]|~)"
_ORDINAL = re.compile(r"(?<=\d)(?:\^\{?(?:\\text\{)?)?(?:st|nd|rd|th)\b\}*")
_SUFFIX = re.compile(
    rf"(?<=[\d}})a-z]){_GAP}*(?:\\?%|°[CF]?|{_TEXT}|(?<=[\d}}] )[a-zA-Z]{{2}}|(?<=\d )[a-z]/)"
)
_WORDS = re.compile(r"[a-zA-Z°%./ -]+(?:\^[23][a-zA-Z/ ]*)*")
# Words after a number that change it or take it back, and so are no unit.
_NO_UNIT = re.compile(
    r"\b(pi|i|e|sqrt|root|squared|cubed|factorial|plus|minus|times (?=\w)|over|sin|cos|tan|log|ln"
    r"|half|halves|thirds?|fourths?|fifths?|tenths?|or|and|to|not|least|most)\b"
)


def split_unit(answer: str) -> tuple[str, Unit]:
    """The value, and its unit in words. Bare letters, as in 2 xy, are variables."""
    answer = re.sub(r"\\mathrm\{([ie])\}", r"\1", _ORDINAL.sub("", answer))
    answer = re.sub(r"\^\{?\\circ\}?|\\degree\b", "°", answer)
    for start in _SUFFIX.finditer(answer):
        value, rest = answer[: start.start()], re.sub(_TEXT, r" \1", answer[start.start() :])
        rest = re.sub(r"\^\{([23])\}", r"^\1", re.sub(_GAP, " ", rest.replace("\\%", "%")))
        is_value = re.search(r"\d|\\", value) and not re.search(r"[°%]|\\text", value)
        if is_value and _WORDS.fullmatch(rest) and not _NO_UNIT.search(rest.lower()):
            unit = _canonical(re.findall(r"\^[23]|[ap]\.m|[a-z]+|[°%/]", rest.lower()))
            if unit and (len(unit[0]) > 2 or unit[0] in _KNOWN or "\\" in start[0]):
                return value, unit
    return answer, ()


def same_unit(first: Unit, second: Unit) -> bool | None:
    """A question often names the unit, so either side may leave it out. None if it is unclear."""
    measures = [tuple(word for word in unit if word in _KNOWN) for unit in (first, second)]
    if not first or not second or first == second:
        return True
    if all(measures):
        shorter, longer = sorted(measures, key=len)
        rate_unsaid = longer[: len(shorter) + 1] == (*shorter, "/")  # "$5" and "$5 per hour".
        return None if rate_unsaid else shorter == longer
    return True if set(first) & set(second) else None


def _canonical(words: list[str]) -> Unit:
    words = " ".join(_SPEEDS.get(word, word) for word in words).split()
    singular = [w if w in _NAMES else w.removesuffix("s").replace("tre", "ter") for w in words]
    names = [_NAMES.get(word, word) for word in singular]
    for at, (word, _) in enumerate(pairwise(words)):
        if word in ("square", "sq", "cubic"):  # "square feet" is "ft^2".
            names[at : at + 2] = names[at + 1], names[at]
    return tuple(names)
