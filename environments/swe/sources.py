"""Getting a repository from a folder, a git URL or a package index. None of them is modified."""

import os
import re
import shlex
import tomllib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from engine.config import without_credentials
from engine.disk import atomic_write, cache_dir, locked, scratch_dir
from engine.errors import TracemillError
from engine.progress import say
from environments.sandbox import files
from environments.sandbox.protocol import Backend
from environments.swe.git import GitError, git
from environments.swe.interpreter import OLDEST, Interpreter, conda_python
from environments.swe.online import must_run, online_spec
from environments.swe.recipe import SetupError
from environments.swe.roles import is_stray
from environments.swe.snapshot import Snapshot, check_size, unpack

EXPORT_LISTING = ".tracemill-export"
"""Names every file that an export wrote, to tell them from the user's own."""

_PYPI = re.compile(r"pypi:(?P<name>[A-Za-z0-9][\w.-]*)==(?P<version>[\w.!+-]+)")
_GIT_URL = re.compile(
    r"(?:git\+)?(?P<url>(?:[a-z]+://[^/]*/|[\w.-]+@[\w.-]+:)[^@]+)(?:@(?P<rev>[^-].*))?"
)
_DOWNLOAD = "import sys, urllib.request as r; r.urlretrieve(sys.argv[1], 'sdist')"


@dataclass(frozen=True)
class Source:
    name: str
    snapshot: Snapshot
    commit: str | None = None
    version: str | None = None
    """The latest tag, for build tools that would ask git for a version."""
    release: str | None = None
    """The version or revision that was asked for."""

    @property
    def label(self) -> str:
        return f"{self.name}-{self.release}" if self.release else self.name


def is_remote(source: str) -> bool:
    return source.startswith("pypi:") or bool(_GIT_URL.fullmatch(source))


async def fetch(source: str, backend: Backend, python: Interpreter) -> Source:
    if pypi := _PYPI.fullmatch(source):
        return await _from_index(canonicalize_name(pypi["name"]), pypi["version"], backend, python)
    if source.startswith("pypi:"):
        raise TracemillError(f"'{source}' needs an exact version, as in pypi:sqlparse==0.6.1.")
    if remote := _GIT_URL.fullmatch(source):
        return _from_git(remote["url"], remote["rev"])
    if not Path(source).is_dir():
        raise TracemillError(f"{source} is not a folder, a git URL or pypi:NAME==VERSION.")
    return _from_folder(Path(source).resolve())


def _from_folder(folder: Path) -> Source:
    def skip(path: str) -> bool:
        here = folder / path
        if path in ignored or is_stray(path) or _holds_answers(here):
            return True
        if path.endswith(".jsonl"):  # Beside such a folder, it is an export of the answers.
            return any(map(_holds_answers, here.parent.iterdir()))
        return os.path.exists(here / "pyvenv.cfg") or os.path.exists(here / "conda-meta")

    ignored: set[str] = set()
    commit = version = None
    if (folder / ".git").exists():
        listed = git(
            folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        ignored = {os.fsdecode(path).rstrip("/") for path in listed.split(b"\0")}
        with suppress(GitError):  # There may be no commit yet, or no tag.
            commit = git(folder, "rev-parse", "HEAD").decode().strip()
            tag = re.search(r"\d+(\.\d+)+", git(folder, "describe", "--tags").decode())
            version = tag[0] if tag else None
    paths = list(files.walk(folder, skip))
    check_size(os.lstat(folder / path).st_size for path in paths)
    snapshot = Snapshot({path: file for path in paths if (file := files.read(folder, path))})
    return Source(snapshot.metadata("name") or folder.name, snapshot, commit, version)


def _holds_answers(path: Path) -> bool:
    """Whether it is a run directory, or the folder of an export."""
    if os.path.exists(path / EXPORT_LISTING):
        return True
    return os.path.exists(path / "manifest.json") and os.path.exists(path / "journal")


def _from_git(url: str, rev: str | None) -> Source:
    shown = without_credentials(url)
    say(f"Cloning {shown}.")
    with scratch_dir() as scratch:
        clone = scratch / "clone"
        try:
            git(scratch, "clone", "--quiet", "--no-checkout", "--", url, "clone", as_user=True)
            git(clone, "checkout", "--quiet", rev or "HEAD", "--")
        except GitError as error:
            raise TracemillError(
                f"Cannot get {shown}{f' at {rev}' if rev else ''}: {error}"
            ) from None
        try:
            git(clone, "submodule", "update", "--quiet", "--init", "--recursive", as_user=True)
        except GitError as error:
            say(f"Going on without submodules: {error}")
        found = _from_folder(clone)
    name = re.split("[/:]", shown.rstrip("/"))[-1].removesuffix(".git")
    return replace(found, name=found.snapshot.metadata("name") or name, release=rev)


async def _from_index(name: str, version: str, backend: Backend, python: Interpreter) -> Source:
    archive = cache_dir("sources") / f"{name}-{version}.sdist"
    with locked(archive.with_suffix(".lock")):
        if not archive.exists():
            say(f"Downloading {name} {version}.")
            try:
                data = await _download(f"{name}=={version}", backend, python)
            except SetupError as error:
                if "Failed to build" not in error.log:
                    raise
                oldest = conda_python("{}.{}".format(*OLDEST))
                data = await _download(f"{name}=={version}", backend, oldest)
            with atomic_write(archive) as file:
                file.write(data)
    found = unpack(archive.read_bytes())
    snapshot = Snapshot({path: file for path, file in found.items() if not is_stray(path)})
    return Source(name, snapshot, release=version)


async def _download(requirement: str, backend: Backend, python: Interpreter) -> bytes:
    """Ask uv, which knows the user's index. It may run a build script to answer."""
    failure = f"Cannot get {requirement}"
    with scratch_dir() as empty:
        async with backend.open(online_spec(empty, python)) as sandbox:
            resolve = f"uv pip compile - -q --no-deps -p {python.executable} -o /tmp/pylock.toml"
            # uv heeds only the lower bound of a package's requires-python, and none is this high.
            resolve += " --universal --python-version 3.99"
            await must_run(sandbox, f"echo {shlex.quote(requirement)} | {resolve}", failure)
            lock = tomllib.loads(await must_run(sandbox, "cat /tmp/pylock.toml", failure))
            sdist = lock["packages"][0].get("sdist")
            if not sdist:
                raise TracemillError(
                    f"{requirement} has no source distribution, so no tests; give its git URL."
                )
            command = shlex.join([python.executable, "-c", _DOWNLOAD, sdist["url"]])
            if expected := sdist.get("hashes", {}).get("sha256"):
                command += f"\necho {shlex.quote(expected)} sdist | sha256sum --check --quiet"
            await must_run(sandbox, command, failure)
            file = (await sandbox.changes(lambda path, _: path == "sdist"))["sdist"]
    assert file
    return file.data
