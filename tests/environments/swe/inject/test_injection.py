import re

import pytest

import tracemill
from environments.swe.inject.coverage import Coverage
from tests.support.runs import notes, rejection_with, task_with
from tests.support.shop import write_files


def short(tests):
    return [test.removeprefix("tests/test_prices.py::") for test in tests]


def failing_for(tasks, added):
    return short(task_with(tasks, f"+{added}\n").swe.fail_to_pass)


def test_every_task_replays_from_cold(shop_tasks):
    checked = tracemill.verify(shop_tasks)
    assert checked.ok, checked
    assert checked.agreed == tracemill.stats(shop_tasks).kept >= 12
    assert "caution" not in notes(shop_tasks)


def test_untrustworthy_tests_are_in_neither_list(shop_tasks):
    set_aside = notes(shop_tasks)["set_aside"]
    assert {short([test])[0].partition("[")[0]: why for test, why in set_aside.items()} == {
        "test_fails": "fails",
        "test_flaky": "is flaky",
        "test_skipped": "is skipped",
        "test_random_id": "has an id that varies",
        "test_times_itself": "times itself",
        "test_needs_that_state": "does not pass alone",
    }
    for task in tracemill.records(shop_tasks):
        assert not set_aside.keys() & {*task.swe.fail_to_pass, *task.swe.pass_to_pass}
        assert "test_writes_files" in short(task.swe.pass_to_pass)


@pytest.mark.parametrize(
    ("added", "failing"),
    [
        ("    if weight >= 20:", ["test_shipping_by_weight[20-post]"]),
        ("    if weight > 21:", ["test_in_a_subprocess"]),
        ("    return 20", ["TestTax::test_reads_the_cache"]),
        ("    return sorted([6, 1, 2])", ["test_made_at_import"]),
        ("        return value + factor", ["test_closure_in_a_thread"]),
        ("    return amount + 2", ["test_late_import"]),
    ],
)
def test_a_bug_is_charged_to_the_tests_that_it_breaks(shop_tasks, added, failing):
    assert failing_for(shop_tasks, added) == failing


def test_ids_with_spaces_are_whole(shop_tasks):
    failing = failing_for(shop_tasks, "    if weight < 20:")
    assert "test_shipping_by_weight[30-freight for heavy goods]" in failing


def test_bugs_lie_only_in_source_that_tests_reach(shop_tasks):
    tasks, rejected = list(tracemill.records(shop_tasks)), list(tracemill.rejections(shop_tasks))
    files = {path for task in tasks for path in task.swe.files}
    assert files == {f"src/shop/{name}.py" for name in ("prices", "catalogue", "late", "legacy")}
    for patch in [t.swe.bug_patch for t in tasks] + [r.record for r in rejected]:
        assert "-    return amount + 1" not in patch
    singles = [t for t in tasks if not t.provenance.strategy.startswith("combine")]
    singles += [r for r in rejected if not r.evidence.startswith("combine")]
    assert len(singles) == notes(shop_tasks)["candidates"]
    assert len({t.swe.bug_patch for t in tasks}) == len(tasks)


def test_a_hang_is_rejected_with_its_patch(shop_tasks):
    [hang] = [r for r in tracemill.rejections(shop_tasks) if "+        n += 1" in r.record]
    assert hang.rule == "hangs"


def test_statements_show_the_failure_and_no_secret(shop_tasks):
    for task in tracemill.records(shop_tasks):
        assert re.search("Error|Warning|has no body", task.prompt)
        assert "test_" not in task.prompt
        assert task.provenance.strategy not in task.prompt + task.id
        for line in task.swe.fix_patch.splitlines()[3:]:
            assert not (line.startswith("+") and len(line) > 16 and line[1:].strip() in task.prompt)
    task = task_with(shop_tasks, "+    if weight >= 20:")
    assert "way = 'post'\nweight = 20\nassert prices.shipping(weight) == way" in task.prompt
    assert "assert 'freight for heavy goods' == 'post'" in task.prompt


def test_growing_the_limit_and_changing_workers_give_the_same_records(shop, shop_tasks, tmp_path):
    before = {path: path.read_bytes() for path in shop.rglob("*") if path.is_file()}
    assert tracemill.inject(shop, out=tmp_path, limit=3, workers=1).kept == 3
    assert tracemill.inject(shop, out=tmp_path, limit=40, workers=3).kept == 40
    assert list(tracemill.records(tmp_path)) == list(tracemill.records(shop_tasks))[:40]
    assert before == {path: path.read_bytes() for path in shop.rglob("*") if path.is_file()}
    with pytest.raises(tracemill.TracemillError, match="'seed' was 0 and is now 1"):
        tracemill.inject(shop, out=tmp_path, limit=40, seed=1)


def test_the_exact_path_agrees_with_the_fast_one(shop, shop_tasks, tmp_path):
    tracemill.inject(shop, out=tmp_path, limit=4, exact=True)
    assert list(tracemill.records(tmp_path)) == list(tracemill.records(shop_tasks))[:4]


def test_the_audit_catches_a_wrong_map_and_redoes_earlier_tasks(tmp_path, monkeypatch, capsys):
    tests = "".join(f"def test_{n}(): assert twice(3) == 6\n" for n in range(4))
    repo = write_files(
        tmp_path / "repo",
        {
            "calc.py": "def twice(n):\n    return n * 2\n",
            "test_calc.py": f"from calc import twice\n{tests}def test_other(): pass\n",
        },
    )
    select = Coverage.select
    monkeypatch.setattr(Coverage, "select", lambda *arguments: select(*arguments)[:1])
    with monkeypatch.context() as unaudited:

        async def nothing(*_):
            return []

        unaudited.setattr("environments.swe.inject.injection.Injection._audit", nothing)
        tracemill.inject(repo, out=tmp_path / "out", limit=1)
    assert not tracemill.verify(tmp_path / "out").ok

    assert tracemill.inject(repo, out=tmp_path / "out", limit=3).kept == 3
    assert "The audit found" in capsys.readouterr().err
    assert [len(task.swe.fail_to_pass) for task in tracemill.records(tmp_path / "out")] == [4, 4, 4]
    assert tracemill.verify(tmp_path / "out").ok


def test_a_bug_whose_tests_lean_on_each_other_is_rejected(tmp_path):
    source = """
        state = {}

        def lexer():
            if not state:
                state["ready"] = True
                state["size"] = [4][0]
            return state
    """
    tests = """
        from lazy import lexer
        def test_first(): assert lexer()
        def test_second(): assert lexer()
        def test_other(): pass
    """
    repo = write_files(tmp_path / "repo", {"lazy.py": source, "test_lazy.py": tests})
    tracemill.inject(repo, out=tmp_path / "out", strategy="change_constant")
    found = rejection_with(tmp_path / "out", "= [4][1]")
    assert found.rule == "unstable"


@pytest.mark.parametrize("delay", [0, 300_000], ids=["quick", "slow"])
def test_a_bug_that_leaks_state_through_a_passing_test_is_rejected(tmp_path, delay):
    source = """
        from contextlib import contextmanager

        SETTINGS = {"digits": 2}

        @contextmanager
        def precision(digits):
            old = SETTINGS["digits"]
            SETTINGS["digits"] = digits
            yield
            SETTINGS["digits"] = old
    """
    tests = f"""
        from config import SETTINGS, precision
        def test_leaks():
            with precision(5):
                assert sum(map(len, map(str, range({delay} * 5)))) >= 0
        def test_victim(): assert SETTINGS["digits"] == 2
        def test_detects():
            with precision(7): pass
            assert SETTINGS["digits"] != 7
    """
    repo = write_files(tmp_path / "repo", {"config.py": source, "test_config.py": tests})
    tracemill.inject(repo, out=tmp_path / "out", strategy="remove_assignment")
    found = rejection_with(tmp_path / "out", '-    SETTINGS["digits"] = old')
    assert (found.rule, "test_victim" in found.evidence) == ("unstable", True)


def test_a_bug_that_shows_under_one_hash_seed_only_is_rejected(tmp_path):
    source = "import os\ndef seed():\n    return os.environ['PYTHONHASHSEED'] == '0' and False\n"
    tests = "from luck import seed\ndef test_a(): assert not seed()\ndef test_b(): pass\n"
    repo = write_files(tmp_path / "repo", {"luck.py": source, "test_luck.py": tests})
    tracemill.inject(repo, out=tmp_path / "out")
    found = rejection_with(tmp_path / "out", "and True")
    assert found.rule == "unstable"


def test_a_test_that_seldom_fails_is_found_out_and_set_aside(tmp_path):
    # Process ids only rise in a sandbox, so it passes at first and then fails now and then.
    tests = """
        import os
        from calc import poly
        def test_value(): assert poly(3) == 25
        def test_seldom():
            poly(1)
            assert os.getpid() < 8 or os.getpid() % 3
        def test_other(): pass
    """
    source = "def poly(n):\n    return 2 * n * n + 3 * n - 4 + 1 + 1\n"
    repo = write_files(tmp_path / "repo", {"calc.py": source, "test_calc.py": tests})
    tracemill.inject(repo, out=tmp_path / "out", workers=1)
    assert notes(tmp_path / "out")["set_aside"] == {"test_calc.py::test_seldom": "is flaky"}
    lists = {
        (*t.swe.fail_to_pass, *t.swe.pass_to_pass) for t in tracemill.records(tmp_path / "out")
    }
    assert lists == {("test_calc.py::test_value", "test_calc.py::test_other")}


def test_a_task_records_where_its_bug_lies(shop_tasks):
    task = task_with(shop_tasks, "+    if weight >= 20:").swe
    assert [(s.path, s.first_line, s.last_line) for s in task.spans] == [
        ("src/shop/prices.py", 5, 5)
    ]
    assert (task.functions, task.traceback_hits_bug) == (["src/shop/prices.py::shipping"], False)
    raising = task_with(
        shop_tasks,
        '-    if weight > 20:\n-        return "freight for heavy goods"\n-    return "post"',
    )
    assert (raising.provenance.strategy, raising.swe.traceback_hits_bug) == ("implement", True)
    assert "`shipping` in `src/shop/prices.py` has no body" in raising.prompt


def test_a_bug_that_breaks_nearly_everything_is_stopped_early(tmp_path):
    tests = "import pytest\nfrom calc import one\n@pytest.mark.parametrize('n', range(40))\ndef test_a(n): assert one() == 1\n"
    repo = write_files(
        tmp_path / "repo", {"calc.py": "def one():\n    return 1\n", "test_calc.py": tests}
    )
    assert tracemill.inject(repo, out=tmp_path / "out").kept == 0
    assert rejection_with(tmp_path / "out", "+    return 2").evidence.endswith(
        "At least 11 tests fail."
    )
