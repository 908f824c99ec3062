"""Installing a repository and its test dependencies. Build scripts run in a sandbox."""

import shlex

from engine.disk import scratch_dir
from engine.progress import say
from environments.sandbox import files
from environments.sandbox.protocol import WORKDIR, Mount, Sandbox
from environments.swe.dependencies import find_helpers, find_requirements
from environments.swe.online import VENV, must_run, online_spec
from environments.swe.recipe import Recipe, SetupError
from environments.swe.roles import is_library, is_stray
from environments.swe.snapshot import Snapshot
from environments.swe.testbed import FILE_TIME, Testbed

_PINS, _LIMITS = "/tmp/pins.txt", "/tmp/limits.txt"
_PYTEST = "pytest>=6"
"""The harness works with no older one."""
VERSION_SETTERS = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION"),
    *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
)
_SITE = "\"$(python -c 'import site; print(site.getsitepackages()[0])')\""


async def install(testbed: Testbed, snapshot: Snapshot) -> list[str]:
    """Fill the testbed's tree and environment. Returns the exact versions installed."""
    recipe = testbed.recipe
    for name in ("tree", "venv"):
        (testbed.folder / name).mkdir(parents=True)
    files.write(testbed.tree, dict(snapshot.files), FILE_TIME)
    env = {"VIRTUAL_ENV": VENV, "UV_CACHE_DIR": "/opt/cache", "UV_BUILD_CONSTRAINT": _LIMITS}
    env |= dict.fromkeys(("UV_CONSTRAINT", "PIP_CONSTRAINT"), f"{_PINS} {_LIMITS}")
    if "PKG-INFO" not in snapshot.files:  # The tree has no git history to take a version from.
        env |= dict.fromkeys(VERSION_SETTERS, recipe.version or "999.0")
    # No download cache is shared between builds, as one build script could poison it for the rest.
    with scratch_dir() as downloads:
        writable = {VENV: testbed.folder / "venv", "/opt/cache": downloads}
        mounts = [Mount(source, target, writable=True) for target, source in writable.items()]
        spec = online_spec(testbed.tree, testbed.python, mounts, env)
        async with testbed.backend.open(spec) as sandbox:
            frozen = await _install(sandbox, testbed, snapshot)
            built = await sandbox.changes(lambda path, _: not is_stray(path))
    files.write(testbed.tree, built, FILE_TIME)
    return frozen


async def _install(sandbox: Sandbox, testbed: Testbed, snapshot: Snapshot) -> list[str]:
    recipe = testbed.recipe
    failure = f"Installing {recipe.repo} failed"
    pins = shlex.quote("\n".join(recipe.requirements or []))
    limits = shlex.quote("\n".join(recipe.constraints))
    seed = "--seed" if recipe.install_command else ""
    venv = f"uv venv -q --no-project --allow-existing {seed} -p {testbed.python.executable} {VENV}"
    await must_run(sandbox, f"echo {pins} >{_PINS}\necho {limits} >{_LIMITS}\n{venv}", failure)
    if recipe.install_command:
        await must_run(sandbox, recipe.install_command, failure)
    else:
        await _install_by_rule(sandbox, snapshot, recipe, failure)
    # The environment is read-only from here on, so bytecode that is not made now never will be.
    finish = f"uv pip install -q --compile-bytecode '{_PYTEST}' -r {_PINS}"
    await must_run(sandbox, finish, failure)
    await sandbox.run(f"python -m compileall -q {_SITE}", 600)
    frozen = await must_run(sandbox, "uv pip freeze -q --exclude-editable", failure)
    # Under src/, tests would import that copy, and never meet a bug in the tree.
    if f" @ file://{WORKDIR}\n" in frozen and any(map(_is_under_src, snapshot.files)):
        raise SetupError(f"The install command installs a copy of {recipe.repo}; it must use -e.")
    return [line for line in frozen.splitlines() if "==" in line and " " not in line]


async def _install_by_rule(
    sandbox: Sandbox, snapshot: Snapshot, recipe: Recipe, failure: str
) -> None:
    if snapshot.is_package():
        base = ["."]
    else:
        base, roots = [], f"{WORKDIR} {WORKDIR}/src"
        await must_run(sandbox, f"printf '%s\\n' {roots} >{_SITE}/testbed.pth", failure)
    wanted = find_requirements(snapshot)
    if recipe.requirements is None:  # Otherwise the frozen versions say which of them it takes.
        wanted += find_helpers(snapshot)
    try:
        await must_run(sandbox, _pip([*base, "pytest", *wanted]), failure)
    except SetupError:
        # Lists of test dependencies often hold one that is stale, and that few tests need.
        await must_run(sandbox, _pip([*base, "pytest"]), failure)
        for requirement in wanted:
            if (await sandbox.run(_pip([*base, requirement]), 600)).exit_code:
                say(f"Going on without {requirement}, which does not install.")


def _is_under_src(path: str) -> bool:
    return path.startswith("src/") and is_library(path)


def _pip(requirements: list[str]) -> str:
    words = [word for r in requirements for word in (["-e", r] if r.startswith(".") else [r])]
    return shlex.join(["uv", "pip", "install", "-q", *words])
