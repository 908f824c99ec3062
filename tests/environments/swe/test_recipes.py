"""Recipe files, and their repair by a teacher."""

import json
import shutil
from contextlib import asynccontextmanager, closing

import pytest

from engine.consultant import Consultant
from engine.errors import TracemillError
from engine.journal import Journal
from engine.records import Sampling
from environments.swe.choices import Choices, RecipeFile
from environments.swe.online import without_secrets
from environments.swe.recipe import Recipe
from environments.swe.repair import ROUNDS
from teachers.server import ServerSettings, connect
from tests.support.repos import CALC, build
from tests.support.server import completion, failure
from tests.support.shop import write_files

NEEDY = {**CALC, "test_calc.py": "import mccabe\n" + CALC["test_calc.py"]}
CURE = {"install_command": "uv pip install mccabe"}


@asynccontextmanager
async def consulting(server, folder, *answers):
    replies = iter(answers)
    server.respond = lambda _: completion(next(replies))
    async with connect(ServerSettings([server.url], None, "", 0, 60)) as teacher:
        with closing(Journal(folder / "journal.jsonl")) as journal:
            yield Consultant(teacher, Sampling(), journal)


def questions(server):
    return [request["messages"][0]["content"] for request in server.requests]


async def test_a_failure_leaves_a_file_to_edit(tmp_path):
    repo, run = write_files(tmp_path / "repo", NEEDY), tmp_path / "run"
    file = run / "recipes/repo.yaml"
    with pytest.raises(TracemillError, match=f"edit {file} and"):
        await build(repo, run)
    assert "No module named 'mccabe'" in file.with_suffix(".log").read_text()
    edit = "\ninstall_command: uv pip install mccabe  # Mine.\n"
    file.write_text(file.read_text().replace("\ninstall_command:\n", edit))
    testbed = await build(repo, run)
    assert edit in file.read_text()
    assert RecipeFile(file).read() == Choices(
        python=testbed.recipe.python, test_command="pytest", doctests=False, **CURE
    )
    assert (await build(repo, run, **CURE)).recipe.id == testbed.recipe.id
    with pytest.raises(TracemillError, match="--install-command differs from the install_command"):
        await build(repo, run, install_command="pip install mccabe")


async def test_a_teacher_repairs_the_recipe_once(server, tmp_path, capsys):
    readme = "Use https://me:hunter2@example.invalid/simple and API_KEY=hunter3"
    repo = write_files(tmp_path / "repo", {**NEEDY, "README": readme})
    marker = tmp_path / "escaped"
    answers = (
        'Try {"python": "/bin/sh"}',
        json.dumps({"install_command": f"touch {marker} || echo still broken; false"}),
        f"It lacks {{mccabe}}.\n```json\n{json.dumps({**CURE, 'test_command': 'pytest -k b'})}\n```",
    )
    async with consulting(server, tmp_path, *answers) as consultant:
        testbed = await build(repo, tmp_path / "run", consultant=consultant, test_command="pytest")
    assert (len(testbed.baseline.passing), marker.exists()) == (2, False)
    first, second, third = questions(server)
    assert "No module named 'mccabe'" in first
    assert "example.invalid" in first
    assert "hunter" not in first
    assert "'/bin/sh' is not a version" in second
    assert "\nstill broken\n" in third

    capsys.readouterr()
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    assert (await build(repo, copy)).recipe == testbed.recipe
    assert capsys.readouterr().err == ""


async def test_repair_is_bounded_and_not_paid_for_twice(server, tmp_path):
    repo = write_files(tmp_path / "repo", NEEDY)
    for _ in range(2):
        async with consulting(server, tmp_path, *["No idea."] * ROUNDS) as consultant:
            with pytest.raises(TracemillError, match="No module named 'mccabe'"):
                await build(repo, tmp_path / "run", consultant=consultant)
    assert len(server.requests) == ROUNDS


async def test_a_suite_that_mostly_does_not_load_is_a_last_resort(server, tmp_path):
    needy = dict.fromkeys(("test_x.py", "test_y.py"), NEEDY["test_calc.py"])
    repo = write_files(tmp_path / "repo", {**CALC, **needy})
    async with consulting(server, tmp_path, json.dumps(CURE)) as consultant:
        repaired = await build(repo, tmp_path / "repaired", consultant=consultant)
    assert len(repaired.baseline.passing) == 6
    assert [p.name for p in tmp_path.glob("repaired/environments/*")] == [repaired.recipe.id]
    async with consulting(server, tmp_path / "other") as consultant:
        server.respond = lambda _: failure(503, "down")
        for _ in range(2):
            makeshift = await build(repo, tmp_path / "run", consultant=consultant)
    assert (len(makeshift.baseline.passing), len(server.requests)) == (2, 2)


def test_the_password_of_an_index_is_removed_wherever_it_stands(monkeypatch):
    monkeypatch.setenv("UV_INDEX", "https://me:p%40ss-word@example.invalid/simple")
    log = (
        "GET https://me:p%40ss-word@example.invalid/a?sig=1 as p@ss-word\nAuthorization: Basic bWU="
    )
    assert without_secrets(log) == "GET https://example.invalid/a as ***\nAuthorization: ***"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pyhton: 3.9", "did you mean 'python'"),
        ("python: 3.9\npython: 3.8", "'python' twice"),
        ("python: ./mine", "only --python takes a path"),
        ("test_command: make test", "one call of pytest"),
        ("test_command: [", "not valid YAML"),
        ("constraints: [--index-url x]", "not a requirement"),
        ("doctests: maybe", "'doctests'"),
        ("python 3.9", "must hold lines such as"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, text, cause):
    (tmp_path / "x.yaml").write_text(text)
    with pytest.raises(TracemillError, match=rf"x\.yaml.*{cause}"):
        RecipeFile(tmp_path / "x.yaml").read()


@pytest.mark.parametrize(
    "saved",
    [
        b"python: 3.10",
        b"{python: 3.10}",
        b"---\n  python: 3.10\n  test-command: ~ # Later.\n...\n",
        b"\xef\xbb\xbfinstall_command: ''\r\npython: 3.10\r\n# The end",
        "python: 3.10\r\nconstraints:\r\n".encode("utf-16"),
    ],
)
@pytest.mark.parametrize("script", ["a\n\n  b #c", "echo 'x: y' # z", "null", "é\tb \nc..."])
def test_filling_keeps_what_is_there_and_text_as_text(tmp_path, saved, script):
    file = RecipeFile(tmp_path / "x.yaml")
    file.path.write_bytes(saved)
    found = Choices(install_command=script, constraints=["a<1,>0"], test_command="pytest -k 'a'")
    file.fill(found.but(python="3.9"))
    assert file.read() == found.but(python="3.10")


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    assert RecipeFile.of(tmp_path, "../../a b").path == tmp_path / "recipes/a-b.yaml"


def test_only_constraints_that_are_set_change_an_id():
    recipe = Recipe(repo="a", source_digest="b", python="3.11")
    assert recipe.id == "c22b7bdb020f039017d4"
    assert recipe.model_copy(update={"constraints": ["c<1"]}).id != recipe.id
