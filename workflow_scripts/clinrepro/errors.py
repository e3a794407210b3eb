"""The errors that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A fault that the user can mend.

    The message reaches the console, so it names files, lines, columns and settings, and never
    a value from a record.
    """


class MachineError(UserError):
    """A fault of the machine that the job was given, so another attempt may succeed."""


class Stopped(BaseException):
    """The job got SIGTERM or Ctrl-C. No library's `except Exception` may swallow this."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """End the program with the message alone, and no traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        raise SystemExit(f"clinrepro: {error}") from None
