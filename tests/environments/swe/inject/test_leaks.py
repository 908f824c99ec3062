import pytest

from environments.swe.inject.statements.leaks import Secrets

SECRETS = Secrets(
    ["tests/test_a.py::TestMean::test_even[1-2]"], ['    return join(a, "-")  # why\n', "else:\n"]
)


@pytest.mark.parametrize(
    ("text", "leaks"),
    [
        ("/tmp/test_even0/file", True),
        ("<test_a.TestMean object>", True),
        ("try `return join(a,'-')`", True),
        ("else: test_evening(join(a))", False),
    ],
)
def test_leaks(text, leaks):
    assert SECRETS.leak_into(text) == leaks
