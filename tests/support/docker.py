"""A real Docker engine that belongs to the tests, and a base image made without a registry.

DOCKER_HOST names this engine's socket from the start of the run, so no test can reach the
machine's own engine. The first worker that needs it starts it, and the run's end stops it.
To keep one across runs, name a folder for it in TRACEMILL_TEST_ENGINE.
"""

import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import docker
import pytest

from engine.disk import atomic_write, locked, remove_tree
from engine.hashing import digest

BASE_IMAGE = "tracemill-tests/base:latest"
PACKAGES = "ca-certificates,git,python3"


def reserve_engine(config):
    """Point this process and its children at an engine that need not be running yet."""
    if not (folder := os.environ.get("TRACEMILL_TEST_ENGINE")):
        os.environ["TRACEMILL_TEST_ENGINE"] = folder = tempfile.mkdtemp(prefix="engine-")
        config.add_cleanup(lambda: _stop(Path(folder)))
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        del os.environ[name]
    os.environ["DOCKER_HOST"] = f"unix://{folder}/docker.sock"
    os.environ["DOCKER_CONFIG"] = f"{folder}/client"
    os.environ["TRACEMILL_IMAGE"] = BASE_IMAGE


@pytest.fixture(scope="session")
def docker_engine():
    """A client of the running engine, which holds BASE_IMAGE."""
    if obstacle := _obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no Docker engine: {obstacle}")
    folder = Path(os.environ["TRACEMILL_TEST_ENGINE"])
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "lock"):
        client = _connect() or _start(folder)
        if not client.images.list(BASE_IMAGE):
            repository, tag = BASE_IMAGE.split(":")
            client.api.import_image_from_file(str(_root_archive()), repository, tag)
    with closing(client):
        yield client


def _obstacle():
    if os.geteuid() != 0:
        return "starting one needs root"
    if missing := [name for name in ("dockerd", "debootstrap") if not shutil.which(name)]:
        return f"{missing[0]} is not installed"
    if Path("/sys/class/net/docker0").exists():
        return "an engine without a bridge would delete this machine's docker0"
    return None


def _connect():
    with suppress(docker.errors.DockerException):
        return docker.from_env(timeout=600)
    return None


def _start(folder):
    (folder / "daemon.json").write_text("{}")
    # In a mount namespace of its own, whatever the engine mounts goes when it does.
    command = [
        *("unshare", "--mount", "--propagation", "slave", "dockerd"),
        *("--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"),
        f"--host={os.environ['DOCKER_HOST']}",
        f"--config-file={folder}/daemon.json",
        f"--data-root={folder}/data",
        f"--exec-root={folder}/run",
        f"--pidfile={folder}/pid",
        f"--containerd-namespace=tests-{digest(str(folder))}",
    ]
    with (folder / "log").open("wb") as log:
        daemon = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    while daemon.poll() is None:
        if client := _connect():
            return client
        time.sleep(0.2)
    pytest.fail(f"dockerd did not start:\n{(folder / 'log').read_text()[-3000:]}")


def _stop(folder):
    with suppress(FileNotFoundError, ProcessLookupError):
        daemon = os.pidfd_open(int((folder / "pid").read_text()))
        signal.pidfd_send_signal(daemon, signal.SIGTERM)
        select.select([daemon], [], [], 60)
        os.close(daemon)
    remove_tree(folder)


def _root_archive():
    """A small Debian from the mirror that apt uses here. It is slow to make, so it is kept."""
    query = ["apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Label: Debian"]
    suite, mirror = subprocess.check_output(query, text=True).split()[:2]
    kept = Path.home() / ".cache/tracemill-tests"
    archive = kept / f"{suite}-{digest(PACKAGES)}.tar"
    kept.mkdir(parents=True, exist_ok=True)
    with locked(kept / "lock"):
        if not archive.exists():
            with tempfile.TemporaryDirectory() as root, atomic_write(archive) as file:
                options = ["--variant=minbase", f"--include={PACKAGES}"]
                subprocess.run(["debootstrap", *options, suite, root, mirror], check=True)
                os.chmod(root, 0o755)
                skipped = ["--exclude=*.deb", "--exclude=./usr/share/locale/*"]
                subprocess.run(["tar", "-cC", root, *skipped, "."], stdout=file, check=True)
    return archive
