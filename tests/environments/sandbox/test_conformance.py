"""What every sandbox back end must do. To hold a new one to it, add it to BACKENDS."""

import asyncio
import os
import socket
from pathlib import Path

import pytest

from engine.errors import SandboxError
from environments.sandbox.bubblewrap import Bubblewrap
from environments.sandbox.docker import Docker
from environments.sandbox.files import EXECUTABLE, SYMLINK, File
from environments.sandbox.protocol import Limits, Mount, Spec
from tests.support.processes import running, unique_sleep

BACKENDS = {"bubblewrap": Bubblewrap.connect, "docker": Docker.connect}
MB = 1 << 20


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "tree/pkg").mkdir(parents=True)
    (tmp_path / "tree/pkg/a.txt").write_text("a\n")
    (tmp_path / "tree/pkg/b.txt").write_text("b\n")
    (tmp_path / "tree/top.txt").write_text("top\n")
    return tmp_path / "tree"


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    if request.param == "docker":
        request.getfixturevalue("docker_engine")
    return asyncio.run(BACKENDS[request.param]())


@pytest.fixture
def sandbox(backend, tree):
    def open_sandbox(**options):
        return backend.open(Spec(tree, **options))

    return open_sandbox


async def output(box, command):
    return (await box.run(command, 30)).output


def everything(path, size):
    return True


@pytest.mark.parametrize(
    ("command", "expected", "code"),
    [
        ("echo out; echo err >&2; echo more >/dev/stdout", "out\nerr\nmore\n", 0),
        ("pwd; cat pkg/a.txt", "/testbed\na\n", 0),
        ("printf 'no newline'; exit 7", "no newline", 7),
        ("a=(x y); [[ ${a[1]} == y ]] && cat <(echo bash)", "bash\n", 0),
        ("cat <<'EOF'\n$HOME é 漢\n\\n\nEOF", "$HOME é 漢\n\\n\n", 0),
        ("cat; read line; echo $?", "1\n", 0),
        ("printf '\\xff\\xfe\\x00ok'", "\ufffd\ufffd\0ok", 0),
        ("nonesuch", "bash: line 1: nonesuch: command not found\n", 127),
        ("exec echo replaced", "replaced\n", 0),
        ("set -e; false; echo unreachable", "", 1),
        ("yes | head -1", "y\n", 0),
        ("bash -c 'trap \"echo caught\" INT; kill -INT $$'", "caught\n", 0),
        ("", "", 0),
    ],
)
async def test_commands_run_as_in_bash(sandbox, command, expected, code):
    async with sandbox() as box:
        result = await box.run(command, 30)
        assert (result.output, result.exit_code, result.exceeded) == (expected, code, None)


@pytest.mark.parametrize(
    "command",
    [
        "echo 'unclosed",
        "cat <<EOF\nno end",
        "if true; then",
        "echo \0",
        "kill -9 $$",
        "kill -9 -1",
        "kill 0",
        "kill -INT 0",
        "kill -INT $BASHPID",
        "kill -INT 1; kill -TERM 1; kill -HUP 1; kill -STOP 1",
        "exec >&- 2>&-",
        "cd /; export PATH=; ulimit -n 4; trap '' TERM; alias echo=false",
        "for fd in /proc/1/fd/*; do echo 0 >$fd; done",
        "rm -rf /testbed/* /tmp/*",
    ],
)
async def test_no_command_breaks_the_next(sandbox, command):
    async with sandbox() as box:
        assert (await box.run(command, 30)).exceeded is None
        result = await box.run("pwd; exit 3", 30)
        assert (result.output, result.exit_code) == ("/testbed\n", 3)


async def test_a_long_command_arrives_whole(sandbox):
    async with sandbox() as box:
        assert await output(box, f"wc -c <<EOF\n{'é' * MB}\nEOF") == f"{2 * MB + 1}\n"


async def test_a_background_job_does_not_block_and_lives_on(sandbox):
    async with sandbox() as box:
        result = await box.run("sleep 600 & echo $! >/tmp/pid", 30)
        assert (result.exit_code, result.exceeded) == (0, None)
        assert await output(box, "kill -0 $(cat /tmp/pid) && echo alive") == "alive\n"


async def test_nothing_waits_for_a_terminal(sandbox):
    async with sandbox() as box:
        assert (
            await output(box, "echo $PAGER; test -t 0 || test -t 1 || echo none") == "cat\nnone\n"
        )
        result = await box.run("read secret </dev/tty", 30)
        assert (result.exit_code, result.exceeded) == (1, None)


@pytest.mark.parametrize("hang", ["trap '' TERM; sleep 600", "kill -STOP $BASHPID"])
async def test_the_time_limit_kills_every_descendant(sandbox, hang):
    sleep = unique_sleep()
    async with sandbox() as box:
        result = await box.run(f"echo begun; setsid {sleep} & {hang}", 1)
        assert result.exceeded == "time"
        assert result.output == "begun\n"
        assert await output(box, "sleep 0.2; echo fine") == "fine\n"
        assert not running(sleep)


async def test_nothing_outlives_the_sandbox(sandbox):
    sleep = unique_sleep()
    descriptors = len(os.listdir("/proc/self/fd"))
    async with sandbox() as box:
        await box.run(f"setsid nohup {sleep} >/dev/null 2>&1 & sleep 0.3", 30)
        assert running(sleep)
    assert not running(sleep)
    await asyncio.sleep(0)
    assert len(os.listdir("/proc/self/fd")) == descriptors


async def test_cancelling_leaves_nothing(sandbox):
    sleep = unique_sleep()
    with pytest.raises(TimeoutError):
        async with sandbox() as box, asyncio.timeout(0.5):
            await box.run(sleep, 600)
    assert not running(sleep)


async def test_long_output_keeps_its_start_and_end(sandbox):
    async with sandbox(limits=Limits(captured_bytes=1000)) as box:
        result = await box.run("echo start; head -c 20000000 /dev/zero; echo end", 30)
        assert result.output == "start\n" + "\0" * 990 + "end\n"
        assert (result.dropped_bytes, result.exit_code) == (20_000_010 - 1000, 0)


async def test_endless_output_is_stopped(sandbox):
    async with sandbox(limits=Limits(output_bytes=MB)) as box:
        for _ in range(20):  # Writers of low priority are slow to die.
            assert (await box.run("nice -n 19 yes & nice -n 19 yes & yes", 60)).exceeded == "output"
            assert await output(box, "echo next") == "next\n"


@pytest.mark.parametrize("folder", ["/testbed", "/tmp", "/dev/shm", "~"])
async def test_the_disk_limit_holds_across_files(sandbox, folder):
    async with sandbox(limits=Limits(disk_bytes=8 * MB)) as box:
        fill = f"for n in 1 2 3; do head -c {3 * MB} /dev/zero >{folder}/$n; done"
        assert "No space left" in await output(box, fill)


async def test_one_process_cannot_pass_the_memory_limit(sandbox):
    async with sandbox(limits=Limits(memory_bytes=100 * MB)) as box:
        result = await box.run("dd if=/dev/zero of=/dev/null bs=300M count=1", 30)
        assert result.exit_code != 0


async def test_many_processes_cannot_pass_the_memory_limit(sandbox):
    async with sandbox(limits=Limits(memory_bytes=100 * MB)) as box:
        hog = "dd if=/dev/zero bs=60M count=1 | sleep 600"
        assert (await box.run(f"for n in 1 2 3 4; do {hog} & done; wait", 30)).exceeded == "memory"


async def test_the_process_limit_holds(sandbox):
    async with sandbox(limits=Limits(processes=20)) as box:
        result = await box.run("for n in {1..200}; do sleep 600 & done; wait", 30)
        assert result.exceeded == "processes"
        assert await output(box, "echo next") == "next\n"


async def test_limits_hold_between_commands(sandbox):
    sleep = unique_sleep()
    async with sandbox(limits=Limits(processes=20)) as box:
        await box.run(f"(sleep 0.5; for n in {{1..40}}; do {sleep} & done; wait) &", 30)
        await asyncio.sleep(3)
        assert not running(sleep)
        assert (await box.run("true", 30)).exceeded == "processes"


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_off_unless_asked_for(sandbox, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with sandbox(network=network) as box:
            result = await box.run(f"echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}", 30)
            assert (result.exit_code == 0) == network
            assert network or "Connection refused" in result.output  # By a loopback of its own.


async def test_a_sandbox_has_terminals_of_its_own(sandbox):
    async with sandbox() as box:
        assert await output(box, "exec 9<>/dev/ptmx && ls /dev/pts") == "0\nptmx\n"


async def test_the_tree_can_lie_anywhere(backend, tree):
    moved = tree.rename(tree.with_name("a,b:c d\\é"))
    async with backend.open(Spec(moved, workdir="/work")) as box:
        assert await output(box, "pwd; cat top.txt; rm top.txt") == "/work\ntop\n"
        assert await box.changes(everything) == {"top.txt": None}


async def test_the_users_files_and_variables_are_absent(backend, sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    async with sandbox(env={"GIVEN": "yes"}) as box:
        for path in (Path.home(), Path.cwd(), tmp_path, "/etc/shadow", "/usr/local", "/var"):
            found = await box.run(f"stat -c %d:%i {path}", 30)
            if backend.image and found.exit_code == 0:  # An image has a /var of its own.
                assert found.output != "{0.st_dev}:{0.st_ino}\n".format(os.stat(path)), path
            else:
                assert "No such file" in found.output, path
        variables = await output(box, "env; cat /proc/*/environ /proc/*/cmdline")
        assert "GIVEN=yes" in variables
        assert "hunter2" not in variables


async def test_variables_act_only_inside(sandbox, tmp_path):
    # The loader of any program outside would write its log here.
    async with sandbox(env={"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": f"{tmp_path}/log"}) as box:
        assert (await output(box, "echo $LD_DEBUG")).startswith("libs\n")
    assert not list(tmp_path.glob("log*"))
    with pytest.raises(SandboxError):
        async with sandbox(env={"A": "b\0--setenv\0C\0d"}):
            pass


async def test_the_system_cannot_be_changed(sandbox):
    async with sandbox() as box:
        for path in ("/", "/etc", "/usr/bin", "/dev", "/proc/sys/kernel/core_pattern"):
            assert (await box.run(f"test -w {path}", 30)).exit_code == 1, path
        # The mode is the one that it has already, so a failure of this guard changes nothing.
        assert (await box.run("chmod --reference=/dev/null /dev/null", 30)).exit_code == 1
        assert "CapEff:\t0000000000000000" in await output(box, "cat /proc/self/status")


async def test_workspaces_are_private(sandbox, tree):
    async with sandbox() as first, sandbox() as second:
        await first.run("echo changed >top.txt; touch /tmp/mine", 30)
        assert await output(first, "cat top.txt; ls /tmp") == "changed\nmine\n"
        assert await output(second, "cat top.txt; ls /tmp") == "top\n"
    assert (tree / "top.txt").read_text() == "top\n"


async def test_mounts_edits_and_hidden_paths(sandbox, tmp_path):
    (tmp_path / "shared/folder").mkdir(parents=True)
    for name in ("open", "secret", "folder/secret"):
        (tmp_path / "shared" / name).write_text(name)
    async with sandbox(
        mounts=[Mount(tmp_path / "shared", "/opt/shared")],
        hidden=["/opt/shared/secret", "/opt/shared/folder"],
        edits={"top.txt": None, "new/run": File(b"echo ran", EXECUTABLE)},
    ) as box:
        assert await output(box, "ls; new/run") == "new\npkg\nran\n"
        assert await output(box, "cd /opt/shared; cat open secret; ls folder") == "open"
        assert (await box.run("touch /opt/shared/x", 30)).exit_code == 1


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("touch top.txt; mkdir empty; mkfifo pipe", {}),
        ("echo x >>top.txt; rm pkg/a.txt", {"top.txt": File(b"top\nx\n"), "pkg/a.txt": None}),
        ("chmod +x top.txt", {"top.txt": File(b"top\n", EXECUTABLE)}),
        ("rm -r pkg; mkdir pkg; echo a >pkg/a.txt", {"pkg/b.txt": None}),
        ("rm top.txt; mkdir top.txt; : >top.txt/x", {"top.txt": None, "top.txt/x": File(b"")}),
        (
            "rm -r pkg; ln -s /etc pkg",
            {"pkg": File(b"/etc", SYMLINK), "pkg/a.txt": None, "pkg/b.txt": None},
        ),
        ("mkdir d; echo x >d/f; chmod 0 d/f d .", {"d/f": File(b"x\n")}),
        ("printf '\\0\\r\\n' >'é b'", {"é b": File(b"\0\r\n")}),
    ],
)
async def test_changes_are_exact(sandbox, command, expected):
    async with sandbox() as box:
        assert (await box.run(command, 30)).exit_code == 0
        assert await box.changes(everything) == expected


async def test_unwanted_changes_are_not_read(sandbox):
    async with sandbox() as box:
        await box.run("truncate -s 900M huge; mkdir skip; touch skip/x kept", 30)
        changes = await box.changes(lambda path, size: size < MB and path != "skip")
        assert changes == {"kept": File(b"")}


async def test_talking_to_a_process(sandbox):
    async with sandbox() as box:
        process = await box.start('sleep 600 & read line; echo "got $line"; echo log >&2; exit 4')
        await process.send(b"ping")
        assert await process.receive() == b"got ping"
        assert await process.receive() is None
        result = await process.result()
        assert (result.output, result.exit_code) == ("log\n", 4)


async def test_a_sandbox_that_cannot_start_says_why(sandbox, tmp_path):
    with pytest.raises(SandboxError, match="absent"):
        async with sandbox(mounts=[Mount(tmp_path / "absent", "/opt/x")]):
            pass
