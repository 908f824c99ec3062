"""The repository as a value. An agent has shaped it, so nothing here follows a link."""

from __future__ import annotations

import io
import os
import pwd
import shutil
import stat
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from environments.swe.roles import is_byproduct

if TYPE_CHECKING:
    Tree = dict[str, tuple[bytes, int]]
    """By path: the content or a link's target, and the permissions or LINK."""

LINK = 0
_TIME = 1_577_836_800
# Under these, git takes every file byte for byte.
_VERBATIM = "* -text -filter -ident -working-tree-encoding\n"


def read(root: str) -> Tree:
    tree, folders = {}, [""]
    for folder in folders:
        for name in os.listdir(os.path.join(root, folder)):
            path = os.path.join(folder, name)
            place = Path(root, path)
            mode = place.lstat().st_mode
            if is_byproduct(path):
                continue
            if stat.S_ISDIR(mode):
                folders.append(path)
            elif stat.S_ISLNK(mode):
                tree[path] = os.readlink(bytes(place)), LINK
            elif stat.S_ISREG(mode):
                tree[path] = place.read_bytes(), 0o755 if mode & 0o100 else 0o644
    return tree


def write(root: str, tree: Tree) -> None:
    """Replace all but .git in one pass, so that no inode or layer singles out a file."""
    for name in set(os.listdir(root)) - {".git"}:
        remove(Path(root, name))
    needed = {str(folder) for path in tree for folder in Path(path).parents}
    for path, (data, mode) in sorted(tree.items()):
        place = Path(root, path)
        if path in needed:  # It stands where a restored file needs a folder.
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        if mode == LINK:
            os.symlink(data, place)
        else:
            place.write_bytes(data)
            place.chmod(mode)


def hand_over(root: str, user: str) -> None:
    """Give every file the same owner and the same time."""
    owner = pwd.getpwnam(user)
    for folder, folders, names in os.walk(root):
        for name in (".", *folders, *names):
            path = os.path.join(folder, name)
            os.lchown(path, owner.pw_uid, owner.pw_gid)
            os.utime(path, (_TIME, _TIME), follow_symlinks=False)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def patched(tree: Tree, patch: str, *options: str) -> Tree:
    """Git works in a folder of its own, away from the settings of the agent's repository."""
    if not patch:
        return tree
    with tempfile.TemporaryDirectory() as folder:
        init(folder)
        write(folder, tree)
        git(folder, "apply", "--whitespace=nowarn", *options, input=patch.encode())
        return read(folder)


def init(folder: str, attributes: str = "") -> None:
    git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    Path(folder, ".git/info").mkdir()
    Path(folder, ".git/info/attributes").write_text(_VERBATIM + attributes)


def git(folder: str, *arguments: str, **options: Any) -> None:
    dates = {f"GIT_{role}_DATE": f"@{_TIME} +0000" for role in ("AUTHOR", "COMMITTER")}
    env = {"PATH": os.defpath + ":/usr/local/bin", **dates}
    subprocess.run(["git", *arguments], cwd=folder, env=env, check=True, **options)


def save(tree: Tree, path: str) -> None:
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, (data, mode) in sorted(tree.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), mode
            archive.addfile(member, io.BytesIO(data))


def load(path: str) -> Tree:
    with tarfile.open(path) as archive:
        contents = ((member, archive.extractfile(member)) for member in archive)
        return {member.name: (file.read(), member.mode) for member, file in contents if file}
