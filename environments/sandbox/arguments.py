"""The bubblewrap command line for a sandbox.

There are two bubblewraps. The outer one only mounts a tmpfs of fixed size. The inner one is the
sandbox, and all that it can write lies on that tmpfs: the overlay's upper layer, /tmp and the home
folder. So the disk limit is exact, and the kernel frees the files when the last process dies.
"""

import os
import platform
import re
from pathlib import Path

from engine.disk import cache_dir
from environments.sandbox import system
from environments.sandbox.protocol import HOME, WORKDIR, Limits, Mount, Spec

_WRITABLE = {"tmp": "/tmp", "shm": "/dev/shm", "home": HOME}


def scratch() -> Path:
    """Where the outer bubblewrap mounts its tmpfs. To everything else this stays empty."""
    return cache_dir("sandbox", "empty")


def kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def ulimit(limits: Limits) -> str:
    options = f"-c 0 -d {limits.memory_bytes >> 10} -f {limits.disk_bytes >> 10}"
    # Older kernels count all the user's processes, not only the sandbox's. The margin leaves it to
    # the watchdog to notice, and so to say which limit was hit.
    return options + (f" -u {limits.processes + 64}" if kernel() >= (5, 14) else "")


def command_line(binary: Path, spec: Spec, info_fd: int, script: str) -> list[str]:
    inner = [str(binary), "--info-fd", str(info_fd), *_isolation(spec), *_file_system(spec)]
    return [str(binary), *_outer(spec.limits), *inner, "bash", "--norc", "-c", script]


def _outer(limits: Limits) -> list[str]:
    line = ["--unshare-user", "--die-with-parent", "--dev-bind", "/", "/"]
    line += ["--size", str(limits.disk_bytes), "--tmpfs", str(scratch())]
    for name in ("upper", "work", *_WRITABLE):
        line += ["--dir", str(scratch() / name)]
    if os.geteuid() != 0:
        return line
    # Root owns the machine's /dev/null, and could chmod it even with no capabilities.
    protect = 'mount -o remount,bind,ro /dev && exec "$@"'
    return [*line, "--cap-add", "ALL", "/bin/sh", "-c", protect, "sh"]


def _isolation(spec: Spec) -> list[str]:
    return [
        *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
        *(["--share-net"] if spec.network else []),
        *("--uid", system.UID, "--gid", system.UID, "--hostname", "sandbox"),
        *("--die-with-parent", "--as-pid-1", "--new-session"),
    ]


def _file_system(spec: Spec) -> list[str]:
    line = ["--proc", "/proc", "--dev", "/dev"]
    for link, target in system.links().items():
        line += ["--symlink", target, link]
    mounts = [*system.programs(), *system.settings(network=spec.network), *spec.mounts]
    mounts += [Mount(scratch() / name, path, writable=True) for name, path in _WRITABLE.items()]
    for mount in mounts:
        line += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    for path in _outermost([*system.private_paths(), *spec.hidden]):
        if _is_folder(path, mounts):
            line += ["--tmpfs", path, "--remount-ro", path]
        else:
            line += ["--dev-bind", "/dev/null", path]
    line += ["--overlay-src", str(spec.tree)]
    line += ["--overlay", str(scratch() / "upper"), str(scratch() / "work"), WORKDIR]
    for path in ("/proc", "/dev", "/"):
        line += ["--remount-ro", path]
    return [*line, "--chdir", WORKDIR]


def _outermost(paths: list[str]) -> list[str]:
    return sorted({p for p in paths if not any(p.startswith(f"{other}/") for other in paths)})


def _is_folder(path: str, mounts: list[Mount]) -> bool:
    mount = next(m for m in reversed(mounts) if Path(path).is_relative_to(m.target))
    return (mount.source / Path(path).relative_to(mount.target)).is_dir()
