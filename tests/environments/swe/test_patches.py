import random
from functools import partial

import pytest

from engine.errors import TracemillError
from environments.sandbox import files
from environments.sandbox.files import EXECUTABLE, REGULAR, SYMLINK, File
from environments.swe.git import GitError
from environments.swe.patches import apply_patch, make_patch

NAMES = ["a.py", "d/b", "with space", "é漢", 'q"\\\t\n', "bad\udcff", "-x", ".gitattributes"]
PIECES = [b"x\n", b"y\r\n", b"\r", b"\n", b"end", b"\x0c", b"-- a\n", "\u2028é".encode()]


def random_file(rng):
    kind = rng.random()
    if kind < 0.2:
        return None
    if kind < 0.3:
        return File(rng.choice([b"a.py", b"/etc"]), SYMLINK)
    pieces = rng.choices(PIECES + [b"\0", b"\xff"] * (kind > 0.8), k=rng.choice([0, 1, 5, 60]))
    return File(b"".join(pieces), rng.choice([REGULAR, REGULAR, EXECUTABLE]))


@pytest.mark.parametrize("seed", range(40))
def test_any_change_survives_a_round_trip_through_git(seed, tmp_path):
    rng = random.Random(seed)
    before, after = ({name: random_file(rng) for name in NAMES} for _ in range(2))
    before[".gitattributes"] = after[".gitattributes"] = File(b"* text eol=crlf\n")
    files.write(tmp_path, before)
    patch = make_patch(partial(files.read, tmp_path), after)
    assert before | apply_patch(tmp_path, patch) == after


def test_a_file_and_a_folder_change_places(tmp_path):
    files.write(tmp_path, {"a": File(b"1\n"), "b/c": File(b"2\n")})
    changes = {"a": None, "a/x": File(b"3\n"), "b/c": None, "b": File(b"4\n")}
    assert apply_patch(tmp_path, make_patch(partial(files.read, tmp_path), changes)) == changes


def test_a_patch_is_never_applied_in_reverse(tmp_path):
    patch = make_patch({"a": File(b"old\n")}.get, {"a": File(b"new\n")})
    files.write(tmp_path, {"a": File(b"new\n")})
    with pytest.raises(GitError, match="does not apply"):
        apply_patch(tmp_path, patch)


def test_links_and_dots_lead_nowhere(tmp_path):
    outside, tree = tmp_path / "outside", tmp_path / "tree"
    files.write(
        tmp_path, {"outside/secret": File(b"s"), "tree/link": File(bytes(outside), SYMLINK)}
    )
    assert files.read(tree, "link/secret") is None
    files.write(tree, {"link/secret": File(b"overwritten")})
    assert (outside / "secret").read_bytes() == b"s"
    with pytest.raises(TracemillError, match="outside"):
        files.write(tree, {"../outside/secret": None})
