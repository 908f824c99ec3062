"""Reading rows. Nothing here needs Docker."""

import csv
import json
import random
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tracemill
from environments.sandbox import files
from environments.sandbox.files import EXECUTABLE, REGULAR, File
from environments.swe.imported.diffs import changed_paths, reverse
from environments.swe.patches import apply_patch, make_patch
from tests.support.cli import refusal
from tests.support.instances import BENCH, BUG, FIX, REBENCH, SMITH, write_rows


def imported(source):
    out = source.with_name(f"{source.name}.tasks")
    tracemill.import_tasks(source, kind="swe", out=out)
    return list(tracemill.records(out)), list(tracemill.rejections(out))


def row_of(task):
    part, origin = task.swe, task.swe.imported
    return {
        "instance_id": origin.instance_id,
        "repo": part.repo,
        "patch": part.bug_patch or part.fix_patch,
        "problem_statement": task.prompt,
        "FAIL_TO_PASS": part.fail_to_pass,
        "PASS_TO_PASS": part.pass_to_pass,
        **({"test_patch": origin.test_patch} if origin.test_patch else {}),
        **origin.other_columns,
    }


@pytest.mark.parametrize("name", ["swe-bench", "swe-smith", "swe-rebench-v2"])
def test_nothing_of_a_real_row_is_lost(public_data, tmp_path, name):
    source = public_data / f"swe-instances/{name}.json"
    rows = json.loads(source.read_text())
    tracemill.import_tasks(source, kind="swe", out=tmp_path)
    tasks = list(tracemill.records(tmp_path))
    assert list(map(row_of, tasks)) == (rows if isinstance(rows, list) else [rows])
    assert {task.swe.imported.format for task in tasks} == {name.removesuffix("-v2")}


def test_the_patch_is_the_bug_only_for_swe_smith(tmp_path):
    bench, smith, rebench = imported(write_rows(tmp_path / "a.jsonl", BENCH, SMITH, REBENCH))[0]
    assert [(t.swe.bug_patch, t.swe.fix_patch) for t in (bench, smith, rebench)] == [
        ("", FIX),
        (BUG, FIX),
        ("", FIX),
    ]
    assert bench.swe.imported.image == "swebench/sweb.eval.x86_64.acme_1776_ruler-7:latest"
    assert (smith.swe.files, bench.provenance.commit) == (["ruler/units.py"], "0" * 40)


def test_every_container_gives_the_same_task(tmp_path):
    flat = {key: v if isinstance(v, str) else json.dumps(v) for key, v in REBENCH.items()}
    write_rows(tmp_path / "flat.jsonl", flat)
    (tmp_path / "object.json").write_text(json.dumps(REBENCH, indent=2))
    (tmp_path / "list.json").write_text(json.dumps([REBENCH]))
    made = {"created_at": datetime(2020, 1, 2), "score": float("nan")}
    pq.write_table(pa.Table.from_pylist([REBENCH | made]), tmp_path / "rows.parquet")
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([flat, flat.values()])
    tasks = {file.name: imported(file)[0][0] for file in list(tmp_path.iterdir())}
    assert (len(tasks), len({task.id for task in tasks.values()})) == (5, 1)
    assert tasks["rows.parquet"].swe.imported.other_columns["created_at"] == "2020-01-02 00:00:00"


@pytest.mark.parametrize(
    ("row", "rule", "cause"),
    [
        (SMITH | {"problem_statement": " "}, "no_problem_statement", "empty"),
        (SMITH | {"FAIL_TO_PASS": "[]"}, "no_fail_to_pass", "any patch would pass"),
        (SMITH | {"PASS_TO_PASS": "a, b"}, "malformed", "PASS_TO_PASS is not a list"),
        (SMITH | {"patch": "Use divmod."}, "malformed", "not a diff"),
        (SMITH | {"patch": BUG[:-40]}, "malformed", "cannot be undone"),
        (SMITH | {"patch": BUG + "\ud83d"}, "malformed", "not valid Unicode"),
        (SMITH | {"image_name": None}, "unknown_format", "no test_patch"),
        (SMITH | {"image_name": "a/../b?c"}, "no_image", "cannot be the name"),
        (REBENCH | {"docker_image": None}, "no_image", "names no image"),
        (SMITH | {"instance_id": BENCH["instance_id"]}, "duplicate", "line 1"),
    ],
)
def test_an_unusable_row_is_kept_aside_with_its_cause(tmp_path, row, rule, cause):
    tasks, [rejection] = imported(write_rows(tmp_path / "rows.jsonl", BENCH, row))
    assert (len(tasks), rejection.rule, json.loads(rejection.record)) == (1, rule, row)
    assert "rows.jsonl line 2" in rejection.evidence
    assert cause in rejection.evidence


def test_other_data_is_refused(tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", {"question": "1 + 1?", "answer": 2})
    said = refusal("tasks", "import", source, "--kind", "swe", "--out", tmp_path / "out")
    assert "no column instance_id" in said


@pytest.mark.parametrize("seed", range(20))
def test_a_reversed_patch_undoes_it(tmp_path, seed):
    draw = random.Random(seed)
    lines = [b"a\n", b"b\r\n", b"\n", b"-- c\n", b"++ d\n", b"@@ -1 +1 @@\n", b"e\x0cf\n"]

    def tree():
        return {
            name: draw.choice([None, *[File(data, draw.choice([REGULAR, EXECUTABLE]))] * 3])
            for name in ("a.py", "b/c d.py", "é")
            for data in [b"".join(draw.choices(lines, k=draw.randrange(25))) + draw.choice([b"", b"z"])]
        }  # fmt: skip

    old, new = tree(), tree()
    files.write(tmp_path, new)
    patch = make_patch(old.get, new)
    assert new | apply_patch(tmp_path, reverse(patch)) == old
    assert changed_paths(patch) == sorted(name for name in old if old[name] != new[name])
