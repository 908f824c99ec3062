from calc import scale


def test_scale():
    assert scale(3) == 6


def test_callable():
    assert callable(scale)
