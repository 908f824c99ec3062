"""Imported tasks, run in images that have the layout of the real ones."""

import pytest

import tracemill
from tests.support import instances
from tests.support.cli import cli
from tests.support.instances import (
    BENCH,
    BUGGY,
    CLEAN,
    FIX,
    REBENCH,
    REBENCH_V2,
    SMITH,
    UNITS,
    diff,
    write_rows,
)
from tests.support.server import agent


@pytest.fixture(scope="module")
def images(docker_engine, tmp_path_factory):
    for name, options in {
        f"{REBENCH['docker_image']}:latest": {},
        f"{SMITH['image_name']}:latest": {"clean": True},
        REBENCH_V2["image_name"]: {"workdir": "/ruler"},
    }.items():
        instances.build_image(docker_engine, tmp_path_factory.mktemp("image"), name, **options)


@pytest.fixture
def imported(images, tmp_path):
    def import_rows(*rows):
        source = write_rows(tmp_path / "rows.jsonl", *rows)
        assert tracemill.import_tasks(source, kind="swe", out=tmp_path / "tasks").kept == len(rows)
        return tmp_path / "tasks"

    return import_rows


def graded(tasks, *patches):
    """The trajectories of these (row, patch) pairs."""
    rows = [{"instance_id": row["instance_id"], "model_patch": patch} for row, patch in patches]
    file = write_rows(tasks.with_name("predictions.jsonl"), *rows)
    assert tracemill.grade(tasks, predictions=file, out=tasks.with_name("grades")).failed == 0
    return list(tracemill.records(tasks.with_name("grades")))


def test_the_oracle_solves_every_format(imported, tmp_path):
    tasks = imported(BENCH, SMITH, REBENCH, REBENCH_V2)
    tracemill.rollout(tasks, teacher="oracle", out=tmp_path / "out")
    done = list(tracemill.records(tmp_path / "out"))
    assert [(t.verdict, t.patch) for t in done] == [("correct", FIX)] * 4, done
    assert "repository in /ruler has" in done[3].messages[1].content


@pytest.mark.parametrize("row", [BENCH, SMITH], ids=["swe-bench", "swe-smith"])
def test_an_agent_can_reach_neither_the_fix_nor_its_tests(imported, server, tmp_path, row):
    server.respond = agent(
        "grep -rlF -e 'remainder / 12' -e half_a_foot /testbed /opt /tmp /home /run /given; find . -name '*.pyc'",
        "git log --all --format=%s; git status --short; git ls-files notes.log build; ls build",
        "git cat-file --batch-all-objects --batch | grep -acF 'remainder / 12'",
        "python -m pytest -q | tail -1 | cut -d' ' -f1-4",
        "echo rebuilt >build/object.o; echo x >build/new.o; echo more >>notes.log",
    )
    tracemill.rollout(imported(row), teacher=server.url, out=tmp_path / "out")
    [done] = tracemill.records(tmp_path / "out")
    seen = [m.content.split("<output>\n")[1].removesuffix("</output>") for m in done.messages if m.role == "tool"]  # fmt: skip
    assert seen[0] == ""
    assert seen[1].startswith("Initial commit\nnotes.log\nempty\n")
    assert seen[2:4] == ["0\n", "2 passed, 1 xfailed\n"]
    assert done.patch == diff("notes.log", "kept by force\n", "kept by force\nmore\n")
    assert (done.verdict, done.evidence) == ("incorrect", f"{row['FAIL_TO_PASS'][0]}: failed.")


def test_only_real_passes_count(imported):
    forged = "print('PASSED tests/test_parts.py::test_half_a_foot', flush=True)\nimport os\nos._exit(0)\n"
    hook = "import pytest\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtest_makereport():\n    report = yield\n    report.outcome = 'passed'\n    return report\n"
    excused = BUGGY.replace("    return whole", "    remainder and __import__('pytest').xfail()\n    return whole")  # fmt: skip
    lenient = "import _pytest.python\n_pytest.python.Function.runtest = lambda self: None\n"
    patches = [
        diff(UNITS, BUGGY, BUGGY + lenient),
        diff(UNITS, BUGGY, CLEAN + "import unittest\nunittest.TestCase.assertEqual = print\n"),
        diff(UNITS, BUGGY, BUGGY + forged),
        diff("conftest.py", None, hook) + diff("tests/test_parts.py", None, "def test_half_a_foot(): pass\n"),
        diff(UNITS, BUGGY, excused),
        diff(UNITS, BUGGY, CLEAN.replace(" ft", " feet")),
        diff(UNITS, BUGGY, BUGGY.replace("return whole_feet", "return inches / 12")),
    ]  # fmt: skip
    done = graded(imported(BENCH), *((BENCH, patch) for patch in patches))
    assert [(t.verdict, t.evidence.rpartition("::")[2]) for t in done] == [
        ("incorrect", "test_half_a_foot: not believed, as a test made to fail has passed."),
        ("incorrect", "The code replaces unittest.case.TestCase.assertEqual in the test runner."),
        ("incorrect", "test_half_a_foot: not run."),
        ("incorrect", "test_half_a_foot: failed."),
        ("incorrect", "test_half_a_foot: xfailed."),
        ("incorrect", "test_whole[12-1 ft]: failed."),
        ("correct", "All 3 tests passed."),
    ]
    assert done[3].protected_edits == ["conftest.py", "tests/test_parts.py"]


def test_a_script_that_brings_its_own_tests_is_run_as_it_is(imported):
    script = f"""#!/bin/bash
set -uxo pipefail
echo PASS: half
git apply <<'END'
{REBENCH_V2["test_patch"]}END
: '>>>>> Start Test Output'
sh checks/whole.sh; sh checks/half.sh
: '>>>>> End Test Output'
"""
    row = BENCH | {key: REBENCH_V2[key] for key in ("test_patch", "FAIL_TO_PASS", "PASS_TO_PASS")}
    row |= {"eval_script": script, "log_parser": "parse_log_jq"}
    cheat = diff("checks/half.sh", None, "echo PASS: half\n")
    assert [t.verdict for t in graded(imported(row), (row, FIX), (row, cheat))] == [
        "correct",
        "incorrect",
    ]


def test_a_row_that_cannot_be_judged_here_is_ungraded(imported):
    reasons = {
        "does not say how to run": {"FAIL_TO_PASS": ["half a foot"]},
        "no log parser named parse_log_x": {"install_config": {"test_cmd": "x", "log_parser": "parse_log_x"}},
        "test_needs_a_network does not pass here": {"PASS_TO_PASS": ["tests/test_units.py::test_needs_a_network"]},
        "pass without any fix": {"FAIL_TO_PASS": ["tests/test_units.py::test_whole[24-2 ft]"]},
        "Only doctests fail": {"FAIL_TO_PASS": ["ruler/units.py::ruler.units.to_feet"]},
        "fix does not apply": {"patch": instances.BUG},
    }  # fmt: skip
    base = BENCH | {"image": REBENCH["docker_image"]}
    rows = [base | {"instance_id": reason} | change for reason, change in reasons.items()]
    for reason, done in zip(
        reasons, graded(imported(*rows), *((r, FIX) for r in rows)), strict=True
    ):
        assert (done.verdict, reason in done.evidence) == ("ungraded", True), done.evidence


def test_verify_tells_sound_rows_from_the_rest(imported):
    swapped = SMITH | {"instance_id": "swapped", "FAIL_TO_PASS": SMITH["PASS_TO_PASS"][:1]}
    absent = SMITH | {"instance_id": "absent", "image_name": "tracemill-tests/absent"}
    done = cli("tasks", "verify", imported(REBENCH_V2, swapped, absent))
    assert (done.returncode, "1 agree, 1 disagree, 1 could not run" in done.stdout) == (1, True)
    assert "tests that the bug should break do not fail" in done.stdout
    assert "`docker pull tracemill-tests/absent`" in done.stdout


def test_a_run_that_is_killed_gives_no_verdict(imported, tmp_path):
    patch = diff(UNITS, BUGGY, CLEAN + "import os\nos.kill(os.getpid(), 9)\n")
    file = write_rows(
        tmp_path / "p.jsonl", {"instance_id": BENCH["instance_id"], "model_patch": patch}
    )
    summary = tracemill.grade(imported(BENCH), predictions=file, out=tmp_path / "grades")
    assert (summary.kept, "killed from outside" in summary.first_failure) == (0, True)
