"""The parts of this machine that a sandbox may see. All else is absent."""

import glob
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from engine.disk import atomic_write, cache_dir, cache_root, locked
from environments.sandbox.protocol import HOME, Mount

UID = 1000
WRITABLE = {"tmp": "/tmp", "shm": "/dev/shm", "home": HOME}
BASE_ENV = {
    "HOME": HOME,
    "USER": "sandbox",
    "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
}

# /usr/local and /usr/src are left out: they hold what the user installed or checked out.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SETTINGS = (
    *("alternatives", "ld.so.cache", "mime.types", "os-release", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    "pki/tls/cert.pem",
)
_NETWORK = ("hosts", "resolv.conf", "nsswitch.conf")


@cache
def programs() -> list[Mount]:
    """The system's programs and libraries."""
    paths = [Path(top, name) for top in ("/usr", "/") for name in _PROGRAMS]
    return [Mount(path, str(path)) for path in paths if path.is_dir() and not path.is_symlink()]


@cache
def links() -> dict[str, str]:
    paths = [f"{top}/{name}" for top in ("/usr", "") for name in _PROGRAMS]
    return {path: os.readlink(path) for path in paths if os.path.islink(path)}


def identity(uid: int, gid: int, *, hosts: bool) -> list[Mount]:
    """Files that name the sandbox's user and, if it has no network, its host."""
    own = cache_dir("sandbox", f"etc-{uid}-{gid}")
    contents = {
        "passwd": f"sandbox:x:{uid}:{gid}::{HOME}:/bin/bash\n",
        "group": f"sandbox:x:{gid}:\n",
    }
    if hosts:
        contents["hosts"] = "127.0.0.1 localhost sandbox\n::1 localhost\n"
    for name, content in contents.items():
        with locked(own / ".lock"):
            if not (own / name).exists():
                with atomic_write(own / name) as file:
                    file.write(content.encode())
    return [Mount(own / name, f"/etc/{name}") for name in contents]


def settings(*, network: bool) -> list[Mount]:
    paths = [Path("/etc", name) for name in _SETTINGS + (_NETWORK if network else ())]
    shared = [Mount(path, str(path)) for path in paths if path.exists()]
    return identity(UID, UID, hosts=not network) + shared


def masks(hidden: Sequence[str], mounts: Sequence[Mount]) -> Iterator[tuple[str, bool]]:
    """The outermost of the hidden paths, and whether each is a folder."""
    for path in sorted(set(hidden)):
        if not any(path.startswith(f"{other}/") for other in hidden):
            mount = next(m for m in reversed(mounts) if Path(path).is_relative_to(m.target))
            yield path, (mount.source / Path(path).relative_to(mount.target)).is_dir()


@cache
def private_paths() -> list[str]:
    """What lies among the programs but is not for sandboxes, such as other Python packages."""
    packages = [*glob.glob("/usr/lib*/python*/*-packages"), "/usr/share/python-wheels"]
    paths = {path.resolve() for path in (*map(Path, packages), Path.home(), cache_root())}
    return sorted(
        str(path)
        for path in paths
        if path.is_dir() and any(mount.source in path.parents for mount in programs())
    )
