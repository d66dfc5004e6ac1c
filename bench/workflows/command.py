"""Format the shell command that reproduces a run or an arena."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.config.flags import format_flag
from bench.config.option_fields import get_options
from bench.config.source import Source, TableOptions
from bench.workflows.options import Options


def format_command_line(subcommand: str, sources: Sequence[Source], options: Options) -> str:
    """Return the command, or '' if an input is a Python object or the tables' options differ."""
    datasets = ",".join(str(source.dataset) for source in sources if source.dataset)
    file_sources = [source for source in sources if not source.dataset]
    table_arguments = [
        *([("dataset", datasets)] if datasets else []),
        *(("data", source.data) for source in file_sources),
        *(("target", source.target) for source in sources if source.target),
    ]
    # As on the command line, the table options apply to the files if there are any.
    table_options = [_list_arguments(TableOptions, source) for source in file_sources or sources]
    run_arguments = _list_arguments(type(options), options)
    groups = [table_arguments, *table_options, run_arguments]
    if not all(isinstance(value, str | int | Path) for group in groups for _, value in group):
        return ""
    if any(arguments != table_options[0] for arguments in table_options):
        return ""
    arguments = [*table_arguments, *table_options[0], *run_arguments]
    return " ".join(["python -m bench", subcommand, *(format_flag(*pair) for pair in arguments)])


def _list_arguments(group: type, instance: object) -> list[tuple[str, Any]]:
    """Return a (name, value) pair per flag that sets `group`'s options to those of `instance`."""
    arguments: list[tuple[str, Any]] = []
    for name, (field, option) in get_options(group).items():
        value = getattr(instance, name)
        value = getattr(value, "spec", value) if name == "metric" else value
        # The types are compared first, because `==` on a DataFrame is elementwise.
        is_default = type(value) is type(field.default) and value == field.default
        if option.in_reported_command and not is_default:
            arguments += [(name, item) for item in (value if isinstance(value, tuple) else [value])]
    return arguments
