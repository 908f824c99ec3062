"""Peers run from environments of their own, with their telemetry and downloads off."""

import os
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from engine.disk import cache_root
from engine.hashing import digest

CLIENTS = ("openai", "mini-swe-agent==2.4.6")
SWESMITH = ("swesmith[generate]==0.0.9", "swebench==4.1.0")
QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MSWEA_SILENT_STARTUP": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
}


def run_peer(script: str, *arguments: object, cwd: Path, peers: tuple[str, ...] = CLIENTS) -> None:
    command = [peer_python(peers), Path(__file__).with_name("peer_scripts") / script]
    env = {"PATH": os.environ["PATH"], "HOME": str(cwd), **QUIET}
    subprocess.run([*command, *map(str, arguments)], cwd=cwd, env=env, check=True)


def peer_python(peers: tuple[str, ...] = CLIENTS) -> Path:
    folder = cache_root() / "peers" / digest(peers)
    if not (folder / "ready").exists():
        uv = find_uv_bin()
        subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "-q", "--compile-bytecode", "-p", folder, *peers], check=True
        )
        (folder / "ready").touch()
    return folder / "bin/python"
