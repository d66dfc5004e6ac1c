"""Dataclass fields that define an option once, for the command line and the Python API.

`--help` imports this module, so pydantic is imported lazily.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping
from dataclasses import Field, dataclass, fields, replace
from functools import cache
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from bench.errors import OptionFormatter, format_option, make_validation_error
from bench.utils.conversion import to_builtin

T = TypeVar("T")
InputT = TypeVar("InputT")
StoredT = TypeVar("StoredT")

_METADATA_KEY = "option"


class Converted(Generic[InputT, StoredT]):
    """The annotation of an option that accepts an `InputT` and stores a `StoredT`.

    Type checkers treat it as a descriptor, so they check arguments against the first type and
    attribute reads against the second. `Option.convert` does the conversion.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> StoredT: ...

        def __set__(self, instance: object, value: InputT) -> None: ...


@dataclass(frozen=True)
class Option:
    """The parts of an option's definition that a dataclass field has no attribute for."""

    help: str
    """The description for both interfaces. It refers to another option as `{name}`."""
    python_help: str = ""
    """An addition to `help` that applies only to Python."""
    default_text: str = ""
    """A description of the default, to show instead of its value."""
    metavar: str | None = None
    bounds: tuple[int | None, int | None] = (None, None)
    """The inclusive minimum and maximum."""
    convert: Callable[[Any], Any] | None = None
    """An idempotent function that replaces type validation. It rejects with `ValueError`."""
    on_command_line: bool = True
    """Whether the command line has this option."""
    in_reported_command: bool = True
    """Whether the option is part of the command that a report shows to reproduce its results."""

    def format_help(self, formatter: OptionFormatter) -> str:
        """Return `help`, with each `{name}` of an option spelled by `formatter`."""
        return re.sub(r"\{(\w+)\}", lambda match: formatter(match[1], None), self.help)


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field,))
def make_options_dataclass(*, kw_only: bool = True) -> Callable[[type[T]], type[T]]:
    """Return the `dataclass` decorator for a frozen class with option fields.

    It hides `frozen` from mypy, which ignores `Converted` in a frozen class's inherited fields.
    """
    return dataclass(frozen=True, kw_only=kw_only)


def define_option(default: object, help: str, **attributes: Any) -> Any:
    """Return the dataclass field of an option. `attributes` are those of `Option`."""
    return dataclasses.field(default=default, metadata={_METADATA_KEY: Option(help, **attributes)})


def override_option(base: type, name: str, default: object, **changes: Any) -> Any:
    """Return a field like the option `name` of `base`, with another default and `changes`."""
    option = get_options(base)[name][1]
    return dataclasses.field(default=default, metadata={_METADATA_KEY: replace(option, **changes)})


def get_options(group: type) -> dict[str, tuple[Field[Any], Option]]:
    """Return the field and definition of each option of the dataclass `group`, by name."""
    return {
        field.name: (field, field.metadata[_METADATA_KEY])
        for field in fields(group)
        if _METADATA_KEY in field.metadata
    }


def get_field_types(field: Field[Any]) -> tuple[Any, Any]:
    """Return the type that `field` accepts and the type that it stores."""
    if get_origin(field.type) is Converted:
        input_type, stored_type = get_args(field.type)
        return input_type, stored_type
    return field.type, field.type


class OptionGroup:
    """The base of dataclasses that validate and convert their options on construction.

    None selects an option's default. An invalid value raises `InputError`.
    """

    def __post_init__(self) -> None:
        for name, (field, option) in get_options(type(self)).items():
            value = getattr(self, name)
            if value is None or value is field.default:
                value = field.default
            else:
                value = _validate_value(field, option, value)
            object.__setattr__(self, name, value)  # The dataclass is frozen.

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Return an instance from the `arguments` that name its options, ignoring the others."""
        return cls(**{name: arguments[name] for name in get_options(cls) if name in arguments})


@cache
def _make_validator(
    annotation: Any, minimum: int | None, maximum: int | None
) -> Callable[[Any], Any]:
    import pydantic

    bounded: Any = Annotated[annotation, pydantic.Field(ge=minimum, le=maximum)]
    return pydantic.TypeAdapter(bounded).validate_python


def _validate_value(field: Field[Any], option: Option, value: Any) -> Any:
    import pydantic

    try:
        if option.convert:
            return option.convert(value)
        annotation: Any = field.type
        return _make_validator(annotation, *option.bounds)(to_builtin(value))
    except pydantic.ValidationError as error:
        reason = error.errors()[0]["msg"]
    except ValueError as error:
        reason = str(error)
    raise make_validation_error(format_option(field.name), value, reason, field.name)
