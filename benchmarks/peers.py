"""Peers run from an environment of their own, with their telemetry and downloads off."""

import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from engine.disk import cache_root

PEERS = ("openai", "mini-swe-agent==2.4.6")
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "MSWEA_SILENT_STARTUP": "1", "DO_NOT_TRACK": "1"}


def run_peer(script: str, *arguments: object, cwd: Path) -> None:
    command = [peer_python(), Path(__file__).with_name("peer_scripts") / script]
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), **QUIET}
    subprocess.run([*command, *map(str, arguments)], cwd=cwd, env=env, check=True)


def peer_python() -> Path:
    folder = cache_root() / "peers"
    if not (folder / "ready").exists():
        uv = find_uv_bin()
        subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "-q", "--compile-bytecode", "-p", folder, *PEERS], check=True
        )
        (folder / "ready").touch()
    return folder / "bin/python"
