"""Git on the host, kept from running anything that a repository or the user has configured."""

import os
import re
import subprocess
from pathlib import Path

from engine.config import without_credentials
from engine.errors import InfrastructureError, TracemillError

VERBATIM = b"* -text -filter -ident -working-tree-encoding\n"
"""Attributes under which git takes every file byte for byte."""

_SETTINGS = (
    *("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.autocrlf=false"),
    *("safe.directory=*", "gc.auto=0", "core.protectNTFS=false", "maintenance.auto=false"),
)
_SHORTAGE = re.compile(
    r"No space left|quota exceeded|Out of memory|Cannot allocate|many open files"
)
_ANONYMOUS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in {"NAME": "dev", "EMAIL": "", "DATE": "2020-01-01T00:00:00Z"}.items()
    },
}


class GitError(TracemillError):
    pass


def git(
    folder: Path, *arguments: str, stdin: bytes = b"", as_user: bool = False, also_fine: int = 0
) -> bytes:
    """Run git. `as_user` lets it use the user's credentials and proxies, to fetch.

    `also_fine` is an exit status that is no failure.
    """
    if as_user:
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
        for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"):
            env.pop(name, None)
    else:
        env = {"PATH": os.environ.get("PATH", os.defpath), **_ANONYMOUS}
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(command, cwd=folder, env=env, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise TracemillError(
            "git is not installed; install it with your package manager."
        ) from None
    if done.returncode not in (0, also_fine):
        cause = without_credentials(" ".join(done.stderr.decode(errors="replace").split()))
        if done.returncode < 0 or _SHORTAGE.search(cause):
            raise InfrastructureError(f"git could not finish ({done.returncode}): {cause}")
        raise GitError(cause)
    return done.stdout
