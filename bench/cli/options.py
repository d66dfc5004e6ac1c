"""Build click options from option groups, and define those that only the command line has."""

from collections.abc import Callable, Mapping
from dataclasses import Field
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click

from bench.config.flags import format_flag
from bench.config.option_fields import Option, get_field_types, get_options
from bench.config.source import Source, TableOptions
from bench.errors import InputError, format_option
from bench.utils.formatting import format_count

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def add_options(group: type, *names: str) -> Decorator:
    """Return a decorator that adds the options of `group`, or only `names`, to a command."""
    return combine_decorators(
        *(
            _make_click_option(field, option)
            for name, (field, option) in get_options(group).items()
            if option.on_command_line and (name in names or not names)
        )
    )


def _make_click_option(field: Field[Any], option: Option) -> Decorator:
    flag, help = format_flag(field.name), option.format_help(format_flag)
    input_types, stored_types = map(_split_union, get_field_types(field))
    settings: dict[str, Any] = {"default": field.default, "metavar": option.metavar}
    if any(get_origin(stored_type) is tuple for stored_type in stored_types):
        help += " Repeatable."
        # click passes () for an absent flag. That must select the default, not an empty list.
        settings |= {"multiple": True, "callback": lambda context, parameter, value: value or None}
    elif input_types == [bool]:
        settings["is_flag"] = True
        if field.default is not False:
            flag += f"/{format_flag(field.name, False)}"
    elif get_origin(input_types[0]) is Literal:
        settings["type"] = click.Choice(get_args(input_types[0]))
    elif input_types in ([int], [float]):
        settings["type"] = input_types[0]
    if option.default_text:
        help += f"  [default: {option.default_text}]"
    return click.option(flag, field.name, help=help, **settings)


def _split_union(annotation: Any) -> list[Any]:
    """Return the members of a union other than None, or the annotation if it is not a union."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [member for member in members if member is not NoneType]


add_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
add_table_options = combine_decorators(
    click.option(
        "--dataset",
        multiple=True,
        metavar="NAME",
        help="A built-in dataset, a dataset config (TOML), `all` or `broad`. Repeatable.",
    ),
    click.option(
        "--data",
        multiple=True,
        type=PATH,
        help="A data file, such as CSV, TSV, text, xlsx or Parquet. Repeatable.",
    ),
    click.option(
        "--target",
        multiple=True,
        metavar="COLUMN",
        help="The column to predict. Pass it once, once per --data, or repeatedly for one table.",
    ),
    add_options(TableOptions),
)


def parse_sources(arguments: Mapping[str, Any]) -> list[Source]:
    """Return the sources that the arguments of `add_table_options` specify.

    If there are both datasets and files, the column and format options apply only to the files.
    """
    from bench.io.datasets import expand_collection
    from bench.workflows.sources import split_by_target

    paths, targets = arguments["data"], arguments["target"]
    names = [name.strip() for argument in arguments["dataset"] for name in argument.split(",")]
    datasets = [*dict.fromkeys(dataset for name in names for dataset in expand_collection(name))]
    if not datasets and not paths:
        raise InputError(
            f"No table is specified. Use {format_option('dataset', 'auto_mpg')}, or "
            f"{format_option('data', 'FILE')} {format_option('target', 'COLUMN')}.",
            parameter="data",
        )
    if len(targets) > 1 and len(datasets) + len(paths) == 1:
        return split_by_target(parse_sources({**arguments, "target": ()})[0], targets)
    if len(targets) > 1 and len(targets) != len(paths):
        raise InputError(
            f"Specify {format_option('target')} once, or once per {format_option('data')}: got "
            f"{len(targets)} targets for {format_count(len(paths), 'file')}.",
            parameter="target",
        )
    if len(targets) <= 1:
        targets = (targets or (None,)) * max(len(paths), 1)
    options = {name: arguments[name] for name in get_options(TableOptions)}
    dataset_options = (
        {"data_dir": options["data_dir"]} if paths else options | {"target": targets[0]}
    )
    return [Source(dataset=dataset, **dataset_options) for dataset in datasets] + [
        Source(data=path, target=target, **options)
        for path, target in zip(paths, targets, strict=False)
    ]


def print_report_path(directory: Path) -> None:
    click.echo(f"Report: {directory / 'report.html'}")
