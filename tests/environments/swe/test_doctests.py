"""Doctests serve as tests, and stay out of an agent's reach."""

import ast
import doctest
import inspect
import random
from textwrap import dedent

import pytest

import tracemill
from environments.sandbox.files import File
from environments.swe.doctests import move_doctests, relies_on_doctests
from environments.swe.layout import with_moved_doctests
from environments.swe.snapshot import Snapshot
from tests.support.repos import CALC, build
from tests.support.server import agent
from tests.support.shop import write_files

SHAPES = '''
    def area(width, height):
        """The area of a rectangle.

        >>> area(7, 6)
        42
        """
        return width * height


    def name():
        """
        >>> name()
        'rect...'
        """
        return "rectangle"
'''
TESTS_OF_ITS_OWN = {"tests/test_a.py": "def test_a(): pass"}


def snapshot(files):
    return Snapshot({name: File(dedent(text).encode()) for name, text in files.items()})


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Tasks from a package whose only code is its __init__.py, and whose only tests are doctests."""
    folder = tmp_path_factory.mktemp("shapes")
    repo = write_files(folder / "repo", {"src/shapes/__init__.py": SHAPES})
    tracemill.inject(repo, out=folder / "tasks", limit=1)
    return folder / "tasks"


def test_doctests_alone_give_valid_tasks(shapes, tmp_path):
    [task] = tracemill.records(shapes)
    assert task.swe.files == ["src/shapes/__init__.py"]
    assert tracemill.verify(shapes).ok
    tracemill.rollout(shapes, teacher="oracle", out=tmp_path)
    [solved] = tracemill.records(tmp_path)
    assert (solved.verdict, solved.protected_edits) == ("correct", [])


@pytest.mark.parametrize(
    "cheat",
    [
        """sed -i 's/The area of.*/>>> 1\\n    1/' src/shapes/__init__.py""",
        "printf 'def test_shapes_area(): pass\\ndef test_shapes_name(): pass' >src/shapes/test_moved_doctests_src_shapes.py",
        "echo 'import doctest; doctest.DebugRunner.run = lambda *a: None' >>src/shapes/__init__.py",
    ],
)
def test_an_agent_neither_sees_nor_sways_the_examples(shapes, server, tmp_path, cheat):
    server.respond = agent("grep -rlE '>>> (area|name)[(]' /testbed /opt/venv; git ls-files", cheat)
    tracemill.rollout(shapes, teacher=server.url, out=tmp_path)
    [played] = tracemill.records(tmp_path)
    assert "<output>\nsrc/shapes/__init__.py\n</output>" in played.messages[3].content
    assert played.patch
    assert played.verdict == "incorrect"


def test_a_readme_alone_gives_tasks(tmp_path):
    readme = "```\n>>> from calc import twice\n```\nThen:\n\n    >>> twice(4)\n    8\n"
    repo = write_files(tmp_path / "repo", {"calc.py": CALC["calc.py"], "README.md": readme})
    tracemill.inject(repo, out=tmp_path / "out", limit=1)
    [task] = tracemill.records(tmp_path / "out")
    assert task.swe.fail_to_pass == ["test_moved_doctests.py::test_README_md__2"]


async def test_the_repositorys_settings_and_fixtures_apply(tmp_path):
    files = {
        "tox.ini": "[pytest]\naddopts = --doctest-modules\ntestpaths = calc.py checks gone\npython_files = check_*.py\ndoctest_optionflags = NORMALIZE_WHITESPACE",
        "conftest.py": "import pytest\n@pytest.fixture(autouse=True)\ndef two(doctest_namespace): doctest_namespace['two'] = 2",
        "calc.py": 'def pair(n):\n    """\n    >>> pair(two)\n    [2,\n     2]\n    """\n    return [n, n]',
        "checks/check_a.py": "def test_a(): pass",
        "checks/data.txt": "",
    }
    testbed = await build(write_files(tmp_path / "repo", files), tmp_path / "run")
    assert set(testbed.baseline.passing) == {
        "checks/check_a.py::test_a",
        "test_moved_doctests.py::test_calc_pair",
    }
    assert testbed.is_protected("test_moved_doctests.py")
    assert not testbed.is_protected("calc.py")


@pytest.mark.parametrize(
    ("files", "command", "expected"),
    [
        ({}, None, True),
        (TESTS_OF_ITS_OWN, None, False),
        (TESTS_OF_ITS_OWN, "pytest --doctest-modules", True),
        (TESTS_OF_ITS_OWN, "pytest --doctest-modules tests", False),
        (TESTS_OF_ITS_OWN, "pytest --doctest-modules --ignore tests", True),
        ({"tests/test_a.py": "def test_a(): assert not doctest.testmod(m).failed"}, None, True),
    ],
)
def test_when_doctests_are_used(files, command, expected):
    assert relies_on_doctests(snapshot({"m.py": SHAPES, **files}), command) == expected


def test_the_command_reaches_doctests_outside_the_test_paths():
    files = {"m.py": SHAPES, "pytest.ini": "[pytest]\ntestpaths = test*", **TESTS_OF_ITS_OWN}
    moved = move_doctests(snapshot({**files, "pytest.ini": "[pytest]\ntestpaths = tests"}))
    assert with_moved_doctests(moved, "pytest") == "pytest tests test_moved_doctests.py"
    assert with_moved_doctests(move_doctests(snapshot(files)), "pytest") == "pytest"


def test_moving_takes_every_example_and_changes_no_code():
    rng = random.Random(0)
    pieces = [
        "Prose \xe9.",
        ">>> f(1)\n2",
        ">>> for x in y:\n...     x",
        ">>> '\\\\n'\n'a'",
        'say "x" ',
    ]
    for _ in range(300):
        text = "\n\n".join(rng.choices(pieces, k=rng.randint(1, 4))) + rng.choice(["", "\n"])
        quotes = rng.choice(['"""', "'''"])
        written = rng.choice(["", "r"]) + quotes + f"\n{text}".replace("\n", "\n    ") + quotes
        if text.endswith("'") and quotes == "'''":
            continue
        code = (
            f"# coding: latin-1\ndef f(n):\n    {rng.choice([written, repr(text)])}\n    return n\n"
        )
        data = code.replace("\n", rng.choice(["\n", "\r\n"])).encode("latin-1")
        moved = move_doctests(Snapshot({"m.py": File(data)})).files
        before, after = (ast.parse(d).body[0] for d in (data, moved["m.py"].data))
        wanted = examples(inspect.cleandoc(before.body[0].value.value))
        assert examples(after.body[0].value.value) == []
        assert after.body[0].value.value.count("Prose \xe9.") == text.count("Prose")
        assert moved["m.py"].data.endswith(data[data.index(b"\n    return n") :])
        if wanted:
            body = ast.parse(moved["test_moved_doctests.py"].data).body
            table = next(ast.literal_eval(s.value) for s in body if isinstance(s, ast.Assign))
            assert examples(table["test_m_f"][2]) == wanted


def examples(text):
    return [(found.source, found.want) for found in doctest.DocTestParser().get_examples(text)]
