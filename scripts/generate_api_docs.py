"""Write docs/api.md from the docstrings of `bench.__all__`. Run it with `make docs`."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import bench

OUTPUT_PATH = Path(__file__).parents[1] / "docs" / "api.md"

_INTRODUCTION = """# Python API

`make docs` generates this page from the docstrings.
[Getting started](getting-started.md) has examples.

Keyword options correspond to command-line flags: `outer_folds` is `--outer-folds`, and `tuners`,
`recipes` and `models` are `--tuner`, `--recipe` and `--model`. An option that takes several values
also accepts a single one."""
# Google style has "Title:" and indented entries; NumPy style, which scikit-learn uses, underlines.
_SECTION_PATTERN = re.compile(r"(\w+)(?::\n(?= )|\n-+\n)(.*)", re.DOTALL)
_LIST_SECTIONS = {"Args", "Parameters", "Attributes", "Raises"}


def generate_page() -> str:
    """Return the Markdown of the API reference: the functions, then the classes."""
    objects = {name: getattr(bench, name) for name in bench.__all__ if name != "__version__"}
    names = sorted(objects, key=lambda name: inspect.isclass(objects[name]))
    blocks = [
        _INTRODUCTION,
        " · ".join(f"[`{name}`](#{_make_anchor(name, names)})" for name in names),
    ]
    for name in names:
        blocks += [f"## `bench.{name}`", *_format_callable(name, objects[name])]
        if inspect.isclass(objects[name]):
            blocks += _format_members(objects[name])
    return "\n\n".join(blocks) + "\n"


def _make_anchor(name: str, names: list[str]) -> str:
    """Return GitHub's anchor of a heading. It ignores case, and numbers the repetitions."""
    index = [other for other in names if other.lower() == name.lower()].index(name)
    return f"bench{name.lower()}" + (f"-{index}" if index else "")


def _format_members(cls: type) -> Iterator[str]:
    """Yield the blocks for the documented public properties and methods that `cls` defines."""
    members = {name: member for name, member in vars(cls).items() if not name.startswith("_")}
    properties = [
        f"- `{name}` (`{_format_type(inspect.signature(member.fget).return_annotation)}`): "
        + " ".join(member.__doc__.split())
        for name, member in members.items()
        if isinstance(member, property) and member.fget and member.__doc__
    ]
    if properties:
        yield from ("**Properties**", "\n".join(properties))
    for name, member in members.items():
        if inspect.isfunction(member) or isinstance(member, classmethod):
            yield f"### `{cls.__name__}.{name}`"
            yield from _format_callable(name, getattr(cls, name))


def _format_callable(name: str, function: Callable[..., Any]) -> Iterator[str]:
    """Yield the blocks for a signature and a docstring."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception class with the built-in constructor.
        signature = inspect.Signature()
    parameters = {key: value for key, value in signature.parameters.items() if key != "self"}
    if parameters or not inspect.isclass(function):
        unannotated = [value.replace(annotation=value.empty) for value in parameters.values()]
        text = f"{name}{inspect.Signature(unannotated)}"
        if not inspect.isclass(function):
            text += f" -> {_format_type(signature.return_annotation)}"
        # The tests execute the blocks that are marked `python`.
        yield f"```py\n{textwrap.fill(text, 100, subsequent_indent='    ')}\n```"
    types = {key: _format_type(value.annotation) for key, value in parameters.items()}
    for paragraph in filter(None, inspect.cleandoc(function.__doc__ or "").split("\n\n")):
        if section := _SECTION_PATTERN.fullmatch(paragraph):
            yield from _format_section(section[1], textwrap.dedent(section[2]), types)
        else:
            yield paragraph


def _format_section(title: str, body: str, types: dict[str, str]) -> Iterator[str]:
    yield "**Parameters**" if title == "Args" else f"**{title}**"
    if title not in _LIST_SECTIONS:
        yield body
        return
    items = []
    for entry in re.split(r"\n(?=\S)", body):
        name, _, description = (" ".join(part.split()) for part in entry.partition(":"))
        items.append(f"- `{name}`{f' (`{types[name]}`)' if name in types else ''}: {description}")
    yield "\n".join(items)


def _format_type(annotation: Any) -> str:
    """Format an annotation without module names, identically on every Python version."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " | ".join(map(_format_type, arguments))
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if arguments:
        return f"{_format_type(origin)}[{', '.join(map(_format_type, arguments))}]"
    if isinstance(annotation, str):
        return re.sub(r"\b\w+\.", "", annotation)
    if annotation in (NoneType, None, ...):
        return "..." if annotation is ... else "None"
    return str(getattr(annotation, "__name__", annotation))


if __name__ == "__main__":
    OUTPUT_PATH.write_text(generate_page(), encoding="utf-8", newline="\n")
