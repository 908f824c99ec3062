"""The Docker back end: an image's programs in place of this machine's.

A sandbox starts as two containers. The first only mounts a tmpfs of fixed size, and is gone by the
first command. The second is the sandbox, and all that it can write lies on that tmpfs. So the disk
limit is exact, and no task or environment adds an image. Images are never pulled.
"""

import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from docker import APIClient, types
from docker.errors import APIError, DockerException, ImageNotFound

from engine.errors import SandboxError, TracemillError
from environments.sandbox import reaper, system
from environments.sandbox.container import Container
from environments.sandbox.live import LiveSandbox
from environments.sandbox.protocol import Mount, Sandbox, Spec

DEFAULT_IMAGE = "buildpack-deps:bookworm"
"""Docker's official Debian with git, compilers and the headers of common libraries."""

_SCRATCH = "/scratch"
_REQUEST_SECONDS = 600
_BARE = Spec(Path(os.devnull), workdir="/")
"""A container with nothing of ours in it."""


@dataclass(frozen=True)
class Engine:
    address: str
    version: str
    api_version: str

    @classmethod
    def connect(cls) -> "Engine":
        """Find the engine that DOCKER_HOST names, and clear it of dead runs' containers."""
        address = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
        if not address.startswith("unix://"):
            raise TracemillError(
                "The Docker engine must be on this machine, so DOCKER_HOST must start with unix://."
            )
        try:
            with closing(APIClient(address)) as api:
                reaper.sweep(api)
                found = cls(address, api.version()["Version"], api.api_version)
        except (DockerException, OSError) as error:
            denied = "Permission denied" in str(error)
            remedy = "join the group 'docker'" if denied else "start one, or set DOCKER_HOST"
            raise TracemillError(f"No Docker engine answers at {address}; {remedy}.") from None
        reaper.start(address)
        return found

    def on(self, image: str) -> "Docker":
        """The back end that runs this image."""
        with closing(self.client()) as api, _blaming(f"The image {image} cannot be used"):
            try:
                details = api.inspect_image(image)  # type: ignore[no-untyped-call]
            except ImageNotFound:
                raise SandboxError(f"it is not here; get it with `docker pull {image}`") from None
        variables = (entry.partition("=") for entry in details["Config"].get("Env") or ())
        return Docker(self, details["Id"], {name: value for name, _, value in variables})

    def client(self) -> APIClient:
        return APIClient(self.address, self.api_version, _REQUEST_SECONDS)


@dataclass(frozen=True)
class Docker:
    engine: Engine
    image: str
    """Its id, so that a tag which moves does not change a run."""
    image_env: dict[str, str]

    @classmethod
    async def connect(cls) -> "Docker":
        """Get a back end on the base image that is shown to work here, or refuse and say why."""
        try:
            backend = Engine.connect().on(base_image())
            async with backend.programs():
                return backend
        except SandboxError as error:
            raise TracemillError(f"{error} TRACEMILL_IMAGE names another base image.") from None

    @asynccontextmanager
    async def open(self, spec: Spec) -> AsyncIterator[Sandbox]:
        async with AsyncExitStack() as stack:
            api = stack.enter_context(closing(self.engine.client()))
            with _blaming("The sandbox did not start"):
                sandbox = await self._launch(api, spec, stack)
            yield sandbox

    @asynccontextmanager
    async def programs(self) -> AsyncIterator[list[Mount]]:
        async with AsyncExitStack() as stack:
            api = stack.enter_context(closing(self.engine.client()))
            with _blaming("The sandbox did not start"):
                bare = await Container(api, self.image, stack).launch(_BARE, [], {})
                covered = ("proc", "sys", "dev", "tmp")
                tops = [top for top in bare.root.iterdir() if top.name not in covered]
            yield [Mount(top, f"/{top.name}") for top in tops if not top.is_symlink()]

    async def _launch(self, api: APIClient, spec: Spec, stack: AsyncExitStack) -> LiveSandbox:
        async with AsyncExitStack() as briefly:
            holder = Container(api, self.image, briefly)
            options = (
                f"size={spec.limits.disk_bytes},uid={os.geteuid()},gid={os.getegid()},mode=700"
            )
            held = await holder.launch(_BARE, [_volume(_SCRATCH, "tmpfs", options)], {})
            ours = held.root / _SCRATCH.lstrip("/")
            for name in ("upper", "work", *system.WRITABLE):
                (ours / name).mkdir(0o755)
            theirs = next(m for m in holder.details["Mounts"] if m["Destination"] == _SCRATCH)
            layout = _layout(spec, Path(theirs["Source"]), held.root)
            sandbox = await Container(api, self.image, stack).launch(spec, *layout)
            sandbox.furnish(ours / "upper")
        return sandbox


def base_image() -> str:
    return os.environ.get("TRACEMILL_IMAGE") or DEFAULT_IMAGE


def _layout(spec: Spec, scratch: Path, image: Path) -> tuple[list[types.Mount], dict[str, str]]:
    """The sandbox's mounts, and the folders that appear empty and read-only."""
    binds = [*system.identity(os.geteuid(), os.getegid(), hosts=not spec.network), *spec.mounts]
    binds += [Mount(scratch / name, path, writable=True) for name, path in system.WRITABLE.items()]
    # Root owns the engine's /dev, and could write to it even with no capabilities.
    empty = {"/dev": "ro,dev,mode=755"}
    for path, is_folder in system.masks(spec.hidden, [Mount(image, "/"), *binds]):
        if is_folder:
            empty[path] = "ro,mode=755"
        else:
            binds.append(Mount(Path(os.devnull), path))
    lower = re.sub(r"[\\,:]", r"\\\g<0>", str(spec.tree.resolve()))
    layers = f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/work,userxattr"
    mounts = [
        _volume(spec.workdir, "overlay", layers),
        _volume("/dev/pts", "devpts", "newinstance,ptmxmode=0666,mode=0620"),
        *(types.Mount(b.target, str(b.source.absolute()), "bind", not b.writable) for b in binds),
    ]
    return mounts, empty


def _volume(target: str, kind: str, options: str) -> types.Mount:
    """A file system that the engine mounts for one container, and removes with it."""
    driver = types.DriverConfig("local", {"type": kind, "device": kind, "o": options})
    return types.Mount(target, "", no_copy=True, labels=reaper.labels(), driver_config=driver)


@contextmanager
def _blaming(failure: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise SandboxError(f"{failure} ({error.explanation}).") from None
    except (DockerException, OSError, SandboxError) as error:
        raise SandboxError(f"{failure} ({error}).") from None
