"""Python runs this as it starts, in the subprocesses of a test that is being traced."""

import os
import sys
from importlib import import_module

_home, _package = os.path.split(os.path.dirname(os.path.dirname(__file__)))
sys.path.append(_home)
try:
    import_module(f"{_package}.probes").join()
finally:
    sys.path.pop()
