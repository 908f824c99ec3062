"""The exact fast path: answers that are a rational number."""

import re
from fractions import Fraction

_DECORATION = re.compile(r"\\(?:left|right|displaystyle)\b|\\[!,;: ]|~")
_TEXT = re.compile(r"\\(?:text|textbf|textrm|mathrm|mathbf|mbox)\s*\{([^{}]*)\}")
_DECIMAL = r"(?:\d{1,3}(?:,\d{3})+|\d{1,3}(?:\ \d{3})+|\d+)(?:\.\d*)?|\.\d+"
_RATIONAL = re.compile(
    rf"""(?:[a-zA-Z]\ ?=\ ?)? (?P<sign>[-+]?)\ ?
    (?: (?P<whole>\d+)?\ ?\\[dt]?frac\ ?(?:\{{(?P<top>-?\d+)\}}|(?P<t>\d))
        \ ?(?:\{{(?P<bottom>\d+)\}}|(?P<b>\d))
      | (?:(?P<mixed>\d+)\ )?(?P<over>\d+)\ ?/\ ?(?P<under>\d+)
      | (?P<decimal>{_DECIMAL})(?:[eE](?P<power>[-+]?\d{{1,3}}))? )""",
    re.VERBOSE,
)
_LONGEST = 400


def plain(answer: str) -> str:
    """The answer without markup that carries no meaning."""
    answer = _TEXT.sub(r" \1", answer.replace("−", "-").replace("{,}", ","))
    return " ".join(_DECORATION.sub("", answer).split())


def rational(answer: str) -> Fraction | None:
    found = _RATIONAL.fullmatch(plain(answer)) if len(answer) < _LONGEST else None
    if not found:
        return None
    if found["decimal"]:
        value = Fraction(re.sub("[, ]", "", found["decimal"]) + f"e{found['power'] or 0}")
    elif bottom := int(found["bottom"] or found["b"] or found["under"]):
        top = int(found["top"] or found["t"] or found["over"])
        value = int(found["whole"] or found["mixed"] or 0) + Fraction(top, bottom)
    else:
        return None
    return -value if found["sign"] == "-" else value
