"""YAML files that people write."""

from pathlib import Path
from typing import Any

import yaml

from engine.errors import TracemillError


def load_yaml(path: Path) -> Any:
    """Leaves scalars as text for a model to convert, so that `3.10` stays as written."""

    class Loader(yaml.BaseLoader):
        def construct_scalar(self, node: Any) -> Any:
            return None if node.style is None and node.value in ("", "~", "null") else node.value

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [str(key.value) for key, _ in node.value]
            if twice := next((key for key in keys if keys.count(key) > 1), None):
                raise TracemillError(f"{path} has the key '{twice}' twice in one place.")
            return {str(key): value for key, value in super().construct_mapping(node, deep).items()}

    try:
        return yaml.load(path.read_bytes(), Loader)
    except OSError as error:
        raise TracemillError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise TracemillError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
