"""What is particular to the Docker back end. test_conformance.py has the rest."""

import os
import signal
import subprocess
import sys
import time

import pytest

from environments.sandbox.docker import Docker, Engine
from environments.sandbox.protocol import Spec
from environments.sandbox.reaper import OWNER, labels
from tests.support.cli import cli, refusal
from tests.support.processes import running, unique_sleep

VICTIM = """
import asyncio, pathlib, sys
from environments.sandbox import reaper
from environments.sandbox.docker import Engine, base_image
from environments.sandbox.protocol import Spec

async def main():
    engine = Engine.connect()
    async with engine.on(base_image()).open(Spec(pathlib.Path(sys.argv[1]))) as box:
        print(reaper.start(engine.address).pid, reaper.labels()[reaper.OWNER], flush=True)
        await box.run(sys.argv[2], 600)

asyncio.run(main())
"""


def remains(client, owner):
    mine = {"label": f"{OWNER}={owner}"}
    return client.api.containers(all=True, filters=mine) + client.volumes.list(filters=mine)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("reaper_dies", [False, True])
def test_containers_go_after_a_kill(docker_engine, tmp_path, reaper_dies):
    sleep = unique_sleep()
    command = [sys.executable, "-c", VICTIM, tmp_path, sleep]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
        try:
            reaper, owner = victim.stdout.readline().split()
            wait_until(lambda: running(sleep))
            Engine.connect()
            assert remains(docker_engine, owner)  # A live run's containers are left alone.
            if reaper_dies:
                os.kill(int(reaper), signal.SIGKILL)
        finally:
            victim.kill()
    if reaper_dies:
        Engine.connect()
    wait_until(lambda: not remains(docker_engine, owner))
    assert not running(sleep)


async def test_the_engine_enforces_limits_too_and_keeps_nothing(docker_engine, tmp_path):
    owner = labels()[OWNER]
    async with (await Docker.connect()).open(Spec(tmp_path)):
        [container] = docker_engine.containers.list(filters={"label": f"{OWNER}={owner}"})
        host = container.attrs["HostConfig"]
        assert (host["Memory"], host["PidsLimit"], host["NetworkMode"]) == (9 << 30, 576, "none")
    assert not remains(docker_engine, owner)


def test_doctor_reports_the_engine_or_what_is_missing(docker_engine, tmp_path, monkeypatch):
    assert "ok     Docker" in cli("doctor").stdout
    inject = "tasks", "inject", tmp_path, "--out", tmp_path / "out", "--sandbox", "docker"
    monkeypatch.setenv("TRACEMILL_IMAGE", "tracemill-tests/absent")
    assert "`docker pull tracemill-tests/absent`" in refusal(*inject)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert "No Docker engine answers" in refusal(*inject)
