from calc import scale


def test_scale():
    assert scale(3) == 9


def test_callable():
    assert callable(scale)
