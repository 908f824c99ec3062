"""What can be chosen about a repository's set-up, and the file in which a user edits it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from pydantic import field_validator

from engine.config import Config
from engine.disk import atomic_write
from engine.errors import TracemillError
from engine.prompts import template
from engine.yaml_file import load_yaml
from environments.swe.recipe import read_test_command


class Choices(Config):
    """None leaves a choice open."""

    python: str | None = None
    install_command: str | None = None
    constraints: list[str] | None = None
    test_command: str | None = None
    doctests: bool | None = None

    def made(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @field_validator("python")
    @classmethod
    def _is_a_version(cls, python: str | None) -> str | None:
        # A path would run outside the sandbox, and this may come from a model or a stranger.
        if python and not re.fullmatch(r"(conda-forge:)?\d+\.\d+(\.\d+)?", python):
            raise ValueError(
                f"'{python}' is not a version such as 3.12; only --python takes a path"
            )
        return python or None

    @field_validator("install_command", "test_command", mode="before")
    @classmethod
    def _as_one_script(cls, command: Any) -> Any:
        if isinstance(command, list) and all(isinstance(line, str) for line in command):
            command = "\n".join(command)
        # Editors add and drop a last newline, which must not make it another recipe.
        return command.strip() or None if isinstance(command, str) else command

    @field_validator("test_command")
    @classmethod
    def _calls_pytest(cls, command: str | None) -> str | None:
        try:
            read_test_command(command or "pytest")
        except TracemillError as error:
            raise ValueError(str(error).rstrip(".")) from None
        return command

    @field_validator("constraints", mode="before")
    @classmethod
    def _are_requirements(cls, lines: Any) -> Any:
        lines = [lines] if isinstance(lines, str) else lines
        for line in lines if isinstance(lines, list) else ():
            try:
                Requirement(str(line))
            except InvalidRequirement:
                raise ValueError(f"'{line}' is not a requirement such as numpy<2") from None
        return lines


@dataclass(frozen=True)
class RecipeFile:
    """It belongs to the user. tracemill fills in its blanks, and changes nothing else."""

    path: Path

    @classmethod
    def of(cls, run: Path, label: str) -> Self:
        name = re.sub(r"[^\w.+-]+", "-", label).strip(".-")[:100] or "repository"
        return cls(run / "recipes" / f"{name}.yaml")

    @property
    def log(self) -> Path:
        return self.path.with_suffix(".log")

    def read(self) -> Choices:
        values = (load_yaml(self.path) if self.path.exists() else None) or {}
        if not isinstance(values, dict):
            raise TracemillError(f"{self.path} must hold lines such as 'python: 3.12'.")
        try:
            return Choices.parse({key.replace("-", "_"): value for key, value in values.items()})
        except TracemillError as error:
            raise TracemillError(f"{self.path}: {error}") from None

    def fill(self, choices: Choices) -> None:
        """Create the file if need be, and write these choices where it leaves them open."""
        saved = self.read().made()
        new = {name: value for name, value in choices.made().items() if name not in saved}
        data = self.path.read_bytes() if self.path.exists() else b""
        if data and not new:
            return
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n")
        root = yaml.compose(text)
        if not isinstance(root, yaml.MappingNode) or root.flow_style or root.start_mark.column:
            text, new = template(__package__, "recipe.yaml.j2").render() + "\n", saved | new
        for name, value in new.items():
            text = _with_value(text, name, value)
        with atomic_write(self.path) as file:
            file.write(text.encode())


def _with_value(text: str, name: str, value: Any) -> str:
    class Dumper(yaml.SafeDumper):
        def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
            return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    entry = yaml.dump({name: value}, Dumper=Dumper, width=1 << 20)
    root = yaml.compose(text)
    assert root
    for key, blank in root.value:
        if key.value.replace("-", "_") == name:
            rest = text[blank.end_mark.index :].lstrip(" \t").removeprefix("\n")
            return text[: key.start_mark.index] + entry + rest
    end = root.end_mark.index
    return text[:end].rstrip("\n") + "\n" + entry + text[end:]
