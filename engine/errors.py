"""Errors, named for how far their damage reaches."""


class TracemillError(Exception):
    """The run cannot go on. The message names the cause and is shown without a traceback."""


class InfrastructureError(TracemillError):
    """One row failed through no fault of its own. It is recorded and retried on resume."""


class SandboxError(InfrastructureError):
    """A sandbox did not start, or died."""


class TeacherError(InfrastructureError):
    """The teacher gave no usable reply to one request."""


class ContextOverflow(Exception):
    """The conversation no longer fits the teacher's context. Asking again cannot help."""


def missing_extra(extra: str, purpose: str) -> TracemillError:
    return TracemillError(
        f"{purpose} needs the '{extra}' extra: run `pip install '.[{extra}]'` "
        "in a clone of tracemill."
    )
