"""The commands, listed without importing them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tracemill.stages.base import Stage


class Command(NamedTuple):
    target: str
    purpose: str

    def stage(self) -> "type[Stage[Any]]":
        module, _, name = self.target.partition(":")
        found: type[Stage[Any]] = getattr(import_module(f"tracemill.{module}"), name)
        return found


COMMANDS = {
    "tasks inject": Command("stages.inject:Inject", "make tasks by putting bugs into a repository"),
    "tasks import": Command("stages.questions:Import", "make tasks from a file or a Hub dataset"),
    "tasks generate": Command("stages.questions:Generate", "make synthetic math tasks"),
    "tasks verify": Command("stages.verify:Verify", "replay tasks from cold"),
    "rollout": Command(
        "stages.rollout:Rollout", "sample trajectories from a teacher and grade them"
    ),
    "grade": Command("stages.grade:Grade", "grade the patches in a SWE-bench prediction file"),
    "export": Command("stages.export:Export", "write a run directory as a dataset"),
    "stats": Command("stages.stats:Stats", "count every outcome in a run directory"),
    "run": Command("recipe:Recipe", "run the steps of a YAML recipe"),
    "doctor": Command("stages.doctor:Doctor", "check what works on this machine"),
}
