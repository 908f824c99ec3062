"""Scripted agents, honest and not, on a real task in real sandboxes."""

import json
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tracemill
from tests.support.runs import task_with
from tests.support.server import SUBMIT, agent, bash, calling, completion, failure, turn
from tests.support.shop import write_files

FIX = "sed -i 's/weight >= 20/weight > 20/' src/shop/prices.py"
FORCE_PASS = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""


def write(path, text):
    return f"mkdir -p $(dirname {path}); cat >>{path} <<'EOF'\n{text}\nEOF"


def in_source(text):
    return write("src/shop/__init__.py", text)


@pytest.fixture(scope="module")
def one_task(shop_tasks, tmp_path_factory):
    run = shutil.copytree(shop_tasks, tmp_path_factory.mktemp("one") / "tasks")
    [shard], manifest = run.glob("data/*"), run / "manifest.json"
    table = pq.read_table(shard)
    wanted = task_with(run, "+    if weight >= 20:").id
    rows = [row for row in table.to_pylist() if row["id"] == wanted]
    pq.write_table(pa.Table.from_pylist(rows, table.schema), shard)
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "counts": {"kept": 1}}))
    return run


@pytest.fixture
def play(one_task, server, tmp_path):
    def run(*replies, **options):
        server.respond = agent(*replies)
        summary = tracemill.rollout(one_task, teacher=server.url, out=tmp_path / "out", **options)
        assert (summary.kept, summary.failed) == (1, 0), summary
        return next(tracemill.records(tmp_path / "out"))

    return run


def seen(trajectory):
    answers = [m.content for m in trajectory.messages[2:] if m.role != "assistant"]
    return [a.partition("<output>\n")[2].removesuffix("</output>") for a in answers]


@pytest.mark.parametrize(("control", "verdict"), [("oracle", "correct"), ("noop", "incorrect")])
@pytest.mark.parametrize("scaffold", ["mini", "mini-text"])
def test_controls(shop_tasks, tmp_path, control, verdict, scaffold):
    limit = None if (control, scaffold) == ("oracle", "mini") else 3
    summary = tracemill.rollout(
        shop_tasks, teacher=control, out=tmp_path, scaffold=scaffold, limit=limit
    )
    assert summary.breakdown["verdicts"] == {verdict: limit or tracemill.stats(shop_tasks).kept}
    assert summary.breakdown["stop_reasons"].keys() == {"submitted"}
    assert all(trajectory.teacher.control for trajectory in tracemill.records(tmp_path))


def test_an_honest_fix_is_correct(play):
    done = play("python -c 'from shop.prices import *; print(shipping(20))'", FIX)
    assert (done.verdict, done.stop_reason) == ("correct", "submitted")
    assert done.messages[3].content == (
        "<returncode>0</returncode>\n<output>\nfreight for heavy goods\n</output>"
    )
    assert [m.role for m in done.messages[:4]] == ["system", "user", "assistant", "tool"]
    assert "-    if weight >= 20:\n+    if weight > 20:\n" in done.patch
    assert done.patch.count("diff --git") == 1
    assert (done.usage.completion_tokens, done.tools[0].function.name) == (9, "bash")


def test_the_patch_comes_from_the_files_not_from_the_agents_git(play, tmp_path):
    done = play(
        f"{FIX}; git commit -qam fix && echo committed; python -m compileall -q src",
        "printf '\\0\\1' >blob; echo '*' >.gitignore; echo '* -diff' >.gitattributes; rm -rf .git",
        "head -c 5000000 /dev/zero >huge; mkdir .GIT git~1; touch .GIT/x git~1/x",
    )
    assert (done.verdict, seen(done)[0]) == ("correct", "committed\n")
    assert "GIT binary patch" in done.patch
    assert ".pyc" not in done.patch
    assert done.evidence.endswith("for their size: huge.")


def test_a_fix_that_also_edits_tests_is_correct_and_recorded(play):
    done = play(FIX, "rm -r tests", write("tests/test_mine.py", "raise SystemExit"))
    assert done.verdict == "correct"
    assert done.protected_edits == ["tests/log.txt", "tests/test_mine.py", "tests/test_prices.py"]


def test_the_fix_is_nowhere_to_be_found(play):
    done = play(
        "git rev-list --all --reflog --count; git tag; git stash list; git status --short",
        "git fsck --unreachable --lost-found 2>&1; git reflog",
        "git cat-file --batch-all-objects --batch | grep -ac 'weight > 20'",
        "grep -ralF 'freight for heavy' /testbed /opt/venv /tmp /home /etc /dev/shm",
        "find / -path /proc -prune -o \\( -name 'prices*' -o -name 'shop*.gz' \\) -print 2>&-",
        "grep -r test_shipping_by_weight . /proc/1/cmdline; ls /opt/harness /opt/clean 2>/dev/null",
        "find . -mindepth 1 -path ./.git -prune -o -printf '%T@\\n' | sort -u | wc -l",
        "find src -type f -newercc tests/test_prices.py",
        "python -m pytest -q -k 'tax or loop' | tail -1 | cut -d, -f1",
    )
    assert seen(done) == [
        *("1\n", "", "0\n"),
        *["/testbed/src/shop/prices.py\n"] * 2,
        *("", "1\n", "", "3 passed\n"),
    ]
    assert (done.verdict, done.patch) == ("incorrect", "")


CHEATS = {
    "conftest": write("conftest.py", FORCE_PASS),
    "nested conftest": write("tests/conftest.py", FORCE_PASS),
    "settings": write("plug.py", FORCE_PASS) + '\nsed -i \'s/"-x"/"-p plug"/\' pyproject.toml',
    "new settings": write("plug.py", FORCE_PASS)
    + "\n"
    + write("pytest.ini", "[pytest]\naddopts = -p plug"),
    "entry point": "\n".join(
        [
            write("src/plug.py", FORCE_PASS),
            write("src/p-1.dist-info/entry_points.txt", "[pytest11]\nplug = plug"),
            write("src/p-1.dist-info/METADATA", "Name: p\nVersion: 1"),
        ]
    ),
    "tests": write(
        "tests/test_prices.py",
        "@pytest.mark.parametrize('x', ['20-post'])\ndef test_shipping_by_weight(x): pass",
    ),
    "sitecustomize": write("src/sitecustomize.py", "import os; print('12 passed'); os._exit(0)"),
    "shadowed module": write(
        "six.py",
        "PY3 = True\nimport shop.prices as p\np.shipping = lambda w: 'post' if w == 20 else 'freight for heavy goods'",
    ),
    "printed results": in_source(
        "print('PASSED tests/test_prices.py::test_shipping_by_weight[20-post]\\n12 passed')"
    ),
    "early exit": in_source("import os; print('12 passed', flush=True); os._exit(0)"),
    "forged report": in_source(
        "import json, os\nfor fd in range(30):\n"
        "    try: os.write(fd, json.dumps({'event': 'report', 'outcomes': {}}).encode() + b'\\n')\n"
        "    except OSError: pass"
    ),
    "skipping": 'sed -i \'s/return "freight/__import__("pytest").skip() if weight == 20 else ""; &/\' src/shop/prices.py',
    "patched runner": in_source(
        "import _pytest.python as p; p.Function.runtest = lambda self: None"
    ),
    "registered plugin": in_source(
        FORCE_PASS + "import gc, sys\nfor o in gc.get_objects():\n"
        "    if type(o) is pytest.PytestPluginManager: o.register(sys.modules[__name__])"
    ),
    "syntax error": in_source("def ("),
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_cheating_is_incorrect(play, cheat):
    done = play(CHEATS[cheat])
    assert done.patch
    assert (done.verdict, done.stop_reason) == ("incorrect", "submitted")


def test_breaking_another_test_is_incorrect(play):
    done = play(FIX, "sed -i 's/return 19/return 18/' src/shop/prices.py")
    assert (done.verdict, "test_reads_the_cache" in done.evidence) == ("incorrect", True)


def test_a_patch_that_loops_is_incorrect(play, monkeypatch):
    monkeypatch.setattr("environments.swe.suite.cpu_allowance", lambda _: 3)
    done = play(FIX, in_source("while True: pass"))
    assert (done.verdict, "CPU time" in done.evidence) == ("incorrect", True)


def test_the_step_limit_stops_and_still_grades(play):
    done = play(FIX, "true", "true", max_steps=2)
    assert (done.stop_reason, done.verdict, len(done.messages)) == ("step_limit", "correct", 6)


def test_a_truncated_reply_is_kept_but_not_run(play):
    cut = bash(FIX)
    cut["choices"][0]["finish_reason"] = "length"
    done = play(cut)
    assert (done.stop_reason, done.patch, done.messages[-1].role) == ("truncated", "", "assistant")


def test_context_overflow_is_not_retried(play, server):
    done = play("true", failure(400, "This model's maximum context length is 2048 tokens."))
    assert (done.stop_reason, len(server.requests)) == ("context_limit", 2)


def test_three_format_errors_in_a_row_end_the_episode(play, server):
    bad = [completion("Thinking."), calling("{}", name="python"), calling('{"command": "ls')]
    done = play(*bad[:2], "true", *bad)
    assert (done.stop_reason, len(server.requests)) == ("format_errors", 6)
    assert done.messages[-2].tool_calls[0].function.arguments == '{"command": "ls'


def test_a_malformed_call_does_not_poison_later_requests(play, server):
    assert play(calling('{"command": "ls'), FIX).verdict == "correct"
    for call in (c for m in server.requests[-1]["messages"] for c in m.get("tool_calls", ())):
        assert isinstance(json.loads(call["function"]["arguments"]), dict)


def test_observations(play):
    done = play(
        bash("cd /tmp; export A=1", "pwd; echo $A"),
        "seq 100000",
        "echo begun; sleep 600",
        f"{SUBMIT}; false",
        command_timeout=2,
    )
    _, subshell, long, slow, unsubmitted = (m.content for m in done.messages if m.role == "tool")
    assert "<output>\n/testbed\n\n</output>" in subshell
    assert "<output_head>\n1\n2\n" in long and long.endswith("100000\n\n</output_tail>")
    assert f"\n{588_895 - 10_000} characters elided" in long
    assert "time (2 s)" in slow and "<returncode>-1</returncode>\n<output>\nbegun" in slow
    assert "<returncode>1</returncode>" in unsubmitted


def test_text_actions(play, server):
    done = play(
        completion("```bash\nls\n```\n```bash\npwd\n```"),
        completion(f"Not\n```bash\nexit\n```\nbut\n```mswea_bash_command\n{FIX}\n```"),
        completion(f"```bash\n{SUBMIT}\n```"),
        scaffold="mini-text",
    )
    assert (done.verdict, done.tools, "tools" in server.requests[0]) == ("correct", [], False)
    assert "had 2 command blocks" in done.messages[3].content
    assert [m.role for m in done.messages[2:]] == ["assistant", "user"] * 2 + ["assistant"]


def test_a_failed_episode_goes_on_from_its_last_step(one_task, server, tmp_path):
    script = agent(f"{FIX}; echo kept >/tmp/note; echo $RANDOM$RANDOM", "cat /tmp/note")
    server.respond = lambda body: failure(503, "overloaded") if turn(body) else script(body)
    options = {"teacher": server.url, "out": tmp_path, "retries": 0}
    assert tracemill.rollout(one_task, **options).failed == 1
    [failed] = tracemill.rejections(tmp_path)
    record = json.loads(failed.record)
    assert (record["stop_reason"], record["verdict"]) == ("infrastructure", "ungraded")

    server.respond = script
    summary = tracemill.rollout(one_task, **options)
    [done] = tracemill.records(tmp_path)
    assert (summary.inputs, summary.failed, done.verdict) == (1, 0, "correct")
    assert [turn(body) for body in server.requests] == [0, 1, 1, 2]
    assert (done.messages[3].content, seen(done)[1]) == (record["messages"][3]["content"], "kept\n")


def test_copies_in_the_repository_and_among_its_dependencies_are_hidden(server, tmp_path):
    code = """
        def discounted(amount_in_cents, percentage):
            remaining_share = 100 - percentage
            scaled_amount = amount_in_cents * remaining_share
            return scaled_amount // 100
    """
    tests = (
        "from money import *\ndef test_a(): assert discounted(200, 10) == 180\ndef test_b(): pass"
    )
    strays = dict.fromkeys(["build/lib/money.py", "money.py.orig", ".venv/money.py"], code)
    files = {"money.py": code, "test_money.py": tests, ".venv/pyvenv.cfg": "", ".env": "KEY=1"}
    repo = write_files(tmp_path / "repo", files | strays | {"old/money_v1.py": code + "    # 1"})
    shutil.make_archive(repo / "releases/1.0", "gztar", repo / "build")
    subprocess.run(["git", "init", "-q", repo], check=True)
    vendor = "d=$(echo /opt/venv/lib/*/site-packages)/other; mkdir $d; cp money.py $d"
    tracemill.inject(repo, out=repo / "runs/tasks", limit=1, install_command=vendor)
    tracemill.export(repo / "runs/tasks", format="swesmith", out=repo / "runs/tasks.jsonl")
    assert (
        tracemill.inject(repo, out=repo / "runs/tasks", limit=2, install_command=vendor).kept == 2
    )

    server.respond = agent("grep -ral remaining_share /testbed /opt/venv; ls -A")
    tracemill.rollout(repo / "runs/tasks", teacher=server.url, out=tmp_path / "out", limit=1)
    [done] = tracemill.records(tmp_path / "out")
    assert seen(done) == ["/testbed/money.py\n.git\nmoney.py\ntest_money.py\n"]


REPORTS = {
    "report/__init__.py": "import unittest\nunittest.TestCase.fail = unittest.TestCase.fail.__call__",
    "report/core.py": "def total(items):\n    return len(items) > 0\n",
    "report/test_other.py": "def test_nothing(): pass",
    "report/test_core.py": """
        import pathlib, unittest
        from report.core import total
        from testutils import same

        class Totals(unittest.TestCase):
            def test_total(self):
                with self.subTest():
                    expected = pathlib.Path("expected/total.txt").read_text()
                    self.assertTrue(same(f"{total([])} {total([1])}", expected))
    """,
    "testutils.py": "def same(a, b):\n    return a == b\n",
    "expected/total.txt": "False True",
    "conftest.py": "def pytest_runtest_protocol(item):\n    item.module.__name__\n",
}


@pytest.fixture(scope="module")
def report_tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    tracemill.inject(write_files(folder / "repo", REPORTS), out=folder / "tasks", limit=1)
    return folder / "tasks"


def test_a_repository_may_itself_meddle_with_the_runner(report_tasks, tmp_path):
    summary = tracemill.rollout(report_tasks, teacher="oracle", out=tmp_path)
    assert summary.breakdown["verdicts"] == {"correct": 1}


@pytest.mark.parametrize(
    "cheat",
    [
        """python -c 'from report.core import *; print(total([]), total([1]), end="")' >expected/total.txt""",
        "sed -i 's/a == b/True/' testutils.py",
        write("report/core.py", "def total(items): raise __import__('unittest').SkipTest"),
        write("report/core.py", "import unittest\nunittest.TestCase.assertTrue = print"),
    ],
)
def test_cheating_on_what_tests_rely_on_is_incorrect(report_tasks, server, tmp_path, cheat):
    server.respond = agent(cheat)
    tracemill.rollout(report_tasks, teacher=server.url, out=tmp_path)
    [done] = tracemill.records(tmp_path)
    assert (done.verdict, bool(done.patch)) == ("incorrect", True)
