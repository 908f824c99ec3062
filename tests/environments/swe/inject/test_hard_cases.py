"""Bugs and tests for which running only the tests that reach a line would give a wrong label."""

import pytest

import tracemill
from tests.support.runs import notes, rejection_with, task_with
from tests.support.shop import write_files

FILES = {
    "hard.py": """
        import inspect

        ENCODERS = []


        def depth(n):
            return depth(n + 1)


        def after_overflow():
            return 10


        def under_a_tracer():
            return 20


        def read_as_text():
            return 30


        def in_a_child():
            return 80


        def in_an_isolated_child():
            return 90


        def padded(width=40):
            return width


        def frozen(function):
            function.seen = inspect.signature(function).parameters["size"].default
            return function


        @frozen
        def decorated(size=50):
            return size


        def numbers():
            first = 1
            yield first
            yield 2


        def encode():
            return 60


        def shrinks(items):
            items.append(None)
            return items


        def below():
            return "marker"


        class Base:
            def kind(self):
                return "base"


        class Child(Base):
            __hidden = 3

            def kind(self):
                return super().kind() * (self.__hidden - 70)

            def __len__(self):
                return 0
    """,
    "test_hard.py": """
        import inspect
        import subprocess
        import sys
        from collections.abc import Sized

        import pytest

        import hard

        def test_overflow():
            with pytest.raises(RecursionError):
                hard.depth(0)
            assert hard.after_overflow() == 10

        def test_tracer():
            sys.settrace(lambda *_: None)
            try:
                assert hard.under_a_tracer() == 20
            finally:
                sys.settrace(None)

        def child(code, *flags):
            return subprocess.call([sys.executable, *flags, "-c", "import hard; assert hard." + code])

        def test_child(): assert child("in_a_child() == 80") == 0
        def test_calls_isolated(): assert hard.in_an_isolated_child()
        def test_isolated_child(): assert child("in_an_isolated_child() == 90", "-E") == 0
        def test_calls_text(): assert hard.read_as_text()
        def test_reads_text(): assert "return 30" in open(hard.__file__).read()
        def test_finds_moved_source(): assert "def below" in inspect.getsource(hard.below)
        def test_shrinks(): assert hard.shrinks([]) == [None]
        def test_default(): assert hard.padded() == 40
        def test_signature(): assert inspect.signature(hard.padded).parameters["width"].default == 40
        def test_decorated_runs(): assert hard.decorated(1) == 1
        def test_decorator_saw(): assert hard.decorated.seen == 50
        def test_iterates(): assert list(hard.numbers()) == [1, 2]
        def test_never_iterates(): assert hard.numbers()
        def test_kind(): assert hard.Child().kind() == ""
        def test_is_a_base(): assert issubclass(hard.Child, hard.Base)
        def test_length(): assert len(hard.Child()) == 0
        def test_is_sized(): assert issubclass(hard.Child, Sized)

        def test_fails_before_its_clean_up():
            hard.ENCODERS.append(1)
            assert hard.encode() == 60
            hard.ENCODERS.pop()

        def test_wants_no_encoder(): assert not hard.ENCODERS
    """,
}
STRATEGIES = [
    "change_constant",
    "change_default",
    "implement",
    "remove_base",
    "remove_method",
    "remove_call",
]


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hard")
    tracemill.inject(write_files(folder / "repo", FILES), out=folder / "out", strategy=STRATEGIES)
    return folder / "out"


def test_each_bug_is_charged_to_the_tests_that_a_cold_run_fails(tasks):
    expected = {
        "+    return 11\n": ["overflow"],
        "+    return 21\n": ["tracer"],
        "+    return 31\n": ["reads_text"],
        "+    return 81\n": ["child"],
        "+    return 91\n": ["isolated_child"],
        "+def padded(width=41):": ["default", "signature"],
        "+def decorated(size=51):": ["decorator_saw"],
        "-    yield first": ["iterates", "never_iterates"],
        "-    items.append(None)": ["shrinks"],
        "+class Child:": ["kind", "is_a_base"],
        "-    def __len__": ["length", "is_sized"],
        "+    return 61\n": ["fails_before_its_clean_up"],
    }
    found = {
        edit: [test.partition("::test_")[2] for test in task_with(tasks, edit).swe.fail_to_pass]
        for edit in expected
    }
    assert found == expected
    assert (
        "test_hard.py::test_wants_no_encoder"
        in task_with(tasks, "+    return 61\n").swe.pass_to_pass
    )
    assert "caution" not in notes(tasks)
    # Compiled by itself, a method must still find its class and its private names.
    assert rejection_with(tasks, "__hidden - 71").rule == "undetected"
    checked = tracemill.verify(tasks)
    assert checked.ok, checked


def test_what_only_pytests_own_hooks_would_notice_still_fails_a_test(tmp_path):
    source = """
        import logging

        def log(n):
            logging.getLogger().warning("%s of %s", n, 3)

        def peek(path):
            file = open(path)
            file.close()
            return 1

        def cycle(path):
            box = [open(path)]
            box.append(box)
            box[0].close()
            return box[0].closed
    """
    tests = """
        from noisy import cycle, log, peek
        def test_log(): log(1)
        def test_peek(): peek(__file__)
        def test_closes(): assert cycle(__file__)
        def test_leaves_garbage(): cycle(__file__)
    """
    files = {
        "noisy.py": source,
        "test_noisy.py": tests,
        "pytest.ini": "[pytest]\nfilterwarnings = error",
    }
    out = tmp_path / "out"
    tracemill.inject(
        write_files(tmp_path / "repo", files), out=out, strategy=["drop_argument", "remove_call"]
    )
    assert task_with(out, '", n)').swe.fail_to_pass == ["test_noisy.py::test_log"]
    assert task_with(out, "-    file.close()").swe.fail_to_pass == ["test_noisy.py::test_peek"]
    # Which test the open file fails depends on when the collector runs.
    assert rejection_with(out, "-    box[0].close()").rule == "unstable"


def test_bugs_that_act_through_a_cache_a_mark_or_an_early_read(tmp_path):
    files = {
        "memo.py": """
            from functools import lru_cache

            SQUARES = {}

            def square(n):
                if n in SQUARES:
                    return SQUARES[n]
                SQUARES[n] = n * n
                return SQUARES[n]

            @lru_cache
            def defaults():
                return {"size": None}

            def options():
                return defaults().copy()

            def is_fast():
                return True
        """,
        "text.py": "def limit():\n    return 30\n",
        "test_memo.py": """
            import inspect
            import pytest
            import text
            from memo import defaults, is_fast, options, square

            SOURCE = inspect.getsource(text.limit)

            def test_fills(): assert square(3) == 9
            def test_hits_after_it(): assert square(3) == 9
            def test_hits_alone(): assert square(4) == square(4)
            def test_alters(): options()["size"] = 1
            def test_reads(): assert defaults() == {"size": None}
            def test_copies(): assert options() is not options()
            def test_fast(): assert is_fast()
            @pytest.mark.skipif(not is_fast(), reason="slow")
            def test_if_fast(): pass
            def test_limit(): assert text.limit() == 30
            def test_source(): assert "30" in SOURCE
        """,
    }
    out, strategies = tmp_path / "out", ["change_return", "change_constant", "drop_conversion"]
    tracemill.inject(write_files(tmp_path / "repo", files), out=out, strategy=strategies)
    assert "test_hits_after_it" in rejection_with(out, "+        return None").evidence
    assert "test_reads" in rejection_with(out, "+    return defaults()\n").evidence
    assert "test_memo.py::test_if_fast" not in task_with(out, "+    return False").swe.pass_to_pass
    assert "test_memo.py::test_source" in task_with(out, "+    return 31").swe.fail_to_pass
    assert "caution" not in notes(out)
