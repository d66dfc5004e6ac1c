"""Give a public function the parameters of a dataclass of options.

The parameters appear in `inspect.signature`, in the docstring and, through `ParamSpec`, to type
checkers and editors.
"""

import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, Concatenate, ForwardRef, ParamSpec, TypeVar

from bench.config.option_fields import Option, get_field_types, get_options
from bench.errors import format_keyword_argument, make_unknown_name_error

P = ParamSpec("P")
T = TypeVar("T")
SelfT = TypeVar("SelfT")

_DOCSTRING_WIDTH = 92


def use_signature(parameters: Callable[P, Any]) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Return a decorator that gives a function the signature of the dataclass `parameters`.

    The function receives, by keyword, only the arguments that its caller passed. An unknown
    keyword raises `InputError`. The options are appended to the `Args:` section of its docstring.
    """
    return lambda function: _wrap_function(function, parameters, is_method=False)


def use_method_signature(
    parameters: Callable[P, Any],
) -> Callable[[Callable[Concatenate[SelfT, ...], T]], Callable[Concatenate[SelfT, P], T]]:
    """Return a decorator like that of `use_signature`, for a method."""
    return lambda method: _wrap_function(method, parameters, is_method=True)


def document_options(group: type[T]) -> type[T]:
    """Add the options of a public dataclass to its docstring, and their types to its signature."""
    group.__doc__ = _extend_docstring(group, group)
    signature = _make_signature(group, is_method=True)
    group.__init__.__signature__ = signature  # type: ignore[attr-defined]
    return group


def _wrap_function(function: Callable[..., T], group: Any, *, is_method: bool) -> Callable[..., T]:
    signature = _make_signature(group, is_method=is_method).replace(
        return_annotation=inspect.signature(function).return_annotation
    )
    names = [name for name in signature.parameters if name != "self"]

    @wraps(function)
    def call_with_keywords(*args: Any, **kwargs: Any) -> T:
        for name in kwargs:
            if name not in names:
                error = make_unknown_name_error("option", name, names)
                error.parameter = name
                raise error
        return function(**signature.bind(*args, **kwargs).arguments)

    call_with_keywords.__signature__ = signature  # type: ignore[attr-defined]
    call_with_keywords.__doc__ = _extend_docstring(function, group)
    return call_with_keywords


def _make_signature(group: Any, *, is_method: bool) -> inspect.Signature:
    """Return the signature of `group.__init__`, annotated with the types that it accepts."""
    self_parameter, *parameters = inspect.signature(group.__init__).parameters.values()
    annotations = {field.name: get_field_types(field)[0] for field in fields(group)}
    for index, parameter in enumerate(parameters):
        annotation = annotations[parameter.name]
        if isinstance(annotation, ForwardRef):
            annotation = annotation.__forward_arg__
        parameters[index] = parameter.replace(annotation=annotation)
    return inspect.Signature([self_parameter, *parameters] if is_method else parameters)


def _extend_docstring(documented: object, group: Any) -> str:
    """Return the docstring of `documented`, with the options of `group` at the end of `Args:`."""
    entries = [
        textwrap.fill(
            f"{name}: {_describe_option(option, field.default)}",
            _DOCSTRING_WIDTH,
            initial_indent=" " * 4,
            subsequent_indent=" " * 8,
            break_on_hyphens=False,
        )
        for name, (field, option) in get_options(group).items()
    ]
    docstring = inspect.getdoc(documented) or ""
    return re.sub(r"Args:(\n .*)*", lambda match: "\n".join([match[0], *entries]), docstring)


def _describe_option(option: Option, default: object) -> str:
    sentences = [option.format_help(format_keyword_argument), option.python_help]
    minimum, maximum = option.bounds
    if minimum is not None:
        sentences.append(f"From {minimum:,} to {maximum:,}." if maximum else f"At least {minimum}.")
    if option.default_text:
        sentences.append(f"Default: {option.default_text}.")
    elif default not in (None, ()):
        sentences.append(f"Default: `{default!r}`.")
    return " ".join(filter(None, sentences))
