"""Finding a bubblewrap that can mount overlays, or getting conda-forge's."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from engine.disk import cache_dir, locked, remove_tree
from engine.errors import TracemillError
from engine.progress import say

OLDEST = (0, 11)
_WANTED = "{}.{}".format(*OLDEST)


def find_bubblewrap() -> Path:
    if sys.platform != "linux":
        raise TracemillError("The sandbox needs Linux; use a Linux machine or a VM.")
    system = shutil.which("bwrap")
    if system and version(Path(system)) >= OLDEST:
        return Path(system)
    tools = cache_dir("tools")
    prefix = tools / "bubblewrap"
    with locked(tools / ".lock"):
        if not (prefix / ".complete").exists():
            problem = f"is older than {_WANTED}" if system else "is not installed"
            say(f"bubblewrap {problem}; getting conda-forge's build into {prefix}.")
            remove_tree(prefix)
            _install(prefix)
            (prefix / ".complete").touch()
    return prefix / "bin/bwrap"


def version(binary: Path) -> tuple[int, ...]:
    shown = subprocess.run([binary, "--version"], capture_output=True, text=True, check=False)
    return tuple(map(int, re.findall(r"\d+", shown.stdout)))


def _install(prefix: Path) -> None:
    # In a process of its own, so that the solver's threads and memory do not stay with the run.
    command = [sys.executable, "-P", "-m", __name__, str(prefix)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not (prefix / "bin/bwrap").exists():
        cause = done.stderr.strip().rpartition("\n")[2]
        raise TracemillError(
            f"There is no sandbox: conda-forge's bubblewrap could not be fetched ({cause}). "
            f"Install bubblewrap {_WANTED} or later."
        )


async def _fetch(prefix: Path) -> None:
    import rattler

    downloads = cache_dir("tools", "downloads")
    records = await rattler.solve(
        ["conda-forge"],
        [f"bubblewrap >={_WANTED}"],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
    remove_tree(downloads)


if __name__ == "__main__":
    import asyncio

    asyncio.run(_fetch(Path(sys.argv[1])))
