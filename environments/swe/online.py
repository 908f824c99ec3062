"""The one kind of sandbox that has the network: for fetching and building packages with uv."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from uv import find_uv_bin

from engine.config import without_credentials
from environments.sandbox.protocol import HOME, Limits, Mount, Sandbox, Spec
from environments.swe.interpreter import Interpreter
from environments.swe.recipe import SetupError

VENV = "/opt/venv"
_SECONDS = 1800
_PASSED_ON = (
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_HTTP_TIMEOUT"),
    *("UV_INSECURE_HOST", "UV_NATIVE_TLS", "PIP_INDEX_URL"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
)
_ASSIGNED_SECRET = re.compile(
    r"""((?:passw(?:or)?d|secret|[_-]token|api[_-]?key|authorization)\w*["']?
        [ \t]*(?::|=(?!=))[ \t]*) (?:(?:bearer|basic)[ ])?\S+""",
    re.VERBOSE | re.IGNORECASE,
)


def online_spec(
    tree: Path, python: Interpreter, mounts: Sequence[Mount] = (), env: Mapping[str, str] = {}
) -> Spec:
    """Of the user's settings, it gets only those that lead to a package index."""
    mounts = [*python.mounts, Mount(Path(find_uv_bin()), "/opt/uv/uv"), *mounts]
    variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    if "PIP_INDEX_URL" in variables and "UV_DEFAULT_INDEX" not in variables:
        variables.setdefault("UV_INDEX_URL", variables["PIP_INDEX_URL"])
    certificates = os.environ.get("SSL_CERT_FILE", "")
    if os.path.isfile(certificates):
        mounts.append(Mount(Path(certificates), "/opt/uv/ca.pem"))
        variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), "/opt/uv/ca.pem")
    if _uv_settings().is_file():
        mounts.append(Mount(_uv_settings(), f"{HOME}/.config/uv/uv.toml"))
    variables |= {
        "PATH": f"{VENV}/bin:/opt/uv:/usr/bin:/bin",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_LINK_MODE": "copy",
        "NO_COLOR": "1",
    }
    return Spec(
        tree,
        mounts=mounts,
        hidden=python.hidden,
        env={**python.env, **variables, **env},
        network=True,
        limits=Limits(memory_bytes=16 << 30, processes=4096, disk_bytes=8 << 30),
    )


async def must_run(sandbox: Sandbox, command: str, failure: str) -> str:
    """Return the command's output, or stop with `failure` and the end of that output."""
    result = await sandbox.run(f"set -eo pipefail\n{command}", _SECONDS)
    if result.exceeded:
        raise SetupError(f"{failure}: it went over the sandbox's limit on {result.exceeded}.")
    if result.exit_code:
        raise SetupError(f"{failure}:\n{last_lines(result.output)}", result.output)
    return result.output


def last_lines(output: str) -> str:
    """The end of a log, to show under an error message."""
    lines = [line for line in without_secrets(output).splitlines() if line.strip()]
    shown = [line for line in lines if "Traceback" not in line][-15:]
    return "\n".join(f"  | {line[:300]}" for line in shown)


def without_secrets(text: str) -> str:
    """Also without the index's password, which a build script can print apart from its URL."""
    settings = _uv_settings().read_text(errors="replace") if _uv_settings().is_file() else ""
    urls = " ".join([settings, *(os.environ.get(name, "") for name in _PASSED_ON)])
    text = without_credentials(text)
    for secret in re.findall(r"://(?:[^/\s:@]*:)?([^/\s]{4,})@", urls):
        text = text.replace(secret, "***").replace(unquote(secret), "***")
    return _ASSIGNED_SECRET.sub(r"\1***", text)


def _uv_settings() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv/uv.toml")
