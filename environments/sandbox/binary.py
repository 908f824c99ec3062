"""Finding a bubblewrap that can mount overlays, or getting conda-forge's."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from engine.errors import TracemillError
from environments.sandbox.conda import FetchError, from_conda_forge

OLDEST = (0, 11)
_WANTED = "{}.{}".format(*OLDEST)


def find_bubblewrap() -> Path:
    if sys.platform != "linux":
        raise TracemillError("The sandbox needs Linux; use a Linux machine or a VM.")
    system = shutil.which("bwrap")
    if system and version(Path(system)) >= OLDEST:
        return Path(system)
    reason = f"bubblewrap is older than {_WANTED}" if system else "bubblewrap is not installed"
    try:
        prefix = from_conda_forge("bubblewrap", [f"bubblewrap >={_WANTED}"], reason)
    except FetchError as error:
        raise TracemillError(
            f"There is no sandbox: conda-forge's bubblewrap could not be fetched ({error}). "
            f"Install bubblewrap {_WANTED} or later."
        ) from None
    return prefix / "bin/bwrap"


def version(binary: Path) -> tuple[int, ...]:
    shown = subprocess.run([binary, "--version"], capture_output=True, text=True, check=False)
    return tuple(map(int, re.findall(r"\d+", shown.stdout)))
