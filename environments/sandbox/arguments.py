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
from engine.errors import SandboxError
from environments.sandbox import system
from environments.sandbox.protocol import Limits, Mount, Spec
from environments.sandbox.watchdog import SPARE_PROCESSES


def scratch() -> Path:
    """Where the outer bubblewrap mounts its tmpfs. To everything else this stays empty."""
    return cache_dir("sandbox", "empty")


def kernel() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


def process_ulimit(limits: Limits) -> str:
    # Older kernels count all the user's processes, not only the sandbox's.
    return f"-u {limits.processes + SPARE_PROCESSES}" if kernel() >= (5, 14) else ""


def command_line(binary: Path, spec: Spec, info_fd: int, env_fd: int, script: str) -> list[str]:
    inner = [str(binary), "--info-fd", str(info_fd), "--args", str(env_fd)]
    inner += [*_isolation(spec), *_file_system(spec)]
    return [str(binary), *_outer(spec.limits), *inner, "bash", "--norc", "-c", script]


def variables(spec: Spec) -> bytes:
    """What `env_fd` must hold.

    Given to bubblewrap itself, a variable such as LD_PRELOAD would act outside the sandbox. On its
    command line, an index's password would show to every user.
    """
    words = [word for name, value in spec.env.items() for word in ("--setenv", name, value)]
    if any("\0" in word for word in words):
        raise SandboxError("a variable holds a null byte")
    return os.fsencode("".join(f"{word}\0" for word in words))


def _outer(limits: Limits) -> list[str]:
    line = ["--unshare-user", "--die-with-parent", "--dev-bind", "/", "/"]
    line += ["--size", str(limits.disk_bytes), "--tmpfs", str(scratch())]
    for name in ("upper", "work", *system.WRITABLE):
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
        *("--uid", str(system.UID), "--gid", str(system.UID), "--hostname", "sandbox"),
        *("--die-with-parent", "--as-pid-1", "--new-session"),
    ]


def _file_system(spec: Spec) -> list[str]:
    line = ["--proc", "/proc", "--dev", "/dev"]
    for link, target in system.links().items():
        line += ["--symlink", target, link]
    mounts = [*system.programs(), *system.settings(network=spec.network), *spec.mounts]
    mounts += [
        Mount(scratch() / name, path, writable=True) for name, path in system.WRITABLE.items()
    ]
    for mount in mounts:
        line += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
    for path, is_folder in system.masks([*system.private_paths(), *spec.hidden], mounts):
        if is_folder:
            line += ["--tmpfs", path, "--remount-ro", path]
        else:
            line += ["--dev-bind", "/dev/null", path]
    line += ["--overlay-src", str(spec.tree)]
    line += ["--overlay", str(scratch() / "upper"), str(scratch() / "work"), spec.workdir]
    for path in ("/proc", "/dev", "/"):
        line += ["--remount-ro", path]
    return [*line, "--chdir", spec.workdir]
