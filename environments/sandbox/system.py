"""The parts of this machine that a bubblewrap sandbox may see. All else is absent."""

import glob
import os
from functools import cache
from pathlib import Path

from engine.disk import atomic_write, cache_dir, cache_root, locked
from environments.sandbox.protocol import HOME, Mount

UID = "1000"

# /usr/local and /usr/src are left out: they hold what the user installed or checked out.
_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SETTINGS = (
    *("alternatives", "ld.so.cache", "mime.types", "os-release", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    "pki/tls/cert.pem",
)
_NETWORK = ("hosts", "resolv.conf", "nsswitch.conf")
_OWN_SETTINGS = {
    "passwd": f"sandbox:x:{UID}:{UID}::{HOME}:/bin/bash\n",
    "group": f"sandbox:x:{UID}:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}


@cache
def programs() -> list[Mount]:
    """The system's programs and libraries."""
    paths = [Path(top, name) for top in ("/usr", "/") for name in _PROGRAMS]
    return [Mount(path, str(path)) for path in paths if path.is_dir() and not path.is_symlink()]


@cache
def links() -> dict[str, str]:
    paths = [f"{top}/{name}" for top in ("/usr", "") for name in _PROGRAMS]
    return {path: os.readlink(path) for path in paths if os.path.islink(path)}


def settings(*, network: bool) -> list[Mount]:
    own = cache_dir("sandbox", "etc")
    for name, content in _OWN_SETTINGS.items():
        if not (own / name).exists():
            with locked(own / ".lock"), atomic_write(own / name) as file:
                file.write(content.encode())
    sources = {name: own / name for name in _OWN_SETTINGS}
    for name in _SETTINGS + (_NETWORK if network else ()):
        if Path("/etc", name).exists():
            sources[name] = Path("/etc", name)
    return [Mount(source, f"/etc/{name}") for name, source in sources.items()]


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
