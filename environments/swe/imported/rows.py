"""Tasks from rows. Each row's own columns tell its format, so one file may mix them."""

import base64
import json
import re
from contextlib import suppress
from typing import Any, Literal

from engine.errors import TracemillError
from engine.hashing import digest
from engine.records import Imported, Provenance, SwePart, Task, without_surrogates
from engine.tables import Row, Unusable, column_name
from environments.swe.imported.diffs import changed_paths, reverse

Format = Literal["swe-bench", "swe-smith", "swe-rebench"]

_NEEDED = ("instance_id", "repo", "patch", "problem_statement", "fail_to_pass", "pass_to_pass")
_IMAGE_COLUMNS = ("image", "image_name", "docker_image")
_IMAGE = re.compile(r"[A-Za-z0-9][\w.:@/-]*", re.ASCII)


class InstanceReader:
    def __init__(self) -> None:
        self._places: dict[str, str] = {}

    def is_header(self, columns: list[str]) -> bool:
        return {"instance_id", "patch"} <= set(columns)

    def require_columns(self, source: str, columns: list[str]) -> None:
        if missing := [name for name in _NEEDED if name not in columns]:
            raise TracemillError(
                f"{source} does not hold SWE-bench, SWE-smith or SWE-rebench rows: it has no "
                f"column {missing[0]}. Its columns are {', '.join(columns)}."
            )

    def task(self, row: Row, provenance: Provenance) -> Task:
        if row.error:
            raise Unusable("malformed", row.error)
        name, repo = _text(row, "instance_id").strip(), _text(row, "repo").strip()
        form, patch = _format(row), _patch(row, "patch")
        bug, fix = (patch, _fix_of(patch)) if form == "swe-smith" else ("", patch)
        broken, intact = _tests(row, "fail_to_pass"), _tests(row, "pass_to_pass")
        if not broken:
            raise Unusable("no_fail_to_pass", "FAIL_TO_PASS is empty, so any patch would pass")
        imported = Imported(
            format=form,
            instance_id=name,
            image=_image(row, form, name),
            test_patch=_patch(row, "test_patch") if row.values.get("test_patch") else "",
            other_columns=_other_columns(row),
        )
        part = SwePart(
            repo=repo,
            environment="",
            bug_patch=bug,
            fix_patch=fix,
            files=changed_paths(patch),
            fail_to_pass=broken,
            pass_to_pass=intact,
            imported=imported,
        )
        prompt = without_surrogates(_text(row, "problem_statement", exact=False))
        # Predictions name their task by this id alone.
        if name in self._places:
            raise Unusable("duplicate", f"it repeats the instance_id of {self._places[name]}")
        self._places[name] = row.place
        told = {
            "commit": _optional(row, "base_commit"),
            "licence": provenance.licence or _optional(row, "license_name", "license"),
        }
        return Task(
            id=digest(
                "swe", name, imported.image, prompt, bug, fix, imported.test_patch, broken, intact
            ),
            kind="swe",
            prompt=prompt,
            swe=part,
            provenance=provenance.model_copy(update=told),
        )


def _format(row: Row) -> Format:
    """SWE-smith's `patch` is the bug, and the others' the fix. Only they have a test patch."""
    if row.values.get("install_config"):
        return "swe-rebench"
    if row.values.get("test_patch") or row.values.get("eval_script"):
        return "swe-bench"
    if row.values.get("image_name"):
        return "swe-smith"
    raise Unusable("unknown_format", "it has no test_patch, install_config or image_name")


def _text(row: Row, column: str, *, exact: bool = True) -> str:
    value = row.values.get(column)
    if not isinstance(value, str) or not value.strip():
        raise Unusable(f"no_{column}", f"{column} is missing, empty or not text")
    if exact and without_surrogates(value) != value:
        raise Unusable("malformed", f"{column} is not valid Unicode")
    return value


def _optional(row: Row, *columns: str) -> str | None:
    found = (row.values.get(column) for column in columns)
    return next((without_surrogates(v).strip() for v in found if v and isinstance(v, str)), None)


def _patch(row: Row, column: str) -> str:
    patch = _text(row, column)
    if not changed_paths(patch):
        raise Unusable("malformed", f"{column} is not a diff")
    return patch if patch.endswith("\n") else f"{patch}\n"


def _fix_of(bug: str) -> str:
    try:
        return reverse(bug)
    except ValueError as error:
        raise Unusable("malformed", f"the patch cannot be undone, as {error}") from None


def _tests(row: Row, column: str) -> list[str]:
    tests = decoded(row.values.get(column))
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise Unusable("malformed", f"{column.upper()} is not a list of names, or one in JSON")
    return list(map(without_surrogates, tests))


def decoded(value: Any) -> Any:
    """Tables hold lists and objects either as they are or as JSON."""
    with suppress(ValueError):
        return json.loads(value) if isinstance(value, str) else value
    return value


def _image(row: Row, form: Format, name: str) -> str:
    image = _optional(row, *_IMAGE_COLUMNS)
    if not image and form == "swe-bench":  # As SWE-bench publishes them.
        image = f"swebench/sweb.eval.x86_64.{name.lower().replace('__', '_1776_')}:latest"
    if not image:
        raise Unusable("no_image", "it names no image to run in")
    if not _IMAGE.fullmatch(image) or ".." in image:
        raise Unusable("no_image", f"{image!r} cannot be the name of an image")
    return image


def _other_columns(row: Row) -> dict[str, Any]:
    held = (*_NEEDED, "test_patch")
    others = {key: value for key, value in row.original.items() if column_name(key) not in held}
    text = without_surrogates(json.dumps(others, default=_as_text, ensure_ascii=False))
    found: dict[str, Any] = json.loads(text, parse_constant=lambda _: None, parse_int=_integer)
    return found


def _as_text(value: object) -> str:
    """For what Parquet holds and JSON does not, such as times."""
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits
