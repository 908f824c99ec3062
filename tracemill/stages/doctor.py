"""`doctor`"""

import shutil
from collections.abc import Callable
from importlib.util import find_spec

from engine.errors import TracemillError, missing_extra
from engine.model import Model
from tracemill.stages.base import Stage, Summary, require_docker


class Check(Model):
    name: str
    works: bool
    required: bool
    detail: str


class Checkup(Summary):
    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.works for check in self.checks if check.required)

    def __str__(self) -> str:
        return "\n".join(
            f"{'ok' if c.works else 'FAILED' if c.required else 'absent':7}{c.name:15}{c.detail}"
            for c in self.checks
        )


class Doctor(Stage[Checkup]):
    def run(self) -> Checkup:
        required = {"cache": _cache, "git": _git, "sandbox": _sandbox, "repo set-up": _set_up}
        optional = {"Docker": _docker, "local models": _local, "Hub datasets": _hub}
        probes = required | optional
        return Checkup(checks=[_check(n, probe, n in required) for n, probe in probes.items()])


def _check(name: str, probe: Callable[[], str], required: bool) -> Check:
    try:
        return Check(name=name, works=True, required=required, detail=probe())
    except (TracemillError, OSError) as error:
        return Check(name=name, works=False, required=required, detail=str(error))


def _cache() -> str:
    from engine.disk import cache_root, scratch_dir

    try:
        with scratch_dir() as folder:
            free = shutil.disk_usage(folder).free
    except OSError as error:
        raise TracemillError(f"{error}; set TRACEMILL_CACHE to a folder on a local disk.") from None
    return f"{cache_root()}, {free >> 30} GiB free"


def _git() -> str:
    from pathlib import Path

    from environments.swe.git import git

    return git(Path("/"), "--version").decode().strip()


def _sandbox() -> str:
    from engine.executor import block_on
    from environments.sandbox.arguments import kernel
    from environments.sandbox.binary import version
    from environments.sandbox.bubblewrap import Bubblewrap

    binary = block_on(Bubblewrap.connect()).binary
    found = f"bubblewrap {'.'.join(map(str, version(binary)))} at {binary}"
    if kernel() < (6, 6):
        found += "; before Linux 6.6, an agent may be unable to delete and remake a tracked folder"
    return found


def _set_up() -> str:
    from engine.disk import scratch_dir
    from engine.executor import block_on
    from environments.sandbox.bubblewrap import Bubblewrap
    from environments.swe.interpreter import find_interpreter
    from environments.swe.online import must_run, online_spec

    async def probe() -> str:
        backend, python = await Bubblewrap.connect(), find_interpreter(None)
        command = f"{python.executable} -V; uv -V; git --version >/dev/null"
        failure = "Python, uv or git does not run in the sandbox; try another Python with --python"
        with scratch_dir() as empty:
            async with backend.open(online_spec(empty, python)) as sandbox:
                return " and ".join((await must_run(sandbox, command, failure)).splitlines())

    return f"{block_on(probe())} run in the sandbox"


def _docker() -> str:
    require_docker("The Docker sandbox")
    from engine.executor import block_on
    from environments.sandbox.docker import Docker, base_image

    engine = block_on(Docker.connect()).engine
    return f"engine {engine.version} at {engine.address} runs {base_image()}"


def _local() -> str:
    if not (find_spec("torch") and find_spec("transformers")):
        raise missing_extra("local", "local:MODEL")
    return "torch and transformers are installed"


def _hub() -> str:
    if not find_spec("datasets"):
        raise missing_extra("hub", "Importing from the Hub")
    return "datasets is installed"
