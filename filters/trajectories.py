"""Which trajectories are fit to train on."""

from collections.abc import Collection

from engine.records import StopReason, Trajectory


def unfit_because(trajectory: Trajectory, include: Collection[str] = ()) -> str | None:
    """The first reason to leave a trajectory out, other than those in `include`."""
    reasons = {
        "control": trajectory.teacher.control,
        "truncated": trajectory.stop_reason == StopReason.TRUNCATED,
        "unfinished": trajectory.stop_reason not in (StopReason.SUBMITTED, StopReason.TRUNCATED),
        "incorrect": trajectory.verdict == "incorrect",
        "undecided": trajectory.verdict == "undecided",
    }
    return next((name for name, holds in reasons.items() if holds and name not in include), None)
