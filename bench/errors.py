"""The errors that users see as one message, and how a message spells the name of an option."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T")

OptionFormatter = Callable[[str, object], str]
"""Formats an option's Python name and a value, or None for the name alone."""

_MAX_MESSAGES, _MAX_CHOICES = 20, 30


class InputError(ValueError):
    """An option or an input file is invalid. The command line exits with status 2.

    Attributes:
        parameter: The Python name of the invalid option, or None if no single one is.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.parameter = parameter


class RunError(RuntimeError):
    """The disk, the cluster or, with `strict`, a method failed. The exit status is 1."""


def format_keyword_argument(name: str, value: object) -> str:
    """Spell an option as Python code does, such as `decimal='point'`."""
    return f"`{name}`" if value is None else f"{name}={value!r}"


_option_formatter: ContextVar[OptionFormatter] = ContextVar(
    "option_formatter", default=format_keyword_argument
)


def format_option(name: str, value: object = None) -> str:
    """Spell the option with this Python `name` as the calling interface does."""
    return _option_formatter.get()(name, value)


@contextmanager
def use_option_formatter(formatter: OptionFormatter) -> Iterator[None]:
    """Make `format_option` call `formatter` within the block."""
    token = _option_formatter.set(formatter)
    try:
        yield
    finally:
        _option_formatter.reset(token)


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`, with its close matches."""
    names = list(choices)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    matches = [repr(by_folded[match]) for match in get_close_matches(name.casefold(), by_folded)]
    hint = f" Did you mean {' or '.join(matches)}?" if matches else ""
    listing = ", ".join(names[:_MAX_CHOICES]) + (", ..." if len(names) > _MAX_CHOICES else "")
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listing}.")


def make_validation_error(
    name: str, value: object, reason: str, parameter: str | None = None
) -> InputError:
    """Return the error for pydantic's `reason`, such as "Input should be less than 1"."""
    reason = reason.replace("Input should", "it should").removeprefix("Value error, ")
    return InputError(f"{name} cannot be {value!r}: {reason}.", parameter)


def call_all(calls: Iterable[Callable[[], T]]) -> list[T]:
    """Return the result of every call, or raise one `InputError` with all of their errors."""
    results, errors = [], []
    for call in calls:
        try:
            results.append(call())
        except InputError as error:
            errors.append(error)
    if not errors:
        return results
    messages = [str(error) for error in errors[:_MAX_MESSAGES]]
    if len(errors) > _MAX_MESSAGES:
        messages.append(f"There are {len(errors) - _MAX_MESSAGES:,} more errors.")
    raise InputError("\n".join(messages), errors[0].parameter)
