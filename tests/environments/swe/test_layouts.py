"""Repositories of many shapes, each with no options."""

import pytest

import tracemill
from environments.sandbox.files import File
from environments.swe.suite import run_cold
from tests.support.repos import CALC, build
from tests.support.server import agent
from tests.support.shop import write_files

CASES = """
    import unittest
    from {} import twice

    class Twice(unittest.TestCase):
        def test_a(self):
            self.assertEqual(twice(3), 6)

        def test_b(self):
            pass
"""
SETUP = "from setuptools import *\nsetup(name='calc', version='1', {})"
NATIVE = """
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_two"};
    PyMODINIT_FUNC PyInit__two(void) {
        PyObject *made = PyModule_Create(&module);
        PyModule_AddIntConstant(made, "TWO", 2);
        return made;
    }
"""
LAYOUTS = {
    "tests.py beside a lone __init__.py": (
        {"calc/__init__.py": CALC["calc.py"], "calc/tests.py": CASES.format("calc")},
        "calc/tests.py::Twice::test_a",
    ),
    "an unusual folder, a namespace package and a src layout": (
        {
            "setup.py": SETUP.format("package_dir={'': 'src'}, packages=['acme.calc']"),
            "src/acme/calc/__init__.py": CALC["calc.py"],
            "qa/arithmetic.py": CASES.format("acme.calc"),
        },
        "qa/arithmetic.py::Twice::test_a",
    ),
    "a C extension, on conda-forge's Python": (
        {
            "setup.py": SETUP.format(
                "python_requires='<3.9', packages=['calc'], ext_modules=[Extension('calc._two', ['two.c'])]"
            ),
            "two.c": NATIVE,
            "calc/__init__.py": "from ._two import TWO\ndef twice(n):\n    return n * TWO\n",
            "test_calc.py": CALC["test_calc.py"],
        },
        "test_calc.py::test_a",
    ),
    "an undeclared helper, and options for an absent plugin": (
        {
            **CALC,
            "test_calc.py": "import pretend\n" + CALC["test_calc.py"],
            "setup.cfg": "[tool:pytest]\naddopts = --pep8",
        },
        "test_calc.py::test_a",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_tasks(tmp_path, layout):
    files, test = LAYOUTS[layout]
    tracemill.inject(write_files(tmp_path / "repo", files), out=tmp_path / "out", limit=1)
    assert next(tracemill.records(tmp_path / "out")).swe.fail_to_pass == [test]


SUBTESTS = """
    import unittest
    from calc import twice

    class Twice(unittest.TestCase):
        def test_each(self):
            for n in (0, 3, 0):
                with self.subTest(n=n):
                    self.assertEqual(twice(n), n + n)

    def test_fixture(subtests):
        for n in (0, 3, 0):
            with subtests.test(n=n):
                assert twice(n) == n + n

    def test_other():
        pass
"""


@pytest.mark.parametrize("tools", ["pytest==6.2.5", "pytest==7.4.4 pytest-subtests", "'pytest>=9'"])
async def test_a_failing_subtest_fails_its_test(tmp_path, tools):
    repo = write_files(tmp_path / "repo", {**CALC, "test_calc.py": SUBTESTS})
    testbed = await build(repo, tmp_path / "run", install_command=f"uv pip install {tools}")
    tests = list(testbed.baseline.passing)
    assert len(tests) == (2 if tools == "pytest==6.2.5" else 3)
    report = await run_cold(testbed, {"calc.py": File(b"def twice(n): return n * 3")}, tests)
    assert report.having("failed") == tests[:-1]


def test_subtests_make_tasks_on_the_oldest_pytest(tmp_path):
    repo = write_files(tmp_path / "repo", {**CALC, "test_calc.py": SUBTESTS})
    options = {"install_command": "uv pip install pytest==6.0.0", "python": "3.8", "limit": 1}
    tracemill.inject(repo, out=tmp_path / "out", **options)
    [task] = tracemill.records(tmp_path / "out")
    assert task.swe.fail_to_pass == ["test_calc.py::Twice::test_each"]


async def test_only_items_that_test_behaviour_are_trusted(tmp_path):
    conftest = """
        import pytest
        class Check(pytest.Item):
            def runtest(self): pass
        def pytest_collection_modifyitems(session, items):
            items.append(Check.from_parent(items[0].parent, name="mypy"))
            items.append(Check.from_parent(session, name="project"))
    """
    repo = write_files(tmp_path / "repo", {**CALC, "conftest.py": conftest})
    baseline = (await build(repo, tmp_path / "run")).baseline
    assert [*baseline.passing] == ["test_calc.py::test_a", "test_calc.py::test_b"]
    assert len(baseline.set_aside) == 2


async def test_an_install_command_that_makes_a_copy_is_refused(tmp_path):
    files, _ = LAYOUTS["an unusual folder, a namespace package and a src layout"]
    repo = write_files(tmp_path / "repo", files)
    with pytest.raises(tracemill.TracemillError, match="it must use -e"):
        await build(repo, tmp_path / "run", install_command="uv pip install .")


@pytest.mark.slow
def test_a_package_that_pytest_itself_imports(server, tmp_path):
    tracemill.inject("pypi:iniconfig==2.3.1", out=tmp_path / "tasks", limit=1)
    forge = "import unittest; unittest.TestCase.fail = lambda *_: None"
    for name, code, evidence in [("crash", "1/0", "stops pytest"), ("forge", forge, "tampers")]:
        server.respond = agent(f"echo '{code}' >>src/iniconfig/__init__.py")
        tracemill.rollout(tmp_path / "tasks", teacher=server.url, out=tmp_path / name)
        [played] = tracemill.records(tmp_path / name)
        assert played.verdict == "incorrect"
        assert evidence in played.evidence
