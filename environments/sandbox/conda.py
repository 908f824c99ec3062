"""Programs that the machine lacks, from conda-forge into the user's cache. It needs no root."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from engine.config import without_credentials
from engine.disk import cache_dir, locked, remove_tree
from engine.errors import TracemillError
from engine.progress import say


class FetchError(TracemillError):
    """The message is the bare cause, for the caller to put in a sentence."""


def from_conda_forge(name: str, specs: Sequence[str], reason: str, seen_at: str = "") -> Path:
    """The folder that holds these packages. They are fetched once, under `name`.

    Packages write their own place into their files; `seen_at` is that place in a sandbox.
    """
    tools = cache_dir("tools")
    prefix = tools / name
    with locked(tools / f".{name}.lock"):
        if not (prefix / ".complete").exists():
            say(f"{reason}; getting conda-forge's build into {prefix}.")
            remove_tree(prefix)
            # In a process of its own, so that the solver's threads and memory do not stay.
            command = [sys.executable, "-P", "-m", __name__, str(prefix), seen_at, *specs]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if not (prefix / ".complete").exists():
                remove_tree(prefix)
                cause = done.stderr.rpartition("Error: ")[2]
                raise FetchError(without_credentials(" ".join(cause.split()))[-300:])
    return prefix


async def _fetch(prefix: Path, seen_at: str, specs: list[str]) -> None:
    import rattler

    downloads = prefix / ".downloads"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        cache_dir=downloads,
        alternative_target_prefix=seen_at or None,
        show_progress=False,
    )
    remove_tree(downloads)
    (prefix / ".complete").touch()


if __name__ == "__main__":
    import asyncio

    asyncio.run(_fetch(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
