import json
import random
from typing import Annotated

import datasets
import pytest

from engine import writer
from engine.config import Config, Resume
from engine.errors import TracemillError
from engine.journal import Journal
from engine.records import MathPart, Provenance, Task
from engine.rundir import RunDir
from engine.writer import open_run


class Settings(Config):
    seed: int = 0
    limit: Annotated[int | None, Resume.GROWS] = 5
    url: Annotated[str, Resume.FREE] = ""


def task(key, prompt="?"):
    part, origin = MathPart(answer="1"), Provenance(source="test")
    return Task(id=str(key), kind="math", prompt=prompt, math=part, provenance=origin)


def start(path, fingerprint="a", **settings):
    return open_run(path, "test", "tasks", Settings(**settings), {"source": fingerprint})


@pytest.fixture
def written(tmp_path):
    with start(tmp_path) as run:
        run.keep(task(1))
        run.reject("2", "rule", "evidence")
        run.fail("3", "infrastructure", "cause")
    return tmp_path


def test_counts_add_up_and_a_resume_retries_only_failures(written):
    assert dict(RunDir(written).manifest().counts) == {
        "inputs": 3,
        "kept": 1,
        "rejected": 1,
        "failed": 1,
    }
    with start(written) as run:
        assert [run.is_done(key) for key in "123"] == [True, True, False]
        for key in "13":
            run.keep(task(key))
    assert dict(RunDir(written).counts()) == {"inputs": 3, "kept": 2, "rejected": 1, "failed": 0}


def test_datasets_loads_the_directory(written, tmp_path_factory):
    loaded = datasets.load_dataset(
        str(written), split="train", cache_dir=tmp_path_factory.mktemp("c")
    )
    assert [Task(**row) for row in loaded] == [task(1)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "'seed' was 0 and is now 1"),
        ({"limit": 4}, "'limit' was 5 and can only be raised"),
        ({"fingerprint": "b"}, "'source' is not what it was"),
    ],
)
def test_a_change_to_existing_rows_is_refused(written, change, cause):
    before = (written / "manifest.json").read_bytes()
    with pytest.raises(TracemillError, match=cause), start(written, **change):
        pass
    assert (written / "manifest.json").read_bytes() == before


def test_harmless_changes_keep_the_runs_id_and_no_secret(written):
    before = RunDir(written).manifest().id
    with start(written, limit=None, url="https://me:s3cr@t@host/v1?key=s3cret"):
        pass
    manifest = RunDir(written).manifest()
    assert (manifest.id, manifest.config["url"]) == (before, "https://host/v1")


def test_a_run_with_no_work_takes_any_settings(tmp_path):
    for seed in (1, 2):
        with start(tmp_path, seed=seed) as run:
            run.reject(str(seed), "rule", "")
    assert [r.id for r in RunDir(tmp_path).rejections()] == ["2"]


def test_a_second_writer_is_refused(tmp_path):
    with start(tmp_path), pytest.raises(TracemillError, match="Another"), start(tmp_path):
        pass


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(TracemillError, match="holds other files"), start(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_newer_format_and_a_damaged_shard_are_named(written):
    shard, manifest = written / "data/train-00000.parquet", written / "manifest.json"
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(TracemillError, match=r"train-00000\.parquet cannot be read"):
        list(RunDir(written).records(Task))
    manifest.write_text(json.dumps({"format": 99}))
    with pytest.raises(TracemillError, match="newer"):
        RunDir(written).manifest()


def test_any_text_can_be_stored(tmp_path):
    with start(tmp_path) as run:
        run.keep(task(1, "half \ud83d, whole \ud83d\ude00, \0, 2020-01-01"))
    assert next(RunDir(tmp_path).records(Task)).prompt == "half \ufffd, whole 😀, \0, 2020-01-01"


def test_the_journal_lets_go_only_of_rows_that_are_in_a_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_ROWS", 2)
    with start(tmp_path) as run:
        for key in "1234":
            run.journal.append(key, f"paid {key}")
        for key in "123":
            run.keep(task(key))
        run.fail("4", "infrastructure", "")
        assert (tmp_path / "journal/worker-0.jsonl").read_text().count("paid") == 2
    with start(tmp_path) as run:
        assert [run.journal.entries(key) for key in "34"] == [[], ["paid 4"]]


@pytest.mark.parametrize("seed", range(10))
def test_a_journal_torn_anywhere_keeps_its_whole_lines(tmp_path, seed):
    path = tmp_path / "journal.jsonl"
    journal = Journal(path)
    for number in range(5):
        journal.append("row", ["é\n", number])
    journal.close()
    data = path.read_bytes()
    cut = random.Random(seed).randrange(len(data))
    path.write_bytes(data[:cut])
    for _ in range(2):
        journal = Journal(path)
        journal.append("row", "new")
        journal.close()
    whole = [["é\n", number] for number in range(data[: cut + 1].count(b"\n"))]
    assert journal.entries("row") == [*whole, "new", "new"]
