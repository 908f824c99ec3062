import asyncio
import inspect
import os
import tempfile
from pathlib import Path

import pytest

import tracemill
from engine.disk import remove_tree
from tests.support.docker import docker_engine, reserve_engine  # noqa: F401
from tests.support.server import ScriptedServer
from tests.support.shop import write_shop


def pytest_configure(config):
    """Start from an empty cache, which parallel workers inherit and share."""
    if not hasattr(config, "workerinput"):
        os.environ["TRACEMILL_CACHE"] = cache = tempfile.mkdtemp(prefix="tracemill-tests-")
        config.add_cleanup(lambda: remove_tree(Path(cache)))
        reserve_engine(config)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


@pytest.fixture
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def public_data():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("source") / "shop")


@pytest.fixture(scope="session")
def shop_tasks(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "tasks"
    tracemill.inject(shop, out=out)
    return out


@pytest.fixture
def math_tasks(tmp_path):
    tracemill.generate(out=tmp_path / "questions", limit=6, topic="arithmetic")
    return tmp_path / "questions"
