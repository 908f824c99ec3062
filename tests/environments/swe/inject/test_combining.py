from itertools import combinations
from posixpath import dirname

import tracemill
from tests.support.shop import write_files


def test_only_combinations_are_kept_when_only_they_are_asked_for(tmp_path):
    files, tests = {}, "def test_other(): pass\n"
    for name in ("one.a", "one.b", "two.c"):
        files[f"{name.replace('.', '/')}.py"] = f"# {name}\n" + "".join(
            f"def f{n}():\n    return {n + 2}\n" for n in range(4)
        )
        tests += f"import {name}\n" + "".join(
            f"def test_{name[-1]}{n}(): assert {name}.f{n}() == {n + 2}\n" for n in range(4)
        )
    tests += "def test_across(): assert one.a.f0() + two.c.f0()\n"
    tests += "def test_all(): assert all(f() for m in (one.a, two.c) for f in (m.f1, m.f2, m.f3))\n"
    repo = write_files(tmp_path / "repo", {**files, "test_all.py": tests})
    out = tmp_path / "out"
    assert tracemill.inject(repo, out=out, strategy="combine", limit=2).kept == 2
    summary = tracemill.inject(repo, out=out, strategy="combine", limit=6)
    assert summary.breakdown["strategies"].keys() == {
        "combine_file",
        "combine_module",
        "combine_reach",
    }
    assert summary.kept == 6
    for task in tracemill.records(out):
        swe, kind = task.swe, task.provenance.strategy
        assert len(swe.functions) > 1
        assert (len(swe.files) == 1) == (kind == "combine_file")
        assert kind != "combine_module" or all(
            dirname(a) == dirname(b) for a, b in combinations(swe.files, 2)
        )
        assert task.prompt.count("```text") == len(swe.functions)
    assert tracemill.verify(out, limit=3).ok


def test_parts_that_hide_each_other_are_rejected(tmp_path):
    source = "def a():\n    return True\n\ndef b():\n    return True\n"
    tests = """
        from flags import a, b
        def test_a(): assert a() or not b()
        def test_b(): assert b()
        def test_other(): pass
    """
    repo = write_files(tmp_path / "repo", {"flags.py": source, "test_flags.py": tests})
    summary = tracemill.inject(repo, out=tmp_path / "out")
    assert summary.breakdown["strategies"] == {"change_constant": 2}
    [rejection] = tracemill.rejections(tmp_path / "out")
    assert rejection.rule == "part_does_not_matter"
    assert rejection.evidence.endswith("The other parts hide the one in flags.py::a.")
