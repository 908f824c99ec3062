"""The functions and classes that decide whether a test has passed. It must work on Python 3.5."""

import sys
from typing import Any, Dict

_RUNNER = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "builtins", __package__)


def runner_parts() -> "Dict[str, Any]":
    found = {}
    for module_name, module in list(sys.modules.items()):
        if module_name.partition(".")[0] not in _RUNNER:
            continue
        for name, value in list(getattr(module, "__dict__", {}).items()):
            if callable(value):
                found[module_name + "." + name] = value
            if issubclass(type(value), type) and value.__module__ == module_name:
                for member, part in list(vars(value).items()):
                    if callable(part) or type(part) in (classmethod, staticmethod, property):
                        found[".".join([module_name, name, member])] = part
    return found
