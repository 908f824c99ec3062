"""The base of every stage's settings, and what may change between two runs on one directory."""

import difflib
import re
from enum import Enum
from typing import Any, Self

from pydantic import ValidationError

from engine.errors import TracemillError
from engine.model import Model


class Resume(Enum):
    """Marks a field that may differ when a run resumes. Unmarked fields may not."""

    FREE = "does not affect the rows"
    GROWS = "may be raised; None is the highest"


class Config(Model):
    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate what a user gave, or say in a sentence what is wrong with it."""
        for name in sorted(values.keys() - cls.model_fields.keys(), key=str):
            close = difflib.get_close_matches(str(name), cls.model_fields, n=1)
            hint = f"did you mean '{close[0]}'?" if close else f"use {', '.join(cls.model_fields)}."
            raise TracemillError(f"There is no option '{name}'; {hint}")
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            where = f"Option '{first['loc'][0]}': " if first["loc"] else ""
            raise TracemillError(f"{where}{cause}.") from None

    def stored(self) -> dict[str, Any]:
        """The settings as a manifest holds them."""
        stored: dict[str, Any] = _redacted(self.model_dump(mode="json"))
        return stored

    def fixed(self) -> dict[str, Any]:
        """The stored settings that no resumed run may change."""
        fields = type(self).model_fields
        return {
            name: value
            for name, value in self.stored().items()
            if not any(isinstance(mark, Resume) for mark in fields[name].metadata)
        }

    def conflict(self, earlier: dict[str, Any]) -> str | None:
        """Name a setting that would change the rows written under the `earlier` ones."""
        for name, new in self.stored().items():
            info = type(self).model_fields[name]
            old = earlier.get(name, info.default)
            if new == old or Resume.FREE in info.metadata:
                continue
            if Resume.GROWS not in info.metadata:
                return f"'{name}' was {old!r} and is now {new!r}"
            if new is not None and (old is None or new < old):
                return f"'{name}' was {old or 'unlimited'} and can only be raised, not set to {new}"
        return None


def without_credentials(text: str) -> str:
    """Strip the user, password and query from any URLs in the text."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", text)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return without_credentials(value) if isinstance(value, str) else value
