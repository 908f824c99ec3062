"""YAML recipes: named steps, each a stage with its options, run in order."""

import re
from glob import glob
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, SerializeAsAny

from engine.errors import TracemillError
from engine.progress import say
from tracemill.commands import COMMANDS
from tracemill.stages.base import Stage, Summary

STAGES = {name.split()[-1]: command for name, command in COMMANDS.items() if name != "run"}
_FROM_RUN = ("tasks", "directory")


class RecipeSummary(Summary):
    steps: dict[str, SerializeAsAny[Summary]]

    @property
    def ok(self) -> bool:
        return all(step.ok for step in self.steps.values())

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.steps.values()))


class Recipe(Stage[RecipeSummary]):
    reads: ClassVar = "recipe"

    recipe: Path = Field(description="a YAML file")
    out: Path = Field(description="the folder that gets each step's output, under the step's name")
    set: list[str] = Field([], description="override an option, as STEP.OPTION=VALUE; repeatable")

    def run(self) -> RecipeSummary:
        summaries = {}
        for name, stage in self._stages().items():
            say(f"Step {name}")
            summaries[name] = stage.run()
            if not summaries[name].ok:
                break
        return RecipeSummary(steps=summaries)

    def _stages(self) -> dict[str, Stage[Any]]:
        """Every step is checked before the first one runs."""
        stages: dict[str, Stage[Any]] = {}
        written: dict[str, Path] = {}
        for name, options in self._steps().items():
            try:
                stages[name] = self._stage(name, options, written)
            except TracemillError as error:
                raise TracemillError(f"Step '{name}' of {self.recipe}: {error}") from None
        return stages

    def _stage(self, name: str, options: dict[str, Any], written: dict[str, Path]) -> Stage[Any]:
        kind = str(options.pop("stage", None))
        if kind not in STAGES:
            raise TracemillError(f"'stage' must be one of {', '.join(STAGES)}.")
        stage = STAGES[kind].stage()
        if stage.reads in _FROM_RUN and written:
            earlier = str(options.get(stage.reads, list(written)[-1]))
            if earlier not in written and not Path(earlier).is_dir():
                raise TracemillError(f"'{earlier}' is neither an earlier step nor a run directory.")
            options[stage.reads] = written.get(earlier, earlier)
        if "out" in stage.model_fields:
            is_file = kind == "export" and options.get("format") != "harbor"
            default = f"{name}.jsonl" if is_file else name
            options["out"] = self.out / str(options.get("out", default))
            if kind != "export":
                written[name] = options["out"]
        return stage.parse(options)

    def _steps(self) -> dict[str, dict[str, Any]]:
        from engine.yaml_file import load_yaml

        loaded = load_yaml(self.recipe)
        steps = loaded.get("steps") if isinstance(loaded, dict) and len(loaded) == 1 else None
        if not isinstance(steps, dict) or not all(isinstance(s, dict) for s in steps.values()):
            raise TracemillError(
                f"{self.recipe} must have one key, 'steps', that maps step names to options."
            )
        found = {}
        for name, options in steps.items():
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise TracemillError(f"'{name}' cannot name a step, as it will name a folder.")
            found[name] = {key.replace("-", "_"): value for key, value in options.items()}
            self._anchor(found[name], steps)
        for override in self.set:
            target, equals, value = override.partition("=")
            name, _, key = target.rpartition(".")
            if not equals or name not in found:
                raise TracemillError(
                    f"'{override}' is not STEP.OPTION=VALUE; the steps are {', '.join(found)}."
                )
            found[name][key.replace("-", "_")] = value
        return found

    def _anchor(self, options: dict[str, Any], steps: dict[str, Any]) -> None:
        """A path in a recipe is relative to the recipe, wherever it is run from."""

        def anchored(value: str) -> str:
            if value.startswith(("/", "~")):
                return str(Path(value).expanduser())
            found = (self.recipe.parent / value).exists() or glob(
                value, root_dir=self.recipe.parent
            )
            return str(self.recipe.parent / value) if found else value

        for key in options.keys() & {"source", "predictions", *_FROM_RUN}:
            if isinstance(options[key], list):
                options[key] = [anchored(str(value)) for value in options[key]]
            elif key not in _FROM_RUN or str(options[key]) not in steps:
                options[key] = anchored(str(options[key]))
