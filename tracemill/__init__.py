"""tracemill turns repositories and questions into verified training data.

Each function here is the command of the same name, and takes that command's options as keywords.
"""

from typing import TYPE_CHECKING, Any

__all__ = [
    "Rejection",
    "Task",
    "TracemillError",
    "Trajectory",
    "doctor",
    "export",
    "generate",
    "grade",
    "import_tasks",
    "inject",
    "records",
    "rejections",
    "rollout",
    "run",
    "stats",
    "verify",
]

if TYPE_CHECKING:
    from tracemill.api import (
        Rejection,
        Task,
        TracemillError,
        Trajectory,
        doctor,
        export,
        generate,
        grade,
        import_tasks,
        inject,
        records,
        rejections,
        rollout,
        run,
        stats,
        verify,
    )
else:

    def __getattr__(name: str) -> Any:
        """Import on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'tracemill' has no attribute '{name}'")
        from tracemill import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return __all__
