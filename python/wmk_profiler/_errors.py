"""One exception for each of the command's exit statuses."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Result


class WmkError(Exception):
    """wmk failed. The text is what it printed: the cause, and the next step."""

    status: int
    """The command's exit status."""
    result: Result | None = None
    """What wmk still wrote, as it does when a gate fails or when only one of several providers does."""


class GateFailed(WmkError):
    """A gate that the caller set has failed, such as `fail_over` or `require_accelerator`."""

    status = 1


class UsageError(WmkError):
    """An option is wrong, or an input can't be read."""

    status = 2


class Unavailable(WmkError):
    """A plugin, runtime or device is missing."""

    status = 3


class RunFailed(WmkError):
    """The run failed or was stopped, the plugin crashed or timed out, or the profile came back empty."""

    status = 4


def from_exit(status: int, message: str) -> WmkError:
    kind = {kind.status: kind for kind in (GateFailed, UsageError, Unavailable)}.get(status, RunFailed)
    error = kind(message.strip() or f"wmk ended with status {status}, and said nothing")
    error.status = status
    return error
