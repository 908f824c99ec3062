"""Injecting into a list of repositories, where one that fails does not stop the rest."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from engine.config import without_credentials
from engine.errors import TracemillError
from engine.hashing import digest
from engine.progress import say
from engine.records import Provenance
from engine.writer import RunWriter
from environments.swe.inject.injection import Injection, Settings
from environments.swe.setup import Setup
from environments.swe.sources import is_remote


def list_sources(given: Iterable[str]) -> dict[str, str]:
    """The sources, with lists read, by the name that tasks record: no key, and no local path."""
    sources: dict[str, str] = {}
    for entry in given:
        is_list = not is_remote(entry) and Path(entry).is_file()
        for source in _read_list(Path(entry)) if is_list else [entry]:
            place = source if is_remote(source) else str(Path(source).resolve())
            name = without_credentials(source) if is_remote(source) else Path(place).name
            other = sources.setdefault(name, source)
            if not is_remote(source) and str(Path(other).resolve()) != place:
                raise TracemillError(f"{other} and {source} have one name; rename one of them.")
    return sources


def _read_list(path: Path) -> Iterator[str]:
    if path.suffix.lower() not in (".txt", ""):
        raise TracemillError(f"{path} is not a folder, or a .txt file that lists sources.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise TracemillError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    lines = [re.sub(r"(^|\s)#.*", "", line).strip().strip("\"'") for line in text.splitlines()]
    if not any(lines):
        raise TracemillError(f"{path} lists no sources.")
    for line in filter(None, lines):
        yield line if is_remote(line) else str(path.parent / Path(line).expanduser())


async def inject_all(
    run: RunWriter, sources: Mapping[str, str], setup: Setup, settings: Settings
) -> None:
    repos = run.notes.setdefault("repos", {})
    if dropped := [name for name in repos if name not in sources and run.has_section(digest(name))]:
        raise TracemillError(
            f"Cannot resume {run.path}: it has tasks from {dropped[0]}, which is not among the "
            "sources now. List it too, or use another output directory."
        )
    for number, (name, source) in enumerate(sources.items(), 1):
        if len(sources) > 1:
            say(f"Repository {number} of {len(sources)}: {name}")
        try:
            with run.section(digest(name)):
                await _inject(run, name, source, setup, settings)
        except Exception as error:  # Whatever it is, the rest of the night must not be lost.
            if len(sources) == 1:
                raise
            cause = str(error) if isinstance(error, TracemillError) else repr(error)
            say(f"Going on without {name}. {cause}")
            run.fail(digest(name), "repository", f"{name}: {cause}")


async def _inject(run: RunWriter, name: str, source: str, setup: Setup, settings: Settings) -> None:
    repos = run.notes["repos"]
    started = repos.get(name, {}) if run.has_section(digest(name)) else {}

    def require_same(what: str, value: str) -> None:
        if started.get(what, value) != value:
            raise TracemillError(
                f"Cannot resume {run.path}: the {what} of {name} is not what it was then. "
                "Use another output directory."
            )

    found = await setup.fetch(source)
    require_same("source", found.snapshot.digest)
    testbed = await setup.build(found)
    recipe = testbed.recipe
    require_same("recipe", recipe.id)
    others = (other for other in repos if other != name and run.has_section(digest(other)))
    if twin := next((other for other in others if repos[other]["recipe"] == recipe.id), None):
        raise TracemillError(f"{name} is the same repository as {twin}.")
    if repos.get(name, {}).get("recipe") != recipe.id:
        # Later stages tell directories apart by their id, which so far stands only for options.
        identity = {} if run.data_shards() else {"id": digest(run.manifest().id, recipe.id)}
        repos[name] = {"source": recipe.source_digest, "recipe": recipe.id}
        run.save_manifest(**identity)
    provenance = Provenance(source=name, commit=found.commit, licence=found.snapshot.licence())
    await Injection(run, testbed, provenance, settings).inject(found.snapshot)
