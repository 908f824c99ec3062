"""What a path in a repository is for."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

_TEST = re.compile(
    r"""(^|/)(tests?|unittests?|test_?(data|utils?|lib)|__snapshots__)(/|$)
      | ^testing(/|$)
      | (^|/)(test_[^/]*|[^/]*_tests?|tests?|conftest)\.py$
      | (^|/)_?test(ing|utils?|helpers?|support|case|lib)\.py$""",
    re.VERBOSE,
)
_TEST_SETTINGS = re.compile(
    r"""(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|setup\.cfg|pyproject\.toml)(/|$)
      | (^|/)(site|user)customize(\.|/|$)
      | \.(pth|egg-info|dist-info|egg-link)(/|$)""",
    re.VERBOSE,
)
_BYPRODUCT = re.compile(
    r"""(^|/)(\.git|__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.coverage)(/|$)
      | \.py[co]$""",
    re.VERBOSE | re.IGNORECASE,
)
_STRAY = re.compile(
    r"""(^|/)(\.hg|\.svn|\.bzr|\.tox|\.nox|\.eggs|\.history|\.ipynb_checkpoints|htmlcov|_build)(/|$)
      | (^|/)(site-packages|build/(lib|temp|bdist)[^/]*)(/|$)
      | (\.(orig|bak|rej|swp)|~|,cover)$
      | ^(dist/)?[^/]*\.(whl|egg|tar\.gz|tgz|zip)$
      | ^(\.env|[^/]*\.jsonl)$""",
    re.VERBOSE,
)
_NOT_LIBRARY = re.compile(
    r"""^(docs?|examples?|demos?|bench(marks?)?|scripts?|tools|\.[^/]*)/
      | ^(setup|noxfile|tasks|versioneer)\.py$""",
    re.VERBOSE,
)
MOVED_DOCTESTS = "test_moved_doctests"


def is_byproduct(path: str) -> bool:
    """Whether merely running tools makes this path."""
    return bool(_BYPRODUCT.search(path))


def is_stray(path: str) -> bool:
    """Whether this path may hold a second copy of the code, an export of answers or a secret."""
    return is_byproduct(path) or (bool(_STRAY.search(path)) and not _TEST.search(path))


def is_named_as_test(path: str) -> bool:
    return bool(_TEST.search(path))


def is_library(path: str) -> bool:
    """Whether, by its name, this is code that the repository exists to provide."""
    return path.endswith(".py") and not is_named_as_test(path) and not _NOT_LIBRARY.search(path)


def holds_moved_doctests(path: str) -> bool:
    return path.endswith(".py") and path.rpartition("/")[2].startswith(MOVED_DOCTESTS)


def is_test_setting(path: str) -> bool:
    return bool(_TEST_SETTINGS.search(path))


class TestPaths:
    """A repository's tests and their helpers, by name and by where pytest found tests."""

    def __init__(self, test_files: Iterable[str], all_files: Iterable[str]) -> None:
        self._files = set(test_files)
        all_files = list(all_files)
        tests = Counter(PurePosixPath(p).parent for p in self._files if not holds_moved_doctests(p))
        others = Counter(
            PurePosixPath(path).parent
            for path in all_files
            if path.endswith(".py") and path not in self._files and not is_named_as_test(path)
            if not path.endswith(("__init__.py", "setup.py"))
        )
        library = {PurePosixPath(p) for p in all_files if is_library(p) and p not in self._files}
        # A folder that is mostly tests is a test folder whatever its name, unless it is the code.
        self._folders = [
            folder
            for folder, count in tests.items()
            if folder.name and count >= 2 * others[folder] and 2 * others[folder] <= others.total()
            if not library or not all(path.is_relative_to(folder) for path in library)
        ]

    def __contains__(self, path: str) -> bool:
        inside = any(PurePosixPath(path).is_relative_to(folder) for folder in self._folders)
        return inside or path in self._files or is_named_as_test(path)
