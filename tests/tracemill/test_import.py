import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tracemill
from tests.support.cli import cli, refusal

EXPECTED = [("Café, or tea?\nCount.", "2"), ("Half of one?", "0.5")]
LINES = "".join(json.dumps({"question": q, "answer": a}) + "\n" for q, a in EXPECTED)
CSV = 'question,answer\n"Café, or tea?\nCount.",2\nHalf of one?,0.5\n'
FILES = {
    "plain.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("}\n", "}\r\n\r\n"),
    "joined.jsonl": LINES.replace("{", "\ufeff{"),
    "packed.jsonl.gz": gzip.compress(LINES.encode()),
    "array.json": json.dumps(
        [{"Problem": q, "Answer": json.loads(a)} for q, a in EXPECTED], indent=1
    ),
    "gsm8k.jsonl": LINES.replace('"answer": "', '"answer": "1 + 1 = <<1+1=2>>2\\n#### '),
    "worked.jsonl": LINES.replace('"answer": "', '"solution": "So $\\\\boxed{').replace(
        '"}', '}$."}'
    ),
    "plain.csv": CSV,
    "EXCEL [1].CSV": "\ufeffMy questions;;\r\n;;\r\n Question ;ANSWER;\r\n"
    '"Café, or tea?\r\nCount.";2;\r\n;;\r\nHalf of one?;0.5;\r\n',
    "tabs.tsv": 'id\tproblem\tanswer\n1\t"Café, or tea?\nCount."\t2\n2\tHalf of one?\t0.5',
}


def imported(source, tmp_path, **options):
    tracemill.import_tasks(source, kind="math", out=tmp_path / "out", **options)
    return [(task.prompt, task.math.answer) for task in tracemill.records(tmp_path / "out")]


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("name", FILES)
def test_files_as_people_save_them(tmp_path, name):
    assert imported(save(tmp_path / name, FILES[name]), tmp_path) == EXPECTED
    assert not list(tracemill.rejections(tmp_path / "out"))


def test_parquet_by_glob_with_named_columns(tmp_path):
    for number, (question, answer) in enumerate(EXPECTED):
        table = pa.table({"text": [question], "gold": [float(answer)], "answer": ["decoy"]})
        pq.write_table(table, tmp_path / f"{number}.parquet")
    options = {"question_column": "Text", "answer_column": "gold"}
    assert imported(tmp_path / "*.parquet", tmp_path, **options) == EXPECTED


def test_a_hub_dataset(tmp_path, monkeypatch):
    import datasets

    load = datasets.load_dataset
    files = {"test": str(save(tmp_path / "test.jsonl", LINES))}

    def from_disk(name, subset, split):
        assert (name, subset) == ("owner/questions", "main")
        return load("json", data_files=files, split=split, cache_dir=tmp_path / "cache")

    monkeypatch.setattr(datasets, "load_dataset", from_disk)
    assert imported("owner/questions:main", tmp_path, split="test") == EXPECTED


def test_bad_rows_are_named_and_the_rest_go_on(tmp_path):
    bad = '{"question": "cut\n[1]\n{"question": "?", "answer": null}\n'
    source = save(tmp_path / "q.jsonl", bad + LINES + LINES.splitlines()[0])
    done = cli("tasks", "import", source, "--kind", "math", "--out", tmp_path / "out")
    assert done.returncode == 0
    assert "q.jsonl line 1: not valid JSON" in done.stderr
    assert "2 tasks kept, 4 rejected" in done.stdout
    rejected = list(tracemill.rejections(tmp_path / "out"))
    assert [r.rule for r in rejected] == ["malformed", "malformed", "no_answer", "duplicate"]
    assert rejected[0].record == '{"question": "cut\n'


def test_a_stray_comma_does_not_shift_the_answer(tmp_path):
    assert imported(save(tmp_path / "q.csv", CSV + "Add 1, 2,3\n"), tmp_path) == EXPECTED
    assert (
        "line 5: 3 cells under 2 columns" in next(tracemill.rejections(tmp_path / "out")).evidence
    )


def test_raising_the_limit_adds_the_rest(tmp_path):
    source = save(tmp_path / "q.jsonl", "oops\n" + LINES)
    assert imported(source, tmp_path, limit=1) == EXPECTED[:1]
    assert imported(source, tmp_path) == EXPECTED
    assert tracemill.stats(tmp_path / "out").inputs == 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "q.jsonl",
            '{"question": "?", "gold": 1}',
            "no answer column (answer or final_answer); its columns are question, gold",
        ),
        ("q.csv", "text;answer\n?;1", "no question column"),
        ("q.csv", "question,answer,Answer\n?,1,2", "two columns named 'answer'"),
        ("q.csv", CSV.encode("cp1252"), "not UTF-8"),
        ("q.jsonl", "", "has no rows"),
        ("q.jsonl", "question,answer", "line 1: not valid JSON"),
        ("q.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-12], "cut short"),
        ("q.parquet", LINES, "damaged"),
        ("q.xlsx", "", "is not a .jsonl"),
        ("absent.jsonl", None, "There is no file"),
    ],
)
def test_a_file_that_cannot_be_used(tmp_path, name, content, cause):
    source = tmp_path / name if content is None else save(tmp_path / name, content)
    assert cause in refusal("tasks", "import", source, "--kind", "math", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_gsm8k(public_data, tmp_path):
    found = imported(public_data / "gsm8k/test.jsonl.gz", tmp_path)
    assert (len(found), found[0][1]) == (1319, "18")


def test_a_stray_quote_costs_one_line(tmp_path):
    source = save(tmp_path / "q.csv", CSV.replace("answer\n", 'answer\n"Oops,1\n'))
    assert imported(source, tmp_path) == EXPECTED
    assert [r.record for r in tracemill.rejections(tmp_path / "out")] == ['"Oops,1\n']


def test_the_reference_is_the_last_thing_marked_as_the_answer(tmp_path):
    answers = [
        "Add them. The answer is 7.",
        "First \\boxed{2}.\n#### 9",
        "Add 1. Add 2. Then stop.",
    ]
    lines = "\n".join(json.dumps({"question": "?", "answer": answer}) for answer in answers)
    assert imported(save(tmp_path / "q.jsonl", lines), tmp_path) == [("?", "7"), ("?", "9")]


def test_a_decimal_comma_is_not_guessed(tmp_path):
    source = save(tmp_path / "q.csv", "question;answer\nHalf of 25?;12,5\nRoots?;12, 5\n")
    assert imported(source, tmp_path) == [("Roots?", "12, 5")]
    assert "line 2: the answer 12,5 may be" in next(tracemill.rejections(tmp_path / "out")).evidence
