"""Bugs and statements that a teacher, or a user's function, writes."""

import pytest

import tracemill
from environments.swe.inject.authored.graft import Unusable, graft
from environments.swe.inject.candidates import SourceFile
from environments.swe.syntax import Module
from tests.support.cli import refusal
from tests.support.runs import task_with
from tests.support.server import agent, completion, failure
from tests.support.shop import write_files

SOURCE = '''\
def average(values):
    """The mean."""
    total = sum(values)

    # An empty list has none.
    return total / len(values) if values else None
'''
TESTS = """
    from stats import average
    def test_hidden_mean():
        values = [1, 2]
        assert average(values) == 1.5
    def test_empty(): assert average([]) is None
    def test_other(): pass
"""
FLOORED = "def average(values):\n    total = sum(values)\n    return total // len(values) if values else None  # Bug!\n"
REPORT = "# Wrong mean\n\nI expected one and a half from this call, but I got a whole number instead:\n```python\naverage([1, 2])\n```"


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return write_files(
        tmp_path_factory.mktemp("source") / "stats", {"stats.py": SOURCE, "test_stats.py": TESTS}
    )


def grafted(source, reply):
    module = Module(source)
    return module.edited(graft(SourceFile("f.py", 0, module), module.scopes[-1], reply).edit)


def test_only_the_new_code_is_taken_from_a_reply():
    reply = f"Here:\n```python\nimport os\n\n{FLOORED}```\nThen run:\n```\naverage([])\n```"
    assert grafted(SOURCE.encode(), reply) == SOURCE.replace(" / ", " // ").encode()
    method = b"# coding: latin-1\r\nclass A:\r\n\tdef f(self):\r\n\t\treturn '\xe9'\r\n"
    assert grafted(method, "def f(self, x):\n    return 'è'") == method.replace(b"\xe9", b"\xe8")
    tabs = b"class A:\n\tdef f(s):\n# odd\n\t\treturn '''a \n    b'''\n"
    reply = "    def f(s):\n# odd\n        'Off here.'\n        if s:\n            'note'\n            return '''a \n    b'''\n"
    assert grafted(tabs, reply) == tabs.replace(b"return", b"if s:\n\t\t\treturn")


@pytest.mark.parametrize(
    ("reply", "rule"),
    [
        ("I cannot.", "malformed"),
        ("import math\n" + SOURCE.replace("sum(", "math.fsum("), "malformed"),
        ("```python\ndef average(values):\n    return (\n```", "malformed"),
        ("def other(values):\n    return 1", "malformed"),
        (SOURCE.replace("sum(values)", "sum( values )  # changed"), "unchanged"),
        (SOURCE.replace("total", "buggy_total"), "telltale"),
    ],
)
def test_unusable_replies(reply, rule):
    with pytest.raises(Unusable, match=rule):
        grafted(SOURCE.encode(), reply)


def test_a_teacher_modifies_and_rewrites_and_is_asked_once(repo, server, tmp_path):
    def respond(body):
        hidden = "lost its body" in body["messages"][0]["content"]
        assert hidden != ("sum(values)" in body["messages"][0]["content"])
        return (
            failure(500, "down") if hidden and down else completion("Sorry." if hidden else FLOORED)
        )

    server.respond, down = respond, True
    options = {
        "out": tmp_path,
        "teacher": server.url,
        "strategy": ["lm_modify", "lm_rewrite"],
        "retries": 0,
    }
    first = tracemill.inject(repo, **options)
    assert (first.kept, first.rejected, first.failed) == (1, 0, 1)
    down = False
    for _ in range(2):
        summary = tracemill.inject(repo, **options)
    assert (summary.kept, summary.failed, len(server.requests)) == (1, 0, 3)
    assert summary.breakdown["tokens"]["prompt"] == 20
    [task], [rejection] = tracemill.records(tmp_path), tracemill.rejections(tmp_path)
    assert (task.provenance.strategy, "Bug" in task.swe.bug_patch) == ("lm_modify", False)
    assert (rejection.rule, rejection.record) == ("malformed", "Sorry.")


def test_what_a_feature_breaks_becomes_the_task(repo, server, tmp_path):
    server.respond = agent(
        "echo 'def tidy(x): return round(x)' >rounding.py; echo 'print(1)' >try_it.py; : >test_stats.py",
        "sed -i '1i from rounding import tidy' stats.py; sed -i 's|total / len(values)|tidy(&)|' stats.py",
    )
    tracemill.inject(repo, out=tmp_path / "tasks", teacher=server.url, strategy="add_feature")
    [task] = tracemill.records(tmp_path / "tasks")
    assert (task.swe.files, task.swe.functions) == (
        ["rounding.py", "stats.py"],
        ["stats.py::average"],
    )
    assert task.swe.fail_to_pass == ["test_stats.py::test_hidden_mean"]
    assert tracemill.verify(tmp_path / "tasks").ok
    solved = tracemill.rollout(tmp_path / "tasks", teacher="oracle", out=tmp_path / "oracle")
    assert solved.breakdown["verdicts"] == {"correct": 1}


def floor(source):
    yield source
    yield source.replace(" / ", " // ")


def test_a_users_own_strategy(repo, tmp_path):
    name = "tests.environments.swe.inject.test_authored:floor"
    assert tracemill.inject(repo, out=tmp_path, strategy=name).breakdown["strategies"] == {name: 1}


@pytest.mark.parametrize(
    ("style", "shown", "unshown"),
    [
        ("symptom", "Code that uses `average` ends with", "```python"),
        ("files", "The cause lies in `stats.py`.", "::"),
        ("functions", "The cause lies in `stats.py::average`.", "sum("),
        ("test", "def test_behaviour():\n    values = [1, 2]\n", "hidden"),
    ],
)
def test_statement_styles(repo, tmp_path, style, shown, unshown):
    tracemill.inject(repo, out=tmp_path, strategy="change_operator", statement=style)
    task = task_with(tmp_path, "total * len")
    assert (shown in task.prompt, unshown in task.prompt, task.swe.statement_style) == (
        True,
        False,
        style,
    )


@pytest.mark.parametrize(
    ("reply", "style"),
    [
        (completion(REPORT), "model"),
        (completion(REPORT + "\nSee test_hidden_mean."), "repro"),
        (completion(REPORT + "\nTry `return total/len(values) if values else None`."), "repro"),
        (completion(REPORT.replace("average", "median")), "repro"),
        (completion(REPORT, finish="length"), "repro"),
        (completion(""), "repro"),
    ],
)
def test_a_report_that_leaks_or_strays_gives_way(repo, server, tmp_path, reply, style):
    server.respond = lambda body: reply
    tracemill.inject(
        repo, out=tmp_path, strategy="change_operator", statement="model", teacher=server.url
    )
    [task], [request] = tracemill.records(tmp_path), server.requests
    assert (task.swe.statement_style, task.prompt == REPORT) == (style, style == "model")
    assert "average(" in task.prompt
    assert "total" not in str(request["messages"]) + task.prompt


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--strategy", "lm_modify"], "need --teacher"),
        (["--statement", "model", "--teacher", "oracle"], "controls cannot write"),
        (["--strategy", "remove_lop"], "did you mean 'remove_loop'"),
        (["--strategy", "absent:bugs"], "No module named 'absent'"),
    ],
)
def test_options_that_cannot_work(repo, tmp_path, options, cause):
    assert cause in refusal("tasks", "inject", repo, "--out", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()


def test_a_unittest_failure_is_told_with_its_set_up(tmp_path):
    tests = """
        import unittest
        from stats import average
        class Hidden(unittest.TestCase):
            def setUp(self):
                self.values = [0, 0]
            def test_zero(self):
                self.assertEqual(average(self.values), 0)
            def test_other(self): pass
    """
    repo = write_files(tmp_path / "repo", {"stats.py": SOURCE, "test_stats.py": tests})
    tracemill.inject(repo, out=tmp_path / "out", strategy="swap_operands")
    [task] = tracemill.records(tmp_path / "out")
    assert "self.values = [0, 0]\nself.assertEqual(average(self.values), 0)" in task.prompt
    assert ("ZeroDivisionError" in task.prompt, task.swe.traceback_hits_bug) == (True, True)
