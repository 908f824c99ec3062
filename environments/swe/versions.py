"""Which Python a repository wants, by what it declares and by how it fails."""

import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from environments.swe.interpreter import CONDA_FORGE, OLDEST, find_interpreter
from environments.swe.snapshot import Snapshot

# Versions are numbers here: 9 stands for Python 3.9.
_MINORS = range(OLDEST[1], 30)
_LAST_WITH = {
    r"'gcd' from 'fractions'|'(en|de)codestring'|'isAlive'|'getchildren'|'getiterator'": 8,
    r"from 'collections' \(|module 'collections' has no|No module named '(parser|formatter)'": 9,
    r"getargspec|formatargspec|'asyncio' has no attribute 'coroutine'|longintrepr\.h": 10,
    r"invalid mode: 'r?U'|lvalue required as|invalid use of incomplete typedef .PyFrame": 10,
    r"No module named '(imp|asyncore|asynchat|smtpd|distutils)'|ImpImporter|SafeConfigParser": 11,
    r"attribute '(assertEquals|assertRaisesRegexp|assert_|readfp)'|member named .ob_digit": 11,
    r"No module named '(cgi|imghdr|audioop|pipes|crypt|telnetlib|lib2to3|nntplib)'|makeSuite": 12,
    r"'ast' has no attribute '(Num|Str|Bytes|NameConstant)'|'(find|get)_loader'": 13,
}


def first_python(snapshot: Snapshot) -> str:
    """tracemill's own, or else the nearest that the repository allows."""
    own = find_interpreter(None)
    allowed = _required(snapshot)
    nearest = min(_allowed(snapshot), key=lambda minor: abs(minor - own.release[1]), default=None)
    if nearest is None or ".".join(map(str, own.release)) in allowed:
        return own.version
    # The machine's own may be too early a release of that version.
    return f"3.{nearest}" if f"3.{nearest}.0" in allowed else f"{CONDA_FORGE}3.{nearest}"


def other_python(snapshot: Snapshot, failed: str, log: str) -> str | None:
    """A version that the error, the classifiers or tox give reason to try after this one."""
    current = int(failed.split(".")[1])
    declared, allowed = _declared(snapshot), _allowed(snapshot)
    lasts = [last for sign, last in _LAST_WITH.items() if re.search(sign, log)]
    ceiling = min([*lasts, max(declared, default=current)])
    if ceiling < current:
        older = [minor for minor in allowed if minor < current]
        fitting = [minor for minor in older if minor <= ceiling] or older[:1]
        return f"3.{fitting[-1]}" if fitting else None
    asked = re.findall(r"(?:requires|depends on)\s+Python\s*>=\s*3\.(\d+)", log)
    floor = max([*map(int, asked), min(declared, default=current)])
    newer = [minor for minor in allowed if minor >= floor > current]
    return f"3.{newer[0]}" if newer else None


def is_dated(snapshot: Snapshot) -> bool:
    """Whether it knows no Python that is newer than pytest 7."""
    return max(_declared(snapshot), default=99) <= 10


def _required(snapshot: Snapshot) -> SpecifierSet:
    script = re.search(r"python_requires\s*=\s*[\"'](.*?)[\"']", snapshot.text("setup.py"))
    poetry = snapshot.toml("pyproject.toml").get("tool", {}).get("poetry", {})
    text = (
        snapshot.metadata("requires-python")
        or snapshot.ini("setup.cfg").get("options", {}).get("python_requires")
        or (script and script[1])
        or str(poetry.get("dependencies", {}).get("python", "")).replace("^", ">=")
    )
    with suppress(InvalidSpecifier):  # The installer will say what is wrong with it.
        return SpecifierSet(text)
    return SpecifierSet()


def _allowed(snapshot: Snapshot) -> list[int]:
    required = _required(snapshot)
    return [minor for minor in _MINORS if f"3.{minor}.99" in required]


def _declared(snapshot: Snapshot) -> set[int]:
    """The versions that the classifiers and tox name."""
    text = "".join(map(snapshot.text, ("PKG-INFO", "pyproject.toml", "setup.cfg", "setup.py")))
    found = re.findall(r"Programming Language :: Python :: 3\.(\d+)", text)
    tox = snapshot.ini("tox.ini").get("tox", {})
    environments = tox.get("envlist") or tox.get("env_list", "")
    for names in re.findall(r"\bpy(\{[^}]*\}|[\d.]+)", environments):
        found += re.findall(r"(?<![\d.])3\.?(\d\d?)\b", names)
    return set(map(int, found))
