"""One command for a list of repositories."""

import datasets
import pytest

import tracemill
from environments.swe.inject.injection import Injection
from environments.swe.inject.repos import list_sources
from environments.swe.verify import Disagreement
from tests.support.cli import cli
from tests.support.shop import write_files


def project(folder, factor):
    tests = f"from calc import scale\ndef test_a(): assert scale(3) == {3 * factor}\ndef test_b(): pass\n"
    return write_files(
        folder, {"calc.py": f"def scale(n):\n    return n * {factor}\n", "test_calc.py": tests}
    )


def test_one_failure_does_not_stop_the_rest_and_the_list_can_grow(tmp_path):
    project(tmp_path / "first", 2), project(tmp_path / "second one", 3)
    (tmp_path / "repos.txt").write_bytes(
        b'\xef\xbb\xbf# mine\r\nfirst\r\n\r\nlate  # soon\r\n"second one" \r\n'
    )
    out = tmp_path / "out"
    done = cli("tasks", "inject", tmp_path / "repos.txt", "--out", out, "--limit", 2)
    assert (done.returncode, "4 tasks kept, 0 rejected, 1 failed" in done.stdout) == (0, True)
    [failure] = tracemill.rejections(out)
    assert (failure.rule, "late is not a folder" in failure.evidence) == ("repository", True)

    project(tmp_path / "late", 4)
    summary = tracemill.inject(tmp_path / "repos.txt", out=out, limit=2)
    assert summary.breakdown["sources"] == {"first": 2, "second one": 2, "late": 2}
    assert (
        summary.failed,
        len(datasets.load_dataset(str(out), split="train", cache_dir=tmp_path / "hf")),
    ) == (0, 6)
    with pytest.raises(tracemill.TracemillError, match="it has tasks from second one"):
        tracemill.inject([tmp_path / "first", tmp_path / "late"], out=out, limit=2)


def test_a_repository_may_not_change_under_its_tasks(tmp_path):
    repo, out = project(tmp_path / "repo", 2), tmp_path / "out"
    tracemill.inject(repo, out=out, limit=1)
    with pytest.raises(tracemill.TracemillError, match="recipe"):
        tracemill.inject(repo, out=out, limit=1, test_command="pytest test_calc.py")
    with pytest.raises(tracemill.TracemillError, match="the source of repo is not what it was"):
        tracemill.inject(project(repo, 3), out=out, limit=2)
    assert tracemill.stats(out).kept == 1


def test_a_failed_audit_withdraws_only_its_own_repository(tmp_path, monkeypatch):
    repos, out = [project(tmp_path / "first", 2), project(tmp_path / "second", 3)], tmp_path / "out"
    tracemill.inject(repos, out=out, limit=1)
    first, second = sorted(out.glob("data/*"))
    verdicts = iter([[], [Disagreement("a doubt")], []])

    async def audit(*_):
        return next(verdicts)

    monkeypatch.setattr(Injection, "_audit", audit)
    assert tracemill.inject(repos, out=out, limit=2).breakdown["sources"] == {
        "first": 2,
        "second": 2,
    }
    assert (first.exists(), second.exists()) == (True, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# none\n", "lists no sources"),
        ("a".encode("utf-16"), "not UTF-8"),
        (b"a/x\nb/x", "one name"),
    ],
)
def test_lists_that_cannot_be_used(tmp_path, content, cause):
    (tmp_path / "repos.txt").write_bytes(content)
    with pytest.raises(tracemill.TracemillError, match=cause):
        list_sources([str(tmp_path / "repos.txt")])
