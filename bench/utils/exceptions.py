"""Describe an exception from a user's code in one line."""

import traceback
from pathlib import Path

_MAX_MESSAGE_LENGTH = 500


def describe_exception(error: BaseException) -> str:
    """Return the type, the message and the location of the innermost frame."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = " ".join(str(error).split())[:_MAX_MESSAGE_LENGTH]
    return f"{type(error).__name__}: {message} ({Path(frame.filename).name}, line {frame.lineno})"
