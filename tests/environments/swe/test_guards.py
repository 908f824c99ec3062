import json
import zipfile

import pytest

from engine.errors import InfrastructureError, TracemillError
from environments.sandbox.protocol import Spec
from environments.swe.git import git
from environments.swe.imported.checkout import Checkout
from environments.swe.likeness import Copies, Original
from environments.swe.patches import apply_patch
from environments.swe.store import Testbeds as Store
from environments.swe.timed import timed_functions
from tests.support.shop import write_files


async def test_a_copied_recipe_cannot_name_a_program(tmp_path):
    recipe = {"repo": "a", "source_digest": "0", "python": str(tmp_path / "run")}
    write_files(tmp_path, {"environments/x/recipe.json": json.dumps(recipe)})
    with pytest.raises(TracemillError, match="damaged"):
        await Store(tmp_path, None).get("x")


def test_a_full_disk_is_not_the_fault_of_a_patch(tmp_path, monkeypatch):
    write_files(tmp_path, {"git": "#!/bin/sh\necho 'No space left on device' >&2; exit 128"})
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InfrastructureError):
        apply_patch(tmp_path, "any")


def test_a_gitignore_that_ignores_none_of_the_changes(tmp_path):
    git(write_files(tmp_path, {".gitignore": "*\n!*/\n!*.*\n"}), "init", "-q")
    assert "a.py" not in Checkout(Spec(tmp_path), []).ignored(["a.py"])


def test_a_wheel_under_another_name_is_a_copy(tmp_path):
    wheel = tmp_path / "jinja2-3.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("jinja2/lexer.py", "")
    assert Copies("jinja", [Original("src/jinja2/lexer.py", b"")]).at("/w/a.whl", wheel) == [
        "/w/a.whl"
    ]
    assert Copies("jinja", [Original("other/lexer.py", b"")]).at("/w/a.whl", wheel) == []


def test_a_test_that_times_itself_through_helpers_is_found():
    helpers = b"def took(f):\n    t = time()\n    f()\n    return time() - t\ndef is_quick(f):\n    assert took(f) < 1\n"
    tests = b"def test_a(): is_quick(g)\ndef test_b(): assert took(g) < 2\ndef test_c(): print(took(g))\ndef test_d(): assert g() < 2\n"
    found = timed_functions({"helpers.py": helpers, "test_x.py": tests})
    assert found == {("helpers.py", 5), ("test_x.py", 1), ("test_x.py", 2)}
