"""A small project with the traits that make a suite hard to trust."""

from textwrap import dedent

FILES = {
    "pyproject.toml": """
        [build-system]
        requires = ["flit_core>=3.9"]
        build-backend = "flit_core.buildapi"

        [project]
        name = "shop"
        version = "1.0"
        description = "Prices"
        license = "MIT"

        [project.optional-dependencies]
        test = ["six"]

        [tool.pytest.ini_options]
        addopts = "-x"
        filterwarnings = ["error"]
    """,
    "src/shop/__init__.py": "",
    "src/shop/prices.py": """
        from functools import lru_cache


        def shipping(weight):
            if weight > 20:
                return "freight for heavy goods"
            return "post"


        def untested(amount):
            return amount + 1


        @lru_cache
        def tax_rate():
            return 19


        def _coins():
            return sorted([5, 1, 2])


        COINS = _coins()


        def countdown(n):
            while n > 0:
                n -= 1
            return n


        def scaled(factor):
            def scale(value):
                return value * factor

            return scale


        tripled = scaled(3)
    """,
    "src/shop/catalogue.py": """
        _items = None


        def items():
            global _items
            if _items is None:
                _items = []
                _items.append("tea".upper())
            return _items
    """,
    "src/shop/late.py": """
        def fee(amount):
            return amount - 2
    """,
    "src/shop/__main__.py": """
        from shop.prices import shipping

        print(shipping(21))
    """,
    "tests/test_prices.py": """
        import os
        import subprocess
        import sys
        import threading
        import time
        from pathlib import Path

        import pytest
        import six

        from shop import catalogue, legacy, prices

        SEEN = []


        @pytest.mark.parametrize("weight, way", [(20, "post"), (30, "freight for heavy goods")])
        def test_shipping_by_weight(weight, way):
            assert prices.shipping(weight) == way


        def test_in_a_subprocess():
            assert b"freight" in subprocess.check_output([sys.executable, "-m", "shop"])


        class TestTax:
            def test_fills_the_cache(self):
                assert prices.tax_rate() > 0

            def test_reads_the_cache(self):
                assert prices.tax_rate() == 19


        def test_made_at_import():
            assert prices.COINS == [1, 2, 5]


        def test_loop():
            assert prices.countdown(3) == 0


        def test_closure_in_a_thread():
            results = []
            thread = threading.Thread(target=lambda: results.append(prices.tripled(2)))
            thread.start()
            thread.join()
            assert results == [6]


        def test_late_import():
            from shop.late import fee

            assert fee(5) == 3


        def test_catalogue():
            assert catalogue.items() == ["TEA"]


        def test_legacy():
            assert legacy.label(1) == "caf\\xe9 2"


        def test_writes_files():
            assert not os.path.exists("receipt") and Path("tests/log.txt").read_text() == ""
            Path("receipt").touch()
            Path("tests/log.txt").write_text("used")


        def test_leaves_state():
            SEEN.append(six.PY3)


        def test_needs_that_state():
            assert SEEN


        def test_fails():
            assert prices.shipping(1) == "pigeon"


        def test_flaky():
            assert os.environ["PYTHONHASHSEED"] != "1"


        def test_times_itself():
            start = time.monotonic()
            assert time.monotonic() - start < 1


        @pytest.mark.skip
        def test_skipped():
            pass


        @pytest.mark.parametrize("token", [os.urandom(8).hex()])
        def test_random_id(token):
            assert token
    """,
    "tests/log.txt": "",
}
LEGACY = b'# coding: latin-1\r\ndef label(n):\r\n    return "caf\xe9 %d" % (n + 1)'


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        (folder / name).write_bytes(data)
    return folder


def write_shop(folder):
    return write_files(folder, {**FILES, "src/shop/legacy.py": LEGACY})
